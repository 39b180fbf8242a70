"""From goals and the latest history to a plan."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stgraph.arrays import Table
from stgraph.control import CAUTION
from stgraph.control.advice import Advice, Refusal
from stgraph.control.goals import Goals, parse_goals
from stgraph.control.input_checks import check_inputs
from stgraph.control.manipulated import ManipulatedVariable, check_sign, choose_mvs
from stgraph.control.mpc import SETTINGS, MpcProblem, Zones
from stgraph.control.policy import LinearPolicy
from stgraph.control.prediction import PlanPredictor
from stgraph.data.recording import Recording
from stgraph.errors import StgraphError
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.forecasts import LEVEL
from stgraph.forecasting.intervals import LEVELS, within_valid
from stgraph.forecasting.missed_effects import not_estimated
from stgraph.isolation import isolated


@isolated
class Adviser:
    """Receding-horizon MPC. Make it once for a model and its goals, and ask at every row; either may raise `Refusal`.

    At each row the model is linearised by trial steps, a quadratic programme gives the moves, and the model's own
    forecast of them corrects the next solution. It assumes that the learned effects of the controls are causal.
    `caution` is the move suppression.
    """

    def __init__(
        self, forecaster: Forecaster, goals: Goals, move: str | Sequence[str] | None = None, caution: float = CAUTION
    ) -> None:
        plant = forecaster.plant
        self.forecaster, self.goals, self.caution = forecaster, parse_goals(goals, plant.targets), caution
        if not 0 < caution < np.inf:
            raise StgraphError(f"caution is a number above zero, not {caution}")
        if not plant.controls:
            raise Refusal(f"{plant.name} has no `controls`; list what operators set in the plant file, and train again")
        if not forecaster.what_if:
            raise Refusal(f"the model {forecaster.name} takes no notice of controls; train one that does, such as auto")
        self.what_if = forecaster.what_if
        self.policy: LinearPolicy | None = None

        self.sensors = [goal.sensor for goal in self.goals]
        places = [plant.targets.index(sensor) for sensor in self.sensors]
        errors = forecaster.quantiles["planned"][abs(LEVELS - LEVEL).argmin()][:, places]
        self.error = np.pad(errors, ((0, plant.horizon), (0, 0)), "edge")
        self.zones = Zones.of(self.goals, self.error)
        self.low, self.high = np.array([(goal.low, goal.high) for goal in self.goals]).T

        move = [move] if isinstance(move, str) else move or []
        self.mvs = choose_mvs(self.what_if, self.goals, move, self.error[-1])
        self.controls = [mv.name for mv in self.mvs]

    def learn_policy(self, history: Recording) -> None:
        """From now on advise by a linear policy that is trained on `history`, in place of the optimiser."""
        policy = LinearPolicy(self.forecaster, self.what_if, self.goals, self.mvs)
        policy.fit(history)
        self.policy = policy

    def advise(self, history: Recording, given: Table | None = None) -> Advice:
        """From the last row on. `given` (horizon, control) is what is planned for other controls; NaN holds one."""
        history = self.forecaster.validated(history)
        check_inputs(self.forecaster, history, self.sensors, self.controls, self.error[-1])
        predictor = PlanPredictor(self.forecaster, self.what_if, history, self.goals, self.controls, given)
        held, dynamic_matrix = self._linearise(predictor)
        met = self._met(predictor.readings, self._within_valid(held))
        mvs = [self._for_unmet_goals(mv, met) for mv in self.mvs]
        if self.policy or met.all():
            wanted = np.tile(predictor.present, (len(dynamic_matrix), 1))
            if self.policy and not met.all():
                wanted = self.policy.settings(predictor.batch, predictor.present)
            settings = self._limited(predictor, mvs, wanted)
            trajectory = predictor(settings[None])[0]
        else:
            problem = MpcProblem(self.zones.widened_to(held, met), mvs, predictor.present, dynamic_matrix, self.caution)
            settings, trajectory = self._optimise(predictor, problem, held)

        plant, trajectory, held = history.plant, self._within_valid(trajectory), self._within_valid(held)
        times = history.after(-1, np.arange(1, plant.horizon + 1))
        plan = pd.DataFrame(settings, columns=self.controls)
        for name, planned in zip(plant.controls, predictor.given.T, strict=True):
            if np.isfinite(planned).any() and name not in plant.derived:
                plan[name] = planned
        plan.insert(0, "time", times)
        expected, unmoved = (
            pd.DataFrame(each[: len(times)], times.rename("time"), self.sensors) for each in (trajectory, held)
        )
        # A band much narrower than the forecast's error is met by coming close to it.
        ends, slack = trajectory[[plant.horizon - 1, -1]], np.maximum(self.error[-1] - (self.high - self.low), 0) / 4
        reached = bool((self._inside(ends, slack) | self._met(predictor.readings, trajectory) & met).all())
        return Advice(
            self.goals,
            plan,
            dict(zip(self.controls, predictor.present.tolist(), strict=True)),
            expected,
            unmoved,
            dict(zip(self.sensors, trajectory[-1].tolist(), strict=True)),
            reached,
            predictor.effects(settings),
            self._caveats(mvs, predictor.present, settings, met, reached),
        )

    def _caveats(
        self, mvs: list[ManipulatedVariable], present: Table, settings: Table, met: NDArray[np.bool_], reached: bool
    ) -> list[str]:
        each = zip(mvs, present, settings.T, strict=True)
        caveats = [mv.caveat(now, column, reached) for mv, now, column in each]
        caveats += [
            f"None of these controls has a clear effect on {sensor}."
            for sensor, is_met in zip(self.sensors, met, strict=True)
            if not is_met and not any(sensor in mv.useful_travel for mv in mvs)
        ]
        moved = np.isin(self.forecaster.plant.controls, np.array(self.controls)[(settings != present).any(axis=0)])
        return list(filter(None, [*caveats, not_estimated(self.what_if, moved)]))

    def _within_valid(self, trajectory: Table) -> Table:
        return within_valid(trajectory, self.forecaster.plant, self.sensors)

    def _inside(self, trajectory: Table, slack: Table | float = 0) -> NDArray[np.bool_]:
        return ((self.low - slack <= trajectory) & (trajectory <= self.high + slack)).all(axis=0)

    def _met(self, readings: Table, trajectory: Table) -> NDArray[np.bool_]:
        """Whether each goal's forecast stays in its band. While its reading is inside, a slight dip does not count."""
        horizon = self.forecaster.plant.horizon
        slight = np.minimum(self.error[:horizon] / 4, SETTINGS.back_off * (self.high - self.low) / 2)
        return self._inside(trajectory[:horizon], slight * self._inside(readings[None]))

    def _for_unmet_goals(self, mv: ManipulatedVariable, met: NDArray[np.bool_]) -> ManipulatedVariable:
        """One that acts only on goals that are met is left to the optimiser, to make up for the others' moves."""
        unmet = {sensor: most for sensor, most in mv.useful_travel.items() if not met[self.sensors.index(sensor)]}
        return replace(
            mv, useful_travel=unmet or (dict.fromkeys(mv.useful_travel, 0.0) if self.policy else mv.useful_travel)
        )

    def _linearise(self, predictor: PlanPredictor) -> tuple[Table, Table]:
        """The forecast without moves, and the dynamic matrix, by central differences of each MV at each step."""
        plant, count = self.forecaster.plant, len(self.mvs)
        sizes = SETTINGS.probe * np.array([mv.max_change for mv in self.mvs])
        trials = np.einsum("hs,lm->slhm", np.tri(plant.horizon), np.diag(sizes)).reshape(-1, plant.horizon, count)
        trajectories = predictor(predictor.present + np.concatenate([0 * trials[:1], trials, -trials]))
        up, down = trajectories[1:].reshape(2, plant.horizon, count, *trajectories.shape[1:])
        for mv, effects in zip(self.controls, (up - down)[0], strict=True):
            for sensor, effect, error in zip(self.sensors, effects.T, self.error[-1], strict=True):
                if abs(gain := effect[plant.horizons[sensor] - 1]) > error / 4:
                    check_sign(self.forecaster.graph, mv, sensor, gain)
        significant = np.array([[sensor in mv.useful_travel for sensor in self.sensors] for mv in self.mvs])
        return trajectories[0], (up - down) / (2 * sizes[:, None, None]) * significant[:, None]

    def _optimise(self, predictor: PlanPredictor, problem: MpcProblem, held: Table) -> tuple[Table, Table]:
        tried, start = [], held
        for _ in range(SETTINGS.iterations):
            settings = self._limited(predictor, problem.mvs, problem.solve(start))
            trajectory = predictor(settings[None])[0]
            tried.append((settings, trajectory))
            start, before = trajectory - np.tensordot(problem.moves(settings), problem.dynamic_matrix), start
            if (abs(start - before) < SETTINGS.tolerance * self.error).all():
                break
        unmoved = np.broadcast_to(predictor.present, settings.shape)
        if (self._limited(predictor, problem.mvs, unmoved) == unmoved).all():
            tried.append((unmoved, held))
        return min(tried, key=lambda each: problem.cost(*each))

    def _limited(self, predictor: PlanPredictor, mvs: list[ManipulatedVariable], settings: Table) -> Table:
        """Within each MV's limits, with each step's move cut short as far as those of computed controls demand."""
        each = zip(mvs, predictor.present, settings.T, strict=True)
        wanted = np.column_stack([mv.limited(now, column) for mv, now, column in each])
        if predictor.keeps_derived_limits(wanted):
            return wanted
        kept, units = np.tile(predictor.present, (len(wanted), 1)), [mv.max_change for mv in self.mvs]
        for step, goal in enumerate(wanted):
            start = kept[step].copy()
            for share in np.linspace(1, 0, 21):
                kept[step:] = start + share * (goal - start).clip(np.negative(units), units)
                if predictor.keeps_derived_limits(kept):
                    break
        return kept
