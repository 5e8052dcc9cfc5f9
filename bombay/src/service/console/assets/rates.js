// Works out rates from the records that are added to the log between one poll and the next.

const RATE_POLL_MS = 1000;
const RATE_SPAN_S = 10;

/** @typedef {Answers["traffic"] & { seconds: number }} Sample */

class Meter {
  /** The samples of the last `RATE_SPAN_S` seconds, newest first. @type {Sample[]} */
  samples = [];
  /** @type {{ head: string, at: number } | undefined} */
  last;

  async poll() {
    const at = performance.now();
    const seconds = this.last ? (at - this.last.at) / 1000 : Infinity;
    // After a pause or an outage the samples start afresh, since an average over the gap is not the present rate.
    const isFresh = seconds < RATE_SPAN_S;
    const traffic = await read("traffic", { after: isFresh ? this.last?.head : null });
    let age = 0;
    const samples = isFresh ? [{ ...traffic, seconds }, ...this.samples] : [];
    this.samples = samples.filter(({ seconds }) => (age += seconds) - seconds < RATE_SPAN_S);
    this.last = { head: traffic.head, at };
  }

  /** @param {(sample: Sample) => number} count */
  rate(count) {
    return total(this.samples.map(count)) / (total(this.samples.map(({ seconds }) => seconds)) || 1);
  }
}
