// The plant's sensors: their units and limits, and how a reading is put into words.

import { duration, number, quantity } from "./shared/format.js";

// Each status has a sign, so that none is told by colour alone.
export const STATUSES = {
  ok: { sign: "", word: "" },
  process: { sign: "!", word: "unusual" },
  corrected: { sign: "≈", word: "corrected" },
  missing: { sign: "○", word: "not read in this row" },
  old: { sign: "?", word: "overdue" },
  stale: { sign: "?", word: "stale" },
  bad: { sign: "×", word: "bad quality" },
  stopped: { sign: "■", word: "stopped" },
};
const UNREAD = ["missing", "old", "stale", "bad"];
const YOUNG = 2; // steps; an older value is shown with its age

export class Sensors {
  constructor(plant) {
    this.plant = plant;
    this.byName = new Map(plant.sensors.map((sensor) => [sensor.name, sensor]));
    this.goals = new Map(plant.goals.map((goal) => [goal.sensor, goal]));
  }

  unit(name) {
    return this.byName.get(name)?.unit ?? "";
  }

  /** A grade or a mode goes by its name. */
  text(name, value, unit = this.unit(name)) {
    const word = this.byName.get(name)?.states.find(([code]) => code === value)?.[1];
    return word ?? (Number.isFinite(value) ? quantity(value, unit) : number(value));
  }

  /** Its goal and its spec, where it has them. An open end is null. */
  bands(name) {
    const goal = this.goals.get(name), { spec } = this.byName.get(name);
    return [goal && { name: "goal", ends: [goal.low, goal.high] }, spec && { name: "spec", ends: spec }].filter(Boolean);
  }

  /** What to show of it now. Where nothing was read, that is the last reading with its age, and never an estimate. */
  reading(name, state) {
    const found = state.sensors[name] ?? {};
    const status = state.stale ? "stale" : found.old && !["stopped", "bad", "corrected"].includes(found.status) ? "old" : found.status;
    const unread = UNREAD.includes(status), value = unread ? found.last : found.value;
    const aged = !state.stale && status !== "stopped" && found.age_seconds >= (unread ? 1 : YOUNG * this.plant.step_seconds);
    const age = aged ? duration(found.age_seconds, 2) : "";
    const read = ["corrected", "bad"].includes(status) && Number.isFinite(found.raw) ? `it read ${this.text(name, found.raw)}` : "";
    return {
      status,
      value,
      age,
      doubtful: unread && status !== "missing",
      remark: [age && `${age} old`, STATUSES[status].word, read, status === "corrected" && found.reason].filter(Boolean).join(", "),
      priority: state.concerns.find(({ kind, sensors }) => ["goal", "spec"].includes(kind) && sensors[0] === name)?.priority,
    };
  }
}
