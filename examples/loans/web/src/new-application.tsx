// The form for a new application.
import { useRef, useState } from "preact/hooks";
import { Notice } from "./format";
import { Submit } from "./generated";
import { linkTo } from "./queue";
import { send, useSession } from "./service";

const newNumber = (): string => `L${crypto.randomUUID().slice(0, 8).toUpperCase()}`;

export function NewApplication() {
  const session = useSession();
  const dialog = useRef<HTMLDialogElement>(null);
  const [refusal, setRefusal] = useState<string>();
  const submit = async (form: HTMLFormElement) => {
    const [id, fields] = [newNumber(), new FormData(form)];
    const applicant = { name: String(fields.get("name")), email: String(fields.get("email")) };
    const input = { applicant, euros: Number(fields.get("euros")) };
    const why = await send(session, Submit, { id, input, key: id });
    setRefusal(why);
    if (why) return;
    form.reset();
    dialog.current?.close();
    location.hash = linkTo(id);
  };
  return (
    <>
      <button class="primary" onClick={() => (setRefusal(undefined), dialog.current?.showModal())}>New application</button>
      <dialog ref={dialog} aria-label="New application">
        <form class="stack" onSubmit={(event) => (event.preventDefault(), submit(event.currentTarget))}>
          <h2>New application</h2>
          <label>The applicant's name <input name="name" required /></label>
          <label>Their e-mail address <input name="email" type="email" required /></label>
          <label>Amount in euros <input name="euros" type="number" min={1} max={10_000_000} required /></label>
          <Notice text={refusal} />
          <div class="actions">
            <button class="primary">Submit</button>
            <button type="button" onClick={() => dialog.current?.close()}>Close</button>
          </div>
        </form>
      </dialog>
    </>
  );
}
