"""A plant's history on its modelling clock."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stgraph.arrays import Rows, Table, any_reading, row_blocks
from stgraph.errors import StgraphError, some
from stgraph.files.paths import Sourced
from stgraph.io.alignment.clock import calendar_of
from stgraph.io.calendar import Calendar
from stgraph.io.times import from_index, microseconds, ticks, to_index
from stgraph.overlay import Overlay
from stgraph.plant.plant import MACHINE, Plant

TABLES = ("values", "age", "measured", "readings", "wait")


def starting_columns(plant: Plant) -> list[int]:
    """A forecast needs a reading of one of these: a target or, since a soft sensor needs no assay, any sensor."""
    return plant.indices(plant.targets if min(plant.horizons.values()) else plant.sensors)


@dataclass(frozen=True, eq=False)
class Recording(Sourced):
    """Two views of the same rows, each with a column per sensor and NaN where there is nothing.

    `values` holds the inputs as known at each row, and `age` how many steps before that row they were sampled.
    `measured` holds the fresh measurements that are scored, at the row where they were sampled. The views differ
    for late, held and filled values, and share the memory of all other columns: index `measured` and `readings` for
    the cells that you need, since taking either whole may make a copy. `wait` has the rows until a late measurement is
    known, which reach past the last row if it is not known by then. A run has a row for every step.

    A stoppage is a run in which both views are empty. `readings` keeps what was read, stopped or not.

    In a fleet, the machines' rows lie one after another, each with its own times and runs. So a history is divided
    not by slicing, but at a `rank`, with `before`, `origins` and `row_at`.
    """

    plant: Plant
    times: pd.DatetimeIndex
    run: Rows  # never falls from one row to the next
    values: Table
    age: NDArray[np.int32]
    measured: Table | Overlay
    stopped: NDArray[np.bool_] = field(default_factory=lambda: np.empty(0, bool))  # by default, no row is
    readings: Table | Overlay = field(default_factory=lambda: np.empty(0))  # by default, `measured`
    machine: pd.Categorical | None = None  # of each row of a fleet
    offsets: Table | None = None  # (machine, sensor), if they have been subtracted to bring a fleet to one level
    wait: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))  # by default, none is late
    # The known inputs over the horizon, by the machine and time of the row before. So no slice gets another's.
    ahead: Mapping[tuple[str | None, pd.Timestamp], Table] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.wait.shape != self.age.shape:
            object.__setattr__(self, "wait", np.broadcast_to(np.int32(0), self.age.shape))
        if len(self.stopped) != len(self):
            object.__setattr__(self, "stopped", np.zeros(len(self), bool))
        if self.readings.shape != self.measured.shape:
            object.__setattr__(self, "readings", self.measured)

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice | Rows) -> Self:
        def cut(part: Any) -> Any:
            return part.take(rows) if isinstance(part, Overlay) else part[rows]

        names = ("times", "run", "stopped", *TABLES, *["machine"] * (self.machine is not None))
        return replace(self, **{name: cut(getattr(self, name)) for name in names})

    def __repr__(self) -> str:
        machines = f" of {some(self.machines, 6)}" if self.machines else ""
        return f"<Recording of {self.plant.name}: {len(self):,} rows{machines}, {len(self.plant.sensors)} sensors>"

    @cached_property
    def machines(self) -> dict[str, slice]:
        """The rows of each machine; empty unless this is a fleet's recording."""
        if self.machine is None:
            return {}
        edges = [*np.flatnonzero(np.diff(self.machine.codes, prepend=-1)).tolist(), len(self)]
        return {self.machine[start]: slice(start, stop) for start, stop in pairwise(edges)}

    def each_machine(self) -> Iterator[tuple[str | None, Self]]:
        """Each machine's name and recording. A plant that is no fleet is one machine without a name."""
        if len(self.machines) <= 1:
            return iter([(next(iter(self.machines), None), self)])
        return ((name, self[rows]) for name, rows in self.machines.items())

    def named(self, table: pd.DataFrame, rows: Rows | slice = slice(None), repeats: int = 1) -> pd.DataFrame:
        """`table`, which has so many lines for each of `rows`, with a fleet's `machine` as its first column."""
        if self.machine is not None:
            table.insert(0, MACHINE, self.machine[rows].repeat(repeats), allow_duplicates=True)
        return table

    @property
    def known_ahead(self) -> Table:
        """The known inputs (horizon, known) after the last row; NaN where they are not given."""
        return self.ahead.get(self._last_row, np.full((self.plant.horizon, len(self.plant.known)), np.nan))

    def with_known_ahead(self, values: Table) -> Self:
        return replace(self, ahead={**self.ahead, self._last_row: values})

    @property
    def _last_row(self) -> tuple[str | None, pd.Timestamp]:
        return None if self.machine is None else self.machine[-1], self.times[-1]

    @cached_property
    def sorted_times(self) -> pd.DatetimeIndex:
        return self.times.sort_values() if len(self.machines) > 1 else self.times

    @cached_property
    def rank(self) -> Rows:
        """For each row, how many are earlier. With one machine, that is its own number."""
        return self.sorted_times.searchsorted(self.times) if len(self.machines) > 1 else np.arange(len(self))

    def before(self, rank: int, more: int = 0) -> Self:
        """The rows under this `rank`, which are all earlier than the others, and so many `more` of each machine."""
        if len(self.machines) <= 1:
            return self[: rank + more]
        earlier = np.maximum(np.arange(len(self)) - more, self.machine_start)
        return self[np.flatnonzero(self.rank[earlier] < rank)]

    @cached_property
    def machine_start(self) -> Rows:
        """For each row, the first row of its machine."""
        if self.machine is None:
            return np.zeros(len(self), np.int64)
        return np.searchsorted(self.machine.codes, self.machine.codes)

    @cached_property
    def mask(self) -> NDArray[np.bool_]:
        return self.values == self.values  # false for NaN, in one pass

    @cached_property
    def run_start(self) -> Rows:
        """For each row, the first row of its run."""
        return np.searchsorted(self.run, self.run, side="left")

    @cached_property
    def run_end(self) -> Rows:
        """For each row, the last row of its run."""
        return np.searchsorted(self.run, self.run, side="right") - 1

    @cached_property
    def calendar(self) -> Calendar:
        return calendar_of(self.plant, self.times)

    def ticks(self, rows: slice | Rows) -> Rows:
        return ticks(self.times[rows], self.plant.step)

    def after(self, rows: Rows | int, steps: Rows | int) -> pd.DatetimeIndex:
        """The time so many steps after each row: `after(-1, np.arange(1, 4))` gives those of the next three rows."""
        times, ahead = np.broadcast_arrays(from_index(self.times)[np.atleast_1d(rows)], steps)
        return to_index(self.calendar.after(times, ahead), self.times.tz).rename(None)

    @cached_property
    def clock(self) -> NDArray[np.timedelta64]:
        """The time since the first row, with every shift or month a whole step. It never falls."""
        moments = from_index(self.times)
        if len(self) and not self.calendar.is_even:
            moments = self.calendar.rows(moments) * microseconds(self.plant.step)
        return abs(np.diff(moments, prepend=moments[:1])).cumsum().view("timedelta64[us]")

    def under(self, plant: Plant) -> Self:
        """The same rows with the sensors of `plant`, in its order. Refused if it would have read them differently."""
        ours = self.plant
        if plant is ours:
            return self
        differences = {
            "has another step": plant.file.step != ours.file.step,
            "has other stoppages": plant.stoppages != ours.stoppages,
            "is a fleet": len(self.machines) > 1 and not plant.file.data.is_fleet,
        }
        for name in plant.sensors:
            differences[f"lacks {name!r}"] = name not in ours.position
            sensor, read_as = plant.details[name], ours.details.get(name, plant.details[name])
            unread = {"cost": read_as.cost, "external": read_as.external}  # which have no bearing on reading
            differences[f"reads {name!r} differently"] = sensor.model_copy(update=unread) != read_as
        if difference := next(filter(differences.get, differences), None):
            raise StgraphError(
                f"this recording was read with another plant, which {difference}; "
                "pass the files or the DataFrame themselves"
            )
        ahead = self.ahead if (plant.known, plant.horizon) == (ours.known, ours.horizon) else {}
        if plant.sensors == ours.sensors:
            return replace(self, plant=plant, ahead=ahead)
        columns = ours.indices(plant.sensors)
        return replace(self, plant=plant, ahead=ahead, **{name: getattr(self, name)[:, columns] for name in TABLES})

    def origins(self, start: int = 0, stop: int | None = None) -> Rows:
        """The rows from rank `start` at which a forecast can start and its horizon ends in the run, before `stop`."""
        rows, horizon = np.arange(len(self)), max(self.plant.horizons.values())
        rows = rows[self._can_start & (self.rank >= start) & (rows + horizon <= self.run_end)]
        return rows if stop is None else rows[self.rank[rows + horizon] < stop]

    def scored_origins(self, start: int = 0, stop: int | None = None) -> Rows:
        """Those of `origins` that have a last value and a fresh measurement to score, in time order."""
        origins = self.origins(start, stop)
        scored = np.zeros(len(origins), bool)
        for horizon, before in self._measured_before.items():
            scored |= before[origins + horizon + 1] > before[origins + (horizon > 0)]
        origins = origins[scored & self._has_target[origins]]
        return origins[np.argsort(self.rank[origins], kind="stable")] if len(self.machines) > 1 else origins

    @cached_property
    def _has_target(self) -> NDArray[np.bool_]:
        return any_reading(self.values, self.plant.indices(self.plant.targets))

    @cached_property
    def _can_start(self) -> NDArray[np.bool_]:
        return any_reading(self.values, starting_columns(self.plant))

    @cached_property
    def _measured_before(self) -> dict[int, Rows]:
        """By horizon: how many rows before each have a measurement of a target with that horizon."""
        columns: dict[int, list[int]] = {}
        for target, horizon in self.plant.horizons.items():
            columns.setdefault(horizon, []).append(self.plant.position[target])
        return {horizon: np.append(0, any_reading(self.measured, each).cumsum()) for horizon, each in columns.items()}

    def row_at(self, time: str | pd.Timestamp) -> int:
        """The rank of the first row at or after `time`, which is read in the recording's zone unless it names one."""
        try:
            moment = pd.to_datetime(time, format="ISO8601")
        except ValueError:
            moment = pd.NaT
        if moment is pd.NaT:
            raise StgraphError(f"{time!r} is not a time; write it as 2024-03-31 or 2024-03-31T14:00")
        if moment.tz is None:
            moment = moment.tz_localize(self.times.tz, ambiguous=True, nonexistent="shift_forward")
        elif self.times.tz is None:
            moment = moment.tz_convert(None)
        return int(self.sorted_times.searchsorted(moment))

    def to_frame(self) -> pd.DataFrame:
        """The aligned table: `time`, a fleet's `machine`, then each sensor's measurements."""
        table = np.empty(self.measured.shape, order="F")  # each column in one piece, as pandas and Arrow want it
        for rows in row_blocks(table):
            table[rows] = self.measured[rows]
        frame = pd.DataFrame(table, columns=self.plant.sensors, copy=False)
        self.named(frame).insert(0, "time", self.times, allow_duplicates=True)
        return frame
