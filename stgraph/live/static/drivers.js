// What drives a sensor and what it drives, each with its sign and lag.

import { html } from "./shared/dom.js";
import { duration, number, quantity } from "./shared/format.js";

const SIGNS = { positive: "+ raises", negative: "− lowers", mixed: "± both ways" };
const FEW = 8;

/** From an answer of api/drivers. */
export function driverTables({ drivers, drives }, open) {
  return [
    html("h3", {}, "What drives it"),
    ...tables(drivers, "source", open),
    html("h3", {}, "What it drives"),
    ...tables(drives, "target", open),
  ];
}

function table(headings, rows) {
  const line = (tag, cells) => html("tr", {}, ...cells.map((cell) => html(tag, {}, cell)));
  return html("table", {}, html("thead", {}, line("th", headings)), html("tbody", {}, ...rows.map((cells) => line("td", cells))));
}

function sensorButton(name, open) {
  return Object.assign(html("button", { class: "plain" }, name), { onclick: () => open(name) });
}

function tables(effects, end, open) {
  if (!effects.length) return [html("p", { class: "note" }, "The model knows of nothing.")];
  const rows = effects.map((effect) => [sensorButton(effect[end], open), SIGNS[effect.sign] ?? "unknown", lag(effect), basis(effect)]);
  const part = (some) => table(["Sensor", "Sign", "Lag", "How it is known"], some);
  const rest = rows.length > FEW && html("details", {}, html("summary", {}, `${rows.length - FEW} more`), part(rows.slice(FEW)));
  return [part(rows.slice(0, FEW)), rest];
}

const lag = ({ lag_seconds }) => (lag_seconds === null ? "unknown" : lag_seconds ? duration(lag_seconds, 2) : "at once");

function basis({ gain, unit, basis }) {
  return gain ? `gain ${quantity(gain[0], unit, 3, true)} (${number(gain[1], 3)} to ${number(gain[2], 3)})` : basis;
}
