// The overview of the targets: for each its value, its recent past and its forecast. Those with a goal come first.

import { fill, note, percent, say, showEach } from "./elements.js";
import { outlook, readout, skill } from "./readout.js";
import { trendOf } from "./series.js";
import { Feed } from "./service.js";
import { byId, html } from "./shared/dom.js";
import { clockTime, isoText } from "./shared/format.js";
import { discard } from "./shared/plot.js";
import { Trend } from "./shared/trend.js";

const PAGE = 6, FEWEST_ROWS = 24, MOST_NAMED = 4;

export class Targets {
  constructor(sensors, open) {
    const { plant } = sensors, targets = plant.sensors.filter(({ role }) => role === "target").map(({ name }) => name);
    Object.assign(this, { sensors, open, first: 0, trends: new Map(), names: [...new Set([...sensors.goals.keys(), ...targets])] });
    this.feed = new Feed("trend", () => this.draw());
    say("bands", `with the controls held, and ${percent(plant.level)} intervals`);
    byId("more-targets").onclick = () => {
      this.first = this.first + PAGE < this.names.length ? this.first + PAGE : 0;
      this.feed.reset();
      this.show(this.state);
    };
  }

  show(state) {
    const wasStale = this.state?.stale, names = this.names.slice(this.first, this.first + PAGE);
    this.state = state;
    showEach(byId("targets"), names, String, (name) => this.card(name), (card, name) => {
      fill(card.children[0], html("b", {}, name), ...readout(this.sensors, name, state));
      fill(card.children[1], note(...outlook(this.sensors, name, state), ...skill(name, state)));
    }, (card) => this.remove(card));
    say("more-targets", this.names.length > PAGE && `Targets ${this.first + 1} to ${this.first + names.length} of ${this.names.length}: show others`);
    say("doubt", !state.stale && doubt(state.doubted));
    if (state.stale && !wasStale) this.draw();
    if (state.time && !byId("forecasts").hidden) this.feed.follow({ sensor: names, since: isoText(this.range()[0]) }, [state.time, !state.stale]);
  }

  card(name) {
    const [button, chart] = [html("button"), html("div", { class: "compact" })];
    button.onclick = () => this.open(name);
    this.trends.set(name, new Trend(chart, { height: 150, compact: true, onClick: () => this.open(name) }));
    return html("figure", { class: "target" }, button, html("p"), chart);
  }

  remove(card) {
    discard(card.lastChild);
    this.trends.delete(card.dataset.key);
  }

  range() {
    const { step_seconds, horizon } = this.sensors.plant, now = clockTime(this.state.time), step = 1000 * step_seconds;
    return [now - Math.max(FEWEST_ROWS, 2 * horizon) * step, now + horizon * step];
  }

  draw() {
    const { data, error } = this.feed;
    say("targets-note", error && !this.state.stale && `The past is not up to date: ${error}.`);
    if (!data) return;
    for (const [name, trend] of this.trends) trend.draw(trendOf(this.sensors, name, data, this.state), this.range());
  }
}

function doubt(names) {
  const more = names.length > MOST_NAMED ? ` and ${names.length - MOST_NAMED} more` : "";
  return names.length > 0 && `Less sure than usual, since recent readings are in doubt: ${names.slice(0, MOST_NAMED).join(", ")}${more}.`;
}
