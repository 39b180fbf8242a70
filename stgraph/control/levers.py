"""The controls that advice may move, with their limits, and why the others may not be moved."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from stgraph.control.advice import Refusal
from stgraph.control.goals import Goal
from stgraph.data.batch import PlantGraph
from stgraph.data.recording import Table
from stgraph.errors import StgraphError, nearest
from stgraph.forecasting.declared import declared_lags, declared_sign
from stgraph.forecasting.response import Response
from stgraph.progress import log

CLEAR = 2.5  # standard errors from zero
MOST_REASONS = 5
DIGITS = 5  # of the largest move, to which learned limits are rounded; they are stored in single precision


@dataclass(frozen=True)
class Lever:
    """A control in plant units."""

    name: str
    allowed: tuple[float, float]  # its `range`
    familiar: tuple[float, float]
    max_change: float

    def bounds(self, present: float, steps: int) -> tuple[Table, Table]:
        """By step. From outside its range a control returns at full pace; at an unfamiliar setting it may stay."""
        low, high = np.clip([min(self.familiar[0], present), max(self.familiar[1], present)], *self.allowed)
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


def choose_levers(response: Response, goals: list[Goal], move: Sequence[str]) -> list[Lever]:
    """Those named in `move`, all of which must be fit for it; by default, every control that is."""
    plant = response.graph.plant
    for name in move:
        if name not in plant.controls:
            raise StgraphError(f"{name!r} is not a control, so it cannot be moved; {nearest(name, plant.controls)}")
    levers, reasons = [], []
    for name in dict.fromkeys(move or plant.controls):
        try:
            _check_movable(response, name)
            _check_effect(response, name, goals, 1 if move else len(plant.controls))
            levers.append(_lever(response, name))
        except Refusal as refusal:
            reasons.append(str(refusal))
    if len(reasons) > MOST_REASONS:
        reasons[MOST_REASONS - 1 :] = [
            f"{len(reasons) - MOST_REASONS + 1} more controls; name one with --move to see why"
        ]
    if reasons and (move or not levers):
        raise Refusal("; ".join(reasons))
    for reason in reasons:
        log.info("left as it is: %s", reason)
    return levers


def check_sign(graph: PlantGraph, control: str, target: str, gain: float) -> None:
    if gain * declared_sign(graph, control, target) < 0:
        learned, declared = ("rises", "negative") if gain > 0 else ("falls", "positive")
        raise Refusal(
            f"the model has learned that {target} {learned} when {control} is raised, but the plant file's sign is "
            f"{declared}; correct the edge, or train on history with step tests of {control}"
        )


def _check_movable(response: Response, name: str) -> None:
    plant = response.graph.plant
    if formula := plant.derived.get(name):
        raise Refusal(f"{name} is computed from {', '.join(formula.inputs)}")
    if plant.details[name].states:
        raise Refusal(f"{name} switches between states, and advice is for settings on a scale")
    if not response.largest_move(name):
        raise Refusal(f"{name} never moved in the training rows, so its effect is unknown")


def _check_effect(response: Response, name: str, goals: list[Goal], tried: int) -> None:
    """One in ten controls without an effect seems to have one, so of many `tried`, an undeclared one must show more."""
    graph, plant = response.graph, response.graph.plant
    lags, reasons = declared_lags(graph, name), []
    for target in (goal.sensor for goal in goals):
        pair = slice(None), plant.controls.index(name), plant.targets.index(target)
        steps, horizon = response.steps[pair].cpu().numpy(), plant.horizons[target]
        needed = CLEAR if target in lags else CLEAR + np.log(tried)
        clear = np.flatnonzero(abs(steps) > needed * response.doubt[pair].cpu().numpy())
        lag = max(lags.get(target, 0), clear[0] if len(clear) else 0)
        if lag >= horizon:
            reasons.append(
                f"{name} reaches {target} after {lag:.3g} steps, and the horizon is {horizon}; train with a longer one"
            )
        elif not len(clear):
            reasons.append(f"the training rows show no clear effect of {name} on {target}")
        else:
            check_sign(graph, name, target, steps[clear[clear < horizon][-1]])
    if len(reasons) == len(goals):
        raise Refusal("; ".join(reasons))


def _lever(response: Response, name: str) -> Lever:
    detail = response.graph.plant.details[name]
    # A plan outside `valid` could not be read back.
    low, high = np.clip(detail.range or (-np.inf, np.inf), *(detail.valid or (-np.inf, np.inf))).tolist()
    move = response.largest_move(name)
    least, most, move = np.round([*response.familiar(name), move], DIGITS - 1 - int(np.floor(np.log10(move)))).tolist()
    return Lever(name, (low, high), (least, most), min(detail.max_change or np.inf, move))
