// The desk: signing in, and then the queue beside the application that the address names.
import { render } from "preact";
import { useEffect, useState } from "preact/hooks";
import { Application } from "./application";
import { Notice } from "./format";
import { NewApplication } from "./new-application";
import { Queue } from "./queue";
import { type Session, SessionContext, signIn } from "./service";

const TOKEN = "loans-token";

function selectedId(): string | undefined {
  try {
    return decodeURIComponent(location.hash.slice(1)) || undefined;
  } catch {
    return undefined;
  }
}

function Desk({ session, onSignOut }: { session: Session; onSignOut: () => void }) {
  const [selected, setSelected] = useState(selectedId);
  useEffect(() => {
    const follow = () => setSelected(selectedId());
    addEventListener("hashchange", follow);
    return () => removeEventListener("hashchange", follow);
  }, []);
  return (
    <SessionContext.Provider value={session}>
      <header class="top">
        <h1>Loan desk</h1>
        <NewApplication />
        <span class="quiet">{session.officer}</span>
        <button onClick={onSignOut}>Sign out</button>
      </header>
      <main class={selected ? "has-detail" : ""}>
        <Queue selected={selected} />
        {selected ? <Application key={selected} id={selected} /> : <p class="detail empty">Choose an application.</p>}
      </main>
    </SessionContext.Provider>
  );
}

function App() {
  const [token, setToken] = useState(() => ({ text: sessionStorage.getItem(TOKEN) }));
  const [outcome, setOutcome] = useState<Session | Error>();
  useEffect(() => {
    setOutcome(undefined);
    if (!token.text) return sessionStorage.removeItem(TOKEN);
    sessionStorage.setItem(TOKEN, token.text);
    const signing = signIn(token.text).catch((error: Error) => error);
    signing.then(setOutcome);
    return () => signing.then((session) => session instanceof Error || session.socket.dispose());
  }, [token]);
  if (outcome && !(outcome instanceof Error)) return <Desk session={outcome} onSignOut={() => setToken({ text: null })} />;
  if (token.text && !outcome) return null;
  const submit = (form: HTMLFormElement) => setToken({ text: String(new FormData(form).get("token")).trim() });
  return (
    <form class="stack sign-in" onSubmit={(event) => (event.preventDefault(), submit(event.currentTarget))}>
      <h1>Loan desk</h1>
      <label>Token <input name="token" type="password" autoComplete="off" required autoFocus /></label>
      <p class="quiet">For a trial, paste what <code>loans token ann --scope officer</code> prints.</p>
      <Notice text={outcome?.message} />
      <button class="primary">Sign in</button>
    </form>
  );
}

render(<App />, document.body);
