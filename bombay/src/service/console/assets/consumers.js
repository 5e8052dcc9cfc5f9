// The Consumers view: each consumer of the log, its state and its lag.

/** @type {Record<string, string | undefined>} */
const CONSUMER_ROLES = {
  accumulators: "seals abandoned accumulators, and deletes chunks",
  blobs: "ends overdue uploads, and deletes blobs",
  bus: "sends scheduled and told commands",
  commands: "sends the commands of the saga or workflow",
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
function stateOf({ trouble, parked, lag }) {
  if (trouble) return badge("bad", "stopped");
  if (parked) return badge("warn", `${grouped(parked)} parked`);
  return lag === "0" ? badge("good", "up to date") : badge("", "catching up");
}

/** @param {Visit} visit @returns {Child[]} */
function consumersView({ signal }) {
  const outcome = outcomes();
  /** @param {string} consumer */
  const resume = async (consumer) => {
    await call("POST", "consumers/resume", { consumer }).then(
      () => outcome.say("good", `${consumer} is trying again.`),
      (error) => outcome.say("bad", `${consumer} was not resumed: ${messageOf(error)}`),
    );
    await list.refresh();
  };
  /** @param {Consumer} consumer */
  const describe = ({ name, trouble }) =>
    h(
      "div",
      {},
      h("strong", {}, name),
      h("div", { class: "quiet" }, CONSUMER_ROLES[name.split(":")[0]]),
      trouble && h("p", { class: "reason" }, stored(trouble)),
      trouble && button("Resume", () => resume(name), { "aria-label": `Resume ${name}` }),
    );
  const load = async () => ({ ...(await read("progress")), now: "" });
  const list = live(signal, load, ({ consumers, head, has_more_letters }) => {
    // The bar's scale is at least 1,000, so that a lag of a few positions does not fill it.
    const max = Math.max(1000, Number(largestLag(consumers)));
    const more = has_more_letters ? "+" : "";
    /** @param {Consumer} consumer */
    const lettersOf = ({ name, letters }) =>
      letters || more ? h("a", { href: href("letters", { consumer: name }) }, grouped(letters) + more) : "0";
    return [
      table("Consumers", consumers, [
        ["Consumer", describe, "prose"],
        ["State", stateOf, "tight"],
        ["Position", ({ position }) => grouped(position), "number"],
        [
          "Lag",
          ({ lag }) =>
            h("span", { class: "lag" }, grouped(lag), h("progress", { max, value: lag, "aria-hidden": "true" })),
          "number",
        ],
        ["Dead letters", lettersOf, "number"],
      ]),
      h(
        "p",
        { class: "quiet" },
        `Lag is the number of positions from a consumer to the end of the log, at ${grouped(head)}.`,
      ),
    ];
  });
  return [
    heading("Consumers", "Everything that follows the log, and how far it has got."),
    outcome.element,
    list.element,
  ];
}
