// What became of advice, in words: the same for the operator who answered and in the log of decisions.

import { number, quantity } from "./shared/format.js";

const SETPOINT_DIGITS = 6;

export const moveText = (from, to, unit) => `${number(from, SETPOINT_DIGITS)} → ${quantity(to, unit, SETPOINT_DIGITS)}`;

/** Of advice that is no longer pending. A failure may have written a part, so it is told in the service's own words. */
export function outcomeOf({ state, note, read_back }) {
  if (state === "written") return { title: "Written", text: note };
  if (state === "confirmed") return { title: "Confirmed", text: note };
  if (state === "cancelled") return { title: "Cancelled", text: "nothing was written" };
  if (state === "writing") return { title: "Writing", text: "waiting for the control system's answer", priority: "medium" };
  if (state === "failed") return { title: "Failed", text: note, priority: "high" };
  if (state === "unknown" && read_back) return { title: "Unanswered", text: note, priority: "medium" };
  if (state === "unknown") return { title: "Outcome unknown", text: note, priority: "high" };
  return { title: "Not written", text: `the advice was ${state}: ${note}`, priority: "medium" };
}
