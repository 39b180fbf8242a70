"""What goes into the monitor at each step, and what comes out."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stgraph.data.recording import Recording, Table


class Status(IntEnum):
    OK = 0
    CORRECTED = 1
    MISSING = 2
    PROCESS = 3  # unexpected, but believed
    STOPPED = 4


STATUS_NAMES = [status.name.lower() for status in Status]


@dataclass(frozen=True, eq=False)
class Row:
    """One step of a Recording. Each array has an entry for every sensor, in plant units, with NaN for nothing."""

    time: pd.Timestamp
    raw: Table  # as read, even if it is outside `valid` or the plant is stopped
    values: Table  # as known at this row
    age: NDArray[np.int32]
    starts_run: bool = False
    stopped: bool = False


@dataclass(frozen=True, eq=False)
class Assessment:
    time: pd.Timestamp
    raw: Table
    value: Table  # the reading, or the estimate that stands in for it
    status: NDArray[np.int8]
    score: float  # NaN while the plant is stopped
    alarm: bool
    failure: bool  # some reading is outside its `valid` range
    event: pd.Timestamp | None  # when the open event began; it outlasts short lulls in the alarm
    suspects: list[str]  # for that event, likeliest first
    drifted: bool  # the plant has long been unlike the training rows


def rows_of(recording: Recording, start: int = 0) -> Iterator[Row]:
    """A late sensor's reading appears at the row where it became known."""
    late = np.isin(recording.plant.sensors, [*recording.plant.late, *recording.plant.derived])
    for row, time in enumerate(recording.times[start:], start):
        values = recording.values[row]
        raw = np.where(late, values, recording.readings[row])
        starts_run, stopped = bool(recording.run_start[row] == row), bool(recording.stopped[row])
        yield Row(time, raw, values, recording.age[row], starts_run, stopped)
