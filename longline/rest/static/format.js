// Numbers and lengths of time, as the dashboard writes them.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const fine = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });

export const count = (value) => (value === null ? "" : whole.format(value));
export const rate = (value) => (value < 100 ? fine : whole).format(value);

export function duration(seconds) {
  for (const [size, unit] of [[86_400, "d"], [3_600, "h"], [60, "min"]]) {
    if (seconds >= 2 * size) return `${count(seconds / size)} ${unit}`;
  }
  return `${(seconds < 10 ? fine : whole).format(Math.max(seconds, 0))} s`;
}
