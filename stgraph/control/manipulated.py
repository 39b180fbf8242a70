"""The manipulated variables (MVs): the controls that advice may move, their limits, and why others are left."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stgraph.arrays import Table
from stgraph.control.advice import Refusal
from stgraph.control.gains import gain_radius
from stgraph.control.steady_state import SETTINGS as TARGETS
from stgraph.errors import StgraphError, nearest
from stgraph.formatting import number
from stgraph.identification.declared import declared_sign
from stgraph.identification.process_model import ProcessModel
from stgraph.identification.response import IDENTIFIED, NO_EFFECT, NOT_IDENTIFIED, Response
from stgraph.identification.step_response_model import StepResponseModel
from stgraph.progress import log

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
    trusted: tuple[float, float] = (-np.inf, np.inf)  # the settings that a loosely known gain may be trusted with now

    @property
    def span(self) -> float:
        return self.normal[1] - self.normal[0]

    @property
    def digits(self) -> int:
        """Of a setting: about a hundredth of the largest move, or a thousandth of the span."""
        return 2 - int(np.floor(np.log10(min(self.max_change, self.span / 10)) + 0.5))

    def stepping_from(self, before: float, present: float, doubt: float) -> Self:
        """With a trust region, which shrinks with the square of `doubt`: half of the gain's interval over the gain.

        It also counts from where the control stood a settling time `before`, so that one step shows before the next.
        """
        if doubt <= TARGETS.well_known:
            return self
        step = round(min(self.max_travel, self.span) * (TARGETS.well_known / doubt) ** 2, self.digits)
        return replace(self, trusted=(max(before, present) - step, min(before, present) + step))

    def above_noise(self, offsets: Table) -> Table:
        """Without those that rounding would take away."""
        return offsets * (abs(offsets) >= 10.0**-self.digits)

    def bounds(self, present: float, steps: int) -> tuple[Table, Table]:
        """By step. From outside its range a control returns at full pace; outside `normal` it may stay."""
        most, ends = self.max_travel, (max(self.normal[0], self.trusted[0]), min(self.normal[1], self.trusted[1]))
        low, high = np.clip(ends, [present - most, present], [present, present + most]).clip(*self.allowed)
        travel = self.max_change * np.arange(1, steps + 1)
        return np.clip(low, present - travel, present + travel), np.clip(high, present - travel, present + travel)

    def limited(self, present: float, wanted: Table) -> Table:
        """The nearest settings that keep to the limits, rounded."""
        digits, settings = self.digits, [present]
        for value, low, high in zip(wanted.tolist(), *self.bounds(present, len(wanted)), strict=True):
            last = settings[-1]
            value = present if abs(value - present) < 10.0**-digits else round(value, digits)
            settings.append(min(max(min(max(value, last - self.max_change), last + self.max_change), low), high))
        return np.array(settings[1:])

    def caveat(self, present: float, settings: Table, reached: bool) -> str | None:
        """That it stands outside normal running, or which limit keeps the plan from its goals."""
        (low, high), (least, most) = self.normal, np.clip(self.normal, *self.allowed)
        margin, limits = 10.0**-self.digits, f"{number(least)} to {number(most)}"
        if not low - margin <= present <= high + margin:
            return f"{self.name} stands outside normal running ({limits}), where the model knows little."
        if reached:
            return None
        if settings.min() <= least + margin or settings.max() >= most - margin:
            return f"{self.name} is kept within {limits}: normal running, or its `range` as far as the model knows it."
        if not self.trusted[0] + margin < settings[-1] < self.trusted[1] - margin:
            return f"The gain of {self.name} is loosely known, so it goes in small steps; let each one settle."
        if abs(settings - present).max() + margin >= self.max_travel:
            return f"{self.name} is moved no further than is usual in one horizon; ask again when it has settled."
        if abs(np.diff(settings, prepend=present)).max() + margin >= self.max_change:
            return f"{self.name} is moved by at most {number(self.max_change)} a step; ask again at the next row."
        return None


def choose_mvs(
    what_if: StepResponseModel, model: ProcessModel, errors: dict[str, float], move: Sequence[str], weak_too: bool
) -> tuple[list[ManipulatedVariable], dict[str, str]]:
    """Those named in `move`, all of which must be fit for it; by default, every control that is.

    It also gives the reason why each of the others is left.
    `errors` are the likely errors of the goals' forecasts at the end of a plan.
    """
    plant = model.plant
    for name in move:
        if name in plant.known:
            raise StgraphError(f"{name!r} is listed under `known`, so it is not ours to move")
        if name not in plant.controls:
            raise StgraphError(f"{name!r} is not a control, so it cannot be moved; {nearest(name, plant.controls)}")
    mvs, left = [], {}
    for name in dict.fromkeys(move or plant.controls):
        try:
            _check_movable(what_if, model, name)
            identified = _identified(what_if, model, [model.response(name, goal) for goal in errors], bool(move))
            mv = _with_limits(what_if, name)
            if not weak_too:
                _check_strength(mv, identified, errors)
            mvs.append(mv)
        except Refusal as refusal:
            left[name] = str(refusal)
    reasons = list(left.values())
    if len(reasons) > MOST_REASONS:
        # What a step test would mend matters more than what has no effect.
        reasons.sort(key=lambda reason: " has no effect on " in reason)
        reasons[MOST_REASONS - 1 :] = [
            f"{len(reasons) - MOST_REASONS + 1} more controls; name one with --move to see why"
        ]
    if reasons and (move or not mvs):
        raise Refusal("; ".join(reasons))
    for reason in reasons:
        log.info("left as it is: %s", reason)
    return mvs, left


def step_test(model: ProcessModel, control: str) -> str:
    """The end of a message about an effect that is not identified."""
    return f"; to find it, {model.step_tests[control]}" if control in model.step_tests else ""


def _check_movable(what_if: StepResponseModel, model: ProcessModel, name: str) -> None:
    plant = model.plant
    if formula := plant.derived.get(name):
        raise Refusal(f"{name} is computed from {', '.join(formula.inputs)}")
    if name in plant.categories or plant.details[name].states:
        raise Refusal(f"{name} switches between states, and advice is for settings on a scale")
    if loop := loops_with_setpoints(model).get(name):
        raise Refusal(f"{name} is set by the controller of {loop[0]}, which would undo a move; move {loop[1]} instead")
    if not what_if.largest_move(name):
        raise Refusal(f"{name} never moved in the training rows, so its effect is unknown{step_test(model, name)}")


def loops_with_setpoints(model: ProcessModel) -> dict[str, tuple[str, str]]:
    """By output: the measured sensor and the setpoint of each loop, declared or found, whose setpoint is a control."""
    loops = [(each.control, each.sensor, each.setpoint) for each in model.feedback]
    loops += [(each.output, each.measured, each.setpoint or "") for each in model.plant.loops]
    return {output: (measured, setpoint) for output, measured, setpoint in loops if setpoint in model.plant.controls}


def _identified(
    what_if: StepResponseModel, model: ProcessModel, responses: list[Response], named: bool
) -> list[Response]:
    """Those of one control that may steer. Only the user can accept an unknown effect on another goal."""
    name = responses[0].source
    identified, unknown, idle = (
        [each for each in responses if each.status == status] for status in (IDENTIFIED, NOT_IDENTIFIED, NO_EFFECT)
    )
    if unknown and not (identified and named):
        targets = " and ".join(each.target for each in unknown)
        anyway = (
            f", or name it with --move to have it moved for {identified[0].target} all the same" if identified else ""
        )
        raise Refusal(
            f"the effect of {name} on {targets} is not identified ({unknown[0].reason}){step_test(model, name)}{anyway}"
        )
    if not identified:
        raise Refusal(f"{name} has no effect on {' or '.join(each.target for each in idle)} in the training rows")
    for each in identified:
        if each.gain * declared_sign(what_if.graph, name, each.target) < 0:
            learned, declared = ("rises", "negative") if each.gain > 0 else ("falls", "positive")
            raise Refusal(
                f"the model has learned that {each.target} {learned} when {name} is raised, but the plant file's sign "
                f"is {declared}; correct the edge, or train on history with step tests of {name}"
            )
    return identified


def _check_strength(mv: ManipulatedVariable, responses: list[Response], errors: dict[str, float]) -> None:
    """Repeated advice would walk a weak control to its limit, for a gain that the forecast's error hides."""
    sure = {
        each.target: np.inf if each.integrating else (abs(each.gain) - gain_radius(each)) * mv.span
        for each in responses
    }
    target = max(sure, key=lambda name: sure[name] / errors[name])
    if sure[target] < TARGETS.worthwhile * errors[target]:
        raise Refusal(
            f"{mv.name} is too weak to steer {target}: from {number(mv.normal[0])} to {number(mv.normal[1])} it may "
            f"change it by only {number(max(sure[target], 0), digits=2)}, and the forecast's error is "
            f"{number(errors[target], digits=2)}"
        )


def _with_limits(what_if: StepResponseModel, name: str) -> ManipulatedVariable:
    detail = what_if.graph.plant.details[name]
    # A plan outside `valid` could not be read back.
    low, high = np.clip(detail.range or (-np.inf, np.inf), *(detail.valid or (-np.inf, np.inf))).tolist()
    least, most, move, travel = what_if.normal_running(name)
    if detail.range:
        (least, most), travel = what_if.training_range(name), np.inf
    if detail.max_change:
        move = min(detail.max_change, what_if.largest_move(name))
    least, most, move, travel = np.round(
        [least, most, move, travel], DIGITS - 1 - int(np.floor(np.log10(move)))
    ).tolist()
    if least == most:
        raise Refusal(f"{name} stood at {number(most)} in normal running; give it a `range` to have it moved")
    return ManipulatedVariable(name, (low, high), (least, most), move, max(travel, move))
