// The session, the navigation, and the choice of view by the URL's fragment.

/** @typedef {[path: string, title: string, draw: (visit: Visit) => Child[]]} View */

/** @type {View[]} */
const LISTED_VIEWS = [
  ["", "Overview", overviewView],
  ["commands", "Commands", commandsView],
  ["log", "Log", logView],
  ["workflows", "Workflows", workflowsView],
  ["deadlines", "Deadlines", deadlinesView],
  ["consumers", "Consumers", consumersView],
  ["letters", "Dead letters", lettersView],
  ["nodes", "Nodes", nodesView],
  ["tenants", "Tenants", tenantsView],
  ["actions", "Actions", actionsView],
];
/** @type {View[]} */
const VIEWS = [
  ...LISTED_VIEWS,
  ["search", "Search", searchView],
  ["causes", "Causes", causesView],
  ["entity", "Entity", entityView],
  // People have kept links to an entity under this path.
  ["history", "Entity", entityView],
];

/** The last progress that was read. It stays through an outage. @type {Answers["progress"] | undefined} */
let progress;
let refreshProgress = async () => {};
/** @type {AbortController | undefined} */
let session;
let visiting = new AbortController();
/** How far each entry of the browser's history was scrolled when it was left. @type {Map<number, number>} */
const scrolled = new Map();
let entryId = 0;

/** @param {Freshness} freshness */
async function pollProgress(freshness) {
  try {
    const answer = await freshness.await(read("progress"), POLL_MS + GRACE_MS);
    if (freshness.signal.aborted) return;
    progress = answer;
  } catch (error) {
    return freshness.doubt(messageOf(error));
  }
  freshness.confirm();
  setClock(progress.now);
  showCounts();
  mapOfBus().then(showDatabases, ignore);
}

function showCounts() {
  const { consumers = [], letters = 0 } = progress ?? {};
  const [isStopped, isPaused] = [consumers.some((it) => it.trouble), consumers.some((it) => it.is_paused)];
  byId("count-consumers").textContent = isStopped ? "stopped" : isPaused ? "paused" : "";
  byId("count-consumers").className = `badge ${isStopped ? "bad" : "warn"}`;
  byId("count-letters").textContent = progress && letters ? letterCount(progress) : "";
  byId("count-all").textContent = isStopped || letters ? "!" : "";
}

/** @param {Answers["map"]} map */
function showDatabases({ databases }) {
  if (databases.length < 2 || !byId("databases").hidden) return;
  byId("database").append(...databases.map((name) => h("option", { selected: name === DATABASE }, name)));
  byId("databases").hidden = false;
}

/** @param {string} title @param {Child[]} children */
function present(title, children) {
  document.title = `${title} · ${byId("service").textContent} console`;
  byId("view").replaceChildren();
  fill(byId("view"), {}, children);
  for (const part of document.querySelectorAll("[data-signed-in]")) part.toggleAttribute("hidden", !session);
  byId("menu").ariaExpanded = "false";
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
  session = progress = frozenAt = undefined;
  visiting.abort();
  showPulse();
  showCounts();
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

/** Notes how far the entry that is left was scrolled, and returns that of the present one. */
function changeEntry() {
  scrolled.set(entryId, scrollY);
  // A browser keeps fewer entries than this.
  if (scrolled.size > 200) scrolled.delete(scrolled.keys().next().value ?? 0);
  if (typeof history.state !== "number") history.replaceState(Math.random(), "");
  entryId = history.state;
  return scrolled.get(entryId);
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
    const freshness = new Freshness(session.signal);
    refreshProgress = poll(session.signal, POLL_MS, () => pollProgress(freshness)).refresh;
  }
  visiting.abort();
  const [{ signal }, top] = [(visiting = new AbortController()), changeEntry()];
  const [, path = "", query = ""] = /^#\/([^?]*)\??(.*)$/.exec(location.hash) ?? [];
  const lost = () => [heading("No such view", "Choose one from the navigation.")];
  const [, title, draw] = VIEWS.find(([known]) => known === path) ?? [path, "No such view", lost];
  present(title, draw({ params: new URLSearchParams(query), signal }));
  for (const link of byId("views").children) link.ariaCurrent = link.getAttribute("href") === href(path) ? "page" : null;
  document.querySelector("h1")?.focus({ preventScroll: true });
  // The page is too short to scroll until its parts have loaded.
  Promise.all(firstLoads.splice(0)).then(() => top && !signal.aborted && scrollTo(0, top));
}

/** @param {string} id */
function valueOf(id) {
  return /** @type {HTMLInputElement} */ (byId(id)).value;
}

for (const [path, title] of LISTED_VIEWS) {
  byId("views").append(h("a", { href: href(path) }, title, " ", h("span", { id: `count-${path}`, class: "badge bad" })));
}
byId("zone").append(...ZONES.map((name) => h("option", { selected: name === zone }, name)));
byId("zone").addEventListener("change", () => {
  chooseZone(valueOf("zone"));
  navigate();
});
byId("database").addEventListener("change", () => {
  location.assign(queryOf({ database: valueOf("database") }) + location.hash.split("?")[0].replace(/\/(entity|history|causes|search)$/, "/"));
});
byId("search").addEventListener("submit", (event) => {
  event.preventDefault();
  location.hash = href("search", { text: valueOf("sought") });
});
byId("menu").addEventListener("click", () => (byId("menu").ariaExpanded = String(byId("menu").ariaExpanded !== "true")));
byId("sign-out").addEventListener("click", () => signOut());
byId("freeze").addEventListener("click", () => {
  frozenAt = frozenAt ? undefined : Date.now();
  showPulse();
});
history.scrollRestoration = "manual";
addEventListener("hashchange", navigate);
navigate();
