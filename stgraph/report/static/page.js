// Sets a report going. The body is aria-busy until every chart is drawn.

import { drawBars } from "./bars.js";
import { drawCurves } from "./curves.js";
import { Explorer } from "./explorer.js";
import { drawHeatmaps } from "./heatmaps.js";
import { follow, followLinks } from "./links.js";
import { PlantDrawing } from "./plant.js";
import { preparePrinting } from "./printing.js";
import { showResponses } from "./responses.js";
import { enliven } from "./tables.js";
import { read } from "./unpack.js";

const KINDS = { bars: drawBars, curves: drawCurves, heatmaps: drawHeatmaps, responses: showResponses };
const all = (selector) => document.querySelectorAll(selector);

const undrawn = await Promise.all([...all(".chart")].map(async (element) => [element, await read(element.nextElementSibling)]));
const draw = ([element, chart]) => KINDS[chart.kind](element, chart);

preparePrinting(() => undrawn.splice(0).forEach(draw));
all(".table").forEach(enliven);
for (const holder of all(".linked-drawing")) {
  const links = new Map(Object.entries(JSON.parse(holder.dataset.links)));
  new PlantDrawing(holder, (sensor) => follow(links.get(sensor)), (sensor) => links.has(sensor));
}
for (const element of all(".explorer")) await Explorer.start(element);
while (undrawn.length) {
  draw(undrawn.shift());
  await new Promise((resume) => setTimeout(resume)); // the page answers the reader between charts
}
await followLinks();
document.body.removeAttribute("aria-busy");
