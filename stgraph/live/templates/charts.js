// Small line charts on a common frame: steps along, with the present at 0.

import { duration, html, statusClass, svg } from "./drawing.js";

const WIDTH = 320, LEFT = 42, RIGHT = 6, TOP = 8, BOTTOM = 20;

function frame(values, first, last, stepSeconds, goal, height) {
  const known = [...values, goal?.low, goal?.high].filter(Number.isFinite);
  let [low, high] = known.length ? [Math.min(...known), Math.max(...known)] : [0, 1];
  const margin = (high - low) * 0.06 || Math.abs(high) * 0.01 || 1;
  [low, high] = [low - margin, high + margin];
  const x = (step) => LEFT + ((step - first) / (last - first || 1)) * (WIDTH - LEFT - RIGHT);
  const y = (value) => TOP + ((high - value) / (high - low)) * (height - TOP - BOTTOM);
  const picture = svg("svg", { viewBox: `0 0 ${WIDTH} ${height}`, role: "img" });
  if (goal) {
    const top = y(goal.high ?? high), depth = Math.max(y(goal.low ?? low) - top, 2);
    picture.append(svg("rect", { class: "goal", x: LEFT, y: top, width: WIDTH - LEFT - RIGHT, height: depth }));
  }
  const power = 10 ** Math.floor(Math.log10((high - low) / 4));
  const gap = [1, 2, 5, 10].map((each) => each * power).find((each) => (high - low) / each <= 5);
  for (let n = 0; n < 6; n++) {
    const tick = (Math.ceil(low / gap) + n) * gap;
    if (tick > high) break;
    const label = Math.abs(tick) < 1e6 ? Number(tick.toPrecision(7)) : tick.toExponential(1);
    picture.append(
      svg("line", { class: "grid", x1: LEFT, x2: WIDTH - RIGHT, y1: y(tick), y2: y(tick) }),
      svg("text", { x: LEFT - 5, y: y(tick) + 4, "text-anchor": "end" }, String(label)),
    );
  }
  picture.append(svg("line", { class: "now", x1: x(0), x2: x(0), y1: TOP, y2: height - BOTTOM }));
  for (const step of new Set([first, 0, last])) {
    const anchor = step === last ? "end" : step === first ? "start" : "middle";
    const label = step ? `${step < 0 ? "−" : "+"}${duration(Math.abs(step) * stepSeconds)}` : "now";
    picture.append(svg("text", { x: x(step), y: height - 5, "text-anchor": anchor }, label));
  }
  // A gap in the values is a gap in the line.
  const path = (steps, points) =>
    points.map((value, n) => {
      const at = `${x(steps[n]).toFixed(1)},${y(value).toFixed(1)}`;
      return Number.isFinite(value) ? (Number.isFinite(points[n - 1]) ? `L${at}` : `M${at}h0`) : "";
    }).join("");
  const line = (kind, steps, points) => picture.append(svg("path", { class: kind, d: path(steps, points) }));
  const dot = (kind, step, value) => picture.append(svg("circle", { class: kind, cx: x(step), cy: y(value), r: 2.8 }));
  return { picture, line, dot };
}

const figure = (title, aside, picture) =>
  html("figure", { "data-sensor": title }, html("figcaption", {}, html("b", {}, title), aside), picture);

export function trendChart(title, present, past, rows, ahead, stepSeconds, goal) {
  const values = [...past.value, ...(ahead?.lower ?? []), ...(ahead?.upper ?? [])];
  const { picture, line, dot } = frame(values, 1 - rows, ahead?.step.at(-1) ?? 0, stepSeconds, goal, 135);
  const steps = past.value.map((_, n) => n + 1 - past.value.length);
  line("past", steps, past.value);
  past.status.forEach((status, n) => {
    if (["corrected", "process"].includes(status) && past.value[n] !== null) dot(statusClass(status), steps[n], past.value[n]);
  });
  if (ahead) {
    // Half a step of width, so that a forecast of one step still has a band.
    const at = ahead.step.length > 1 ? ahead.step : [ahead.step[0] - 0.5, ahead.step[0]];
    const along = (points) => (points.length > 1 ? points : [points[0], points[0]]);
    line("band", [...at, ...at.toReversed()], [...along(ahead.upper), ...along(ahead.lower).toReversed()]);
    line("ahead", at, along(ahead.forecast));
  }
  return figure(title, html("span", {}, present), picture);
}

export function outcomeChart({ sensor, expected, held }, stepSeconds, goal) {
  const steps = expected.map((_, n) => n + 1);
  const { picture, line } = frame([...expected, ...held], 0, steps.length, stepSeconds, goal, 125);
  line("held", steps, held);
  line("ahead", steps, expected);
  const shown = figure(sensor, html("span", { class: "muted" }, `goal ${goal.text}`), picture);
  shown.append(html("p", { class: "muted" }, "Solid: under the advised plan. Dashed: if nothing is moved."));
  return shown;
}
