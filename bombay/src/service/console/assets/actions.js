// An operator's actions: asking for one, and the Actions view, which lists all that were asked for.

/**
 * Asks before something that cannot be undone. Enter falls on the harmless button.
 * @param {AbortSignal} signal @param {string} verb @param {string} question @param {Child[]} details
 * @returns {Promise<boolean>}
 */
function confirmed(signal, verb, question, ...details) {
  const dialog = h(
    "dialog",
    { "aria-labelledby": "question", "aria-describedby": "consequence" },
    h("h2", { id: "question" }, stored(question)),
    h("p", { id: "consequence", class: "quiet" }, ...details),
    h(
      "div",
      { class: "actions" },
      button("Leave it", () => dialog.close(), { autofocus: true }),
      button(verb, () => dialog.close("agreed"), { class: "danger primary" }),
    ),
  );
  document.body.append(dialog);
  dialog.showModal();
  signal.addEventListener("abort", () => dialog.close());
  return new Promise((resolve) => {
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "agreed");
    });
  });
}

/** A view's status line, and the way to act so that it tells the outcome. @param {() => Promise<void>} refresh */
function actor(refresh) {
  const element = h("div", { role: "status", class: "outcome", tabindex: -1 });
  /** @param {string} tone @param {string} text */
  const say = (tone, text) => element.replaceChildren(h("p", { class: `notice ${tone}` }, stored(text)));
  /** @type {Set<string>} */
  const underWay = new Set();

  /**
   * @param {string} what Such as "the retry of #7". @param {Action} action
   * @returns {Promise<Fault | undefined>} Why it failed, if it did.
   */
  const act = async (what, action) => {
    if (underWay.has(what)) return;
    underWay.add(what);
    say("", `Waiting for ${what}…`);
    /** @type {Fault | undefined} */
    let fault;
    try {
      say("good", `${await call("actions", {}, action)}.`);
    } catch (error) {
      fault = error instanceof Fault ? error : new Fault(messageOf(error), 0);
      if (fault.status === 404) say("", `There was nothing left for ${what}.`);
      else if (fault.status && fault.status < 500) say("bad", `${capitalised(what)} failed: ${fault.message}`);
      else say("bad", `What came of ${what} is not known, so look under Actions: ${fault.message}`);
    }
    underWay.delete(what);
    getSelection()?.removeAllRanges();
    await Promise.all([refresh(), refreshProgress()]);
    if (document.activeElement === document.body) element.focus({ preventScroll: true });
    return fault;
  };
  return { element, act };
}

/** @param {Visit} visit @returns {Child[]} */
function actionsView({ params, signal }) {
  const load = () => read("actions", { time: params.get("time"), id: params.get("id") });
  const { element } = live(signal, load, ({ actions, has_more }) => {
    const last = actions.at(-1);
    if (!last) return [empty("No actions", "Each retry, discard, pause, rebuild and cancellation is recorded here.")];
    const isSpread = actions.some(({ database }) => database !== "main");
    return [
      table("Actions", actions, [
        ["Time", ({ time }) => moment(time), "tight quiet"],
        ["Who", ({ principal }) => stored(principal), "name"],
        [
          "Action",
          ({ action, subject, database }) =>
            h("span", {}, h("strong", {}, action), " ", stored(subject), isSpread && quiet(` in ${database}`)),
          "prose lead",
        ],
        [
          "Outcome",
          ({ outcome, has_failed }) =>
            outcome === null ? badge("warn", "none yet") : h("span", { class: has_failed && "reason" }, stored(outcome)),
          "prose",
        ],
      ]),
      pager(
        ["Newest", params.has("time") && href("actions")],
        ["Older", has_more && href("actions", { time: last.time, id: last.id })],
      ),
    ];
  });
  return [heading("Actions", "What operators have done, here or from the command line. Newest first."), element];
}
