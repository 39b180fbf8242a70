"""A plant's history on its modelling clock."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stgraph.errors import StgraphError
from stgraph.plant.plant import Plant

Table = NDArray[np.float64]
Rows = NDArray[np.int64]


@dataclass(frozen=True, eq=False)
class Recording:
    """Two views of the same rows, each with a column per sensor and NaN where there is nothing.

    `values` holds the inputs as known at each row, and `age` how many steps before that row they were sampled.
    `measured` holds the fresh measurements that are scored, at the row where they were sampled. The views differ
    for late, held and filled values; otherwise they are one array. A run has a row for every step.

    A stoppage is a run in which both views are empty. `readings` keeps what was read, stopped or not.
    """

    plant: Plant
    times: pd.DatetimeIndex
    run: Rows  # never falls from one row to the next
    values: Table
    age: NDArray[np.int32]
    measured: Table
    stopped: NDArray[np.bool_] = field(default_factory=lambda: np.empty(0, bool))  # by default, no row is
    readings: Table = field(default_factory=lambda: np.empty(0))  # by default, `measured`

    def __post_init__(self) -> None:
        if len(self.stopped) != len(self):
            object.__setattr__(self, "stopped", np.zeros(len(self), bool))
        if self.readings.shape != self.measured.shape:
            object.__setattr__(self, "readings", self.measured)

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, rows: slice | Rows) -> Self:
        parts = ("times", "run", "values", "age", "measured", "stopped", "readings")
        return replace(self, **{name: getattr(self, name)[rows] for name in parts})

    def __repr__(self) -> str:
        return f"<Recording of {self.plant.name}: {len(self):,} rows, {len(self.plant.sensors)} sensors>"

    @cached_property
    def mask(self) -> NDArray[np.bool_]:
        return ~np.isnan(self.values)

    @cached_property
    def run_start(self) -> Rows:
        """For each row, the first row of its run."""
        return np.searchsorted(self.run, self.run, side="left")

    @cached_property
    def run_end(self) -> Rows:
        """For each row, the last row of its run."""
        return np.searchsorted(self.run, self.run, side="right") - 1

    @cached_property
    def clock(self) -> NDArray[np.timedelta64]:
        """The time since the first row. It never falls, even where runs overlap."""
        moments = self.times.to_numpy(f"datetime64[{self.times.unit}]")
        return abs(np.diff(moments, prepend=moments[:1])).cumsum()

    def under(self, plant: Plant) -> Self:
        """The same rows with the sensors of `plant`, in its order. Refused if it would have read them differently."""
        ours = self.plant
        if plant is ours:
            return self
        differences = {
            "has another step": plant.file.step != ours.file.step,
            "has other stoppages": plant.stoppages != ours.stoppages,
        }
        for name in plant.sensors:
            differences[f"lacks {name!r}"] = name not in ours.position
            differences[f"reads {name!r} differently"] = plant.details[name] != ours.details.get(name)
        if difference := next(filter(differences.get, differences), None):
            raise StgraphError(
                f"this recording was read with another plant, which {difference}; "
                "pass the files or the DataFrame themselves"
            )
        columns = slice(None) if plant.sensors == ours.sensors else ours.indices(plant.sensors)
        tables = {name: getattr(self, name)[:, columns] for name in ("values", "age", "measured", "readings")}
        return replace(self, plant=plant, **tables)

    def origins(self, start: int = 0, stop: int | None = None) -> Rows:
        """The rows from `start` at which a target is known and the horizon ends inside the run, before `stop`."""
        rows = np.arange(len(self))
        reach = rows + max(self.plant.horizons.values())
        known = self.mask[:, self.plant.indices(self.plant.targets)].any(axis=1)
        inside = (reach <= self.run_end) & (reach < (len(self) if stop is None else stop))
        return rows[known & inside & (rows >= start)]

    def scored_origins(self, start: int = 0, stop: int | None = None) -> Rows:
        """Those of `origins` that have a fresh measurement to score."""
        origins, targets = self.origins(start, stop), self.plant.indices(self.plant.targets)
        fresh = np.pad(np.isfinite(self.measured[:, targets]).cumsum(axis=0), ((1, 0), (0, 0)))
        horizons, places = np.array(list(self.plant.horizons.values())), np.arange(len(targets))
        origin = origins[:, None]
        return origins[(fresh[origin + horizons + 1, places] > fresh[origin + (horizons > 0), places]).any(axis=1)]

    def row_at(self, time: str | pd.Timestamp) -> int:
        """The first row at or after `time`, which is read in the recording's zone unless it names one."""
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
        return int(self.times.searchsorted(moment))

    def to_frame(self) -> pd.DataFrame:
        """The aligned table: `time`, then each sensor's measurements."""
        frame = pd.DataFrame(self.measured, columns=self.plant.sensors)
        frame.insert(0, "time", self.times, allow_duplicates=True)
        return frame


def last_known_rows(known: NDArray[np.bool_]) -> NDArray[np.int32]:
    """For each cell, the latest row up to it at which its column was known; -1 before the first."""
    rows = np.where(known, np.arange(len(known), dtype=np.int32)[:, None], np.int32(-1))
    return np.maximum.accumulate(rows, axis=0, out=rows)
