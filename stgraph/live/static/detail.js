// One sensor close up: its trend over any period, raw and corrected, and its drivers. An event opens on its suspects.

import { driverTables } from "./drivers.js";
import { capital, fill, note, say, showLines } from "./elements.js";
import { Explanation } from "./explanation.js";
import { Period } from "./period.js";
import { outlook, readout, skill } from "./readout.js";
import { trendOf } from "./series.js";
import { Feed } from "./service.js";
import { byId, html } from "./shared/dom.js";
import { clockTime, isoText, moment, timesAhead } from "./shared/format.js";
import { Trend } from "./shared/trend.js";

const CONTEXT_ROWS = 20; // at least so many are shown on either side of an event

export class Detail {
  /** `onChoice(sensor, linked)` hears which sensor is open, if any. */
  constructor(sensors, onChoice) {
    Object.assign(this, { sensors, onChoice, name: null, event: null });
    this.period = new Period(sensors.plant, () => this.reload());
    this.trend = new Trend(byId("trend"), { height: 300, onRange: (range) => this.period.choose(range) });
    this.record = new Feed("trend", () => this.draw());
    this.drivers = new Feed("drivers", () => this.showDrivers());
    this.explanation = new Explanation(sensors, (name) => this.open(name, this.event), (time) => this.goTo(time));
    byId("close").onclick = () => this.close();
    addEventListener("keydown", ({ key }) => key === "Escape" && this.name !== null && this.close());
  }

  /** From an open sensor to one of its drivers or fellow suspects, the period stays. */
  open(name, event = null) {
    if (!this.sensors.byName.has(name) || !this.state?.time) return;
    if (!byId("detail").contains(document.activeElement)) this.opener = document.activeElement;
    if (event !== this.event || this.name === null) this.period.fixed = event && this.around(event);
    Object.assign(this, { name, event });
    [byId("detail").hidden, byId("forecasts").hidden] = [false, true];
    byId("drivers").replaceChildren();
    this.drivers.reset();
    this.reload();
    this.onChoice(name);
    byId("sensor").focus({ preventScroll: true });
    scrollTo(0, 0);
    byId("trend").scrollIntoView({ block: "nearest" });
  }

  close() {
    this.name = this.event = null;
    [byId("detail").hidden, byId("forecasts").hidden] = [true, false];
    this.explanation.show(null, this.state);
    this.onChoice(null);
    this.opener?.focus();
  }

  goTo(time) {
    const { step_seconds, horizon } = this.sensors.plant, reach = 2000 * horizon * step_seconds;
    this.period.choose([time - reach, time + reach]);
    byId("trend").scrollIntoView({ block: "nearest" });
  }

  reload() {
    this.record.reset();
    byId("trend").ariaBusy = true;
    this.show(this.state);
  }

  show(state) {
    const wasStale = this.state?.stale, { sensors, name } = this;
    this.state = state;
    if (name === null) return;
    say("sensor", name);
    fill(byId("reading"), ...readout(sensors, name, state), html("br"), note(...outlook(sensors, name, state), ...skill(name, state, true)));
    this.showEvent();
    if (state.stale && !wasStale) this.draw();
    const [since, until] = this.range()?.map(isoText) ?? [];
    this.record.follow({ sensor: name, since, until }, this.inThePast() || [state.time, !state.stale]);
    this.drivers.follow({ sensor: name });
    this.explanation.show(name, state);
  }

  inThePast() {
    return this.period.fixed?.[1] < clockTime(this.state.time);
  }

  range() {
    const { time, forecasts } = this.state;
    return this.period.range(clockTime(time), timesAhead(forecasts[this.name]?.times ?? [time], time).at(-1));
  }

  /** The event as the service now has it, since it may have cleared. */
  current(event = this.event) {
    const same = ({ began, suspects }) => began === event.began && suspects.some((name) => event.suspects.includes(name));
    return Object.assign(event, this.state.alarms.find(same));
  }

  ends(event) {
    const { began, last, standing } = this.current(event);
    return [began, standing ? this.state.time : last].map(clockTime);
  }

  around(event) {
    const [from, to] = this.ends(event), margin = Math.max((to - from) / 2, CONTEXT_ROWS * 1000 * this.sensors.plant.step_seconds);
    return [from - margin, Math.min(to + margin, clockTime(this.state.time) + margin / 2)];
  }

  showEvent() {
    byId("event").hidden = !this.event;
    if (!this.event) return;
    const { kind, description, suspects } = this.current(), when = this.ends(this.event).map(moment).join(" to ");
    fill(byId("event-text"), html("b", {}, capital(kind ?? "alarm")), ` ${description ?? ""} `, note(when));
    const line = (name) => ({ key: name, content: [name], pressed: name === this.name, press: () => this.open(name, this.event) });
    showLines(byId("suspects"), suspects.filter((name) => this.sensors.byName.has(name)).map(line));
  }

  draw() {
    const { data, error } = this.record;
    if (this.name === null) return;
    const empty = data && ![...data.sensors[this.name].value, ...data.sensors[this.name].raw].some(Number.isFinite);
    say("trend-note", error ? `The trend is not up to date: ${error}.` : empty && "The record has no reading in this period.");
    if (!data) return;
    const content = trendOf(this.sensors, this.name, data, this.inThePast() ? { forecasts: {} } : this.state);
    if (this.event) content.spans.push({ name: "event", tone: "red", periods: [this.ends(this.event)] });
    this.trend.draw(content, this.range());
    this.period.show(byId("trend").layout.xaxis.range.map(clockTime));
    byId("trend").ariaBusy = false;
  }

  showDrivers() {
    const { data } = this.drivers;
    if (!data || this.name === null) return;
    byId("drivers").replaceChildren(...driverTables(data, (name) => this.open(name, this.event)).filter(Boolean));
    this.onChoice(this.name, data.drivers.filter(({ sign }) => sign).map(({ source }) => source));
  }
}
