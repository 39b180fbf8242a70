"""What an adviser answers: a plan with its expected outcome, or the reason why there is none."""

from dataclasses import dataclass, field

import pandas as pd

from stgraph import markup
from stgraph.control.goals import Goal
from stgraph.errors import StgraphError
from stgraph.formatting import number, quantity


class Refusal(StgraphError):
    """The request is well formed, but the model or the plant's state does not support advice."""


@dataclass(frozen=True, eq=False)
class Advice:
    """All in plant units. `expected` and `held` have a row for each step ahead and a column for each goal."""

    goals: list[Goal]
    plan: pd.DataFrame  # `time`, the setpoints of each control that may move, and any that were planned for others
    present: dict[str, float]  # the setpoints now, of the controls that may move
    expected: pd.DataFrame  # under the plan
    held: pd.DataFrame  # if nothing is moved
    settled: dict[str, float]  # where each goal's sensor comes to rest, at least a horizon after the plan
    reached: bool  # whether every goal is known to be met then
    effects: pd.DataFrame  # by target, at the end of its horizon: unit, held, expected, change, its standard_error
    caveats: list[str]
    reason: str  # one sentence
    saving: float | None = None  # by how much the last settings cost less than the present ones, if that is minimised
    units: dict[str, str] = field(default_factory=dict)  # of the controls

    @property
    def setpoints(self) -> dict[str, float]:
        """The plan's first step: what to set now. Ask again at the next row."""
        return {control: float(self.plan[control].iloc[0]) for control in self.present}

    def _repr_html_(self) -> str:
        return markup.card("Advice", markup.lines(str(self)), markup.frame(self.plan))

    def __str__(self) -> str:
        units = self.effects["unit"]
        lines = [
            f"{control}: {_summary(now, self.plan[control], self.units.get(control, ''))}"
            for control, now in self.present.items()
        ]
        lines += [
            f"{goal.sensor} (goal {goal}): {quantity(self.expected[goal.sensor].iloc[-1], units[goal.sensor])} at the "
            f"end of the plan ({number(self.held[goal.sensor].iloc[-1])} if nothing is moved), "
            f"and {number(self.settled[goal.sensor])} after it"
            for goal in self.goals
        ]
        lines.append(self.reason)
        changes = [
            f"  {sensor}: {'+' * (change > 0)}{quantity(change, unit, 3)} (± {number(error, digits=2)}), "
            f"to {number(expected)} in place of {number(held)}"
            for sensor, unit, held, expected, change, error in self.effects.dropna().itertuples()
            if change
        ]
        lines += ["What the plan changes by its end (± one standard error):"] * bool(changes) + changes
        if self.saving:
            lines.append(f"The cost {'falls' if self.saving > 0 else 'rises'} by {number(abs(self.saving), digits=3)}.")
        if not self.reached:
            known = self.effects["change"][list(self.settled)].notna().all()
            lines.append(f"This plan {'does' if known else 'may'} not meet every goal.")
        return "\n".join(lines + self.caveats)


def _summary(now: float, settings: pd.Series, unit: str) -> str:
    if (settings == now).all():
        return f"hold at {quantity(now, unit)}"
    first, last = settings.iloc[[0, -1]]
    # A plan often overshoots, to bring the target in sooner.
    beyond = abs(settings - settings.clip(min(now, first, last), max(now, first, last)))
    turn = f"by way of {number(settings[beyond.idxmax()])} " if beyond.any() else ""
    return f"from {number(now)} to {quantity(first, unit)} now, and {turn}to {number(last)} by the end of the plan"
