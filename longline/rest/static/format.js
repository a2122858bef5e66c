// Numbers, sizes, moments and lengths of time, as the dashboard writes them.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const fine = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const dated = new Intl.DateTimeFormat("en", { dateStyle: "medium", timeStyle: "medium", hourCycle: "h23" });

export const moment = (seconds) => dated.format(seconds * 1_000);
export const count = (value) => (value === null ? "" : whole.format(value));
export const rate = (value) => (value < 100 ? fine : whole).format(value);

export function duration(seconds) {
  for (const [size, unit] of [[86_400, "d"], [3_600, "h"], [60, "min"]]) {
    if (seconds >= 2 * size) return `${count(seconds / size)} ${unit}`;
  }
  return `${(seconds < 10 ? fine : whole).format(Math.max(seconds, 0))} s`;
}

export const counted = (value, noun) => `${count(value)} ${noun}${value === 1 ? "" : "s"}`;

export function size(bytes) {
  for (const [scale, unit] of [[1e9, "GB"], [1e6, "MB"], [1e3, "KB"]]) {
    if (bytes >= scale) return `${rate(bytes / scale)} ${unit}`;
  }
  return `${bytes} B`;
}

/** A text as it is, and any other value as JSON. */
export const plain = (value, indent) => (typeof value === "string" ? value : JSON.stringify(value, null, indent));
