// Numbers and times as text.

/** How far the bus's clock is ahead of the browser's, in milliseconds. */
let clockSkew = 0;

/** @param {string | number | bigint} whole */
function grouped(whole) {
  return BigInt(whole).toLocaleString("en-US");
}

/** @param {string | number} count @param {string} noun */
function counted(count, noun) {
  return `${grouped(count)} ${noun}${String(count) === "1" ? "" : "s"}`;
}

/** @param {number} rate */
function perSecond(rate) {
  if (rate === 0) return "0/s";
  if (rate < 0.1) return "<0.1/s";
  if (rate < 10) return `${rate.toFixed(1)}/s`;
  return rate < 10_000 ? `${grouped(Math.round(rate))}/s` : `${grouped(Math.round(rate / 1000))}k/s`;
}

/** @param {string} text */
function capitalised(text) {
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** Rust prints a value such as `Some(Cents(5))` on five lines, and this puts it on one. @param {string} debugged @returns {string} */
function compacted(debugged) {
  const joined = debugged.replace(/\(\n *(.*),\n *\)/g, "($1)");
  return joined === debugged ? joined : compacted(joined);
}

/** @param {number} milliseconds */
function lasting(milliseconds) {
  /** @type {[number, string][]} */
  const units = [
    [86_400_000, "d"],
    [3_600_000, "h"],
    [60_000, "min"],
    [1000, "s"],
  ];
  const [size, unit] = units.find(([size]) => milliseconds >= size) ?? [1, "ms"];
  const amount = milliseconds / size;
  return `${amount < 10 ? Number(amount.toPrecision(2)) : grouped(Math.round(amount))} ${unit}`;
}

/** @param {string} time */
function fromNow(time) {
  const seconds = (Date.parse(time) - Date.now() - clockSkew) / 1000;
  if (Number.isNaN(seconds)) return "";
  /** @type {[number, string][]} */
  const units = [
    [31_557_600, "year"],
    [86_400, "day"],
    [3600, "hour"],
    [60, "minute"],
    [1, "second"],
  ];
  const [size, unit] = units.find(([size]) => Math.abs(seconds) >= 2 * size) ?? [];
  if (!size || !unit) return "now";
  const span = counted(Math.round(Math.abs(seconds) / size), unit);
  return seconds > 0 ? `in ${span}` : `${span} ago`;
}

/** @param {string} time */
function relative(time) {
  return h("time", { datetime: time, title: time, class: "relative" }, fromNow(time));
}

/** @param {string} now */
function setClock(now) {
  clockSkew = Date.parse(now) - Date.now() || 0;
  for (const time of document.querySelectorAll("time.relative")) {
    time.textContent = fromNow(time.getAttribute("datetime") ?? "");
  }
}
