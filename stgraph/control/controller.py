"""Model predictive control for one process model and one set of goals."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stgraph.arrays import Table
from stgraph.control.advice import Advice, Refusal
from stgraph.control.computed_limits import within_computed_limits
from stgraph.control.economics import marginal_costs
from stgraph.control.explanation import reason
from stgraph.control.gains import GainMatrix
from stgraph.control.goals import Goal
from stgraph.control.manipulated import MOST_REASONS, ManipulatedVariable, choose_mvs, loops_with_setpoints, step_test
from stgraph.control.mpc import SETTINGS, Zones, turning_once
from stgraph.control.planner import Planner
from stgraph.control.policy import LinearPolicy
from stgraph.control.prediction import Prediction
from stgraph.control.ramps import with_ramps
from stgraph.data.recording import Recording
from stgraph.errors import some
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.intervals import within_valid
from stgraph.formatting import quantity
from stgraph.identification.response import NOT_IDENTIFIED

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
        self.goals, self.caution, self.costs = goals, caution, costs
        self.sensors = [goal.sensor for goal in goals]
        model = with_ramps(model, self.sensors)
        self.forecaster, self.plant, self.model = forecaster, plant, model
        self.low, self.high = np.array([(goal.low, goal.high) for goal in goals]).T
        errors = dict(zip(self.sensors, error[-1], strict=True))
        self.mvs, self.left = choose_mvs(what_if, model, errors, move, bool(costs))
        self.controls = [mv.name for mv in self.mvs]
        self.policy: LinearPolicy | None = None

        # The response to a setpoint already holds that to its loop's output.
        sources = [name for name in plant.controls if name not in loops_with_setpoints(model)]
        self.sources = [plant.controls.index(name) for name in sources]
        settling = np.nanmax([0, *(model.response(name, goal).settling for name in sources for goal in self.sensors)])
        self.reach = plant.horizon + max(plant.horizon, 2 * int(settling) + 2)
        self.source_gains = GainMatrix.of(model, sources, self.sensors, 2 * self.reach)
        self.gains = GainMatrix.of(model, self.controls, self.sensors, self.reach)
        if plant.horizon == 1 and (levels := list(np.compress(self.gains.integrating.any(axis=0), self.sensors))):
            raise Refusal(
                f"{some(levels)} does not settle by itself, so it takes a move and its return, and a plan of one step "
                "has no room for both; train with a longer horizon"
            )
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

    def advise(self, history: Recording, given: Table | None, estimates: dict[str, float], correction: Table) -> Advice:
        prediction = Prediction(self.forecaster, history, self.sensors, self.controls, given, estimates, correction)
        present, readings = prediction.present, prediction.readings
        bias = prediction.correct_bias(self.error[-1])
        held = prediction.free_response(self.source_gains, self.sources, self.reach)
        met = self._met(readings, held)
        # To save cost a goal is steered to its margin, so it must also be steered back to it.
        zones = self.zones if self.costs else self.zones.widened_to(held, met)
        kept = np.where(met, [np.minimum(self.low, held[-1]), np.maximum(self.high, held[-1])], [[-np.inf], [np.inf]])
        mvs = self._stepping(prediction, met)
        planner = Planner(
            mvs, present, prediction.latest, self.gains, held, zones, kept, self.error[-1], self.plant.horizon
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
            f"{sensor} has kept {quantity(abs(by), self.plant.details[sensor].unit, 2)} "
            f"{'above' if by > 0 else 'below'} its forecasts, and the advice allows for that; "
            "check the gauge, or train again."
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
            self._caveats(planner, settings, settles, upset) + biased + (costs.caveats if costs else []),
            reason(self.plant, self.goals, planner, settings, saving, reached, bool(share)),
            saving,
            {name: self.plant.details[name].unit for name in self.controls},
        )

    def _stepping(self, prediction: Prediction, met: NDArray[np.bool_]) -> list[ManipulatedVariable]:
        """The MVs, each limited by the doubt in its best known gain on a goal that is not met, or else on any."""
        gains, acts = self.gains, self.gains.gain != 0
        wanted = acts & (~met | ~(acts & ~met).any(axis=1, keepdims=True))
        doubts = np.divide(gains.radius, abs(gains.gain), out=np.full(acts.shape, np.inf), where=wanted)
        best = np.arange(len(self.mvs)), doubts.argmin(axis=1)
        before = prediction.settings_before(gains.table(lambda each: each.settling)[best].astype(int))
        return [
            mv.stepping_from(*each)
            for mv, *each in zip(self.mvs, before, prediction.present, doubts[best], strict=True)
        ]

    def _settings(self, prediction: Prediction, planner: Planner, steady: Table) -> Table:
        """A plan (horizon, mv) that comes to rest at `steady`, as far as the limits let it."""
        planner = (planner.aiming_at(steady) if self.costs else planner).content_with(steady)
        corridor, horizon = planner.corridor(steady), self.plant.horizon
        if self.policy:
            offsets = self.policy.path(prediction.windows, steady, planner.steps).clip(*corridor)
        else:
            offsets = planner.path(steady, corridor, self.caution)
        offsets = offsets[np.arange(horizon).clip(max=len(offsets) - 1)]
        each = zip(planner.mvs, prediction.present, offsets.T, strict=True)
        wanted = np.column_stack([mv.limited(now, now + turning_once(mv.above_noise(path))) for mv, now, path in each])
        return within_computed_limits(prediction, wanted, planner.max_changes, planner.steps)

    def _plan(self, times: pd.DatetimeIndex, settings: Table, given: Table) -> pd.DataFrame:
        columns = dict(zip(self.controls, settings.T, strict=True))
        for name, planned in zip(self.plant.controls, given.T, strict=True):
            if np.isfinite(planned).any() and name not in self.plant.derived:
                words = self.plant.categories.get(name, {})
                columns[name] = np.array([words.get(each, each) for each in planned], object) if words else planned
        return pd.DataFrame({"time": times} | columns)

    def _caveats(
        self, planner: Planner, settings: Table, settles: NDArray[np.bool_], upset: NDArray[np.bool_]
    ) -> list[str]:
        moved, helps = (settings != planner.present).any(axis=0), self.gains.gain[:, ~settles].any(axis=1)
        each = zip(planner.mvs, planner.present, settings.T, np.asarray(helps), strict=True)
        caveats = [mv.caveat(now, column, not wanted) for mv, now, column, wanted in each]
        for sensor, gains, missed, leaves in zip(self.sensors, self.gains.gain.T, ~settles, upset, strict=True):
            if missed and not gains.any():
                caveats.append(f"None of these controls has an identified effect on {sensor}.")
            elif leaves:
                caveats.append(f"The plan takes {sensor} out of its band{' for a time' * (not missed)}.")
        for goal in np.flatnonzero(~settles).tolist():
            if rivals := list(np.compress(planner.in_the_way(goal, settings[-1] - planner.present), self.sensors)):
                caveats.append(
                    f"{self.sensors[goal]} could come nearer to its goal only at the cost of {some(rivals)}."
                )
        caveats += self._left_out(list(np.compress(~settles, self.sensors)))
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

    def _left_out(self, missed: list[str]) -> list[str]:
        """Why controls stay that have a cost, or that a step test might show to help with a `missed` goal."""
        return [
            f"Left as it is: {why}."
            for name, why in self.left.items()
            if name in (self.costs or ())
            or any(self.model.response(name, goal).status == NOT_IDENTIFIED for goal in missed)
        ][:MOST_REASONS]

    def _valid(self, trajectory: Table) -> Table:
        return within_valid(trajectory, self.plant, self.sensors)

    def _inside(self, trajectory: Table, slack: Table | float = 0) -> NDArray[np.bool_]:
        trajectory = self._valid(trajectory)
        return ((self.low - slack <= trajectory) & (trajectory <= self.high + slack)).all(axis=0)

    def _met(self, readings: Table, trajectory: Table) -> NDArray[np.bool_]:
        """Whether each goal's forecast stays in its band. While its reading is inside, a slight dip does not count."""
        slight = np.minimum(self.error / 4, SETTINGS.back_off * (self.high - self.low) / 2)
        return self._inside(trajectory, slight * self._inside(readings[None]))
