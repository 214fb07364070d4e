// A step plot of an object's counts over time.

import { clock, html, svg } from "./dom.js";

const HEIGHT = 190;
const [LEFT, RIGHT, TOP, BOTTOM] = [44, 12, 12, 26];

export function plot(points, width) {
  const names = [...new Set(points.flatMap((point) => Object.keys(point.counts)))].slice(0, 4);
  if (points.length < 2 || !names.length) return null;
  const times = points.map((point) => Date.parse(point.time));
  // The first point is the state before the rollout, and may be hours older than the second.
  const margin = Math.max(500, (times.at(-1) - times[1]) / 12);
  const [start, end] = [times[1] - margin, times.at(-1) + margin];
  const top = Math.max(1, ...points.flatMap((point) => Object.values(point.counts)));
  const x = (time) => LEFT + ((Math.max(time, start) - start) / (end - start)) * (width - LEFT - RIGHT);
  const y = (count) => TOP + (1 - Math.max(0, count) / top) * (HEIGHT - TOP - BOTTOM);

  const grid = [...new Set([0, Math.round(top / 2), top])].map((count) => [
    svg("path", { class: "grid", d: `M${LEFT} ${y(count)}H${width - RIGHT}` }),
    svg("text", { x: LEFT - 8, y: y(count) + 4, "text-anchor": "end" }, count),
  ]);
  const lines = names.map((name, index) => {
    const steps = points.map((point, at) => `H${x(times[at])}V${y(point.counts[name] ?? 0)}`);
    const d = `M${LEFT} ${y(points[0].counts[name] ?? 0)}${steps.join("")}H${x(end)}`;
    return svg("path", { class: `series series-${index}`, d });
  });
  const labels = names.map((name) => `${name} ${points.at(-1).counts[name] ?? 0}`);
  return html(
    "figure",
    {},
    svg(
      "svg",
      { viewBox: `0 0 ${width} ${HEIGHT}`, role: "img", "aria-label": `The rollout: ${labels.join(", ")}` },
      grid,
      lines,
      svg("text", { x: LEFT, y: HEIGHT - 6 }, clock(start)),
      svg("text", { x: width - RIGHT, y: HEIGHT - 6, "text-anchor": "end" }, clock(end)),
    ),
    html("figcaption", {}, labels.map((label, index) => html("span", { class: `key series-${index}` }, label))),
  );
}
