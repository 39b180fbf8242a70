// Curves or dots against any quantity, each with its band if it has one.

import { number } from "./format.js";
import { axis, colour, literal, plot, rowsAxis, rule } from "./plot.js";

const TONES = 12; // the series' colours in base.css

/** Optional: height; yRange; stacked; rule: ["y", value]; xFormat: "whole" or "share"; unnamed, for no legend. */
export function drawCurves(element, { curves, xTitle, yTitle, rows = [], height = 320, ...options }) {
  const longest = Math.max(...curves.map(({ x }) => x.length));
  const ticks = { whole: longest < 12 ? { dtick: 1 } : {}, share: { tickformat: "~%" } }[options.xFormat];
  plot(element, curves.flatMap((curve, place) => traces(curve, `series-${place % TONES}`, rows, options.stacked)), {
    height: rows.length ? 100 + 18 * rows.length : height,
    showlegend: !options.unnamed,
    hovermode: rows.length ? "closest" : "x unified",
    xaxis: axis(xTitle, ticks),
    yaxis: rows.length ? rowsAxis(rows) : axis(yTitle, { range: options.yRange }),
    shapes: options.rule ? [rule(...options.rule)] : [],
  });
}

function traces({ name, x, y, band: [lower, upper] = [], mode = "lines", tone, width = 1.6, shape, symbol }, usual, rows, stacked) {
  const color = colour(tone ?? usual);
  const range = (n) => (lower ? ` (${number(lower[n], 3)} to ${number(upper[n], 3)})` : "");
  const text = y.map((value, n) => (rows.length ? `${rows[value] ?? ""} ${number(x[n], 4)}` : number(value, 4) + range(n)));
  const line = {
    x, y, mode,
    name: literal(name),
    text: text.map(literal),
    hovertemplate: "%{text}",
    line: { color, shape, width: stacked ? 0 : width },
    marker: { color, symbol, size: symbol ? 14 : 6, line: { width: symbol ? 2 : 0 } },
    stackgroup: stacked ? "all" : undefined,
  };
  if (!lower) return [line];
  const outline = { x: [...x, ...x.toReversed()], y: [...upper, ...lower.toReversed()] };
  return [{ ...outline, mode: "none", fill: "toself", fillcolor: colour(tone ?? usual, 0.16), hoverinfo: "skip", showlegend: false }, line];
}
