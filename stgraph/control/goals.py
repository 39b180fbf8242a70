"""The bands in which targets should lie."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from stgraph.errors import StgraphError, nearest
from stgraph.formatting import number

Goals = str | Iterable[str] | Mapping[str, tuple[float | None, float | None]]


@dataclass(frozen=True)
class Goal:
    """An open end is infinite."""

    sensor: str
    low: float
    high: float

    def __str__(self) -> str:
        if math.isinf(self.low) or math.isinf(self.high):
            return f"at most {number(self.high, 6)}" if math.isinf(self.low) else f"at least {number(self.low, 6)}"
        return number(self.low, 6) if self.low == self.high else f"{number(self.low, 6)} to {number(self.high, 6)}"


def parse_goals(goals: Goals, targets: list[str] | None = None) -> list[Goal]:
    """From `SENSOR=LOW..HIGH`, several of those, or `{sensor: (low, high)}`. Either end may be left out."""
    if isinstance(goals, Mapping):
        parsed = [_goal(sensor, band, f"{sensor}: {band}") for sensor, band in goals.items()]
    else:
        texts = [goals] if isinstance(goals, str) else goals
        parsed = [_goal(text.rpartition("=")[0].strip(), text.rpartition("=")[2], text) for text in texts]
    if not parsed:
        raise StgraphError("advice needs a goal; write it as SENSOR=LOW..HIGH")
    sensors = [goal.sensor for goal in parsed]
    for sensor in sensors:
        if targets is not None and sensor not in targets:
            raise StgraphError(f"a goal is for a target, and {sensor!r} is not one; {nearest(sensor, targets)}")
        if sensors.count(sensor) > 1:
            raise StgraphError(f"{sensor!r} has two goals; give it one")
    return parsed


def _goal(sensor: str, band: Iterable, text: str) -> Goal:
    if isinstance(band, str):
        # In 1...5 the third dot could belong to either end.
        band = [end.strip() or None for end in band.split("..")] if sensor and "..." not in band else []
    try:
        low, high = band
        goal = Goal(sensor, -math.inf if low is None else float(low), math.inf if high is None else float(high))
    except (TypeError, ValueError):
        raise StgraphError(f"{text!r} is not a goal; write SENSOR=LOW..HIGH, such as moisture=6.5..7") from None
    if not (goal.low <= goal.high and (math.isfinite(goal.low) or math.isfinite(goal.high))):
        raise StgraphError(f"the goal {text!r} needs a finite end, and the lower end first")
    return goal
