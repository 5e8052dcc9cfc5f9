// Workflows: the list of their instances, and one instance's steps on a timeline.

/** @type {Record<string, string | undefined>} */
const STATUS_TONES = { running: "info", waiting: "info", done: "good", stopped: "bad", failed: "bad", unreadable: "bad" };

/** @param {string} status */
function statusBadge(status) {
  return badge(STATUS_TONES[status] ?? "", status);
}

/** @param {Step} step */
function stepTitle({ number, title, target }) {
  return h("span", {}, quiet(`${number}. `), h("strong", {}, stored(capitalised(title))), " ", target && entityLink(target));
}

/** @param {Step} step @param {Letter | undefined} letter @param {Child} buttons */
function waitCard(step, letter, buttons) {
  const until = step.until && h("span", {}, " · at most until ", moment(step.until), ", ", relative(step.until));
  return h(
    "li",
    { class: "card letter" },
    stepTitle(step),
    h("p", { class: "quiet" }, "Since ", moment(step.began), until),
    letter && h("p", { class: letter.attempts ? "reason" : "quiet" }, stored(letter.reason)),
    letter && attemptsOf(letter),
    buttons,
  );
}

/** @param {Timeline} timeline */
function stepList({ began, ended, steps }) {
  const now = Date.now() + clockSkew;
  const [first, last] = [Date.parse(began ?? ""), ended ? Date.parse(ended) : now];
  /** @param {number} instant */
  const share = (instant) => Math.min(100, Math.max(0, (100 * (instant - first)) / Math.max(1, last - first)));
  const items = steps.map((step) => {
    const [from, to] = [Date.parse(step.began), step.ended ? Date.parse(step.ended) : now];
    const status = step.letter === null ? step.status : "failed";
    const bar = h("span", { class: `bar ${STATUS_TONES[status] ?? ""}${step.ended ? "" : " open"}` });
    Object.assign(bar.style, { left: `min(${share(from)}%, 100% - 6px)`, width: `${share(to) - share(from)}%` });
    const outcome = step.outcome ?? (step.letter === null ? "is waiting" : "has failed, and is tried again");
    return h(
      "li",
      {},
      h("div", {}, stepTitle(step), h("p", { class: status === "failed" ? "reason" : "quiet" }, stored(outcome))),
      h(
        "div",
        {},
        h("div", { class: "track", "aria-hidden": "true" }, bar),
        h("p", { class: "quiet" }, moment(step.began), step.ended && ` · took ${lasting(to - from)}`, " · ", positionLink(step.position)),
      ),
    );
  });
  return h("ol", { class: "card timeline", "aria-label": "Steps" }, ...items);
}

/**
 * @param {Params} subject @param {Timeline} timeline @param {Letter[]} letters
 * @param {ReturnType<typeof actor>} operator @param {AbortSignal} signal @returns {Child[]}
 */
function drawWorkflow({ tenant, owner, id }, timeline, letters, operator, signal) {
  const { status, outcome, input, began, ended, cancelled, parent, steps, steps_left_out } = timeline;
  const cancel = async () => {
    const consequence = "The steps that it waits for fail. It may then undo what it has done, and cannot be started again.";
    if (!(await confirmed(signal, "Cancel the workflow", `Cancel ${owner} ${id}?`, consequence))) return;
    await operator.act("the cancellation", { cancel: { tenant: tenant ?? null, workflow: owner ?? "", key: id ?? "" } });
  };
  const canCancel = ["running", "stopped"].includes(status) && !cancelled;
  const facts = definitions({
    Began: began && moment(began),
    Input: input && payloadOf(input),
    Parent: parent && entityLink(parent),
    Cancelled: cancelled && moment(cancelled),
    Ended: ended && moment(ended),
    [status === "stopped" ? "Why it has stopped" : "Result"]: outcome && stored(outcome),
  });
  const waits = steps
    .filter((step) => step.status === "waiting")
    .map((step) => {
      const letter = step.letter === null ? undefined : letters[step.letter];
      return waitCard(step, letter, letter && letterButtons(letter, operator, signal));
    });
  return [
    h(
      "div",
      { class: "card summary" },
      h("div", { class: "spread" }, statusBadge(status), canCancel && button("Cancel…", cancel, { class: "danger" })),
      facts,
    ),
    waits.length > 0 && section("Waiting for", h("ul", { class: "stack", "aria-label": "Waiting for" }, ...waits)),
    steps.length > 0 &&
      section(
        "Steps",
        steps_left_out > 0 && h("p", { class: "quiet" }, `${counted(steps_left_out, "earlier step")} are only in the history.`),
        stepList(timeline),
      ),
  ];
}

/** @param {Visit} visit @returns {Child[]} */
function workflowsView({ params, signal }) {
  const [owner, status, cursor] = ["owner", "status", "cursor"].map((key) => params.get(key));
  const ownerInput = ownerChoice(owner, ({ kind }) => kind === "workflow");
  const statuses = ["", "running", "stopped", "failed", "ended"];
  const statusInput = h("select", {}, ...statuses.map((value) => h("option", { value, selected: value === status }, value || "Any")));
  const show = () => (location.hash = href("workflows", { owner: ownerInput.value || null, status: statusInput.value || null }));
  /** @param {Answers["workflows"]} page */
  const draw = ({ instances, next }) => [
    instances.length
      ? table("Workflows", instances, [
          ["Instance", ({ entity }) => h("span", {}, entityLink(entity), tenantOf(entity)), "lead"],
          ["Status", (instance) => statusBadge(instance.status), "tight lead"],
          ["Result", ({ outcome }) => outcome && stored(outcome), "prose"],
        ])
      : next
        ? empty("None so far", "Many instances were looked at. Go on to the next ones.")
        : empty("No workflows", "No instance matches."),
    pager(
      ["First", cursor && href("workflows", { owner, status })],
      ["Next", next && href("workflows", { owner, status, cursor: next })],
    ),
  ];
  return [
    heading("Workflows", "Each instance, by tenant, name and key."),
    form("Filter", show, field("Workflow", ownerInput), field("Status", statusInput)),
    live(signal, () => read("workflows", { owner, status, cursor }), draw, 2 * POLL_MS).element,
  ];
}
