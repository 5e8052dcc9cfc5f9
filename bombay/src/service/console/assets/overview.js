// The Overview: a few figures on the system's health, and its diagram with the present rates.

/** @param {string} view @param {string} label @param {string} value @param {Child} extra @param {boolean} isBad */
function tile(view, label, value, extra = null, isBad = false) {
  const figure = h("span", { class: "spread" }, h("strong", {}, value), extra);
  return h(
    "a",
    { class: `card tile${isBad ? " bad" : ""}`, href: href(view) },
    h("span", { class: "quiet" }, label),
    figure,
  );
}

/** @param {{ position: string, time: string, text: string }} rewind */
function rewindNotice({ position, time, text }) {
  return h("p", { class: "notice bad" }, "At ", moment(time), ` UTC, ${text}. It goes on from `, positionLink(position), ".");
}

/** @param {Visit} visit @returns {Child[]} */
function overviewView({ signal }) {
  const [meter, tiles, note] = [new Meter(), h("div", { class: "tiles" }), h("p", { class: "quiet" })];
  const notices = h("div", { role: "alert" });
  /** @type {ReturnType<typeof diagram> | undefined} */
  let drawing;

  const update = async () => {
    drawing ??= diagram(await read("map"));
    await meter.poll();
    const [isKnown, isEstimate] = [meter.samples.length > 0, meter.recent.some((sample) => sample.is_estimate)];
    if (isKnown) drawing.showRates((key) => meter.rate(({ counts }) => counts[key] ?? 0));
    const { consumers = [], letters = 0 } = progress ?? {};
    drawing.showConsumers(consumers);
    const stopped = consumers.filter(({ trouble }) => trouble).length;
    const figures = [
      tile(
        "log",
        "Records written",
        isKnown ? perSecond(meter.rate(({ records }) => records)) : "–",
        meter.sparkline(),
      ),
      tile("log", "End of the log", grouped(meter.last?.head ?? 0)),
      stopped
        ? tile("consumers", "Consumers", `${stopped} stopped`, null, true)
        : tile("consumers", "Largest lag", progress ? grouped(largestLag(consumers)) : "–"),
      tile("letters", "Dead letters", progress ? letterCount(progress) : "–", null, letters > 0),
    ];
    if (!isInUse(tiles)) redraw(tiles, figures);
    if (!isInUse(notices)) redraw(notices, progress?.rewind ? [rewindNotice(progress.rewind)] : []);
    note.textContent =
      `Rates are ${isEstimate ? "estimated from a sample of" : "counted in"} the log's last ${RATE_SPAN_S} seconds, ` +
      "for all nodes. A command counts when it records an event.";
    return true;
  };
  const draw = () => [
    notices,
    tiles,
    h("figure", { class: "card" }, h("div", { class: "scrolls" }, drawing?.element), h("figcaption", {}, note)),
  ];
  return [
    heading("Overview", "Commands, the events that they record, and what follows those."),
    live(signal, update, draw, RATE_POLL_MS).element,
    latestRecords(signal, 6),
  ];
}
