// Step responses: the largest ones, or all those of the target that the reader chooses.

import { drawCurves } from "./curves.js";
import { html } from "./dom.js";
import { onLink } from "./links.js";
import { discard } from "./plot.js";

export function showResponses(element, { responses }) {
  const targets = [...new Set(responses.map(({ target }) => target))];
  const choice = html("select", {}, ...["The largest responses", ...targets].map((name) => html("option", {}, name)));
  const gallery = html("div", { class: "columns narrow" });
  const show = () => {
    const target = targets[choice.selectedIndex - 1];
    const chosen = responses.filter((each) => (target === undefined ? each.largest : each.target === target));
    gallery.querySelectorAll(".js-plotly-plot").forEach(discard);
    gallery.replaceChildren(...chosen.map(({ target, caption }) =>
      html("figure", {}, html("figcaption", {}, html("b", {}, target), " ", caption), html("div"))));
    chosen.forEach(({ chart }, place) => drawCurves(gallery.children[place].lastChild, chart));
  };
  element.append(html("div", { class: "controls" }, html("label", {}, "Target", choice)), gallery);
  choice.onchange = show;
  onLink("responses", (choices) => {
    choice.selectedIndex = targets.indexOf(choices.get("target")) + 1;
    show();
  });
  show();
}
