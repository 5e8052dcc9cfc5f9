// The papers of one application: its documents, and the letter with its decision.
import { useState } from "preact/hooks";
import { download, upload } from "./files";
import { Notice } from "./format";
import type { DossierSubscription } from "./generated";
import * as operations from "./generated";
import { applyChange, useLive } from "./live";
import { send, useSession } from "./service";

type Row = DossierSubscription["list"]["entries"][number]["row"];

export function Dossier({ id, isDecided }: { id: string; isDecided: boolean }) {
  const { value } = useLive(operations.Dossier, { id }, applyChange<DossierSubscription["list"]>);
  const row = value?.entries[0]?.row;
  return (
    <>
      {row?.letter ? <Letter text={row.letter.text} note={row.letter.isCutShort ? "Cut short" : "Sealed"} /> : value && isDecided && <Draft id={id} />}
      <Documents id={id} documents={row?.documents ?? []} />
    </>
  );
}

function Letter({ text, note }: { text: string; note: string }) {
  return (
    <section class="letter" aria-label="Decision letter">
      <h3>Decision letter <span class="quiet">{note}</span></h3>
      <p>{text}</p>
    </section>
  );
}

/** The letter while it is written. The dossier's row has it once it is sealed, and then takes this one's place. */
function Draft({ id }: { id: string }) {
  const append = (earlier = { text: "", isOpen: true }, { letter }: operations.LetterSubscription) =>
    ({ text: earlier.text + letter.text, isOpen: letter.state === "OPEN" });
  const { value } = useLive(operations.Letter, { id }, append, ({ isOpen }) => !isOpen);
  return value?.text ? <Letter text={value.text} note="Being written…" /> : null;
}

function kibibytes(size: number | string): string {
  return `${Math.ceil(Number(size) / 1024).toLocaleString("en")} KiB`;
}

function Documents({ id, documents }: { id: string; documents: Row["documents"] }) {
  const session = useSession();
  const [trouble, setTrouble] = useState<string>();
  const attempt = (work: Promise<string | void>) => {
    setTrouble(undefined);
    work.then((refusal) => refusal && setTrouble(refusal), (error: Error) => setTrouble(error.message));
  };
  const attach = ({ currentTarget: input }: { currentTarget: HTMLInputElement }) => {
    for (const file of input.files ?? []) attempt(upload(session, id, file));
    input.value = "";
  };
  return (
    <>
      <h3>Documents</h3>
      <ol class="documents" aria-label="Documents">
        {documents.map(({ id: file, name, size, status, failure }) => (
          <li key={file}>
            {status === "UPLOADED" ? <button class="link" onClick={() => attempt(download(session, id, file))}>{name}</button> : <span>{name}</span>}
            <span class="quiet">{failure ? `Failed: ${failure}` : status === "PENDING" ? "Uploading…" : kibibytes(size)}</span>
            <button aria-label={`Remove ${name}`} onClick={() => attempt(send(session, operations.Detach, { id, file }))}>Remove</button>
          </li>
        ))}
      </ol>
      <label class="attach">Attach a PDF <input type="file" accept="application/pdf" multiple onChange={attach} /></label>
      <Notice text={trouble} />
    </>
  );
}
