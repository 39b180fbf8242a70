// Asks the service for its state twice a second, and hands it to each part of the page.

import { AdvicePanel } from "./advice.js";
import { Attention } from "./attention.js";
import { Detail } from "./detail.js";
import { say } from "./elements.js";
import { decisionLog, eventLog } from "./logs.js";
import { Mimic } from "./mimic.js";
import { Sensors } from "./sensors.js";
import { ask, hasToken, keepToken, pause } from "./service.js";
import { byId } from "./shared/dom.js";
import { showPlant, showStatus } from "./status.js";
import { Targets } from "./targets.js";

const POLL = 500, LIFETIME = 5000; // milliseconds; a state is current for so long after it was asked for
const NOTHING = { time: null, sensors: {}, skill: {}, doubted: [], alarms: [], decisions: [] };

let plant, parts = [], state = NOTHING, ageOfState = null;

function build() {
  const sensors = new Sensors(plant), open = (...what) => detail.open(...what);
  const mimic = new Mimic(sensors, open), detail = new Detail(sensors, (...chosen) => mimic.choose(...chosen));
  showPlant(plant);
  parts = [new AdvicePanel(sensors), new Attention(open), new Targets(sensors, open), detail, mimic, eventLog(open), decisionLog(sensors)];
}

/** Of a stale state, nothing is left that speaks of the present or the future. */
function show(stale = state.stale, advice = state.advice) {
  const shown = stale ? { ...state, stale, advice, forecasts: {}, concerns: [] } : state;
  showStatus(shown, plant);
  for (const part of parts) part.show(shown);
}

/** By either of two clocks: one stands still while the machine sleeps, and the other can be set. */
function stopwatch() {
  const [steady, wall] = [performance.now(), Date.now()];
  return () => Math.max(performance.now() - steady, Math.abs(Date.now() - wall));
}

async function poll() {
  plant ??= await ask("plant");
  const age = stopwatch(), found = await ask("state", {}, { patience: LIFETIME });
  if (found.service !== plant.service) return location.reload(); // it may have come back with another model
  if (age() > LIFETIME) return;
  [byId("sign-in").hidden, document.querySelector("main").hidden] = [true, false];
  if (!parts.length) build();
  [state, ageOfState] = [found, age];
  show();
}

function lose(reason) {
  ageOfState = null;
  show(reason, null);
}

function watch() {
  if (ageOfState?.() > LIFETIME) lose("this page has not heard from the service for some seconds");
}

function signOut() {
  ageOfState = null;
  [byId("sign-in").hidden, document.querySelector("main").hidden] = [false, true];
  byId("refused").hidden = !hasToken();
  showStatus({ concerns: [] });
  say("link", "Signed out");
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  keepToken(byId("token").value);
};
setInterval(watch, POLL);
document.addEventListener("visibilitychange", watch);

for (;;) {
  try {
    await poll().catch((error) => (error.status === 401 ? signOut() : lose(error.message)));
  } catch (error) {
    reportError(error); // the page is marked stale by now, and must go on asking
  }
  await pause(POLL);
}
