// The plant: a column for each stage, a chip for each sensor, and an arrow wherever one stage acts on another.

import { duration, html, number, statusClass, svg } from "./drawing.js";

const LONGEST_COLUMN = 11, SMALLEST_FAMILY = 4, LANE = 13, MOST_ARROWS = 24;
const family = (name) => name.replace(/\d+/g, "*");

export class PlantGraph {
  constructor(holder, plant, onChoice) {
    this.sensors = new Map(plant.sensors.map((sensor) => [sensor.name, sensor]));
    this.links = plant.links;
    this.chips = new Map();
    this.chosen = null;
    this.onChoice = onChoice;
    this.columns = plant.stages.map((stage) => this.column(stage));
    this.arrows = arrowsBetween(plant);
    this.overlay = svg("svg");
    this.stages = html("div", { class: "stages" }, ...this.columns, this.overlay);
    this.top = this.arrows.length ? LANE * (Math.max(...this.arrows.map((arrow) => arrow.lane)) + 2) : 0;
    this.stages.style.paddingTop = `${this.top}px`;
    holder.replaceChildren(this.stages);
    new ResizeObserver(() => this.drawArrows()).observe(this.stages);
  }

  // In a long stage, numbered sensors fold into a block of marks, and so does whatever is still too much.
  column({ name, sensors }) {
    const long = sensors.length > LONGEST_COLUMN;
    const families = [...Map.groupBy(sensors, family)].filter(([, all]) => long && all.length >= SMALLEST_FAMILY);
    const folded = new Set(families.flatMap(([, all]) => all));
    const single = sensors.filter((sensor) => !folded.has(sensor));
    if (single.length > LONGEST_COLUMN + 1) families.push(["others", single.splice(LONGEST_COLUMN)]);
    const blocks = families.flatMap(([title, all]) => [
      html("p", { class: "muted" }, `${title} ×${all.length}`),
      html("div", { class: "folded" }, ...all.map((sensor) => this.chip(sensor))),
    ]);
    return html("div", { class: "stage" }, html("h3", {}, name), ...single.map((sensor) => this.chip(sensor, name)), ...blocks);
  }

  // Under the heading `exhaust`, exhaust_temp is …temp.
  chip(name, stage) {
    const label = stage && name.startsWith(`${stage}_`) ? `…${name.slice(stage.length + 1)}` : name;
    const parts = [html("i", { class: "mark" }), html("span", { class: "label" }, label), html("span", { class: "value" })];
    const chip = html("button", { class: "chip", "data-sensor": name }, ...parts);
    chip.onclick = () => {
      this.chosen = this.chosen === name ? null : name;
      this.drawArrows();
      this.onChoice();
    };
    this.chips.set(name, chip);
    return chip;
  }

  touching() {
    return this.links.filter((link) => [link.source, link.target].includes(this.chosen));
  }

  show(readings, lost) {
    const linked = new Set(this.touching().flatMap((link) => [link.source, link.target]));
    for (const [name, chip] of this.chips) {
      const { role, unit } = this.sensors.get(name), reading = readings[name] ?? {};
      const status = lost ? "stale" : reading.status ?? "stale";
      const choice = name === this.chosen ? "chosen" : linked.has(name) ? "linked" : "";
      chip.className = `chip ${role} ${statusClass(status)} ${choice}`;
      chip.dataset.status = status;
      chip.lastChild.textContent = number(reading.value);
      const read = status === "ok" || !Number.isFinite(reading.raw) ? "" : `; it read ${number(reading.raw)}`;
      chip.title = `${name}: ${number(reading.value)} ${unit} (${status}${read})`;
    }
  }

  drawArrows() {
    const lit = new Set(this.touching());
    const port = (arrow, end) => {
      const column = this.columns[arrow[end]], other = (each) => (each.from === arrow[end] ? each.to : each.from);
      // From left to right: low lanes leaving leftwards, then high ones, then high and low ones leaving rightwards.
      const order = (each) => Math.sign(other(each) - arrow[end]) * (100 - each.lane);
      const met = this.arrows.filter((each) => [each.from, each.to].includes(arrow[end])).sort((a, b) => order(a) - order(b));
      return column.offsetLeft + (column.offsetWidth * (met.indexOf(arrow) + 1)) / (met.length + 1);
    };
    const lines = [], labels = [];
    for (const arrow of this.arrows) {
      const [start, end, y] = [port(arrow, "from"), port(arrow, "to"), this.top - LANE * (arrow.lane + 1.3)];
      const turn = 6 * Math.sign(end - start), chosen = arrow.links.filter((link) => lit.has(link));
      const look = `${chosen.length ? "lit" : ""} ${arrow.to < arrow.from ? "upstream" : ""}`;
      const d = `M${start},${this.top}V${y + 6}q0,-6 ${turn},-6H${end - turn}q${turn},0 ${turn},6V${this.top - 5}`;
      lines.push(svg("path", { class: `flow ${look}`, d }));
      lines.push(svg("path", { class: `head ${look}`, d: `M${end},${this.top}l-4,-7h8z` }));
      labels.push(svg("text", { class: "lag", x: (start + end) / 2, y: y + 4 }, lags(chosen.length ? chosen : arrow.links)));
    }
    this.overlay.replaceChildren(...lines, ...labels);
  }
}

function arrowsBetween(plant) {
  const stageOf = new Map(plant.stages.flatMap((stage, place) => stage.sensors.map((sensor) => [sensor, place])));
  const crossing = plant.links.filter((link) => stageOf.get(link.source) !== stageOf.get(link.target));
  const bundles = Map.groupBy(crossing, (link) => `${stageOf.get(link.source)} ${stageOf.get(link.target)}`);
  const arrows = [...bundles.values()]
    .map((links) => ({ from: stageOf.get(links[0].source), to: stageOf.get(links[0].target), links }))
    .sort((a, b) => Math.abs(a.to - a.from) - Math.abs(b.to - b.from))
    .slice(0, MOST_ARROWS);
  const overlap = (a, b) =>
    Math.max(Math.min(a.from, a.to), Math.min(b.from, b.to)) < Math.min(Math.max(a.from, a.to), Math.max(b.from, b.to));
  for (const arrow of arrows) {
    const taken = new Set(arrows.filter((other) => overlap(arrow, other)).map((other) => other.lane));
    arrow.lane = 0;
    while (taken.has(arrow.lane)) arrow.lane++;
  }
  return arrows;
}

function lags(links) {
  const seconds = links.map((link) => link.lag_seconds).filter(Number.isFinite);
  if (!seconds.length) return "";
  const ends = new Set([Math.min(...seconds), Math.max(...seconds)].map((lag) => (lag ? duration(lag) : "0")));
  return [...ends].join(" to ").replace(/^0$/, "at once");
}
