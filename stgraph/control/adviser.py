"""From goals and the latest history to a plan."""

from collections.abc import Sequence

from stgraph.control.advice import Advice, Refusal
from stgraph.control.goals import Goals, parse_goals
from stgraph.data.recording import Recording
from stgraph.forecasting.forecaster import Forecaster


class Adviser:
    """Made once for a model and its goals, then asked at every row. Either step may raise `Refusal`."""

    def __init__(self, forecaster: Forecaster, goals: Goals, move: str | Sequence[str] | None = None) -> None:
        self.forecaster, self.goals = forecaster, parse_goals(goals, forecaster.plant.targets)
        self.controls = [move] if isinstance(move, str) else list(move or forecaster.plant.controls)

    def advise(self, history: Recording) -> Advice:
        raise Refusal("this model has no identified response to its controls")
