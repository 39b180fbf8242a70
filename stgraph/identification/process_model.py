"""The process model: how far and how fast each control moves each target. `identify` fits it."""

from dataclasses import asdict, dataclass
from functools import cached_property
from math import nan
from typing import Any, Self

import pandas as pd

from stgraph.arrays import Table
from stgraph.identification.response import Response, Z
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


@dataclass(frozen=True, eq=False)
class ProcessModel:
    """It is the same for every horizon and forecaster. `graph`, what-if, advice and root cause all read it."""

    plant: Plant
    responses: list[Response]  # for every control and target
    disturbances: list[Response]  # from measured disturbances; only those that are identified
    feedback: list[Feedback]
    step_tests: dict[str, StepTest]  # for the controls that have a gain which is not identified

    def response(self, source: str, target: str) -> Response:
        return self._by_pair[source, target]

    @cached_property
    def _by_pair(self) -> dict[tuple[str, str], Response]:
        return {(each.source, each.target): each for each in (*self.responses, *self.disturbances)}

    def curve(self, source: str, target: str, steps: int) -> tuple[Table, Table, Table]:
        """The response to a unit step from the row of the move on, and the two ends of its interval."""
        response = self.response(source, target)
        curve, reach = response.curve(steps), Z * response.standard_error(steps)
        return curve, curve - reach, curve + reach

    def gains(self) -> pd.DataFrame:
        """The table `gains.csv`. The rate of an integrating target is for each second."""
        step, rows = self.plant.step.total_seconds(), []
        for each in (response.per_second(step) for response in self.responses):
            gains = each.gain, each.low, each.high
            times = (nan, nan) if each.untimed else (each.dead_time * step, each.settling * step)
            rows.append((each.source, each.target, *gains, self.unit(each), *times, each.status))
        return pd.DataFrame(rows, columns=COLUMNS)

    def unit(self, response: Response) -> str:
        target, source = (self.plant.details[name].unit or "unit" for name in (response.target, response.source))
        return f"{target} per {source}" + " per second" * response.integrating

    def content(self) -> dict[str, Any]:
        """Plain data that `parse` reads back."""
        return {
            "responses": [_filled(each) for each in self.responses],
            "disturbances": [_filled(each) for each in self.disturbances],
            "feedback": [asdict(each) for each in self.feedback],
            "step_tests": [asdict(each) for each in self.step_tests.values()],
        }

    @classmethod
    def parse(cls, plant: Plant, content: dict[str, Any]) -> Self:
        responses, disturbances = (
            [_response(**each) for each in content[key]] for key in ("responses", "disturbances")
        )
        tests = {each["control"]: StepTest(**each) for each in content["step_tests"]}
        return cls(plant, responses, disturbances, [Feedback(**each) for each in content["feedback"]], tests)


def _filled(response: Response) -> dict[str, Any]:
    """Most fields of most responses are empty, and JSON has no NaN."""
    fields = vars(response) | {"paths": [vars(path) for path in response.paths]}
    return {name: value for name, value in fields.items() if value == value and (value or isinstance(value, float))}


def _response(**fields: Any) -> Response:
    fields |= {name: list(map(tuple, fields.get(name, []))) for name in ("local_gains", "errors")}
    fields["paths"] = [TransferFunction(**path) for path in fields.get("paths", [])]
    return Response(**fields)
