"""What the plant file may say about one sensor."""

from datetime import timedelta

from pydantic import PositiveFloat

from stgraph.plant.fields import Duration, Limits, Names, Section, Span


class Sensor(Section):
    unit: str = ""
    aliases: Names = []  # noqa: RUF012
    valid: Limits | None = None
    max_rate: PositiveFloat | None = None
    range: Limits | None = None
    max_change: PositiveFloat | None = None
    delay: Duration = timedelta(0)
    held: bool = False
    horizon: Span | None = None
