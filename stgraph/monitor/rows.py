"""What goes into the monitor at each step, and what comes out."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stgraph.arrays import Table, row_blocks
from stgraph.data.recording import Recording
from stgraph.monitor.events import Event


class Status(IntEnum):
    OK = 0
    CORRECTED = 1
    MISSING = 2
    PROCESS = 3  # a valid reading of an unexpected state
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
    event: pd.Timestamp | None  # when the open event began; it outlasts short gaps in the alarm
    suspects: list[str]  # for that event, likeliest first
    drifted: bool  # the plant has long been unlike the training rows
    events: tuple[Event, ...] = ()  # those that stand, the most urgent first, and then those that cleared in this row


def raw_readings(recording: Recording, rows: slice, columns: slice = slice(None)) -> Table:
    """A new table of what was read. A late sensor's reading appears at the row where it became known."""
    plant = recording.plant
    late = np.zeros(len(plant.sensors), bool)
    late[plant.indices([*plant.late, *plant.derived])] = True
    return np.where(late[columns], recording.values[rows, columns], recording.readings[rows, columns])


def rows_of(recording: Recording, start: int = 0) -> Iterator[Row]:
    opens = (recording.run_start == np.arange(len(recording)))[start:]
    recording = recording[start:]
    for rows in row_blocks(recording.values):
        tables = raw_readings(recording, rows), recording.values[rows], np.ascontiguousarray(recording.age[rows])
        yield from map(Row, recording.times[rows], *tables, opens[rows].tolist(), recording.stopped[rows].tolist())
