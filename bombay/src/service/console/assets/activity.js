// The Commands view, and the charts of the last hour.

/** @typedef {[name: string, tone: string, value: (slot: Slot) => number | null]} Series */

const CHART_HEIGHT = 100;
/** The charts span the first of these that holds all that is known. */
const SPANS_MIN = [4, 10, 30];

/** The first of 1, 2, 5, 10, 20 and so on that is at least `value`. @param {number} value */
function roundedUp(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return ([1, 2, 5, 10].find((factor) => factor * power >= value) ?? 10) * power;
}

/**
 * @param {string} title @param {Answers["activity"]} activity @param {Series[]} series
 * @param {(value: number) => string} unit @param {number} least The lowest top of the scale.
 */
function chart(title, { slots, slot_count, slot_seconds }, series, unit, least) {
  const oldest = Math.max(0, ...slots.map(({ age }) => age));
  const width = SPANS_MIN.map((span) => (span * 60) / slot_seconds).find((count) => count > oldest) ?? slot_count;
  const peaks = series.map(([, , value]) => Math.max(0, ...slots.map((slot) => value(slot) ?? 0)));
  const top = roundedUp(Math.max(least, ...peaks));
  // Each slot is a bar. The series overlap, so the highest is drawn first.
  const order = series.map((_, index) => index).sort((a, b) => peaks[b] - peaks[a]);
  const areas = order.map((index) => {
    const [, tone, value] = series[index];
    const bars = slots.map((slot) => {
      const height = ((value(slot) ?? 0) / top) * CHART_HEIGHT;
      return height > 0 ? `M${width - 1 - slot.age} ${CHART_HEIGHT}v${-Math.max(1.5, height)}h1V${CHART_HEIGHT}z` : "";
    });
    return svg("path", { class: tone, d: bars.join("") });
  });
  const box = { viewBox: `0 0 ${width} ${CHART_HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" };
  const legend = series.map(([name, tone], index) => h("li", { class: tone }, `${name}, peak ${unit(peaks[index])}`));
  const minutes = (width * slot_seconds) / 60;
  return h(
    "figure",
    { class: "card chart", "aria-label": title },
    h("div", { class: "spread" }, h("h2", {}, title), quiet(unit(top))),
    svg("svg", box, ...areas),
    h("div", { class: "spread quiet" }, h("span", {}, `${minutes} min ago`), h("span", {}, `${minutes / 2} min ago`), h("span", {}, "now")),
    h("ul", { class: "legend" }, ...legend),
  );
}

/** The present slot is not over, and its rates are left to rise as it fills. @param {Answers["activity"]} activity */
function charts(activity) {
  /** @param {"accepted" | "refused" | "failed"} outcome @param {string} tone @returns {Series} */
  const rate = (outcome, tone) => [outcome, tone, (slot) => slot[outcome] / activity.slot_seconds];
  /** @type {Series[]} */
  const times = [
    ["99th percentile", "pale", (slot) => slot.p99_ms],
    ["median", "info", (slot) => slot.median_ms],
  ];
  return h(
    "div",
    { class: "charts" },
    chart("Commands", activity, [rate("accepted", "accent"), rate("refused", "warn"), rate("failed", "bad")], perSecond, 1),
    chart("Latency", activity, times, lasting, 1),
    chart("Lag", activity, [["largest lag", "violet", (slot) => slot.lag]], (lag) => grouped(Math.round(lag)), 10),
  );
}

/** @param {Answers["activity"]} activity */
function gapNotice({ gap }) {
  return gap && h("p", { class: "notice warn" }, stored(`These figures are only this node's: ${gap}`));
}

/** @param {Command} command */
function lastTrouble({ last_refusal, last_failure }) {
  /** @param {string} word @param {string} style @param {Command["last_refusal"]} last */
  const line = (word, style, last) =>
    last && h("p", {}, h("span", { class: style }, stored(last[1])), quiet(` · ${word} `), quiet(relative(last[0])));
  return (last_refusal || last_failure) && h("div", {}, line("failed", "reason", last_failure), line("refused", "", last_refusal));
}

/** @param {Visit} visit @returns {Child[]} */
function commandsView({ signal }) {
  /** @param {number} count @param {string} tone */
  const amount = (count, tone) => (count ? badge(tone, grouped(count)) : "0");
  const { element } = live(signal, () => read("activity"), (activity) => {
    const commands = activity.commands.toSorted((a, b) => b.failed - a.failed || b.refused - a.refused);
    return [
      gapNotice(activity),
      commands.length
        ? table("Commands", commands, [
            ["Command", ({ target, name }) => h("span", {}, h("strong", {}, name), quiet(` ${target}`)), "tight lead whole"],
            ["Accepted", ({ accepted }) => grouped(accepted), "number"],
            ["Refused", ({ refused }) => amount(refused, "warn"), "number"],
            ["Failed", ({ failed }) => amount(failed, "bad"), "number"],
            ["Median", ({ median_ms }) => lasting(median_ms ?? 0), "number"],
            ["99th percentile", ({ p99_ms }) => lasting(p99_ms ?? 0), "number"],
            ["Last refusal or failure", lastTrouble, "prose"],
          ])
        : empty("No commands", "None has been sent in the last hour."),
      charts(activity),
    ];
  });
  return [heading("Commands", "How they have ended in the last hour, on the nodes that are running now."), element];
}
