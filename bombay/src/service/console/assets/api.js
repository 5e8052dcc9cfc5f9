// Calls to the service, with the operator's token.

const TOKEN_KEY = `token ${location.pathname}`;
const API = `${location.pathname.replace(/\/$/, "")}/api`;
/** The database that the page shows. Without one it is the first. */
const DATABASE = new URLSearchParams(location.search).get("database");
/** This is longer than the service's `QUERY_TIMEOUT`, so that the operator sees the service's own error. */
const PATIENCE_MS = 20_000;

class Fault extends Error {
  /** @param {string} message @param {number} status Zero if there was no answer. */
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

/** @param {unknown} error */
function messageOf(error) {
  return error instanceof Error ? error.message : String(error);
}

/** @param {string} route @param {Params} params @param {Action} [action] It is posted, if there is one. */
async function call(route, params, action) {
  const token = sessionStorage.getItem(TOKEN_KEY);
  const request = {
    method: action ? "POST" : "GET",
    headers: { authorization: `Bearer ${token}`, ...(action && { "content-type": "application/json" }) },
    body: JSON.stringify(action),
    signal: AbortSignal.timeout(PATIENCE_MS),
  };
  const response = await fetch(`${API}/${route}${queryOf({ ...params, database: DATABASE })}`, request).catch(() => {
    throw new Fault(NO_ANSWER, 0);
  });
  if (response.ok) return response.json();
  const body = await response.json().catch(() => null);
  const fault = new Fault(body?.errors?.[0]?.message ?? `the service answered ${response.status}`, response.status);
  // Sign out only if the refused token is still in use, so that a late response cannot end a newer session.
  if ([401, 403].includes(fault.status) && token === sessionStorage.getItem(TOKEN_KEY)) {
    signOut(
      `${fault.status === 403 ? "This token may not use the console" : "The token was refused"}: ${fault.message}`,
    );
  }
  throw fault;
}

/** @template {keyof Answers} R @param {R} route @param {Params} params @returns {Promise<Answers[R]>} */
function read(route, params = {}) {
  return call(route, params);
}

/** @type {Answers["map"] | undefined} */
let knownMap;

/** The bus's wiring. It is read once, since it changes only with the program. */
async function mapOfBus() {
  return (knownMap ??= await read("map"));
}

/** For what only adds to a page: if it fails, the page says so already. */
function ignore() {}

/** The address of a view in any database. @param {string} database @param {string[]} databases @param {string} view */
function inDatabase(database, databases, view) {
  return database === (DATABASE ?? databases[0]) ? view : queryOf({ database }) + view;
}
