// The logs of events and of decisions. The state has the latest of each, and earlier ones are fetched on request.

import { badge, capital, note, showLines } from "./elements.js";
import { moveText, outcomeOf } from "./outcomes.js";
import { Feed } from "./service.js";
import { byId, html } from "./shared/dom.js";
import { clockTime, moment } from "./shared/format.js";

const LISTED = 8, GROWTH = 4, MOST = 10_000;
const when = (iso) => moment(clockTime(iso));

class Log {
  /** `name` is that of the list in the state, in the API and on the page. */
  constructor(name, lineOf) {
    Object.assign(this, { name, lineOf, most: LISTED, feed: new Feed(name, () => this.list()) });
    byId(`more-${name}`).onclick = () => {
      this.most = Math.min(GROWTH * this.most, MOST);
      this.feed.follow({ most: this.most }, this.latest);
    };
  }

  show(state) {
    const changed = JSON.stringify(state[this.name]) !== JSON.stringify(this.latest);
    this.latest = state[this.name];
    if (this.most > LISTED) this.feed.follow({ most: this.most }, this.latest);
    if (changed) this.list();
  }

  list() {
    const entries = (!this.feed.error && this.feed.data) || this.latest;
    showLines(byId(this.name), entries.length ? entries.map(this.lineOf) : [{ key: "", content: [note("None so far")] }]);
    byId(`more-${this.name}`).hidden = entries.length < this.most || this.most === MOST;
  }
}

export function eventLog(open) {
  return new Log("alarms", (event) => {
    const { began, last, kind, priority, standing, description, suspects } = event;
    const period = standing ? `since ${when(began)}, still standing` : `${when(began)} to ${when(last)}`;
    return {
      key: [began, kind, suspects[0]],
      content: [
        standing > 0 && badge(priority),
        html("b", {}, capital(kind ?? "alarm")),
        ` ${description ?? suspects.join(", ")}`,
        note(period, !standing && priority && `${priority} priority`),
      ],
      press: suspects.length ? () => open(suspects[0], { ...event }) : null,
    };
  });
}

export function decisionLog(sensors) {
  byId("log").hidden = !sensors.goals.size;
  return new Log("decisions", (decision) => {
    const { id, answered, settled, client, present, setpoints, writes } = decision, { title, text, priority } = outcomeOf(decision);
    const byHand = (control) => (writes && !Object.hasOwn(writes, control) ? ", by hand" : "");
    const move = ([control, to]) => html("p", {}, `${control}: ${moveText(present[control], to, sensors.unit(control))}${byHand(control)}`);
    const real = !sensors.plant.real_time && `really at ${when(settled)} UTC`;
    return {
      key: id,
      content: [
        priority ? badge(priority, title) : html("b", {}, `${title} `),
        when(answered),
        ...Object.entries(setpoints).map(move),
        decision.state !== "written" && html("p", {}, text),
        note(`from ${client}`, real),
      ],
    };
  });
}
