"""What goes into the monitor at each step, and what comes out."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stgraph.arrays import Flags, Table
from stgraph.data.recording import Recording
from stgraph.monitor.events import Event


class Status(IntEnum):
    OK = 0
    CORRECTED = 1
    MISSING = 2
    PROCESS = 3  # a valid reading of an unexpected state
    STOPPED = 4


STATUS_NAMES = [status.name.lower() for status in Status]
BLOCK_ROWS = 256
BLOCK_CELLS = 100_000  # so that the tables of a block stay in the cache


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
class Block:
    """Up to BLOCK_ROWS rows of one run, or of one stop. Its tables are those of `Row`, as (row, sensor)."""

    times: pd.DatetimeIndex
    raw: Table
    values: Table
    age: NDArray[np.int32]
    starts_run: bool
    stopped: bool

    @classmethod
    def of(cls, row: Row) -> Self:
        tables = row.raw[None], row.values[None], row.age[None]
        return cls(pd.DatetimeIndex([row.time]), *tables, row.starts_run, row.stopped)


@dataclass(frozen=True, eq=False)
class Assessment:
    time: pd.Timestamp
    raw: Table
    value: Table  # the reading, or the estimate that stands in for it
    status: NDArray[np.int8]
    score: float  # NaN while the plant is stopped
    alarm: bool
    failure: bool  # some reading is outside its `valid` range
    event: pd.Timestamp | None  # when the event behind the alarm began; it outlasts short gaps in the alarm
    suspects: list[str]  # for that event, likeliest first
    drifted: bool  # the plant has long been unlike the training rows
    events: tuple[Event, ...]  # those that stand, the most urgent first, and then those that cleared in this row
    reason: NDArray[np.int8]  # why each reading was corrected


class Assessments(NamedTuple):
    """Those of a block, with an axis of rows first."""

    value: Table
    status: NDArray[np.int8]
    reason: NDArray[np.int8]
    score: Table
    alarm: Flags
    failure: Flags
    drifted: Flags
    behind: list[tuple[pd.Timestamp | None, list[str]]]  # each row's `event` and `suspects`
    cleared: list[Event]

    @classmethod
    def of_stop(cls, raw: Table, cleared: list[Event]) -> Self:
        status, never = np.full(raw.shape, Status.STOPPED, np.int8), np.zeros(len(raw), bool)
        return cls(raw, status, 0 * status, never * np.nan, never, never, never, [(None, [])] * len(raw), cleared)


def raw_readings(recording: Recording, rows: slice, columns: slice = slice(None)) -> Table:
    """A new table of what was read. A late sensor's reading appears at the row where it became known."""
    plant = recording.plant
    late = np.zeros(len(plant.sensors), bool)
    late[plant.indices([*plant.late, *plant.derived])] = True
    return np.where(late[columns], recording.values[rows, columns], recording.readings[rows, columns])


def blocks_of(recording: Recording, start: int = 0) -> Iterator[Block]:
    opens, stopped = recording.run_start == np.arange(len(recording)), recording.stopped
    size = np.clip(BLOCK_CELLS // len(recording.plant.sensors), 32, BLOCK_ROWS)
    edges = np.union1d(np.flatnonzero(opens | np.diff(stopped, prepend=False)), np.arange(start, len(recording), size))
    for first, stop in pairwise([*edges[edges >= start].tolist(), len(recording)]):
        rows = slice(first, stop)
        tables = raw_readings(recording, rows), recording.values[rows], np.ascontiguousarray(recording.age[rows])
        yield Block(recording.times[rows], *tables, bool(opens[first]), bool(stopped[first]))


def rows_of(recording: Recording, start: int = 0) -> Iterator[Row]:
    for block in blocks_of(recording, start):
        for place, tables in enumerate(zip(block.times, block.raw, block.values, block.age, strict=True)):
            yield Row(*tables, block.starts_run and not place, block.stopped)
