// Times in the zone that the operator has chosen. Each time that is shown names it.

const ZONE_KEY = "time zone";
const OWN_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;
const ZONES = [...new Set([OWN_ZONE, "UTC", ...Intl.supportedValuesOf("timeZone")])];

let zone = ZONES.find((known) => known === localStorage.getItem(ZONE_KEY)) ?? OWN_ZONE;
let zoneFormat = formatIn(zone);

/** @param {string} timeZone */
function formatIn(timeZone) {
  return new Intl.DateTimeFormat("en-GB", {
    timeZone, timeZoneName: "short", hourCycle: "h23",
    year: "numeric", month: "2-digit", day: "2-digit", hour: "2-digit", minute: "2-digit", second: "2-digit",
  });
}

/** @param {string} chosen */
function chooseZone(chosen) {
  localStorage.setItem(ZONE_KEY, chosen);
  [zone, zoneFormat] = [chosen, formatIn(chosen)];
}

/** What a clock in the zone shows at an instant, in milliseconds. @param {number} instant */
function wallClock(instant) {
  const part = Object.fromEntries(zoneFormat.formatToParts(instant).map(({ type, value }) => [type, value]));
  return {
    day: `${part.year.padStart(4, "0")}-${part.month}-${part.day}`,
    time: `${part.hour}:${part.minute}:${part.second}`,
    zoneName: part.timeZoneName,
  };
}

/**
 * The first instant, in RFC 3339, at which a clock in the zone shows this time or a later one.
 * @param {string} local Such as 2027-01-04T00:00.
 */
function instantOf(local) {
  const [wanted, day] = [Date.parse(`${local}Z`), 86_400_000];
  if (Number.isNaN(wanted)) return local;
  /** @param {number} instant */
  const shown = (instant) => Date.parse(`${wallClock(instant).day}T${wallClock(instant).time}Z`);
  // The zone's offset may change on that very day, so the offsets from before and after it are both tried.
  const tried = [wanted - day, wanted + day].map((near) => wanted - (shown(near) - near)).sort((a, b) => a - b);
  const instant = tried.find((instant) => shown(instant) >= wanted) ?? wanted;
  return new Date(instant).toISOString();
}

/** The value of a field for a date and a time. @param {string | null} time */
function localOf(time) {
  const instant = Date.parse(time ?? "");
  return Number.isNaN(instant) ? null : `${wallClock(instant).day}T${wallClock(instant).time}`;
}

/** The time of day at an instant, with the zone's name. @param {number} instant */
function timeOfDay(instant) {
  const { time, zoneName } = wallClock(instant);
  return `${time} ${zoneName}`;
}

/** Shows a time to the second. One before the year 1, or that is not in RFC 3339, is shown as it is. @param {string} time */
function moment(time) {
  const instant = /^(?!0000)\d{4}-/.test(time) ? Date.parse(time) : NaN;
  const text = Number.isNaN(instant) ? time : `${wallClock(instant).day} ${timeOfDay(instant)}`;
  return h("time", { datetime: time, title: time }, text);
}
