// An operator's Confirm or Cancel, followed until its outcome is known.
//
// The request or its reply may be lost or late, so the reply is not relied on: the page asks what became of the advice.
// A confirmation carries the service's clock from the state on the screen, and the service writes nothing once
// `write_within` has passed since then. So advice that is still pending by that clock will never be written by this click.

import { outcomeOf } from "./outcomes.js";
import { ask, pause } from "./service.js";

const KEPT = "answer"; // in sessionStorage, until it leaves the screen, since a restart of the service reloads the page
const POLL = 500, PROMPT = 2000, PATIENCE = 4000; // milliseconds
const CONFIRMED = ["confirmed", "writing", "written", "failed", "unknown"];
const READING = 15_000; // after which new advice may take a good outcome's place; a bad one stays until it is dismissed

export class Answer {
  /** `given` is { id, verb, seen, within }. `onChange` hears of each new `outcome`: { title, text, priority? }. */
  constructor(given, onChange) {
    Object.assign(this, { ...given, onChange, open: true, overdue: true, outcome: { title: "Sending", text: "" } });
    sessionStorage.setItem(KEPT, JSON.stringify(given));
    this.follow();
  }

  static resume(onChange) {
    const given = JSON.parse(sessionStorage.getItem(KEPT));
    return given && new Answer(given, onChange);
  }

  static forget() {
    sessionStorage.removeItem(KEPT);
  }

  send() {
    this.overdue = false;
    setTimeout(() => (this.overdue = true), PROMPT);
    ask(`advice/${this.id}/${this.verb}`, { seen: this.seen }, { method: "POST" }).catch(({ status, message }) => {
      if (status >= 400 && status < 500) this.refusal = message;
      this.overdue = true;
    });
    return this;
  }

  async follow() {
    while (this.open) {
      await pause(POLL);
      const refusal = this.refusal; // as it was before the question
      const [outcome, open] = await ask(`advice/${this.id}`, {}, { patience: PATIENCE }).then(
        (advice) => this.judge(advice, refusal),
        (error) => [this.unknown(error), error.status !== 404],
      );
      Object.assign(this, { outcome, open });
      this.onChange();
    }
    await pause(READING);
    this.mayGo = !this.outcome.priority;
  }

  /** The outcome, and whether it may still change. */
  judge(advice, refusal) {
    const { state, read_back, clock } = advice;
    if (state !== "pending") return [this.outcomeOf(advice), state === "writing" || (state === "unknown" && !read_back)];
    const title = this.verb === "confirm" ? "Not written" : "Not cancelled";
    if (refusal) return [{ title, text: refusal, priority: "medium" }, false];
    const left = this.seen + this.within - clock;
    if (left < 0) return [{ title, text: "your answer did not reach the service in time, and now writes nothing", priority: "medium" }, false];
    if (!this.overdue) return [this.outcome, true];
    const text = `your answer has not reached the service${this.verb === "confirm" ? `. If it does within ${Math.ceil(left)} s, it is still written` : ""}`;
    return [{ title: "No reply yet", text, priority: "medium" }, true];
  }

  /** Another page may have answered first, and the other way. */
  outcomeOf(advice) {
    const { title, text, priority } = outcomeOf(advice);
    if (this.verb === "cancel" && CONFIRMED.includes(advice.state)) {
      return { title: "Not cancelled", text: `it had been confirmed already. ${title}: ${text}`, priority: "high" };
    }
    if (this.verb === "confirm" && advice.state === "cancelled") {
      return { title: "Not written", text: "it had been cancelled already", priority: "medium" };
    }
    return { title, text, priority };
  }

  unknown({ message }) {
    const written = `. The write may have been sent, but not later than ${this.within} s after your click. Check the setpoint in the control system`;
    return { title: "Outcome unknown", text: message + (this.verb === "confirm" ? written : ""), priority: "high" };
  }
}
