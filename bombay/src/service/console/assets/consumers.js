// The Consumers view: each consumer of the log with its state and its lag, and each mirror with its source.

/** @type {Record<string, string | undefined>} */
const CONSUMER_ROLES = {
  accumulators: "seals abandoned accumulators, and deletes chunks",
  blobs: "ends overdue uploads, and deletes blobs",
  bus: "sends scheduled and told commands",
  commands: "sends the commands of the saga or workflow",
  inbox: "takes another service's events",
  outbox: "sends events to another service",
  projection: "keeps the projection's rows",
  saga: "reacts to events and deadlines",
  sink: "passes events on",
  workflow: "runs the workflow's function",
};

/** @param {Consumer[]} consumers */
function largestLag(consumers) {
  return consumers.reduce((most, { lag }) => (BigInt(lag) > most ? BigInt(lag) : most), 0n);
}

/** @param {Consumer} consumer */
function stateOf({ trouble, parked, lag, is_paused, mirror }) {
  if (is_paused) return badge("warn", "paused");
  if (trouble) return badge("bad", mirror ? "out of step" : "stopped");
  if (parked) return badge("warn", `${grouped(parked)} parked`);
  if (mirror) return mirror.has_converged ? badge("good", "in step") : badge("warn", "copying");
  return lag === "0" ? badge("good", "up to date") : badge("", "catching up");
}

/** Those that need an operator come first. @param {Consumer} consumer */
function urgency({ trouble, is_paused, letters }) {
  return trouble ? 2 : is_paused || letters ? 1 : 0;
}

/** @param {Consumer} consumer @param {ReturnType<typeof actor>} operator @param {AbortSignal} signal */
function consumerButtons({ name, trouble, is_paused }, { act }, signal) {
  const rebuild = async () => {
    const consequence = "Its rows are deleted and built again from the first event. Until then its readers miss rows.";
    if (!(await confirmed(signal, "Rebuild", `Rebuild ${name}?`, consequence))) return;
    const fault = await act(`the rebuild of ${name}`, { rebuild: { projection: name, force: false } });
    if (fault?.status !== 428) return;
    if (!(await confirmed(signal, "Force it", `Force the rebuild of ${name}?`, `${capitalised(fault.message)}.`))) return;
    await act(`the rebuild of ${name}`, { rebuild: { projection: name, force: true } });
  };
  const isProjection = name.startsWith("projection:");
  /** @param {string} verb */
  const named = (verb) => ({ "aria-label": `${verb} ${name}` });
  const buttons = [
    (trouble || is_paused) && button("Resume", () => act(`resuming ${name}`, { resume: name }), named("Resume")),
    isProjection && !is_paused && button("Pause", () => act(`pausing ${name}`, { pause: name }), named("Pause")),
    isProjection && button("Rebuild…", rebuild, named("Rebuild")),
  ];
  return buttons.some(Boolean) && h("div", { class: "actions" }, ...buttons);
}

/** @param {Visit} visit @returns {Child[]} */
function consumersView({ signal }) {
  const operator = actor(() => list.refresh());
  /** @param {Consumer} consumer */
  const troubleOf = ({ trouble }) => trouble && h("p", { class: "reason" }, stored(trouble));
  /** @param {Consumer} consumer */
  const describe = (consumer) =>
    h(
      "div",
      {},
      h("strong", {}, consumer.name),
      h("div", { class: "quiet role" }, CONSUMER_ROLES[consumer.name.split(":")[0]]),
      troubleOf(consumer),
    );
  const load = async () => ({ ...(await read("progress")), now: "" });
  const list = live(signal, load, ({ consumers, head, has_more_letters }) => {
    const own = consumers.filter(({ mirror }) => !mirror).sort((a, b) => urgency(b) - urgency(a));
    const mirrors = consumers.filter(({ mirror }) => mirror);
    // The bar's scale is at least 1,000, so that a lag of a few positions does not fill it.
    const max = Math.max(1000, Number(largestLag(consumers)));
    const more = has_more_letters ? "+" : "";
    /** @param {Consumer} consumer */
    const lettersOf = ({ name, letters }) =>
      letters || more ? h("a", { href: href("letters", { consumer: name }) }, grouped(letters) + more) : "0";
    /** @param {Consumer} consumer */
    const lagOf = ({ lag }) =>
      h("span", { class: "lag" }, grouped(lag), h("progress", { max, value: lag, "aria-hidden": "true" }));
    return [
      table("Consumers", own, [
        ["Consumer", describe, "lead whole"],
        ["State", stateOf, "tight"],
        ["Lag", lagOf, "number"],
        ["Dead letters", lettersOf, "number"],
        ["Actions", (consumer) => consumerButtons(consumer, operator, signal), "tight whole"],
      ]),
      h("p", { class: "quiet" }, `Lag is the number of positions from a consumer to the end of the log, at ${grouped(head)}.`),
      mirrors.length > 0 &&
        section(
          "Mirrors",
          table("Mirrors", mirrors, [
            ["Mirror", (it) => h("div", {}, h("strong", {}, it.name.replace("projection:", "")), troubleOf(it)), "lead whole"],
            ["State", stateOf, "tight"],
            ["Source", ({ mirror }) => `${mirror?.offer} of ${mirror?.service}`],
            ["Dead letters", lettersOf, "number"],
          ]),
        ),
    ];
  });
  return [heading("Consumers", "Everything that follows the log, and how far it has got."), operator.element, list.element];
}
