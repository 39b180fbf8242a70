"""MPC's prediction model: what the goals' sensors will do under any settings of the manipulated variables."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from stgraph.arrays import Table
from stgraph.control.advice import Refusal
from stgraph.control.goals import Goal
from stgraph.data.derived import with_derived_controls
from stgraph.data.recording import Recording
from stgraph.errors import StgraphError
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.intervals import within_valid
from stgraph.identification.step_response_model import StepResponseModel

HISTORY = 1000  # rows kept before the model's own, for the cleaning rules and for rare readings


def recent(history: Recording, forecaster: Forecaster) -> Recording:
    """The rows that advice depends on."""
    return history[-(forecaster.lookback + HISTORY) :]


class PlanPredictor:
    """Predicts from the last row of `history`: by the forecaster over its horizon, and then by the process model.

    `given` (horizon, control) is what is planned for the other controls, NaN where they are held.
    """

    def __init__(
        self,
        forecaster: Forecaster,
        what_if: StepResponseModel,
        history: Recording,
        goals: list[Goal],
        controls: list[str],
        given: Table | None = None,
    ) -> None:
        self.forecaster, self.what_if, plant = forecaster, what_if, forecaster.plant
        self.history = recent(history, forecaster)
        if history.stopped[-1]:
            raise Refusal(f"the plant is stopped at {history.times[-1]}, and the model knows it only as it runs")
        self.targets = [plant.targets.index(goal.sensor) for goal in goals]
        self.controls = [plant.controls.index(name) for name in controls]
        self.given = np.full((plant.horizon, len(plant.controls)), np.nan) if given is None else given
        if both := [name for name in controls if np.isfinite(self.given[:, plant.controls.index(name)]).any()]:
            raise StgraphError(f"the plan sets {both[0]}, which advice would move; name the others to move (--move)")
        self.present = np.array([self._latest(name) for name in controls])
        self.readings = np.array([self._latest(goal.sensor) for goal in goals])
        windows = forecaster.windows(self.history)
        self.batch = windows.batch(torch.tensor([len(self.history) - 1], device=windows.device), forecaster.lookback)

    def _latest(self, sensor: str) -> float:
        history, plant = self.history, self.history.plant
        start = max(history.run_start[-1], len(history) - plant.window)
        values = history.values[start:, plant.position[sensor]]
        if np.isnan(values).all():
            raise Refusal(f"{sensor} has had no reading from {history.times[start]} on")
        return float(values[~np.isnan(values)][-1])

    def plans(self, settings: Table) -> Table:
        """Settings (plan, horizon, mv) as plans for every control."""
        plans = np.tile(self.given, (len(settings), 1, 1))
        plans[..., self.controls] = settings
        return with_derived_controls(plans, self.history)

    def keeps_derived_limits(self, settings: Table) -> bool:
        """Whether computed controls keep to their `range` and `max_change`, or at least no worse than without moves."""
        plant = self.history.plant
        both = self.plans(np.stack([settings, np.broadcast_to(self.present, settings.shape)]))
        for name, planned in zip(plant.controls, np.moveaxis(both, -1, 0), strict=True):
            detail = plant.details[name]
            if detail.derived and (detail.range or detail.max_change) and np.isfinite(planned).any():
                outside = abs(planned - planned.clip(*(detail.range or (-np.inf, np.inf))))
                too_fast = (abs(np.diff(planned, prepend=self._latest(name))) - (detail.max_change or np.inf)).clip(0)
                if any((moved > unmoved + 1e-9).any() for moved, unmoved in (outside, too_fast)):
                    return False
        return True

    def __call__(self, settings: Table) -> Table:
        """Forecasts (plan, reach, goal). The linear response carries them on from where each target's horizon ends."""
        graph, plans = self.forecaster.graph, self.plans(settings)
        forecast = self.forecaster.predict(self.history, plans)[..., self.targets]
        linear = self.what_if.free_response(self.batch) + self.what_if.forced_response(self._offsets(plans))
        trajectory = (linear.cpu().numpy() * graph.scaler.spread[graph.targets])[..., self.targets]
        for goal, target in enumerate(self.targets):
            end = graph.plant.horizons[graph.plant.targets[target]]
            trajectory[:, end:, goal] += (forecast - trajectory[:, : graph.horizon])[:, end - 1, goal, None]
            trajectory[:, :end, goal] = forecast[:, :end, goal]
        return trajectory

    def effects(self, settings: Table) -> pd.DataFrame:
        """`Advice.effects`."""
        graph, plant = self.forecaster.graph, self.forecaster.plant
        plans = self.plans(np.stack([np.broadcast_to(self.present, settings.shape), settings]))
        ends = np.maximum(list(plant.horizons.values()), 1) - 1, np.arange(len(plant.targets))
        held, expected = (each[ends] for each in within_valid(self.forecaster.predict(self.history, plans), plant))
        error = self.what_if.standard_error(self._offsets(plans).diff(dim=0))[0].cpu().numpy()[ends]
        columns = {
            "unit": [plant.details[target].unit for target in plant.targets],
            "held": held,
            "expected": expected,
            "change": (expected - held) * (settings != self.present).any(),
            "standard_error": error * graph.scaler.spread[graph.targets],
        }
        return pd.DataFrame(columns, pd.Index(plant.targets, name="sensor"))

    def _offsets(self, plans: Table) -> Tensor:
        return self.what_if.offsets(plans, self.batch.past[0, -1, self.forecaster.graph.controls])
