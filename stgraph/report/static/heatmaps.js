// Matrices side by side, with the same rows and columns. They zoom together, and a line above reads out all of them.

import { html } from "./dom.js";
import { number } from "./format.js";
import { follow } from "./links.js";
import { axis, colour, literal, plot } from "./plot.js";

const RISING = [[0, "#f7fbff"], [0.5, "#6baed6"], [1, "#08306b"]];
const DIVERGING = [[0, "#2166ac"], [0.5, "#f7f7f7"], [1, "#b2182b"]];
const MOST_NAMED = 90, MOST_NUMBERED = 40, CROWDED = 200, MARKED = 300; // rows, and the last in cells
const LETTER = 6.5, TOP = 66, BETWEEN = 0.03;
const PAPER = 680, NUMBER = 38; // pixels: the width of a printed chart, and of a cell that can hold its number
const longestOf = ({ labels }) => Math.max(...labels.map((label) => label.length));

export function drawHeatmaps(element, { rows, columns, panels, links }) {
  const [y, x] = [rows, columns].map(({ names }) => names.map(literal));
  const left = 40 + LETTER * longestOf(rows);
  const numbered = y.length <= MOST_NUMBERED && left + NUMBER * x.length * panels.length <= PAPER;
  const longest = longestOf(columns);
  const upright = longest * x.length * panels.length > 60; // too wide to lie flat, even on paper
  const depth = Math.max(120, y.length <= MOST_NAMED ? y.length * (numbered ? 22 : y.length > 45 ? 12.5 : 16) : 600);
  const foot = 46 + (upright ? LETTER * longest : 0);
  const layout = {
    height: TOP + depth + foot,
    margin: { l: left, r: 12, t: TOP, b: foot },
    yaxis: namesAxis(rows, y, { autorange: "reversed" }),
  };
  const traces = panels.flatMap((panel, place) => {
    const suffix = place ? place + 1 : "", share = 1 / panels.length;
    const domain = [place * share + (place ? BETWEEN / 2 : 0), (place + 1) * share - (place + 1 < panels.length ? BETWEEN / 2 : 0)];
    layout[`xaxis${suffix}`] = namesAxis(columns, x, { domain, matches: place ? "x" : undefined, tickangle: upright ? -90 : 0 });
    return panelTraces(panel, x, y, domain, numbered).map((trace) => ({ ...trace, xaxis: `x${suffix}` }));
  });
  plot(element, traces, { ...layout, showlegend: false });

  const readout = html("p", { class: "readout muted" }, "Hover for names and values, drag to zoom, and double-click to see all.");
  element.before(readout);
  element.on("plotly_hover", ({ points: [{ pointNumber: [row, column] }] }) => {
    const values = panels.map(({ title, values }) => `${title}: ${number(values[row * x.length + column], 3)}`);
    readout.replaceChildren(html("b", {}, `${rows.names[row]} → ${columns.names[column]}`), html("br"), values.join(" · "));
  });
  element.on("plotly_click", ({ points: [{ pointNumber: [row] }] }) => links[row] && follow(links[row]));
}

const namesAxis = ({ title, labels }, names, more) => axis(title, {
  type: "category",
  labelalias: Object.fromEntries(names.map((name, place) => [name, literal(labels[place])])),
  tickfont: { size: 10 },
  showgrid: false,
  showline: true,
  mirror: true,
  ticks: "",
  ...more,
});

function panelTraces({ title, values, centre, reach }, x, y, [left, right], numbered) {
  const [low, high] = centre === null ? [0, reach] : [centre - reach, centre + reach];
  const colorscale = centre === null ? RISING : DIVERGING;
  const z = y.map((_, row) => Array.from(values.subarray(row * x.length, (row + 1) * x.length)));
  const map = {
    type: "heatmap", x, y, z, colorscale,
    zmin: low,
    zmax: high,
    hovertemplate: "%{y}<br>%{x}<br>%{z:.3~r}<extra></extra>",
    colorbar: {
      orientation: "h", x: left, xanchor: "left", xpad: 0, y: 1, yanchor: "bottom", ypad: 12, len: Math.min(right - left, 0.47),
      thickness: 8, outlinewidth: 0, nticks: 4, tickangle: 0, exponentformat: "none", tickfont: { size: 10 },
      title: { text: literal(title), side: "top", font: { color: colour("ink") } },
    },
  };
  if (numbered) Object.assign(map, { text: z.map((row) => row.map((value) => (value ? number(value, 2 + (centre === 1)) : ""))), texttemplate: "%{text}", textfont: { size: 11 } });
  if (Math.max(x.length, y.length) < CROWDED) return [map];
  // A cell may be under a pixel wide, so the strongest also get a dot.
  const strength = values.map((value) => Math.abs(value - (centre ?? 0)) || 0), least = strength.toSorted().at(-MARKED) ?? 0;
  const cells = [...values.keys()].filter((cell) => strength[cell] > least);
  const marker = { color: cells.map((cell) => values[cell]), colorscale, cmin: low, cmax: high, symbol: "square", size: 3 };
  const at = { x: cells.map((cell) => x[cell % x.length]), y: cells.map((cell) => y[Math.floor(cell / x.length)]) };
  return [map, { ...at, mode: "markers", marker, hoverinfo: "skip" }];
}
