"""The kinds of value in a plant file."""

import re
from datetime import timedelta
from math import isfinite
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    AllowInfNan,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    model_validator,
)

from stgraph.errors import nearest

SECONDS_IN = {
    name: seconds
    for seconds, names in {
        0.001: "ms millisecond milliseconds",
        1: "s sec secs second seconds",
        60: "min mins minute minutes m",
        3600: "h hr hrs hour hours",
        86400: "d day days",
        604800: "w week weeks",
        2629746: "mo month months",  # the mean; a `step` of months follows the calendar
    }.items()
    for name in names.split()
}
QUANTITY = r"(\d+(?:\.\d*)?|\.\d+)\s*([a-z]+)\s*"


class FieldError(ValueError):
    """A mistake that lies at a key inside the value being checked."""

    def __init__(self, key: str, message: str) -> None:
        super().__init__(message)
        self.key = key


class YamlSection(BaseModel):
    """A mapping in the plant file. A key left empty counts as absent; an unknown key is a mistake."""

    model_config = ConfigDict(
        frozen=True, serialize_by_alias=True, coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _only_known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return {} if given is None else given
        valid = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given:
            if key not in valid:
                raise FieldError(key, f"{key!r} is not a setting here; {nearest(key, valid)}")
        return {key: value for key, value in given.items() if value is not None}


def parse_duration(text: Any) -> timedelta:
    if isinstance(text, timedelta):
        return text
    spelled = str(text).strip().lower()
    parts = re.findall(QUANTITY, spelled)
    if spelled != "0" and not (re.fullmatch(f"({QUANTITY})+", spelled) and all(u in SECONDS_IN for _, u in parts)):
        raise ValueError(f"{text!r} is not a duration; write a number and a unit, such as 90s, 5min or 1.5h")
    seconds = sum(float(number) * SECONDS_IN[unit] for number, unit in parts)
    if seconds > 3650 * 86400:
        raise ValueError(f"{text} is longer than ten years")
    return timedelta(seconds=seconds)


def format_duration(duration: timedelta) -> str:
    """The shortest exact spelling that `parse_duration` reads back."""
    for unit in ("mo", "d", "h", "min", "s"):
        count, rest = divmod(duration, timedelta(seconds=SECONDS_IN[unit]))
        if count and not rest:
            return f"{count}{unit}"
    return f"{duration.total_seconds():f}".rstrip("0").rstrip(".") + "s"


def spelled(value: Any) -> Any:
    return format_duration(value) if isinstance(value, timedelta) else value


def parse_span(text: Any) -> int | timedelta:
    if not str(text).strip().isdecimal():
        return parse_duration(text)
    if len(str(text)) > 6:
        raise ValueError("a million steps or more is too long")
    return int(text)


def _listed(names: Any) -> Any:
    if isinstance(names, list) and any(isinstance(name, dict | list) for name in names):
        raise ValueError("expected a list of names; quote names that hold : [ ] { or }")
    return as_list(names)


def as_list(given: Any) -> Any:
    """One item may stand for a list of one."""
    return given if isinstance(given, list | tuple) else [] if given is None else [given]


def _positive(span: int | timedelta) -> int | timedelta:
    if not span:
        raise ValueError("must be more than zero")
    return span


def _pair(limits: Any) -> Any:
    if not isinstance(limits, list | tuple) or len(limits) != 2:
        raise ValueError("write the limits as [low, high]")
    return [limit.replace(".inf", "inf") if isinstance(limit, str) else limit for limit in limits]


def _rising(limits: tuple[float, float]) -> tuple[float, float]:
    if not limits[0] < limits[1]:
        raise ValueError("write the limits as [low, high]")
    return limits


def in_steps(span: int | timedelta, step: timedelta) -> int:
    """A span as a number of steps, rounded up."""
    return span if isinstance(span, int) else -(-span // step)


Duration = Annotated[timedelta, BeforeValidator(parse_duration), PlainSerializer(format_duration)]
Span = Annotated[int | timedelta, BeforeValidator(parse_span), PlainSerializer(spelled)]
"""A duration or a number of steps."""
Names = Annotated[list[str], BeforeValidator(_listed)]
PositiveSpan = Annotated[Span, AfterValidator(_positive)]
Numbers = Annotated[list[float], BeforeValidator(as_list)]
Limits = Annotated[tuple[float, float], BeforeValidator(_pair), AfterValidator(_rising)]
Bound = Annotated[float, AllowInfNan(), PlainSerializer(lambda bound: bound if isfinite(bound) else str(bound))]
OpenLimits = Annotated[tuple[Bound, Bound], BeforeValidator(_pair), AfterValidator(_rising)]
"""Either end may be infinite."""
