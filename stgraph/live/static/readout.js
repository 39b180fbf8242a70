// A sensor's present value, limits and forecast in words: the same above its small chart and its large one.

import { PRIORITIES, percent } from "./elements.js";
import { STATUSES } from "./sensors.js";
import { html } from "./shared/dom.js";
import { duration, number } from "./shared/format.js";

export function readout(sensors, name, state) {
  const { status, value, priority, doubtful, remark } = sensors.reading(name, state);
  const text = `${PRIORITIES[priority] ?? STATUSES[status].sign} ${sensors.text(name, value)}`.trimStart();
  const attributes = { class: doubtful ? "value doubtful" : "value", ...(priority && { "data-priority": priority }) };
  return [html("span", attributes, text), remark && html("span", { class: "note" }, ` ${remark}`)];
}

export function outlook(sensors, name, state) {
  const bands = sensors.bands(name).map(({ name, ends }) => `${name} ${between(...ends)}`);
  const found = state.forecasts[name];
  if (!found) return [...bands, sensors.byName.get(name).role === "target" && !state.stale && "no forecast"];
  const [step, forecast, lower, upper] = ["step", "forecast", "lower", "upper"].map((key) => found[key].at(-1));
  const when = (steps) => (steps ? `in ${duration(steps * sensors.plant.step_seconds)}` : "now");
  const chance = found.p_off_spec && Math.max(...found.p_off_spec);
  const worst = chance >= 0.01 ? ` ${when(found.step[found.p_off_spec.indexOf(chance)])}` : "";
  const [middle, low, high] = [forecast, lower, upper].map((value) => rounded(value, upper - lower));
  return [
    ...bands,
    `${when(step)}: ${middle} (${low} to ${high})`,
    state.sensors[name].old && "from an old reading",
    found.p_off_spec && `chance off spec ${percent(chance)}${worst}`,
  ];
}

/** The recent error of its forecasts, over that of repeating the last value. */
export function skill(name, state, inFull = false) {
  const { recent, validation, retrain } = state.skill[name] ?? {};
  if (!Number.isFinite(recent)) return [];
  if (!inFull) return [`relative error ${recent.toFixed(2)}`, retrain && "retrain"];
  const before = Number.isFinite(validation) ? ` (${validation.toFixed(2)} in validation)` : "";
  return [`recent error ${recent.toFixed(2)} times that of repeating the last value${before}`, retrain && "retraining is likely to pay"];
}

function between(low, high) {
  if (low === null || high === null) return low === null ? `at most ${number(high)}` : `at least ${number(low)}`;
  return low === high ? number(low) : `${number(low)} to ${number(high)}`;
}

/** To the second figure of the interval's width. */
function rounded(value, width) {
  const unit = 10 ** (Math.floor(Math.log10(width)) - 1);
  return number(unit ? Math.round(value / unit) * unit : value, 7);
}
