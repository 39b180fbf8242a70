"""From goals and the latest history to a plan."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from stgraph.arrays import Table, forward_filled
from stgraph.control import CAUTION
from stgraph.control.advice import Advice, Refusal
from stgraph.control.controller import Controller
from stgraph.control.costs import Prices, parse_prices, unit_costs
from stgraph.control.goals import Goals, parse_goals
from stgraph.control.input_checks import check_inputs
from stgraph.control.policy import LinearPolicy
from stgraph.control.prediction import HISTORY, MISSES
from stgraph.data.recording import Recording
from stgraph.errors import StgraphError
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.online_correction import OnlineCorrection
from stgraph.forecasting.soft_estimates import SoftEstimates
from stgraph.isolation import isolated
from stgraph.trained.refit import with_process_model


@isolated
class Adviser:
    """Receding-horizon MPC. Make it once for a model and its goals, and ask at every row; either may raise `Refusal`.

    `caution` is the move suppression. With `minimise="cost"`, `prices` take the place of the plant file's costs.
    A model that was saved without gains gets them from the first history that it is given.
    """

    def __init__(
        self,
        forecaster: Forecaster,
        goals: Goals,
        move: str | Sequence[str] | None = None,
        caution: float = CAUTION,
        *,
        minimise: str | None = None,
        prices: Prices | None = None,
    ) -> None:
        plant, prices = forecaster.plant, parse_prices(minimise, prices)
        self.forecaster, self.goals, self.caution = forecaster, parse_goals(goals, plant.targets), caution
        if not 0 < caution < np.inf:
            raise StgraphError(f"caution is a number above zero, not {caution}")
        if not plant.controls:
            raise Refusal(f"{plant.name} has no `controls`; list what operators set in the plant file, and train again")
        self.sensors = [goal.sensor for goal in self.goals]
        self.move = [move] if isinstance(move, str) else list(move or [])
        self.costs = unit_costs(plant, prices) if minimise else None
        self.correction = OnlineCorrection(forecaster)
        self.by_state: dict[tuple[float, ...], Controller] = {}
        self.controller = self._new_controller() if forecaster.process_model or not forecaster.what_if else None

    @property
    def controls(self) -> list[str]:
        """Those that it may move."""
        return self.controller.controls if self.controller else self.move

    @property
    def needed(self) -> list[str]:
        """The sensors whose readings advice cannot do without."""
        return [*self.sensors, *self.controls]

    @property
    def error(self) -> Table:
        """The likely error (horizon, goal) of the goals' forecasts."""
        places = [self.forecaster.plant.targets.index(sensor) for sensor in self.sensors]
        return self.forecaster.quantiles["planned"].half_width[:, places]

    @property
    def memory(self) -> int:
        """The rows that hold the moves which are still acting, and the forecasts which may show a new load."""
        judged = self.forecaster.lookback + MISSES * self.forecaster.plant.horizon
        return max(judged, self.controller.reach if self.controller else 0)

    def recent(self, history: Recording) -> slice:
        """The rows that advice depends on."""
        self.prepared(history)
        return slice(-max(self.forecaster.lookback + HISTORY, self.memory), None)

    def prepared(self, history: Recording) -> Controller:
        if not self.controller:
            saved, self.forecaster = self.forecaster, with_process_model(self.forecaster, history)
            try:
                self.controller = self._new_controller()
            except Refusal as refusal:
                self.forecaster = saved
                raise Refusal(
                    f"{refusal}. This model was saved without gains, so they came from these {len(history):,} rows; "
                    "give more, or make it again: stgraph train PLANT --data HISTORY --out MODEL"
                ) from None
        return self.controller

    def _new_controller(self) -> Controller:
        return Controller(self.forecaster, self.goals, self.error, self.move, self.caution, self.costs)

    def learn_policy(self, history: Recording) -> None:
        """From now on the way to the steady settings is that of a linear policy, which is trained on `history`."""
        controller = self.prepared(history)
        policy = LinearPolicy(self.forecaster, self.goals, controller.mvs, controller.gains)
        policy.fit(history)
        controller.policy = policy

    def advise(
        self,
        history: Recording,
        given: Table | None = None,
        *,
        estimates: dict[str, float] | None = None,
        correction: Table | None = None,
    ) -> Advice:
        """From the last row on. `given` (horizon, control) is what is planned for other controls; NaN holds one.

        A caller who has followed more rows than `history` has gives the soft sensors' `estimates` in that row, and the
        `correction` that was learned online.
        """
        controller = self.prepared(history)
        validated = self.forecaster.validated(history)
        check_inputs(self.forecaster, validated, self.sensors, self.controls, controller.error[-1])
        if estimates is None:
            estimates = SoftEstimates(self.forecaster).at(validated, len(validated) - 1)
        correction = self.correction(validated) if correction is None else correction
        return (self._in_state(validated, given) or controller).advise(validated, given, estimates, correction)

    def _in_state(self, history: Recording, given: Table | None) -> Controller | None:
        """Where a gain differs with a mode or grade: the controller for the one that runs at the end of the plan."""
        plant, model = history.plant, self.forecaster.process_model
        categories = sorted(
            {each.indicator.category for each in model.by_state if each.indicator.source} if model else ()
        )
        if not (model and categories):
            return None
        future = np.full((plant.horizon, len(plant.sensors)), np.nan)
        future[:, plant.indices(plant.known)] = history.known_ahead
        future[:, plant.indices(plant.controls)] = np.nan if given is None else given
        rows = np.vstack([history.values[history.run_start[-1] :], future])[:, plant.indices(categories)]
        state = tuple(np.nan_to_num(forward_filled(rows)[-1], nan=np.inf).tolist())
        if state not in self.by_state:
            own = replace(self.forecaster, process_model=model.in_states(dict(zip(categories, state, strict=True))))
            self.by_state[state] = Controller(own, self.goals, self.error, self.move, self.caution, self.costs)
        return self.by_state[state]
