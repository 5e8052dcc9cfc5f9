// Whether what the page shows is up to date. If it is not, the page says since when and why, and loses its colours.

const NO_ANSWER = "the service does not answer";

/** The parts that are out of date. @type {Set<Freshness>} */
const staleParts = new Set();
/** When the operator pressed Freeze. @type {number | undefined} */
let frozenAt;

/** Tracks one part of the page, for as long as it is shown. */
class Freshness {
  /** When the part was last known to be up to date. @type {number | undefined} */
  asOf;
  cause = "";

  /** @param {AbortSignal} signal */
  constructor(signal) {
    this.signal = signal;
    signal.addEventListener("abort", () => this.confirm());
  }

  confirm() {
    this.asOf = Date.now();
    staleParts.delete(this);
    showPulse();
  }

  /** @param {string} cause */
  doubt(cause) {
    if (this.signal.aborted) return;
    this.cause = cause;
    staleParts.add(this);
    showPulse();
  }

  /**
   * Waits for an answer. A service that hangs keeps a request open, so a late answer counts as none.
   * @template T @param {Promise<T>} answer @param {number} patience
   */
  await(answer, patience) {
    const late = setTimeout(() => this.asOf && !staleParts.has(this) && this.doubt(NO_ANSWER), patience);
    return answer.finally(() => clearTimeout(late));
  }
}

function showPulse() {
  const parts = [...staleParts];
  const cause = parts.map(({ cause }) => cause).find((cause) => cause !== NO_ANSWER) ?? parts[0]?.cause;
  const since = Math.min(frozenAt ?? Infinity, ...parts.map(({ asOf }) => asOf ?? Infinity));
  const [tone, word] = frozenAt ? ["warn", "Frozen"] : cause ? ["bad", "Out of date"] : ["good", "Live"];
  if (byId("pulse").textContent !== word) Object.assign(byId("pulse"), { className: tone, textContent: word });
  byId("freeze").textContent = frozenAt ? "Go live" : "Freeze";
  document.body.classList.toggle("stale", word !== "Live");

  const when = since < Infinity ? ` since ${timeOfDay(since)}` : "";
  const text = word === "Live" ? "" : `${word}${when}${cause ? `: ${cause}` : ""}`;
  if (byId("stale").textContent === text) return;
  byId("stale").replaceChildren(...(text ? [h("p", { class: `notice ${tone}` }, stored(text))] : []));
}
