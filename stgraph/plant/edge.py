"""What the plant file may say about one edge."""

import re
from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainSerializer, PositiveFloat, model_validator

from stgraph.plant.fields import QUANTITY, SECONDS_IN, Names, YamlSection, parse_duration, parse_span, spelled

METRES_IN = {"mm": 0.001, "cm": 0.01, "m": 1.0, "km": 1000.0, "in": 0.0254, "ft": 0.3048}


def _parse_lag(text: Any) -> int | timedelta | None:
    """A duration, or a whole number of steps."""
    if text is None or (word := str(text).strip().lower()) == "unknown":
        return None
    if steps := re.fullmatch(r"(\d+)(?:\.0*)?\s*(?:steps?)?", word):
        return parse_span(steps[1]) or timedelta(0)
    return parse_duration(text)


def _parse_distance(text: Any) -> float:
    match = re.fullmatch(QUANTITY, str(text).strip().lower())
    if not match or match[2] not in METRES_IN:
        raise ValueError(f"{text!r} is not a distance; write a number and a unit ({', '.join(METRES_IN)}), such as 3m")
    return round(float(match[1]) * METRES_IN[match[2]], 6)  # as exact as it is saved


def metres_per_second(unit: str) -> float | None:
    """The size of a unit of speed such as m/min, or None if it is not one."""
    length, _, time = unit.lower().replace(" ", "").partition("/")
    return METRES_IN[length] / SECONDS_IN[time] if length in METRES_IN and time in SECONDS_IN else None


Lag = Annotated[int | timedelta | None, BeforeValidator(_parse_lag), PlainSerializer(spelled)]
Distance = Annotated[
    float, BeforeValidator(_parse_distance), PlainSerializer(lambda metres: f"{metres:f}".rstrip("0").rstrip(".") + "m")
]


class Edge(YamlSection):
    source: Names = Field(default=[], alias="from")
    target: Names = Field(default=[], alias="to")
    chain: Names = Field(default=[])
    lag: Lag = None
    distance: Distance | None = None
    speed: str | None = None
    sign: Literal["positive", "negative"] | None = None
    weight: PositiveFloat = 1.0

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if (self.source or self.target) if self.chain else not (self.source and self.target):
            raise ValueError("an edge needs either `from` and `to`, or `chain`")
        if (self.distance is None) != (self.speed is None):
            raise ValueError("`distance` and `speed` go together")
        if self.distance is not None and self.lag is not None:
            raise ValueError("give either `lag`, or `distance` and `speed`")
        return self
