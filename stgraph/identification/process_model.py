"""The process model: how far and how fast each control moves each target. `identify` fits it."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from math import nan
from typing import Any, NamedTuple, Self

import pandas as pd

from stgraph.arrays import Table
from stgraph.data.indicators import Indicator
from stgraph.identification.response import NO_EFFECT, Response, Z
from stgraph.identification.step_test import StepTest
from stgraph.identification.transfer_function import TransferFunction
from stgraph.plant.plant import Plant

COLUMNS = ["control", "target", "gain", "low", "high", "unit", "dead_time_seconds", "settling_seconds", "status"]


@dataclass(frozen=True)
class Feedback:
    """An operator or a controller moves `control` in answer to `sensor`."""

    control: str
    sensor: str
    declared: bool
    within_step: bool
    setpoint: str = ""


class StateResponse(NamedTuple):
    """To a category's switch from its `usual` state to another, or to a control while a category is in one state."""

    indicator: Indicator
    response: Response
    usual: float


@dataclass(frozen=True, eq=False)
class ProcessModel:
    """It is the same for every horizon and forecaster. `graph`, what-if, advice and root cause all read it."""

    plant: Plant
    responses: list[Response]  # for every control and target
    disturbances: list[Response]  # from measured disturbances; only those that are identified
    feedback: list[Feedback]
    step_tests: dict[str, StepTest]  # for the controls that have a gain which is not identified
    by_state: list[StateResponse] = field(default_factory=list)  # in full, what some of `responses` only sum up

    def response(self, source: str, target: str) -> Response:
        return self._by_pair[source, target]

    @cached_property
    def _by_pair(self) -> dict[tuple[str, str], Response]:
        return {(each.source, each.target): each for each in (*self.responses, *self.disturbances)}

    @cached_property
    def states(self) -> dict[tuple[str, str], list[StateResponse]]:
        """`by_state`, for each control and target."""
        found: dict[tuple[str, str], list[StateResponse]] = {}
        for each in self.by_state:
            found.setdefault((each.response.source, each.response.target), []).append(each)
        return found

    def in_states(self, readings: Mapping[str, float]) -> Self:
        """With the gains that hold while the categories read so."""

        def local(response: Response) -> Response:
            states = self.states.get((response.source, response.target))
            if not states or not states[0].indicator.source:
                return response
            category = states[0].indicator.category
            for indicator, own, _ in states:
                if indicator.code == readings[category]:
                    state = f"while {category} is {self.plant.word(category, indicator.code)}"
                    return replace(own, reason=own.reason and f"{state}, {own.reason}")
            return response.withdrawn(f"it depends on {category}, which has no known state now")

        return replace(self, responses=list(map(local, self.responses)), by_state=[])

    def curve(self, source: str, target: str, steps: int) -> tuple[Table, Table, Table]:
        """The response to a unit step from the row of the move on, and the two ends of its interval."""
        response = self.response(source, target)
        curve, reach = response.curve(steps), Z * response.standard_error(steps)
        return curve, curve - reach, curve + reach

    def gains(self) -> pd.DataFrame:
        """The table `gains.csv`. The rate of an integrating target is for each second."""
        step, rows = self.plant.step.total_seconds(), []
        for control, response, unit in self.lines():
            each = response.per_second(step)
            gains = each.gain, each.low, each.high
            times = (nan, nan) if each.untimed else (each.dead_time * step, each.settling * step)
            rows.append((control, each.target, *gains, unit, *times, each.status))
        return pd.DataFrame(rows, columns=COLUMNS)

    def lines(self) -> Iterator[tuple[str, Response, str]]:
        """The name, response and unit of each line of `gains.csv`. What differs by state has no number as a whole."""
        for each in self.responses:
            states = self.states.get((each.source, each.target), [])
            whole = each.withdrawn("it differs by state") if states and each.status != NO_EFFECT else each
            yield each.source, whole, "by state" if states else self.unit(each)
            for indicator, own, usual in states:
                yield (
                    indicator.name(self.plant),
                    own,
                    self.unit(own, None if indicator.source else (usual, indicator.code)),
                )

    def unit(self, response: Response, switch: tuple[float, float] | None = None) -> str:
        plant = self.plant
        target, source = (plant.details[name].unit or "unit" for name in (response.target, response.source))
        rate = " per second" * response.integrating
        if switch := switch or ((0, 1) if plant.categories.get(response.source, {}).keys() == {0, 1} else None):
            return f"{target}{rate} from " + " to ".join(plant.word(response.source, code) for code in switch)
        return f"{target} per {source}{rate}"

    def content(self) -> dict[str, Any]:
        """Plain data that `parse` reads back."""
        return {
            "responses": [_filled(each) for each in self.responses],
            "disturbances": [_filled(each) for each in self.disturbances],
            "feedback": [asdict(each) for each in self.feedback],
            "step_tests": [asdict(each) for each in self.step_tests.values()],
            "by_state": [(asdict(indicator), _filled(response), usual) for indicator, response, usual in self.by_state],
        }

    @classmethod
    def parse(cls, plant: Plant, content: dict[str, Any]) -> Self:
        responses, disturbances = (
            [_response(**each) for each in content[key]] for key in ("responses", "disturbances")
        )
        tests = {each["control"]: StepTest(**each) for each in content["step_tests"]}
        by_state = [StateResponse(Indicator(**a), _response(**b), usual) for a, b, usual in content.get("by_state", ())]
        return cls(plant, responses, disturbances, [Feedback(**each) for each in content["feedback"]], tests, by_state)


def _filled(response: Response) -> dict[str, Any]:
    """Most fields of most responses are empty, and JSON has no NaN."""
    fields = vars(response) | {"paths": [vars(path) for path in response.paths]}
    return {name: value for name, value in fields.items() if value == value and (value or isinstance(value, float))}


def _response(**fields: Any) -> Response:
    fields |= {name: list(map(tuple, fields.get(name, []))) for name in ("local_gains", "errors")}
    fields["paths"] = [TransferFunction(**path) for path in fields.get("paths", [])]
    return Response(**fields)
