// Why a target's forecast rises or falls, and what followed the most alike moments in the record.

import { fill, note, showLines } from "./elements.js";
import { Feed } from "./service.js";
import { byId, html } from "./shared/dom.js";
import { clockTime, duration, moment, quantity } from "./shared/format.js";

const REST = 5000; // milliseconds between explanations, however fast the rows come

export class Explanation {
  /** `open(sensor)` and `goTo(time)` follow its links. */
  constructor(sensors, open, goTo) {
    Object.assign(this, { sensors, open, goTo, feed: new Feed("explanation", () => this.draw()) });
  }

  show(name, state) {
    const forecast = state.forecasts[name]?.step.at(-1) > 0;
    byId("explanation").hidden = !forecast;
    if (name !== this.name) {
      Object.assign(this, { name, due: 0 });
      this.feed.reset();
      this.draw();
    }
    if (!forecast || performance.now() < this.due) return;
    this.feed.follow({ sensor: name }, state.time);
  }

  draw() {
    const { data, error, answered } = this.feed, shown = error ? null : data;
    if (answered || error) this.due = performance.now() + REST;
    byId("explained").hidden = !shown;
    if (!shown) return fill(byId("change"), note(error ?? (answered ? "This forecast cannot be explained." : "Working it out…")));
    const { time, step, change, contributions, episodes, searched_from } = shown;
    const amount = (value) => quantity(value, this.sensors.unit(this.name), 3, true);
    const ahead = duration(step * this.sensors.plant.step_seconds), largest = Math.max(...contributions.map((part) => Math.abs(part.amount)));
    fill(byId("change"), html("b", {}, `${amount(change)} in ${ahead}`), " ", note(`from ${moment(clockTime(time))}`, "the model's reasoning, and no proof of a cause"));
    showLines(byId("contributions"), contributions.map(({ sensor, text, amount: value }) => ({
      key: text,
      content: [html("span", {}, text), bar(value / largest), html("span", {}, amount(value))],
      press: sensor && sensor !== this.name ? () => this.open(sensor) : null,
    })));
    const line = ({ time, start, change, close }) => {
      const then = change === null ? `was not measured ${ahead} later` : `changed by ${amount(change)} in ${ahead}`;
      const text = `: it stood at ${this.sensors.text(this.name, start)}, and ${then}${close ? "" : " (only a little alike)"}`;
      return { key: time, content: [html("b", {}, moment(clockTime(time))), text], press: () => this.goTo(clockTime(time)) };
    };
    const none = { key: "", content: [note(`None in the record since ${moment(clockTime(searched_from))}`)] };
    showLines(byId("episodes"), episodes.length ? episodes.map(line) : [none]);
  }
}

/** From the middle, to the left if the share is negative. */
function bar(share) {
  const filled = html("i");
  Object.assign(filled.style, { width: `${50 * Math.abs(share || 0)}%`, marginLeft: `${50 + 50 * Math.min(share || 0, 0)}%` });
  return html("span", { class: "bar" }, filled);
}
