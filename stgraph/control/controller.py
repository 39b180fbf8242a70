"""Model predictive control for one process model and one set of goals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stgraph.arrays import Table
from stgraph.control.advice import Advice, Refusal, number
from stgraph.control.economics import marginal_costs
from stgraph.control.explanation import reason
from stgraph.control.gains import GainMatrix
from stgraph.control.goals import Goal
from stgraph.control.manipulated import choose_mvs, loops_with_setpoints, step_test
from stgraph.control.mpc import SETTINGS, Zones, control_horizon, turning_once
from stgraph.control.planner import Planner
from stgraph.control.policy import LinearPolicy
from stgraph.control.prediction import Prediction
from stgraph.data.recording import Recording
from stgraph.errors import some
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.intervals import within_valid

SHARES = (1, 0.5, 0.25, 0)  # of a saving that are tried, until the way to it takes no goal out of its band


class Controller:
    """`error` (horizon, goal) is the forecast's likely error, and `costs` are None unless they are minimised."""

    def __init__(
        self,
        forecaster: Forecaster,
        goals: list[Goal],
        error: Table,
        move: Sequence[str],
        caution: float,
        costs: dict[str, float] | None,
    ) -> None:
        plant, what_if, model = forecaster.plant, forecaster.what_if, forecaster.process_model
        if not what_if or not model:
            raise Refusal(f"the model {forecaster.name} takes no notice of controls; train one that does, such as auto")
        self.forecaster, self.plant, self.model = forecaster, plant, model
        self.goals, self.caution, self.costs = goals, caution, costs
        self.sensors = [goal.sensor for goal in goals]
        self.low, self.high = np.array([(goal.low, goal.high) for goal in goals]).T
        self.mvs = choose_mvs(what_if, model, dict(zip(self.sensors, error[-1], strict=True)), move, bool(costs))
        self.controls = [mv.name for mv in self.mvs]
        self.policy: LinearPolicy | None = None

        # The response to a setpoint already holds that to its loop's output.
        sources = [name for name in plant.controls if name not in loops_with_setpoints(model)]
        self.sources = [plant.controls.index(name) for name in sources]
        settling = np.nanmax([0, *(model.response(name, goal).settling for name in sources for goal in self.sensors)])
        self.reach = plant.horizon + max(plant.horizon, 2 * int(settling) + 2)
        self.source_gains = GainMatrix.of(model, sources, self.sensors, 2 * self.reach)
        self.gains = GainMatrix.of(model, self.controls, self.sensors, self.reach)
        self.target_gains = GainMatrix.of(model, self.controls, plant.targets, plant.horizon)
        self.error = np.pad(error, ((0, self.reach - len(error)), (0, 0)), "edge")
        self.zones = Zones.of(goals, self._error_until_corrected() if costs else self.error)
        if costs:  # any control may use up the margin, so any must restore it
            self.zones = replace(self.zones, bands=np.stack([self.zones.low[-1], self.zones.high[-1]]))

    def _error_until_corrected(self) -> Table:
        """The margin for a saving. Advice is asked for again, so only the error until a new move has acted counts."""
        gains = self.gains
        delays = np.where(gains.gain != 0, gains.table(lambda each: each.dead_time) + gains.time_constants, self.reach)
        steps = np.minimum(np.arange(self.reach)[:, None], delays.min(axis=0).round().astype(int) - 1)
        return np.take_along_axis(self.error, steps.clip(0), axis=0)

    def advise(self, history: Recording, given: Table | None) -> Advice:
        prediction = Prediction(self.forecaster, history, self.sensors, self.controls, given)
        present, readings = prediction.present, prediction.readings
        bias = prediction.correct_bias(self.error[-1])
        held = prediction.free_response(self.source_gains, self.sources, self.reach)
        met = self._met(readings, held)
        # To save cost a goal is steered to its margin, so it must also be steered back to it.
        zones = self.zones if self.costs else self.zones.widened_to(held, met)
        kept = np.where(met, [np.minimum(self.low, held[-1]), np.maximum(self.high, held[-1])], [[-np.inf], [np.inf]])
        planner = Planner(
            self.mvs, present, prediction.latest, self.gains, held, zones, kept, self.error[-1], self.plant.horizon
        )
        steady = planner.towards_goals()
        costs = self.costs and marginal_costs(self.costs, prediction, self.target_gains, planner.spans / 1000)
        cheaper = planner.cheapest(steady, costs.cost, costs.radius) if costs else 0 * steady
        for share in SHARES if cheaper.any() else [0]:
            settings = self._settings(prediction, planner, steady + share * cheaper)
            expected = held + self.gains.effect(np.vstack([present, settings]), prediction.latest)
            if not (upset := met & ~self._met(readings, expected)).any():
                break

        moved = (settings != present).any(axis=0)
        # A band much narrower than the forecast's error is met by coming close to it.
        slack = np.maximum(self.error[-1] - (self.high - self.low), 0) / 4
        settles = self._inside(expected[-1:], slack) | met & ~upset
        reached = bool(settles.all() and not self.gains.unknown[moved].any())
        saving = float(np.nansum((present - settings[-1]) * costs.cost)) if costs else None
        biased = [
            f"{sensor} has kept {number(abs(by), digits=2)} {'above' if by > 0 else 'below'} its forecasts, and the "
            "advice allows for that; check the gauge, or train again."
            for sensor, by in zip(self.sensors, bias, strict=True)
            if by
        ]
        times = history.after(-1, np.arange(1, self.plant.horizon + 1))
        return Advice(
            self.goals,
            self._plan(times, settings, prediction.given),
            dict(zip(self.controls, present.tolist(), strict=True)),
            pd.DataFrame(self._valid(expected[: len(times)]), times.rename("time"), self.sensors),
            pd.DataFrame(self._valid(held[: len(times)]), times.rename("time"), self.sensors),
            dict(zip(self.sensors, self._valid(expected[-1]).tolist(), strict=True)),
            reached,
            prediction.effects(self.target_gains, settings),
            self._caveats(present, settings, settles, upset) + biased + (costs.caveats if costs else []),
            reason(self.plant, self.goals, planner, settings, saving, reached),
            saving,
        )

    def _settings(self, prediction: Prediction, planner: Planner, steady: Table) -> Table:
        """A plan (horizon, mv) that comes to rest at `steady`, as far as the limits let it."""
        planner = planner.aiming_at(steady) if self.costs else planner
        corridor, horizon = planner.corridor(steady), self.plant.horizon
        if self.policy:
            offsets = self.policy.path(prediction.windows, steady, control_horizon(horizon)).clip(*corridor)
        else:
            offsets = planner.path(steady, corridor, self.caution)
        offsets = offsets[np.arange(horizon).clip(max=len(offsets) - 1)]
        each = zip(self.mvs, prediction.present, offsets.T, strict=True)
        wanted = np.column_stack([mv.limited(now, now + turning_once(mv.above_noise(path))) for mv, now, path in each])
        return wanted if prediction.keeps_derived_limits(wanted) else self._cut_short(prediction, wanted)

    def _cut_short(self, prediction: Prediction, wanted: Table) -> Table:
        """Each step's move is cut short as far as the limits of computed controls demand."""
        kept, units = np.tile(prediction.present, (len(wanted), 1)), [mv.max_change for mv in self.mvs]
        for step, goal in enumerate(wanted):
            start = kept[step].copy()
            for share in np.linspace(1, 0, 21):
                kept[step:] = start + share * (goal - start).clip(np.negative(units), units)
                if prediction.keeps_derived_limits(kept):
                    break
        return kept

    def _plan(self, times: pd.DatetimeIndex, settings: Table, given: Table) -> pd.DataFrame:
        columns = dict(zip(self.controls, settings.T, strict=True))
        for name, planned in zip(self.plant.controls, given.T, strict=True):
            if np.isfinite(planned).any() and name not in self.plant.derived:
                columns[name] = planned
        return pd.DataFrame({"time": times} | columns)

    def _caveats(
        self, present: Table, settings: Table, settles: NDArray[np.bool_], upset: NDArray[np.bool_]
    ) -> list[str]:
        moved, helps = (settings != present).any(axis=0), self.gains.gain[:, ~settles].any(axis=1)
        each = zip(self.mvs, present, settings.T, np.asarray(helps), strict=True)
        caveats = [mv.caveat(now, column, not wanted) for mv, now, column, wanted in each]
        for sensor, gains, missed, leaves in zip(self.sensors, self.gains.gain.T, ~settles, upset, strict=True):
            if missed and not gains.any():
                caveats.append(f"None of these controls has an identified effect on {sensor}.")
            elif leaves:
                caveats.append(f"The plan takes {sensor} out of its band{' for a time' * (not missed)}.")
        automatic = {each.control: each.sensor for each in self.model.feedback if each.declared}
        for name, unknown in zip(np.compress(moved, self.controls), self.target_gains.unknown[moved], strict=True):
            if goals := [sensor for sensor in np.compress(unknown, self.plant.targets) if sensor in self.sensors]:
                harm = f"Moving {name} may take {some(goals)} off goal: its effect there is not identified"
                caveats.append(f"{harm}{step_test(self.model, name)}.")
            if others := [sensor for sensor in np.compress(unknown, self.plant.targets) if sensor not in self.sensors]:
                caveats.append(f"The effect of {name} on {some(others)} is not identified.")
            if name in automatic:
                caveats.append(
                    f"The controller of {automatic[name]} will undo a move of {name} unless it is in manual."
                )
        return list(filter(None, caveats))

    def _valid(self, trajectory: Table) -> Table:
        return within_valid(trajectory, self.plant, self.sensors)

    def _inside(self, trajectory: Table, slack: Table | float = 0) -> NDArray[np.bool_]:
        trajectory = self._valid(trajectory)
        return ((self.low - slack <= trajectory) & (trajectory <= self.high + slack)).all(axis=0)

    def _met(self, readings: Table, trajectory: Table) -> NDArray[np.bool_]:
        """Whether each goal's forecast stays in its band. While its reading is inside, a slight dip does not count."""
        slight = np.minimum(self.error / 4, SETTINGS.back_off * (self.high - self.low) / 2)
        return self._inside(trajectory, slight * self._inside(readings[None]))
