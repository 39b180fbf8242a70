// What is wrong now, the most urgent first. The service decides what that is (concerns.py).

import { badge, note, percent, say, showLines } from "./elements.js";
import { byId, html } from "./shared/dom.js";
import { clockTime, moment, number } from "./shared/format.js";

const FEW = 4; // all of high priority are shown, however many

export class Attention {
  constructor(open) {
    this.open = open;
    byId("more-concerns").onclick = () => {
      this.all = !this.all;
      this.show(this.state);
    };
  }

  show(state) {
    this.state = state;
    const { concerns, stale } = state;
    const first = concerns.filter(({ priority }, place) => place < FEW || priority === "high");
    showLines(byId("concerns"), (this.all ? concerns : first).map((concern) => this.line(concern)));
    say("more-concerns", concerns.length > first.length && (this.all ? "Show fewer" : `Show ${concerns.length - first.length} more`));
    say("calm", stale ? "The plant's state is unknown." : !concerns.length && "Nothing needs attention.");
    say("operation", !stale && operation(state));
  }

  line({ kind, priority, text, detail, sensors, since }) {
    const event = since && { began: since, standing: true, kind: text, description: detail, suspects: sensors };
    return {
      key: [kind, since && text, since, sensors[0]],
      content: [badge(priority), html("b", {}, text), note(detail, since && `since ${moment(clockTime(since))}`)],
      press: sensors.length ? () => this.open(sensors[0], event) : null,
    };
  }
}

function operation({ regime, classes, monitor }) {
  const likeliest = (shares) => Object.entries(shares).reduce((a, b) => (b[1] > a[1] ? b : a));
  const named = (title, shares) => shares && `${title} ${likeliest(shares)[0]} (${percent(likeliest(shares)[1])})`;
  const score = Number.isFinite(monitor.score) && `score ${number(monitor.score, 2)}, limit ${number(monitor.limit, 2)}`;
  return [named("regime", regime), named("class", classes), score].filter(Boolean).join(" · ");
}
