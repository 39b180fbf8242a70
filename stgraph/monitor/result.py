"""A monitor's assessments of a whole recording, as tables."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array, vstack

from stgraph.arrays import Table, row_blocks
from stgraph.data.recording import Recording
from stgraph.identification.fopdt import FopdtEstimator
from stgraph.monitor.classifier.classifier import Classifier
from stgraph.monitor.events import Direction, EventKind, Priority
from stgraph.monitor.monitor import Monitor
from stgraph.monitor.rows import STATUS_NAMES, Assessment, Status, raw_readings, rows_of
from stgraph.plant.plant import MACHINE
from stgraph.progress import progress

PER_ROW = {"score": float, "alarm": int, "failure": int, "drifted": int, "event": object, "suspects": object}
PIECE = 1_000_000  # readings


@dataclass(frozen=True, eq=False, repr=False)
class MonitoringResult:
    """Beside its recording it keeps a byte for each reading, and the values that differ from what was read."""

    monitor: Monitor  # as it stood after the last row
    recording: Recording
    status: NDArray[np.int8]
    estimates: csr_array
    per_row: pd.DataFrame  # `time` and PER_ROW
    dynamics: pd.DataFrame
    classifier: Classifier | None = None
    classes: pd.DataFrame | None = None  # its answers: time, label and each class's probability

    @classmethod
    def of(cls, monitor: Monitor, recording: Recording, start: int = 0) -> Self:
        """The rows from `start`. Those just before it are replayed first, as after a restart."""
        first, dynamics, reported = max(0, start - monitor.memory), FopdtEstimator(monitor.graph), recording[start:]
        assessments = islice(_assessments(monitor, dynamics, recording, first), start - first, None)
        status, estimates, per_row = np.empty(reported.values.shape, np.int8), [], []
        with progress("Monitoring", len(reported)) as update:
            for rows in row_blocks(reported.values):
                seen = list(islice(assessments, len(status[rows])))
                status[rows] = [each.status for each in seen]
                estimates.append(_differences(np.array([each.value for each in seen]), raw_readings(reported, rows)))
                per_row += [tuple(getattr(each, name) for name in PER_ROW) for each in seen]
                update(len(per_row))
        table = pd.DataFrame(per_row, columns=list(PER_ROW)).astype(PER_ROW).assign(time=reported.times)
        edges = dynamics.to_frame()
        reported.named(edges, slice(1), len(edges))
        return cls(monitor, reported, status, vstack(estimates, format="csr"), reported.named(table), edges)

    @classmethod
    def joined(cls, parts: Sequence[Self], recording: Recording) -> Self:
        """Results for rows that together are `recording`. Of each machine, the last part gives the dynamics."""
        status, estimates = np.concatenate([each.status for each in parts]), [each.estimates for each in parts]
        per_row = pd.concat([each.per_row for each in parts], ignore_index=True)
        dynamics = {tuple(each.recording.machines): each.dynamics for each in parts}.values()
        return cls(
            parts[-1].monitor,
            recording,
            status,
            vstack(estimates, format="csr"),
            per_row,
            pd.concat(dynamics, ignore_index=True),
        )

    def _columns(self, *names: str) -> pd.DataFrame:
        return self.per_row.filter([MACHINE, *names])

    @property
    def times(self) -> pd.DatetimeIndex:
        return self.recording.times

    def tables(self, rows: slice = slice(None), columns: slice = slice(None)) -> tuple[Table, Table]:
        """`raw` and `value` as (row, sensor)."""
        raw, estimates = raw_readings(self.recording, rows, columns), self.estimates[rows, columns].tocoo()
        value = raw.copy()
        value[estimates.coords] = estimates.data
        return raw, value

    @cached_property
    def readings(self) -> pd.DataFrame:
        """`time`, `sensor`, `raw`, `value` and `status`, a row for each sensor at each time."""
        return self._readings(slice(None))

    def pieces(self) -> Iterator[pd.DataFrame]:
        """`readings`, about a million rows at a time."""
        return map(self._readings, row_blocks(self.status, PIECE))

    def _readings(self, rows: slice) -> pd.DataFrame:
        sensors, times, (raw, value) = self.recording.plant.sensors, self.times[rows], self.tables(rows)
        places = np.arange(len(sensors), dtype=np.min_scalar_type(-len(sensors)))
        columns = {
            "time": times.repeat(len(sensors)),
            "sensor": pd.Categorical.from_codes(np.tile(places, len(times)), sensors),
            "raw": raw.ravel(),
            "value": value.ravel(),
            "status": pd.Categorical.from_codes(self.status[rows].flatten(), STATUS_NAMES),
        }
        return self.recording.named(pd.DataFrame(columns, copy=False), rows, len(sensors))

    @cached_property
    def alarms(self) -> pd.DataFrame:
        """`time`, `score`, `alarm` and `suspect`."""
        suspects = self._alarming["suspects"].map(lambda names: names[0]).astype("str")
        return self._columns("time", "score", "alarm").assign(suspect=suspects.reindex(self.per_row.index))

    @property
    def flags(self) -> pd.DataFrame:
        return self._columns("time", "failure", "drifted")

    @cached_property
    def events(self) -> pd.DataFrame:
        """`start`, `end`, `alarms`, `peak` and `suspects`, which is a list with the likeliest first."""
        rows = self._alarming.astype({"event": self.times.dtype})
        keys = rows.filter([MACHINE, "event"])
        events = rows.groupby(keys.ne(keys.shift()).any(axis=1).cumsum().to_numpy()).agg(
            **{key: (key, "first") for key in keys.columns[:-1]},
            start=("event", "first"),
            end=("time", "last"),
            alarms=("alarm", "sum"),
            peak=("score", "max"),
            suspects=("suspects", "last"),
        )
        return events.reset_index(drop=True).assign(
            kind=EventKind.PROCESS.value,
            priority=Priority.MEDIUM.value,
            standing=0,
            directions=[[Direction.ERRATIC.value] * len(names) for names in events["suspects"]],
            sizes=[[np.nan] * len(names) for names in events["suspects"]],
            description=[", ".join(names[:3]) for names in events["suspects"]],
        )

    @property
    def _alarming(self) -> pd.DataFrame:
        return self.per_row[self.per_row["alarm"] == 1]

    @cached_property
    def sensors(self) -> pd.DataFrame:
        """How many of each sensor's readings have each status."""
        tables, sensors = [], self.recording.plant.sensors
        for own in self._machine_rows:
            blocks = [self.status[own][rows] for rows in row_blocks(self.status[own])]
            counts = {
                name: sum((each == code).sum(axis=0) for each in blocks) for code, name in enumerate(STATUS_NAMES)
            }
            tables.append(
                self.recording.named(pd.DataFrame({"sensor": sensors} | counts), np.array([own.start]), len(sensors))
            )
        return pd.concat(tables, ignore_index=True)

    @property
    def _machine_rows(self) -> list[slice]:
        return list(self.recording.machines.values()) or [slice(0, None)]

    @property
    def drifted(self) -> bool:
        """Whether the plant, or some machine of a fleet, had moved away from the model by its last running row."""
        flags, running = self.flags["drifted"].to_numpy(), ~self.recording.stopped
        return any(flags[own][running[own]][-1:].any() for own in self._machine_rows)


def _assessments(monitor: Monitor, dynamics: FopdtEstimator, recording: Recording, first: int) -> Iterator[Assessment]:
    """Of the rows from `first`. `dynamics` learns from those that it will not have forgotten by the end."""
    running_after = (~recording.stopped[first:])[::-1].cumsum()[::-1]
    for row, remembered in zip(rows_of(recording, first), (running_after <= dynamics.memory).tolist(), strict=True):
        seen = monitor.step(row)
        if remembered and not row.stopped:
            if row.starts_run:
                dynamics.start_run()
            valid = (seen.status == Status.OK.value) | (seen.status == Status.PROCESS.value)
            dynamics.update(monitor.normal.standardise(seen.value), valid)
        yield seen


def _differences(value: Table, raw: Table) -> csr_array:
    cells = np.nonzero((value != raw) & ~(np.isnan(value) & np.isnan(raw)))
    return csr_array((value[cells], cells), value.shape)
