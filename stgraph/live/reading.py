"""One row as a source hands it over."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from stgraph.arrays import Table
from stgraph.io.times import microseconds
from stgraph.monitor.rows import STATUS_NAMES, Status

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def instant(time: datetime) -> int:
    """Microseconds since 1970; by the wall clock for a time without a zone."""
    return microseconds(time.replace(tzinfo=time.tzinfo or UTC) - EPOCH)


class Quality(IntEnum):
    GOOD = 0
    MISSING = 1  # no sample in this row, or a sentinel or text in place of one
    BAD = 2  # the source says so
    STALE = 3  # its last sample is too old, or the source is out of reach
    INVALID = 4  # outside `valid`


QUALITY_NAMES = [quality.name.lower() for quality in Quality]
UNREAD = Quality.BAD, Quality.STALE


def status_name(quality: int, status: int, old: bool) -> str:
    """The monitor's, unless there is a plainer cause: the source's verdict, or a value that has stood too long."""
    if quality in UNREAD:
        return QUALITY_NAMES[quality]
    return "stale" if old and status in (Status.OK, Status.PROCESS) else STATUS_NAMES[status]


class Late(NamedTuple):
    """A sample that arrives with this row but belongs to an earlier one, as an assay does."""

    column: int
    sampled: int
    value: float


@dataclass(frozen=True, eq=False)
class Reading:
    """Times are microseconds since 1970. Each array has an entry for every sensor, and NaN for nothing."""

    time: int
    raw: Table  # as received, believable or not
    quality: NDArray[np.int8]
    starts_run: bool = False
    late: list[Late] = field(default_factory=list)

    @classmethod
    def blank(cls, time: int, sensors: int) -> Self:
        return cls(time, np.full(sensors, np.nan), np.full(sensors, Quality.MISSING, np.int8))

    def shifted(self, by: int) -> Self:
        return replace(self, time=self.time + by, late=[each._replace(sampled=each.sampled + by) for each in self.late])

    @property
    def values(self) -> Table:
        """The row of the aligned table."""
        return np.where(self.quality == Quality.GOOD, self.raw, np.nan)

    @property
    def empty(self) -> bool:
        return not (self.quality == Quality.GOOD).any()
