// Works out rates from the records that are added to the log between one poll and the next.

const RATE_POLL_MS = 1000;
const RATE_SPAN_S = 10;
const SPARK_POINTS = 60;

/** @typedef {Answers["traffic"] & { seconds: number }} Sample */

class Meter {
  /** The recent samples, newest first. @type {Sample[]} */
  samples = [];
  /** @type {{ head: string, at: number } | undefined} */
  last;

  async poll() {
    const at = performance.now();
    const seconds = this.last ? (at - this.last.at) / 1000 : Infinity;
    // After a pause or an outage the samples start afresh, since an average over the gap is not the present rate.
    const isFresh = seconds < RATE_SPAN_S;
    const traffic = await read("traffic", { after: isFresh ? this.last?.head : null });
    this.samples = isFresh ? [{ ...traffic, seconds }, ...this.samples].slice(0, SPARK_POINTS) : [];
    this.last = { head: traffic.head, at };
  }

  get recent() {
    let age = 0;
    return this.samples.filter(({ seconds }) => (age += seconds) - seconds < RATE_SPAN_S);
  }

  /** @param {(sample: Sample) => number} count */
  rate(count) {
    const { recent } = this;
    return total(recent.map(count)) / (total(recent.map(({ seconds }) => seconds)) || 1);
  }

  sparkline() {
    const rates = this.samples.map(({ records, seconds }) => records / seconds);
    const peak = Math.max(1, ...rates);
    const step = 120 / Math.max(1, rates.length - 1);
    const points = rates.map((rate, age) => `${120 - age * step},${28 - (rate / peak) * 26}`).join(" ");
    const attributes = { class: "spark", viewBox: "0 0 120 30", preserveAspectRatio: "none", "aria-hidden": "true" };
    return svg("svg", attributes, svg("polyline", { points }));
  }
}
