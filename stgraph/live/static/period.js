// The period of the large trend: the last so long, which moves on with the rows, or a fixed range.

import { showEach } from "./elements.js";
import { byId, html } from "./shared/dom.js";
import { clockTime, duration, isoText } from "./shared/format.js";

const MINUTE = 60e3, HOUR = 60 * MINUTE, DAY = 24 * HOUR;
const SPANS = [MINUTE, 10 * MINUTE, HOUR, 8 * HOUR, DAY, 7 * DAY, 30 * DAY, 365 * DAY];
const FEWEST_ROWS = 8, USUAL_ROWS = 24, MOST_SPANS = 5;

export class Period {
  constructor({ step_seconds, horizon }, onChange) {
    const step = 1000 * step_seconds;
    this.onChange = onChange;
    this.spans = [...SPANS.filter((span) => span >= FEWEST_ROWS * step).slice(0, MOST_SPANS), Infinity];
    this.span = this.spans.find((span) => span >= Math.max(USUAL_ROWS, 2 * horizon) * step);
    this.fixed = null;
    byId("earlier").onclick = () => this.shift(-0.5);
    byId("later").onclick = () => this.shift(0.5);
    byId("between").oninput = () => (this.typing = true);
    byId("between").onsubmit = (event) => {
      event.preventDefault();
      const [from, to] = ["since", "until"].map((id) => clockTime(byId(id).value)).sort((a, b) => a - b);
      if (to >= from) this.choose([from, Math.max(to, from + MINUTE)]);
    };
  }

  /** A range of clock times, or null for the last `span`. */
  choose(fixed, span = this.span) {
    Object.assign(this, { fixed, span, typing: false });
    this.onChange();
  }

  shift(share) {
    if (this.shown) this.choose(this.shown.map((end) => end + share * (this.shown[1] - this.shown[0])));
  }

  /** Null for the whole record. */
  range(now, end) {
    return this.fixed ?? (this.span < Infinity ? [now - this.span, end] : null);
  }

  show(shown) {
    this.shown = shown;
    showEach(byId("spans"), this.spans, String, (span) => html("button", {}, span < Infinity ? duration(span / 1000) : "All"), (button, span) => {
      button.ariaPressed = !this.fixed && span === this.span;
      button.onclick = () => this.choose(null, span);
    });
    if (this.typing || byId("between").matches(":has(input:focus)")) return;
    [byId("since").value, byId("until").value] = shown.map((end) => isoText(end).slice(0, 16));
  }
}
