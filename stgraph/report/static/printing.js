// On paper every section is open, and the charts are drawn again at its width, so that their text keeps its size.

import { refit } from "./plot.js";

export function preparePrinting(finishDrawing) {
  let closed = [];
  const layOut = (onPaper) => {
    for (const section of closed) section.open = onPaper;
    document.body.classList.toggle("paper", onPaper);
    document.querySelectorAll(".js-plotly-plot").forEach(refit);
  };
  addEventListener("beforeprint", () => {
    finishDrawing();
    closed = [...document.querySelectorAll("details:not([open])")];
    layOut(true);
  });
  addEventListener("afterprint", () => layOut(false));
}
