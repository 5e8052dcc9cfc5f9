// The Overview: a few figures on the system's health, the last hour, and the diagram with the present rates.

/** For this long after a refusal or a failure, its figure and its command are coloured. */
const RECENT_MS = 60_000;

/** @param {string} view @param {string} label @param {string} value @param {string | false} tone */
function tile(view, label, value, tone = false) {
  return h("a", { class: `card tile ${tone || ""}`, href: href(view) }, quiet(label), h("strong", {}, value));
}

/** @param {{ position: string, time: string, text: string }} rewind */
function rewindNotice({ position, time, text }) {
  return h("p", { class: "notice bad", role: "alert" }, "At ", moment(time), `, ${text}. It goes on from `, positionLink(position), ".");
}

/** @param {Command["last_refusal"]} last */
function isRecent(last) {
  return last !== null && Date.now() + clockSkew - Date.parse(last[0]) < RECENT_MS;
}

/** @param {Answers["activity"]} activity @param {Answers["progress"] | undefined} progress */
function tiles({ slots, commands, slot_seconds, open_seconds }, progress) {
  const latest = slots.filter(({ age }) => age < 2);
  const rate = total(latest.map(({ accepted }) => accepted)) / (slot_seconds + open_seconds);
  const slowest = Math.max(0, ...slots.filter(({ age }) => age * slot_seconds < 60).map(({ p99_ms }) => p99_ms ?? 0));
  const { consumers = [], letters = 0 } = progress ?? {};
  const [stopped, paused] = [consumers.filter((it) => it.trouble), consumers.filter((it) => it.is_paused)];
  /** @param {"refused" | "failed"} outcome */
  const inHour = (outcome) => grouped(total(commands.map((command) => command[outcome])));
  return h(
    "div",
    { class: "tiles" },
    tile("commands", "Accepted", perSecond(rate)),
    tile("commands", "Refused, last hour", inHour("refused"), commands.some((it) => isRecent(it.last_refusal)) && "warn"),
    tile("commands", "Failed, last hour", inHour("failed"), commands.some((it) => isRecent(it.last_failure)) && "bad"),
    tile("commands", "Latency, 99th pct.", slowest ? lasting(slowest) : "–"),
    stopped.length
      ? tile("consumers", "Consumers", `${stopped.length} stopped`, "bad")
      : paused.length
        ? tile("consumers", "Consumers", `${paused.length} paused`, "warn")
        : tile("consumers", "Largest lag", progress ? grouped(largestLag(consumers)) : "–"),
    tile("letters", "Dead letters", progress ? letterCount(progress) : "–", letters > 0 && "bad"),
  );
}

/** @param {Visit} visit @returns {Child[]} */
function overviewView({ signal }) {
  const [meter, note] = [new Meter(), h("p", { class: "quiet" })];
  /** @type {ReturnType<typeof diagram> | undefined} */
  let drawing;
  /** @type {Command[]} */
  let commands = [];

  const loadFigures = async () => {
    const activity = await read("activity");
    commands = activity.commands;
    return { activity, progress: progress && { ...progress, now: "" } };
  };
  const figures = live(signal, loadFigures, ({ activity, progress }) => [
    progress?.rewind && rewindNotice(progress.rewind),
    gapNotice(activity),
    tiles(activity, progress),
    charts(activity),
  ]);

  const updateDiagram = async () => {
    drawing ??= diagram(await mapOfBus());
    await meter.poll();
    if (meter.samples.length) drawing.showRates((key) => meter.rate(({ counts }) => counts[key] ?? 0), commands);
    drawing.showConsumers(progress?.consumers ?? []);
    const isEstimate = meter.samples.some((sample) => sample.is_estimate);
    const text =
      `These rates are ${isEstimate ? "estimated from a sample of" : "counted in"} the log's last ${RATE_SPAN_S} seconds, ` +
      "for all nodes. A command counts when it records an event.";
    if (note.textContent !== text) note.textContent = text;
    return true;
  };
  const drawDiagram = () => [
    h("figure", { class: "card" }, h("div", { class: "scrolls" }, drawing?.element), h("figcaption", {}, note)),
  ];
  return [
    heading("Overview", "Commands, the events that they record, and what follows those."),
    figures.element,
    live(signal, updateDiagram, drawDiagram, RATE_POLL_MS).element,
    latestRecords(signal, 6),
  ];
}
