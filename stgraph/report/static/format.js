// Numbers and times as people read them. The numbers are those of formatting.py.

const MISSING = "–";
const UNITS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];
const MONTH = 2629746; // seconds: the mean, which stands for calendar months
const formats = new Map();

function significant(digits) {
  const options = { useGrouping: false, roundingMode: "halfEven", roundingPriority: "morePrecision" };
  const limits = { maximumSignificantDigits: digits, maximumFractionDigits: 0 };
  if (!formats.has(digits)) formats.set(digits, new Intl.NumberFormat("en", { ...options, ...limits }));
  return formats.get(digits);
}

/** At most `digits` significant figures, but every whole digit. */
export function number(value, digits = 5, signed = false) {
  if (!Number.isFinite(value)) return MISSING;
  const size = Math.abs(value), sign = value < 0 ? "-" : signed && value > 0 ? "+" : "";
  if (size && (size < 1e-9 || size >= 1e15)) return sign + Number(size.toPrecision(digits)).toExponential();
  return sign + significant(digits).format(size);
}

export const quantity = (value, unit = "", digits = 5, signed = false) => `${number(value, digits, signed)} ${unit}`.trimEnd();

export function duration(seconds, digits = 3) {
  if (!Number.isFinite(seconds)) return MISSING;
  if (seconds && seconds % MONTH === 0) return quantity(seconds / MONTH, "mo");
  const [size, unit] = UNITS.find(([size]) => seconds >= 1.5 * size || seconds === size) ?? UNITS.at(-1);
  return quantity(seconds / size, unit, digits);
}

// Charts show the plant's own clock, whatever the browser's zone. A clock time is held as the milliseconds that it
// would be in UTC.

/** The clock time of ISO text, whose offset is ignored. */
export function clockTime(iso) {
  const [date, time = "00"] = iso.split(/[T ]/);
  const [hours, minutes = "00", seconds = "00"] = time.match(/^[\d:.]+/)[0].split(":");
  return Date.parse(`${date}T${hours}:${minutes}:${seconds}Z`);
}

/** The clock times of what lies ahead of `now`. They keep to its clock if that is about to go back, and so stay ahead. */
export const timesAhead = (times, now) => times.map((iso) => clockTime(iso) + Math.max(0, offsetOf(now) - offsetOf(iso)));

function offsetOf(iso) {
  return /[+-]\d\d:\d\d$/.test(iso) ? clockTime(iso) - Date.parse(iso) : 0;
}

export const isoText = (time) => new Date(time).toISOString().slice(0, -1);
export const moment = (time) => isoText(time).slice(0, 19).replace("T", " ");
