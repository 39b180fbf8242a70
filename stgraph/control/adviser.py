"""From goals and the latest history to a plan."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from stgraph.control import CAUTION
from stgraph.control.advice import Advice, Refusal
from stgraph.control.goals import Goals, parse_goals
from stgraph.control.levers import check_sign, choose_levers
from stgraph.control.optimiser import Aim, Problem
from stgraph.control.outlook import Outlook
from stgraph.control.policy import LinearPolicy
from stgraph.data.recording import Recording, Table
from stgraph.errors import StgraphError
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.forecasts import LEVEL
from stgraph.forecasting.intervals import LEVELS

PROBE = 0.5  # the size of a trial move, as a share of the largest
ROUNDS = 3  # of correcting the linear forecast by the model's own
ROUNDING = 1e-3  # of the likely error; a model's last digits show nothing


class Adviser:
    """Made once for a model and its goals, then asked at every row. Either step may raise `Refusal`."""

    def __init__(
        self, forecaster: Forecaster, goals: Goals, move: str | Sequence[str] | None = None, caution: float = CAUTION
    ) -> None:
        plant = forecaster.plant
        self.forecaster, self.goals, self.caution = forecaster, parse_goals(goals, plant.targets), caution
        if not 0 < caution < np.inf:
            raise StgraphError(f"caution is a number above zero, not {caution}")
        if not plant.controls:
            raise Refusal(f"{plant.name} has no `controls`, so there is nothing to advise on")
        if not forecaster.response:
            raise Refusal(f"the model {forecaster.name} takes no notice of controls; train one that does, such as auto")
        self.response = forecaster.response
        self.levers = choose_levers(self.response, self.goals, [move] if isinstance(move, str) else move or [])
        self.controls = [lever.name for lever in self.levers]
        self.policy: LinearPolicy | None = None

        self.sensors = [goal.sensor for goal in self.goals]
        errors = forecaster.quantiles["planned"][..., [plant.targets.index(sensor) for sensor in self.sensors]]
        self.error = np.pad(errors[abs(LEVELS - LEVEL).argmin()], ((0, plant.horizon), (0, 0)), "edge")
        self.aim = Aim.of(self.goals, self.error)

    def learn_policy(self, history: Recording) -> None:
        """From now on advise by a linear policy that is trained on `history`, in place of the optimiser."""
        policy = LinearPolicy(self.forecaster, self.response, self.goals, self.levers)
        policy.fit(history)
        self.policy = policy

    def advise(self, history: Recording, given: Table | None = None) -> Advice:
        """From the last row on. `given` (horizon, control) is what is planned for other controls; NaN holds one."""
        outlook = Outlook(self.forecaster, self.response, history, self.goals, self.controls, given)
        held, problem = self._probe(outlook)
        if self.policy:
            settings = self._limited(outlook, self.policy.settings(outlook.batch, outlook.present))
            course = outlook(settings[None])[0]
        else:
            settings, course = self._optimise(outlook, problem, held)

        plant = history.plant
        times = history.times[-1] + pd.Index(range(1, plant.horizon + 1)) * pd.Timedelta(plant.step)
        plan = pd.DataFrame(settings, columns=self.controls)
        for name, planned in zip(plant.controls, outlook.given.T, strict=True):
            if np.isfinite(planned).any() and name not in plant.derived:
                plan[name] = planned
        plan.insert(0, "time", times)
        expected, unmoved = (
            pd.DataFrame(each[: len(times)], times.rename("time"), self.sensors) for each in (course, held)
        )
        # A band much narrower than the forecast's error is met by coming close to it.
        low, high = np.array([(goal.low, goal.high) for goal in self.goals]).T
        ends, slack = course[[plant.horizon - 1, -1]], np.maximum(self.error[-1] - (high - low), 0) / 4
        return Advice(
            self.goals,
            plan,
            dict(zip(self.controls, outlook.present.tolist(), strict=True)),
            expected,
            unmoved,
            dict(zip(self.sensors, course[-1].tolist(), strict=True)),
            bool(((low - slack <= ends) & (ends <= high + slack)).all()),
        )

    def _probe(self, outlook: Outlook) -> tuple[Table, Problem]:
        """The forecast without moves, and what a step of each lever at each time, up or down, does to it."""
        plant, count = self.forecaster.plant, len(self.levers)
        sizes = PROBE * np.array([lever.max_change for lever in self.levers])
        trials = np.einsum("hs,lm->slhm", np.tri(plant.horizon), np.diag(sizes)).reshape(-1, plant.horizon, count)
        courses = outlook(outlook.present + np.concatenate([0 * trials[:1], trials, -trials]))
        up, down = courses[1:].reshape(2, plant.horizon, count, *courses.shape[1:])
        for lever, effects in zip(self.controls, (up - down)[0], strict=True):
            for sensor, effect, error in zip(self.sensors, effects.T, self.error[-1], strict=True):
                if abs(gain := effect[plant.horizons[sensor] - 1]) > error / 4:
                    check_sign(self.forecaster.graph, lever, sensor, gain)
        gains = (up - down) / (2 * sizes[:, None, None])
        return courses[0], Problem(self.aim, self.levers, outlook.present, gains, self.caution)

    def _optimise(self, outlook: Outlook, problem: Problem, held: Table) -> tuple[Table, Table]:
        tried, start = [], held
        for _ in range(ROUNDS):
            settings = self._limited(outlook, problem.solve(start))
            course = outlook(settings[None])[0]
            tried.append((settings, course))
            start, before = course - np.tensordot(problem.moves(settings), problem.gains), start
            if (abs(start - before) < ROUNDING * self.error).all():
                break
        unmoved = np.broadcast_to(outlook.present, settings.shape)
        if (self._limited(outlook, unmoved) == unmoved).all():
            tried.append((unmoved, held))
        return min(tried, key=lambda each: problem.cost(*each))

    def _limited(self, outlook: Outlook, settings: Table) -> Table:
        """Within each lever's limits, with each step's move cut short as far as those of computed controls demand."""
        each = zip(self.levers, outlook.present, settings.T, strict=True)
        wanted = np.column_stack([lever.limited(now, column) for lever, now, column in each])
        if outlook.keeps_derived_limits(wanted):
            return wanted
        kept, units = np.tile(outlook.present, (len(wanted), 1)), [lever.max_change for lever in self.levers]
        for step, goal in enumerate(wanted):
            start = kept[step].copy()
            for share in np.linspace(1, 0, 21):
                kept[step:] = start + share * (goal - start).clip(np.negative(units), units)
                if outlook.keeps_derived_limits(kept):
                    break
        return kept
