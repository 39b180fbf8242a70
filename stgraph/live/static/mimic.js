// The mimic diagram: the plant's one drawing, with every sensor's value and status.

import { PRIORITIES, say } from "./elements.js";
import { STATUSES } from "./sensors.js";
import { Feed } from "./service.js";
import { byId, html } from "./shared/dom.js";
import { PlantDrawing } from "./shared/plant.js";

const NOTCH = 20; // pixels by which the width must change for a new drawing

export class Mimic {
  constructor(sensors, open) {
    Object.assign(this, { sensors, open, chosen: [null], feed: new Feed("drawing", () => this.build()) });
    byId("names").replaceChildren(...sensors.plant.sensors.map(({ name }) => html("option", { value: name })));
    byId("find").onchange = ({ target }) => {
      if (!sensors.byName.has(target.value)) return;
      open(target.value);
      target.value = "";
    };
  }

  show(state) {
    const changed = state.time !== this.state?.time || state.stale !== this.state?.stale;
    this.state = state;
    this.feed.follow({ width: NOTCH * Math.floor(byId("mimic").clientWidth / NOTCH) });
    if (changed && this.drawing) this.showValues();
  }

  choose(...chosen) {
    this.chosen = chosen;
    this.drawing?.choose(...chosen);
  }

  build() {
    if (this.feed.error) return;
    const svg = new DOMParser().parseFromString(this.feed.data.svg, "image/svg+xml").documentElement;
    const focused = byId("mimic").querySelector(":focus")?.dataset.sensor;
    byId("mimic").replaceChildren(svg);
    this.drawing = new PlantDrawing(svg, (name) => this.open(name));
    this.drawing.chips.get(focused)?.focus();
    this.drawing.choose(...this.chosen);
    this.showValues();
  }

  showValues() {
    const counts = new Map();
    for (const name of this.sensors.byName.keys()) {
      const { status, value, age, remark, priority } = this.sensors.reading(name, this.state);
      const whole = this.sensors.text(name, value), bare = this.sensors.text(name, value, "");
      const room = Number(this.drawing.chips.get(name).dataset.room);
      const fitting = age ? [`${whole} · ${age}`, `${bare} · ${age}`, age] : [whole, bare];
      this.drawing.show(name, {
        value: fitting.find((text) => text.length <= room) ?? `${fitting.at(-1).slice(0, room - 1)}…`,
        status: priority ?? status,
        mark: PRIORITIES[priority] ?? STATUSES[status].sign,
        title: `${name}: ${[whole, remark].filter(Boolean).join(", ")}`,
      });
      if (status !== "ok") counts.set(STATUSES[status], (counts.get(STATUSES[status]) ?? 0) + 1);
    }
    say("key", [...counts].map(([{ sign, word }, count]) => `${sign} ${word}: ${count}`).join(" · "));
  }
}
