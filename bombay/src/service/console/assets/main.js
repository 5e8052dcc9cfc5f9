// The session, the navigation, and the choice of view by the URL's fragment.

/** @type {[path: string, title: string, draw: (visit: Visit) => Child[]][]} */
const VIEWS = [
  ["", "Overview", overviewView],
  ["log", "Log", logView],
  ["history", "History", historyView],
  ["causes", "Causes", causesView],
  ["consumers", "Consumers", consumersView],
  ["deadlines", "Deadlines", deadlinesView],
  ["nodes", "Nodes", nodesView],
  ["letters", "Dead letters", lettersView],
];

/** The latest progress, which the navigation shows in every view. @type {Answers["progress"] | undefined} */
let progress;
let refreshProgress = async () => {};
/** @type {AbortController | undefined} */
let session;
let visiting = new AbortController();
let isAnswering = true;

function showPulse() {
  const [tone, text] = isPaused ? ["warn", "Paused"] : isAnswering ? ["good", "Live"] : ["bad", "No answer"];
  if (byId("pulse").textContent !== text) Object.assign(byId("pulse"), { className: tone, textContent: text });
  byId("pause").textContent = isPaused ? "Go live" : "Pause";
}

async function pollProgress() {
  progress = await read("progress").catch(() => undefined);
  isAnswering = progress !== undefined;
  showPulse();
  if (progress) setClock(progress.now);
  const stopped = progress?.consumers.some(({ trouble }) => trouble);
  byId("count-consumers").textContent = stopped ? "stopped" : "";
  byId("count-letters").textContent = progress?.letters ? letterCount(progress) : "";
}

/** @param {string} title @param {Child[]} children */
function present(title, children) {
  document.title = `${title} · ${byId("service").textContent} console`;
  byId("view").replaceChildren();
  fill(byId("view"), {}, children);
  byId("views").hidden = byId("session").hidden = !session;
  scrollTo(0, 0);
}

/** @param {string} token */
function signIn(token) {
  // The token goes into an HTTP header, so it must be printable ASCII without spaces.
  if (!/^[!-~]+$/.test(token)) return signOut("That is no token: it has spaces or letters outside ASCII.");
  sessionStorage.setItem(TOKEN_KEY, token);
  navigate();
}

/** @param {string} [reason] */
function signOut(reason) {
  sessionStorage.removeItem(TOKEN_KEY);
  session?.abort();
  visiting.abort();
  session = progress = undefined;
  const token = h("input", { type: "password", required: true, autocomplete: "off" });
  const card = h(
    "div",
    { class: "card stack sign-in" },
    heading("Sign in", "Paste a token that has the console's scope. It is kept until this tab closes."),
    reason && h("p", { class: "notice bad", role: "alert" }, stored(reason)),
    form("Sign in", () => signIn(token.value.trim().replace(/^Bearer /i, "")), field("Token", token)),
  );
  present("Sign in", [card]);
  token.focus();
}

function navigate() {
  if (location.hash.startsWith("#token=")) {
    const token = new URLSearchParams(location.hash.slice(1)).get("token") ?? "";
    history.replaceState(null, "", location.pathname + location.search);
    return signIn(token);
  }
  if (!sessionStorage.getItem(TOKEN_KEY)) return signOut();
  if (!session) {
    session = new AbortController();
    refreshProgress = poll(session.signal, POLL_MS, pollProgress).refresh;
  }
  visiting.abort();
  visiting = new AbortController();
  const [, path = "", query = ""] = /^#\/([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  const lost = () => [heading("No such view", "Choose one from the navigation.")];
  const [, title, draw] = VIEWS.find(([known]) => known === path) ?? [path, "No such view", lost];
  present(title, draw({ params: new URLSearchParams(query), signal: visiting.signal }));
  for (const link of byId("views").children)
    link.ariaCurrent = link.getAttribute("href") === href(path) ? "page" : null;
  document.querySelector("h1")?.focus({ preventScroll: true });
}

for (const [path, title] of VIEWS) {
  byId("views").append(
    h("a", { href: href(path) }, title, " ", h("span", { id: `count-${path}`, class: "badge bad" })),
  );
}
byId("sign-out").addEventListener("click", () => signOut());
byId("pause").addEventListener("click", () => {
  isPaused = !isPaused;
  showPulse();
});
addEventListener("hashchange", navigate);
navigate();
