// Pages per second against time.

import { duration, rate } from "./format.js";
import { shape } from "./rows.js";

const MARGIN = { top: 8, right: 14, bottom: 20, left: 48 };
const SPANS = [60, 120, 240, 480];

/** The smallest of 1, 2, 4, 6, 10, 20... that is at least `value`. Each halves to a round number. */
function roundUp(value) {
  const power = 10 ** Math.floor(Math.log10(Math.max(value, 1)));
  return power * [1, 2, 4, 6, 10].find((step) => step * power >= value);
}

/** `points` are pairs of Unix seconds and a rate, the oldest first. */
export function drawPlot(svg, points) {
  const end = points.at(-1)?.[0] ?? 0;
  const span = SPANS.find((seconds) => seconds >= end - (points[0]?.[0] ?? 0)) ?? SPANS.at(-1);
  const shown = points.filter(([time]) => time >= end - span);
  const most = roundUp(Math.max(0, ...shown.map(([, value]) => value)));
  const { width, height } = svg.getBoundingClientRect();
  const right = width - MARGIN.right;
  const bottom = height - MARGIN.bottom;
  const x = (time) => right - ((end - time) / span) * (right - MARGIN.left);
  const y = (value) => bottom - (value / most) * (bottom - MARGIN.top);

  const levels = [0, most / 2, most].flatMap((value) => [
    shape("line", { x1: MARGIN.left, x2: right, y1: y(value), y2: y(value) }),
    shape("text", { x: MARGIN.left - 8, y: y(value) + 4, "text-anchor": "end" }, rate(value)),
  ]);
  const times = [span, span / 2, 0].map((ago) =>
    shape("text", { x: x(end - ago), y: height - 3, "text-anchor": "middle" }, ago ? `${duration(ago)} ago` : "now"),
  );
  const curve = shown.map(([time, value]) => `${x(time)},${y(value)}`).join(" ");
  const start = x(shown[0]?.[0] ?? end);
  svg.replaceChildren(
    ...levels,
    ...times,
    shape("polygon", { class: "area", points: `${start},${bottom} ${curve} ${right},${bottom}` }),
    shape("polyline", { class: "curve", points: curve }),
  );
}
