"""MPC's prediction: what the goals' sensors will do from the last row on, until they have settled."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stgraph.arrays import Table, forward_filled
from stgraph.control.advice import Refusal
from stgraph.control.gains import GainMatrix, superposed
from stgraph.data.derived import with_derived_controls
from stgraph.data.recording import Recording
from stgraph.data.windows import actuals, steps_ahead
from stgraph.errors import StgraphError
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.intervals import within_valid

HISTORY = 1000  # rows kept before the model's own, for the cleaning rules and for rare readings
MISSES = 3  # forecasts in a row, a horizon apart, that must miss on the same side to show a new load


class Prediction:
    """From the last row of `history`, with the `controls` free to move.

    `given` (horizon, control) is what is planned for the other controls, NaN where they are held.
    """

    def __init__(
        self,
        forecaster: Forecaster,
        history: Recording,
        goals: list[str],
        controls: list[str],
        given: Table | None,
        estimates: dict[str, float],
        correction: Table,
    ) -> None:
        self.history, plant = history, forecaster.plant
        if history.stopped[-1]:
            raise Refusal(f"the plant is stopped at {history.times[-1]}, and the model knows it only as it runs")
        self.targets = [plant.targets.index(name) for name in goals]
        self.controls = [plant.controls.index(name) for name in controls]
        self.given = np.full((plant.horizon, len(plant.controls)), np.nan) if given is None else given
        if both := [name for name in controls if np.isfinite(self.given[:, plant.controls.index(name)]).any()]:
            raise StgraphError(f"the plan sets {both[0]}, which advice would move; name the others to move (--move)")
        start = max(history.run_start[-1], len(history) - plant.window)
        latest = forward_filled(history.values[start:])[-1].tolist()
        self.latest = dict(zip(plant.sensors, latest, strict=True)) | estimates
        if silent := [name for name in (*controls, *goals) if np.isnan(self.latest[name])]:
            raise Refusal(f"{silent[0]} has had no reading from {history.times[start]} on")
        self.present, self.readings = (np.array([self.latest[name] for name in each]) for each in (controls, goals))
        self.windows = forecaster.windows(history[-(forecaster.lookback + max(HISTORY, MISSES * plant.horizon)) :])
        self.forecast = forecaster.predict(self.windows, with_derived_controls(self.given[None], history))[0]
        self.forecast += correction
        self.correction = correction[:, self.targets]
        for name, estimate in estimates.items():
            self.forecast[:, plant.targets.index(name)] = estimate
        self.forecaster, self.has_own_bias = forecaster, np.isin(goals, list(estimates))

    def correct_bias(self, error: Table) -> Table:
        """Adds to the goals' forecast what the last few have all missed by more than its `error`, and gives that.

        This is the bias update of offset-free MPC. Without it, a load that training never saw leaves a lasting offset.
        It takes the place of the `correction` that was learned online, which may cover only a part of that.
        """
        history, horizon = self.windows.recording, len(self.forecast)
        last, bias = len(history) - 1, np.zeros((horizon, len(error)))
        origins = last - horizon * np.arange(1, MISSES + 1)
        if origins[-1] < history.run_start[-1]:
            return bias[-1]
        columns = np.array(self.windows.targets)[self.targets]
        sampled = origins[:, None, None] + steps_ahead(history.plant)[:, self.targets]
        missed = (actuals(history, origins) - self.forecaster.predict(self.windows, "planned", origins))[
            ..., self.targets
        ]
        known = (sampled <= last - history.age[-1, columns]) & np.isfinite(history.values[sampled.clip(0), columns])
        missed = forward_filled(np.where(known, missed, np.nan).transpose(1, 0, 2))
        lasting = (missed[-1] > error).all(axis=0) | (missed[-1] < -error).all(axis=0)
        lasting &= ~self.has_own_bias
        bias[:, lasting] = np.median(np.where(np.isnan(missed), missed[-1], missed), axis=1)[:, lasting]
        self.forecast[:, self.targets] += bias - lasting * self.correction
        return bias[-1]

    def free_response(self, gains: GainMatrix, sources: list[int], reach: int) -> Table:
        """The goals (reach, goal) if the MVs are held. `gains` are those of the controls `sources`, twice as long.

        Where a target's horizon ends, the moves that were made or are planned go on acting as their gains say. The rest
        of the forecast is put down to a load, which stays as it is. On an integrating target that makes a ramp.
        """
        history, plant = self.history, self.history.plant
        past = history.values[max(history.run_start[-1], len(history) - reach) :, plant.indices(plant.controls)]
        settings = forward_filled(np.vstack([past, self.given]))[:, sources]
        forced = gains.effect(settings, self.latest)[len(past) - 1 :][:reach]
        free = forced.copy()
        for goal, target in enumerate(self.targets):
            end = max(plant.horizons[plant.targets[target]], 1)
            load = self.forecast[:end, target] - forced[:end, goal]
            slope = (load[-1] - load[0]) / max(end - 1, 1) * gains.integrating[:, goal].any()
            free[:end, goal] = self.forecast[:end, target]
            free[end:, goal] += load[-1] + slope * np.arange(1, reach - end + 1)
        return free

    def plans(self, settings: Table) -> Table:
        """Settings (plan, horizon, mv) as plans for every control."""
        plans = np.tile(self.given, (len(settings), 1, 1))
        plans[..., self.controls] = settings
        return with_derived_controls(plans, self.history)

    def settings_before(self, steps: NDArray[np.int_]) -> Table:
        """Where each MV stood so many steps ago, or at its first reading in this run."""
        history, plant = self.history, self.history.plant
        start = max(history.run_start[-1], len(history) - 1 - steps.max())
        past = history.values[start:, plant.indices(plant.controls)][:, self.controls]
        before = forward_filled(past[::-1])[steps.clip(max=len(past) - 1), np.arange(len(steps))]
        return np.where(np.isnan(before), self.present, before)

    def effects(self, gains: GainMatrix, settings: Table) -> pd.DataFrame:
        """`Advice.effects`, from the `gains` of the MVs on every target. One that is not identified is NaN."""
        plant = self.history.plant
        ends = np.maximum(list(plant.horizons.values()), 1) - 1, np.arange(len(plant.targets))
        moves = gains.moves(np.vstack([self.present, settings]), self.latest)
        forced, errors = (
            superposed(moves, each)[ends[0], :, ends[1]] for each in (gains.curves, gains.standard_errors)
        )
        held = within_valid(self.forecast[ends], plant)
        expected = within_valid(self.forecast[ends] + forced.sum(axis=1), plant)
        unknown = np.where(gains.unknown[(settings != self.present).any(axis=0)].any(axis=0), np.nan, 0)
        columns = {
            "unit": [plant.details[target].unit for target in plant.targets],
            "held": held,
            "expected": expected + unknown,
            "change": expected - held + unknown,
            "standard_error": np.linalg.norm(errors, axis=1) + unknown,
        }
        return pd.DataFrame(columns, pd.Index(plant.targets, name="sensor"))
