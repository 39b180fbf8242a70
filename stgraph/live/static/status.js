// The strip that stays at the top: which plant, its clock, whether the page is live, and how much is wrong.

import { PRIORITIES, badge, fill, say } from "./elements.js";
import { byId } from "./shared/dom.js";
import { clockTime, duration, moment } from "./shared/format.js";

export function showPlant(plant) {
  document.title = `${plant.name} · stgraph`;
  say("name", plant.name);
  say("about", `${plant.source} · model ${plant.model} · a row every ${duration(plant.step_seconds)}`);
}

export function showStatus({ stale, time, concerns, advice }, plant) {
  document.body.classList.toggle("stale", Boolean(stale));
  say("banner", stale && `Stale: ${stale}. The values below are not current, and there is no advice.`);
  say("link", stale ? "Stale" : plant?.real_time ? "Live" : "Running");
  say("time", time && `as of ${moment(clockTime(time))} ${plant.zone ?? ""}`.trimEnd());
  const counts = Object.keys(PRIORITIES).map((priority) => [priority, concerns.filter((each) => each.priority === priority).length]);
  fill(byId("summary"), ...counts.map(([priority, count]) => count > 0 && badge(priority, `${count} ${priority}`)));
  byId("waiting").hidden = Boolean(stale) || advice?.state !== "pending";
  byId("summary").hidden = !concerns.length;
}
