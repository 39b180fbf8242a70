// Asks the service for its state twice a second, and shows it.

import { outcomeChart, trendChart } from "./charts.js";
import { byId, duration, html, moment, number, statusClass } from "./drawing.js";
import { PlantGraph } from "./graph.js";

const POLL = 500, PATIENCE = 5000, ARMING = 1000; // milliseconds
const FEW_CHARTS = 8, MOST_CHARTS = 60, ROWS = 24;
const KEY = { ok: "ok", corrected: "corrected", process: "process change", missing: "missing", bad: "bad quality", stale: "stale", stopped: "stopped" };
const TONES = { pending: "notice", writing: "notice", written: "good", confirmed: "good", failed: "alarm", unknown: "alarm", expired: "warning" };

let plant, graph, state, charted, allCharts = false;
let offer = { id: null, since: 0, answered: false, error: null };

async function ask(path, method = "GET") {
  const token = sessionStorage.getItem("token");
  const headers = token ? { Authorization: `Bearer ${token}` } : {};
  const signal = method === "GET" ? AbortSignal.timeout(PATIENCE) : null;
  const response = await fetch(`api/${path}`, { method, headers, signal });
  const content = await response.json();
  if (!response.ok) throw Object.assign(new Error(content.error), { status: response.status });
  return content;
}

const unit = (name) => graph.sensors.get(name)?.unit ?? "";
const goalOf = (name) => plant.goals.find((goal) => goal.sensor === name);
const exact = (value) => String(Number(value.toPrecision(6)));
const percent = (share) => `${Math.round(100 * share)}%`;
const likeliest = (shares) => Object.entries(shares).sort((a, b) => b[1] - a[1]);
const item = (tone, title, detail) => html("li", { class: tone }, html("p", {}, title), html("p", { class: "muted" }, detail));

function showPlant() {
  document.title = `${plant.name} · stgraph`;
  byId("name").textContent = plant.name;
  byId("about").textContent = `${plant.source} · model ${plant.model} · a row every ${duration(plant.step_seconds)}`;
  byId("bands").textContent = `With the controls held; ${percent(plant.level)} intervals`;
  const marks = Object.entries(KEY).map(([status, text]) => html("span", { class: statusClass(status) }, html("i", { class: "mark" }), text));
  byId("key").replaceChildren(...marks);
  byId("log").hidden = !plant.goals.length;
  document.querySelector("main").hidden = false;
  graph = new PlantGraph(byId("graph"), plant, () => (charted = null));
}

function showLink(stale) {
  document.body.classList.toggle("stale", Boolean(stale));
  Object.assign(byId("banner"), { hidden: !stale, textContent: `Stale: ${stale}. What is shown may be out of date.` });
  Object.assign(byId("link"), { className: `pill ${stale ? "alarm" : "good"}`, textContent: stale ? "Stale" : "Live" });
}

function showTiles() {
  const tile = (id, title, tone, value, detail) =>
    html("div", { id, class: `tile ${tone}` }, html("h3", {}, title), html("b", {}, value), html("p", { class: "muted" }, detail));
  const shares = (id, title, found, usual) => {
    if (!found) return tile(id, title, "", "–", "no reading");
    const [[name, share], next] = likeliest(found);
    return tile(id, title, usual.includes(name) ? "" : "warning", name, `${percent(share)}${next ? `; ${next[0]} ${percent(next[1])}` : ""}`);
  };
  const monitor = state.monitor ?? {}, statuses = Object.values(state.sensors).map((sensor) => sensor.status);
  const counts = [...Map.groupBy(statuses.filter((status) => status !== "ok"), (status) => status)];
  const [tone, word] = state.stale ? ["", "Unknown"] : statuses.includes("stopped") ? ["", "Stopped"]
    : monitor.alarm ? ["alarm", "Alarm"] : monitor.failure ? ["alarm", "Out of range"] : ["", "Normal"];
  const score = monitor.drifted ? "long unlike training: retrain" : `score ${number(monitor.score, 2)}, limit ${number(monitor.limit, 2)}`;
  const doubtful = statuses.some((status) => ["corrected", "bad", "stale"].includes(status));
  byId("tiles").replaceChildren(
    tile("process", "Process", tone, word, score),
    shares("regime", "Regime", state.regime, ["stable", "transitional"]),
    ...(plant.classes.length ? [shares("class", "Anomaly class", state.classes, [plant.classes[0]])] : []),
    tile("sensors", "Sensors", doubtful ? "warning" : "", `${statuses.filter((status) => status === "ok").length} of ${plant.sensors.length} ok`,
      counts.map(([status, all]) => `${all.length} ${KEY[status]}`).join(", ") || "nothing to report"),
  );
}

async function showCharts() {
  const doubted = state.doubted.slice(0, 4).join(", ") + (state.doubted.length > 4 ? ` and ${state.doubted.length - 4} more` : "");
  const doubt = `Recent readings of these sensors are in doubt, so the forecasts are less sure: ${doubted}.`;
  Object.assign(byId("doubt"), { hidden: !state.doubted.length, textContent: doubt });
  const targets = plant.sensors.filter((sensor) => sensor.role === "target").map((sensor) => sensor.name);
  const first = [...new Set([...plant.goals.map((goal) => goal.sensor), ...targets])];
  const names = [...new Set([graph.chosen ?? [], first].flat())].slice(0, allCharts ? MOST_CHARTS : FEW_CHARTS);
  const wanted = JSON.stringify([state.time, names]);
  if (charted === wanted) return;
  const rows = Math.max(ROWS, 2 * (Object.values(state.forecasts)[0]?.step.length ?? 0)) + 1;
  const past = await ask(`history?${new URLSearchParams([["rows", rows], ["until", state.time], ...names.map((name) => ["sensor", name])])}`);
  byId("charts").replaceChildren(...names.map((name) => {
    const present = `${number(state.sensors[name].value)} ${unit(name)}`;
    return trendChart(name, present, past.sensors[name], rows, state.forecasts[name], plant.step_seconds, goalOf(name));
  }));
  const more = `Show ${Math.min(targets.length, MOST_CHARTS)} of ${targets.length}`;
  Object.assign(byId("more"), { hidden: targets.length <= FEW_CHARTS, textContent: allCharts ? "Show fewer" : more });
  charted = wanted;
}

function showAdvice() {
  const advice = state.advice ?? { id: null, state: "none", note: "Start the service with --goal to get advice.", moves: [], outcomes: [] };
  if (advice.id !== offer.id) offer = { id: advice.id, since: performance.now(), answered: false, error: null };
  const pending = advice.state === "pending";
  byId("advice").classList.toggle("pending", pending);
  Object.assign(byId("advice-state"), { className: `pill ${TONES[advice.state] ?? ""}`, textContent: advice.state === "none" ? "" : advice.state });
  byId("moves").replaceChildren(...advice.moves.map((move) => html("div", { class: "move" },
    html("p", {}, html("b", {}, move.control), html("span", { class: "muted" }, move.writes ? "written when confirmed" : "to be set by hand")),
    html("p", { class: "numbers" }, `${exact(move.from)} → `, html("b", {}, exact(move.to)), ` ${unit(move.control)}`))));
  const remarks = [advice.reason, advice.reached === false && "The plan may not meet every goal.", ...(advice.caveats ?? [])];
  byId("advice-note").textContent = (advice.state === "unknown" ? null : offer.error) ?? advice.note ?? remarks.filter(Boolean).join(" ");
  byId("outcomes").replaceChildren(...advice.outcomes.map((outcome) => outcomeChart(outcome, plant.step_seconds, goalOf(outcome.sensor))),
    ...(advice.moves.length ? advice.effects : []).filter(({ change }) => change !== null).map(({ sensor, change }) => html("p", { class: "numbers muted" },
      `${sensor}: ${change > 0 ? "+" : ""}${Number(change.toPrecision(3))} ${unit(sensor)} by the end of the plan`)));
  byId("answer").hidden = !pending;
  if (!pending) return;
  byId("left").style.width = percent(advice.seconds_left / advice.fresh_for);
  byId("seconds").textContent = `From the row of ${moment(advice.time)}; ${duration(Math.ceil(advice.seconds_left))} left`;
  byId("confirm").textContent = advice.moves.some((move) => move.writes) ? "Confirm and write" : "Confirm";
  // A click that was meant for earlier advice, or for a window that was just in front, must not land on this one.
  byId("confirm").disabled = offer.answered || performance.now() - offer.since < ARMING;
  byId("cancel").disabled = offer.answered;
}

function showLists() {
  const none = (text) => [html("li", { class: "muted" }, text)];
  const alarms = state.alarms.map((alarm) => {
    const open = alarm.began === state.monitor?.event;
    const when = `${moment(alarm.began)}${open ? ", still open" : alarm.last === alarm.began ? "" : ` to ${moment(alarm.last).slice(5)}`}`;
    return item(open ? "alarm" : "", alarm.suspects.slice(0, 3).join(", ") || "No suspect", `${when} · peak ${number(alarm.peak, 2)}`);
  });
  const decisions = state.decisions.map((each) => {
    const moves = Object.entries(each.setpoints).map(([control, value]) => `${control} → ${exact(value)}`);
    return item(TONES[each.state] ?? "", moves.join(", "), `${moment(each.time)} · ${each.state}${each.state === "unknown" ? `: ${each.note}` : ""}`);
  });
  byId("alarms").replaceChildren(...(alarms.length ? alarms : none("None so far")));
  byId("decisions").replaceChildren(...(decisions.length ? decisions : none("None so far")));
}

async function refresh() {
  if (!plant) {
    plant = await ask("plant");
    showPlant();
  }
  state = await ask("state");
  byId("sign-in").hidden = true;
  byId("time").textContent = state.time ? moment(state.time) : "";
  showLink(state.stale);
  graph.show(state.sensors, false);
  showTiles();
  showAdvice();
  showLists();
  if (state.time) await showCharts();
}

function showFailure(error) {
  if (error.status === 401) {
    byId("refused").hidden = !sessionStorage.getItem("token");
    byId("sign-in").hidden = false;
    document.querySelector("main").hidden = true;
    showLink(null);
    Object.assign(byId("link"), { className: "pill", textContent: "Signed out" });
  } else {
    showLink(error.status ? error.message : "the service does not answer");
    graph?.show(state?.sensors ?? {}, true);
    byId("answer").hidden = true;
  }
  plant = charted = null; // it may come back with another model
}

async function answer(verb) {
  const answered = offer;
  answered.answered = byId("confirm").disabled = byId("cancel").disabled = true;
  await ask(`advice/${answered.id}/${verb}`, "POST").catch((error) => {
    answered.error = error.status ? error.message : null;
    answered.answered = false;
  });
}

byId("confirm").onclick = () => answer("confirm");
byId("cancel").onclick = () => answer("cancel");
byId("more").onclick = () => (allCharts = !allCharts);
byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", byId("token").value.trim().replace(/[^!-~]/g, "?"));
};
addEventListener("focus", () => {
  offer.since = performance.now();
  byId("confirm").disabled = true;
});

for (;;) {
  await refresh().catch(showFailure);
  await new Promise((resume) => setTimeout(resume, POLL));
}
