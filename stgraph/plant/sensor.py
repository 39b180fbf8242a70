"""What the plant file may say about one sensor."""

from datetime import timedelta
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, FiniteFloat, PositiveFloat

from stgraph.plant.derived import Derived
from stgraph.plant.fields import Duration, Limits, Names, Numbers, OpenLimits, PositiveSpan, Span, YamlSection

INPUT_RULES = ("max_rate", "iqr", "hampel", "frozen", "smooth")
Correction = Literal["forecast", "blend", "median", "exponential", "interpolation"]


def _open_ends(limits: Any) -> Any:
    if not isinstance(limits, list | tuple) or len(limits) != 2:
        return limits
    # A plant file's values arrive as text.
    return [end if limit in (None, "null", "~") else limit for limit, end in zip(limits, ("-inf", "inf"), strict=True)]


Spec = Annotated[OpenLimits, BeforeValidator(_open_ends)]


class Sensor(YamlSection):
    unit: str = ""
    horizon: Span | None = None
    derived: Derived | None = None
    external: bool = False  # nothing in the plant drives it

    # How it is read.
    aliases: Names = Field(default=[])
    aggregate: Literal["mean", "last", "sum", "max"] | None = None
    missing: Numbers = Field(default=[])  # sentinels, such as -9999
    states: dict[str, float] = Field(default={})
    category: bool = False  # its numbers are codes, such as those of grades; training lists them under `states`
    on_change: bool = False
    valid: OpenLimits | None = None

    # When it is known.
    delay: Duration = timedelta(0)
    reported: str | None = None  # the column that says when each value became known
    held: bool = False
    fill: Span | None = None

    # Rules for what models see of it; they never touch what is scored.
    max_rate: PositiveFloat | None = None
    iqr: PositiveFloat | None = None
    hampel: PositiveFloat | None = None
    frozen: PositiveSpan | None = None
    smooth: PositiveSpan | None = None

    # How the monitor judges and repairs it.
    tolerance: PositiveFloat | None = None
    correction: Correction | None = None

    spec: Spec | None = None  # a target's forecasts come with the chance of lying outside it

    # Limits on advice.
    range: Limits | None = None
    max_change: PositiveFloat | None = None
    cost: FiniteFloat | None = None  # of each unit, in any one currency; negative for what is sold
