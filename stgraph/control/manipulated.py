"""The manipulated variables (MVs): the controls that advice may move, their limits, and why others are left."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from stgraph.arrays import Table
from stgraph.control.advice import Refusal, number
from stgraph.control.goals import Goal
from stgraph.data.batch import PlantGraph
from stgraph.errors import StgraphError, nearest
from stgraph.identification.declared import declared_lags, declared_sign
from stgraph.identification.step_response_model import StepResponseModel
from stgraph.progress import log

SIGNIFICANT = 2.5  # standard errors from zero, which a step response must reach at some step
MOST_REASONS = 5  # in one message
DIGITS = 5  # of the largest move, to which learned limits are rounded; they are stored in single precision


@dataclass(frozen=True)
class ManipulatedVariable:
    """A control with its constraints, in plant units."""

    name: str
    allowed: tuple[float, float]  # its `range`
    normal: tuple[float, float]  # normal running or, given a `range`, all that the model has seen
    max_change: float
    max_travel: float = np.inf  # from the present setting, in one plan
    useful_travel: dict[str, float] = field(default_factory=dict)  # for each goal that it acts on

    @property
    def most_useful_travel(self) -> float:
        return max(self.useful_travel.values(), default=np.inf)

    def bounds(self, present: float, steps: int) -> tuple[Table, Table]:
        """By step. From outside its range a control returns at full pace; outside `normal` it may stay."""
        most = min(self.max_travel, self.most_useful_travel)
        low, high = np.clip(self.normal, [present - most, present], [present, present + most]).clip(*self.allowed)
        travel = self.max_change * np.arange(1, steps + 1)
        return np.clip(low, present - travel, present + travel), np.clip(high, present - travel, present + travel)

    def limited(self, present: float, wanted: Table) -> Table:
        """The nearest settings that keep to the limits, rounded to about a hundredth of the largest move."""
        digits, settings = 2 - int(np.floor(np.log10(self.max_change) + 0.5)), [present]
        for value, low, high in zip(wanted, *self.bounds(present, len(wanted)), strict=True):
            last = settings[-1]
            value = last if abs(value - last) < 10.0**-digits else round(value, digits)
            settings.append(np.clip(np.clip(value, last - self.max_change, last + self.max_change), low, high))
        return np.array(settings[1:])

    def caveat(self, present: float, settings: Table, reached: bool) -> str | None:
        """That it stands outside normal running, or which limit keeps the plan from its goals."""
        (low, high), (least, most) = self.normal, np.clip(self.normal, *self.allowed)
        margin, limits = self.max_change / 100, f"{number(least)} to {number(most)}"
        if not low - margin <= present <= high + margin:
            return f"{self.name} stands outside normal running ({limits}), where the model knows little."
        if reached:
            return None
        if (travel := abs(settings - present).max() + margin) >= self.most_useful_travel > 0:
            return f"{self.name} is moved only a little, since its effect is small beside the forecast's error."
        if settings.min() <= least + margin or settings.max() >= most - margin:
            return f"{self.name} is kept within {limits}: normal running, or its `range` as far as the model knows it."
        if travel >= self.max_travel:
            return f"{self.name} is moved no further than is usual in one horizon; ask again when it has settled."
        return None


def choose_mvs(
    what_if: StepResponseModel, goals: list[Goal], move: Sequence[str], errors: Table
) -> list[ManipulatedVariable]:
    """Those named in `move`, all of which must be fit for it; by default, every control that is.

    `errors` are the likely errors of the goals' forecasts at the end of a plan.
    """
    plant = what_if.graph.plant
    for name in move:
        if name not in plant.controls:
            raise StgraphError(f"{name!r} is not a control, so it cannot be moved; {nearest(name, plant.controls)}")
    mvs, reasons = [], []
    for name in dict.fromkeys(move or plant.controls):
        try:
            _check_movable(what_if, name)
            gains = _significant_gains(what_if, name, goals, 1 if move else len(plant.controls))
            sizes = {goal.sensor: error for goal, error in zip(goals, errors, strict=True)}
            mvs.append(_with_limits(what_if, name, {target: gain / sizes[target] for target, gain in gains.items()}))
        except Refusal as refusal:
            reasons.append(str(refusal))
    if len(reasons) > MOST_REASONS:
        reasons[MOST_REASONS - 1 :] = [
            f"{len(reasons) - MOST_REASONS + 1} more controls; name one with --move to see why"
        ]
    if reasons and (move or not mvs):
        raise Refusal("; ".join(reasons))
    for reason in reasons:
        log.info("left as it is: %s", reason)
    return mvs


def check_sign(graph: PlantGraph, control: str, target: str, gain: float) -> None:
    if gain * declared_sign(graph, control, target) < 0:
        learned, declared = ("rises", "negative") if gain > 0 else ("falls", "positive")
        raise Refusal(
            f"the model has learned that {target} {learned} when {control} is raised, but the plant file's sign is "
            f"{declared}; correct the edge, or train on history with step tests of {control}"
        )


def _check_movable(what_if: StepResponseModel, name: str) -> None:
    plant = what_if.graph.plant
    if formula := plant.derived.get(name):
        raise Refusal(f"{name} is computed from {', '.join(formula.inputs)}")
    if plant.details[name].states:
        raise Refusal(f"{name} switches between states, and advice is for settings on a scale")
    if not what_if.largest_move(name):
        raise Refusal(f"{name} never moved in the training rows, so its effect is unknown")


def _significant_gains(what_if: StepResponseModel, name: str, goals: list[Goal], tried: int) -> dict[str, float]:
    """The size of its lasting effect, in plant units, on each goal whose step response is significant.

    One in ten controls without an effect passes the test, so the threshold for undeclared ones grows with `tried`.
    """
    graph, plant = what_if.graph, what_if.graph.plant
    lags, spread, gains, reasons = declared_lags(graph, name), graph.scaler.spread, {}, []
    for target in (goal.sensor for goal in goals):
        pair = slice(None), plant.controls.index(name), plant.targets.index(target)
        steps, horizon = what_if.steps[pair].cpu().numpy(), plant.horizons[target]
        needed = SIGNIFICANT if target in lags else SIGNIFICANT + np.log(tried)
        significant = np.flatnonzero(abs(steps) > needed * what_if.doubt[pair].cpu().numpy())
        lag = max(lags.get(target, 0), significant[0] if len(significant) else 0)
        if lag >= horizon:
            reasons.append(
                f"{name} reaches {target} after {lag:.3g} steps, and the horizon is {horizon}; train with a longer one"
            )
        elif not len(significant):
            reasons.append(f"the training rows show no clear effect of {name} on {target}")
        else:
            check_sign(graph, name, target, steps[significant[significant < horizon][-1]])
            gains[target] = (
                abs(steps[horizon - 1 :]).max() * spread[plant.position[target]] / spread[plant.position[name]]
            )
    if not gains:
        raise Refusal("; ".join(reasons))
    return gains


def _with_limits(what_if: StepResponseModel, name: str, gains: dict[str, float]) -> ManipulatedVariable:
    """`gains` are in forecast errors for each unit of the control."""
    detail = what_if.graph.plant.details[name]
    # A plan outside `valid` could not be read back.
    low, high = np.clip(detail.range or (-np.inf, np.inf), *(detail.valid or (-np.inf, np.inf))).tolist()
    least, most, move, travel = what_if.normal_running(name)
    if detail.range:
        (least, most), travel = what_if.training_range(name), np.inf
    if detail.max_change:
        move = min(detail.max_change, what_if.largest_move(name))
    least, most, move = np.round([least, most, move], DIGITS - 1 - int(np.floor(np.log10(move)))).tolist()
    if least == most:
        raise Refusal(f"{name} stood at {number(most)} in normal running; give it a `range` to have it moved")
    # A weak control would be driven to its limit for a gain that the forecast's error hides.
    half = (most - least) / 2
    weak = {target: gain * half**2 if gain * half < 1 else np.inf for target, gain in gains.items()}
    return ManipulatedVariable(name, (low, high), (least, most), move, max(travel, move), weak)
