// A bar for each name, down the page.

import { quantity } from "./format.js";
import { axis, colour, literal, plot, rowsAxis } from "./plot.js";

export function drawBars(element, { names, labels = names, values, tones = [], title = "", unit = "" }) {
  const bars = {
    type: "bar",
    orientation: "h",
    x: values,
    y: names.map((_, place) => place),
    marker: { color: names.map((_, place) => colour(tones[place] ?? "blue")) },
    hovertext: names.map((name, place) => literal(`${name}: ${quantity(values[place], unit, 3)}`)),
    hoverinfo: "text",
  };
  plot(element, [bars], { height: 80 + 20 * names.length, xaxis: axis(title, { zeroline: true }), yaxis: rowsAxis(labels) });
}
