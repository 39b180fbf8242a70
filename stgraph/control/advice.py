"""What an adviser answers: a plan with its expected outcome, or the reason why there is none."""

from dataclasses import dataclass

import pandas as pd

from stgraph.control.goals import Goal
from stgraph.errors import StgraphError


class Refusal(StgraphError):
    """The request is well formed, but the model or the plant's state does not support advice."""


@dataclass(frozen=True, eq=False)
class Advice:
    """All in plant units. The tables of targets have a row for each step ahead and a column for each goal."""

    goals: list[Goal]
    plan: pd.DataFrame  # `time`, the setpoints of each control that may move, and any that were planned for others
    present: dict[str, float]  # the setpoints now, of the controls that may move
    expected: pd.DataFrame  # under the plan
    held: pd.DataFrame  # if nothing is moved
    settled: dict[str, float]  # where each goal's sensor lies one horizon after the plan has ended
    reached: bool  # whether every goal is met at the end of the plan, and still then

    @property
    def setpoints(self) -> dict[str, float]:
        """The plan's first step: what to set now. Ask again at the next row."""
        return {control: float(self.plan[control].iloc[0]) for control in self.present}

    def __str__(self) -> str:
        lines = [f"{control}: {_course(now, self.plan[control])}" for control, now in self.present.items()]
        lines += [
            f"{goal.sensor} (goal {goal}): {self.expected[goal.sensor].iloc[-1]:.5g} at the end of the plan and "
            f"{self.settled[goal.sensor]:.5g} after it; {self.held[goal.sensor].iloc[-1]:.5g} if nothing is moved"
            for goal in self.goals
        ]
        return "\n".join(lines + ["This plan does not meet every goal."] * (not self.reached))


def _course(now: float, settings: pd.Series) -> str:
    if (settings == now).all():
        return f"hold at {now:.5g}"
    first, last = settings.iloc[[0, -1]]
    # A plan often overshoots, to bring the target in sooner.
    beyond = abs(settings - settings.clip(min(now, first, last), max(now, first, last)))
    turn = f"by way of {settings[beyond.idxmax()]:.5g} " if beyond.any() else ""
    return f"from {now:.5g} to {first:.5g} now, and {turn}to {last:.5g} by the end of the plan"
