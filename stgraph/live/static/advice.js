// The advice on offer, with its Confirm and Cancel. Advice that can no longer be acted on shows no setpoint.

import { Answer } from "./answer.js";
import { badge, fill, note, say, showLines } from "./elements.js";
import { Grounds } from "./grounds.js";
import { moveText, outcomeOf } from "./outcomes.js";
import { byId, html } from "./shared/dom.js";
import { clockTime, duration, moment } from "./shared/format.js";

const ARMING = 1000; // milliseconds. A click meant for earlier advice, or for a window that was in front, must not land on this.
const WITH_MOVES = ["pending", "writing", "written", "confirmed"];
const NONE = { id: null, state: "none", moves: [] };
const TITLES = { pending: "Waiting for you", hold: "Hold", none: "No advice", expired: "Expired", withdrawn: "Withdrawn" };

export class AdvicePanel {
  constructor(sensors) {
    Object.assign(this, { sensors, grounds: new Grounds(sensors), answer: Answer.resume(() => this.showAnswer()) });
    for (const verb of ["confirm", "cancel"]) byId(verb).onclick = ({ target }) => target.ariaDisabled === "false" && this.give(verb);
    byId("dismiss").onclick = () => {
      this.dropAnswer();
      this.showAnswer();
    };
    addEventListener("focus", () => this.disarm());
  }

  show(state) {
    const advice = this.onShow(state), { id, moves } = advice, pending = advice.state === "pending";
    if (pending && id !== this.offer?.id) this.disarm();
    this.offer = pending ? { id, seen: state.clock, within: this.sensors.plant.write_within } : null;
    if (id && id !== this.answer?.id && this.answer?.mayGo) this.dropAnswer();

    byId("advice").dataset.state = advice.state;
    say("advice-state", TITLES[advice.state] ?? outcomeOf(advice).title);
    showLines(byId("moves"), WITH_MOVES.includes(advice.state) ? moves.map((move) => this.line(move, pending)) : []);
    byId("offer").hidden = !pending;
    if (pending) {
      say("confirm", moves.some(({ writes }) => writes) ? "Confirm and write" : "Confirm");
      say("validity", `As of ${moment(clockTime(advice.as_of))} · ${duration(Math.ceil(advice.seconds_left), 2)} left`);
    }
    const grounded = pending || advice.state === "hold", echoed = id && id === this.answer?.id && advice.state !== "unknown";
    say("advice-note", grounded ? remarks(advice) : !echoed && advice.note);
    this.grounds.show(grounded && advice, state);
    this.showAnswer();
  }

  onShow({ advice, stale }) {
    if (!this.sensors.goals.size) return { ...NONE, note: "start the service with --goal to get advice" };
    return stale && advice?.state !== "unknown" ? { ...NONE, note: stale } : advice;
  }

  line({ control, from, to, writes }, pending) {
    const how = writes ? pending && "written when confirmed" : "to be set by hand";
    const move = html("span", { class: "value" }, moveText(from, to, this.sensors.unit(control)));
    return { key: control, content: [note(how), html("b", {}, control), move] };
  }

  give(verb) {
    if (!this.offer) return;
    this.answer = new Answer({ ...this.offer, verb }, () => this.showAnswer()).send();
    this.showAnswer();
    byId("answer").focus();
  }

  dropAnswer() {
    this.answer = null;
    Answer.forget();
  }

  disarm() {
    this.armedAt = performance.now() + ARMING;
    byId("confirm").ariaDisabled = true;
  }

  // The buttons are not `disabled`, which would take the focus from them.
  showAnswer() {
    const { open = false, outcome } = this.answer ?? {};
    byId("confirm").ariaDisabled = open || !(performance.now() >= this.armedAt);
    byId("cancel").ariaDisabled = open;
    [byId("answer").hidden, byId("dismiss").hidden] = [!outcome, open];
    if (!outcome) return;
    const { title, text, priority } = outcome;
    say("answer-about", this.offer && this.offer.id !== this.answer.id ? "Your answer to the earlier advice" : "Your answer");
    byId("answer").dataset.priority = priority ?? "";
    fill(byId("answer-text"), priority ? badge(priority, title) : html("b", {}, title), html("br"), text);
  }
}

function remarks({ reason, reached, caveats }) {
  const sentences = [reason, !reached && "The plan may not meet every goal.", ...caveats].filter(Boolean);
  return html("span", {}, ...sentences.map((text) => html("span", { class: "remark" }, text)));
}
