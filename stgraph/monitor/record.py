"""A monitor's verdicts on a whole recording, as tables."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stgraph.data.recording import Recording, Table
from stgraph.monitor.classes.classifier import Classifier
from stgraph.monitor.monitor import Monitor
from stgraph.monitor.rows import STATUS_NAMES, rows_of
from stgraph.progress import progress

EVENT_COLUMNS = ["start", "end", "alarms", "peak", "suspects"]


@dataclass(frozen=True, eq=False, repr=False)
class Record:
    monitor: Monitor  # as it stood after the last row
    times: pd.DatetimeIndex
    raw: Table
    value: Table
    status: NDArray[np.int8]
    alarms: pd.DataFrame  # time, score, alarm, suspect
    flags: pd.DataFrame  # time, failure, drifted
    events: pd.DataFrame  # EVENT_COLUMNS; `suspects` is a list, the likeliest first
    classifier: Classifier | None = None
    classes: pd.DataFrame | None = None  # its answers: time, label and each class's probability

    @classmethod
    def of(cls, monitor: Monitor, recording: Recording, start: int = 0) -> Self:
        """The rows from `start`. Those just before it are replayed first, as after a restart."""
        first, times = max(0, start - monitor.memory), recording.times[start:]
        raw, value = np.empty((2, len(times), len(recording.plant.sensors)))
        status, verdicts = np.empty(raw.shape, np.int8), []
        events: list[dict] = []
        opened = None
        with progress("Monitoring", len(recording) - first) as update:
            for place, row in enumerate(rows_of(recording, first), first - start):
                seen = monitor.step(row)
                if place % 500 == 0:
                    update(place + start - first)
                if place < 0:
                    continue
                raw[place], value[place], status[place] = seen.raw, seen.value, seen.status
                verdicts.append(
                    (seen.score, seen.alarm, seen.suspects[0] if seen.alarm else None, seen.failure, seen.drifted)
                )
                if seen.alarm:
                    if seen.event is not opened:
                        opened = seen.event
                        events.append({"start": opened, "alarms": 0, "peak": 0.0})
                    event = events[-1]
                    event.update(end=seen.time, alarms=event["alarms"] + 1, peak=max(event["peak"], seen.score))
                    event["suspects"] = seen.suspects
        table = pd.DataFrame(verdicts, columns=["score", "alarm", "suspect", "failure", "drifted"])
        table = table.astype({"alarm": int, "suspect": "str", "failure": int, "drifted": int}).assign(time=times)
        alarms, flags = table[["time", "score", "alarm", "suspect"]], table[["time", "failure", "drifted"]]
        return cls(monitor, times, raw, value, status, alarms, flags, pd.DataFrame(events, columns=EVENT_COLUMNS))

    @cached_property
    def readings(self) -> pd.DataFrame:
        """`time`, `sensor`, `raw`, `value` and `status`, a row for each sensor at each time."""
        sensors = self.monitor.plant.sensors
        return pd.DataFrame(
            {
                "time": self.times.repeat(len(sensors)),
                "sensor": pd.Categorical.from_codes(np.tile(np.arange(len(sensors)), len(self.times)), sensors),
                "raw": self.raw.ravel(),
                "value": self.value.ravel(),
                "status": pd.Categorical.from_codes(self.status.ravel(), STATUS_NAMES),
            }
        )

    @property
    def sensors(self) -> pd.DataFrame:
        """How many of each sensor's readings have each status."""
        counts = {name: (self.status == code).sum(axis=0) for code, name in enumerate(STATUS_NAMES)}
        return pd.DataFrame({"sensor": self.monitor.plant.sensors} | counts)

    @property
    def dynamics(self) -> pd.DataFrame:
        return self.monitor.dynamics.to_frame()

    @property
    def drifted(self) -> bool:
        """Whether the plant had moved away from the model by its last running row."""
        return bool(self.flags["drifted"][self.alarms["score"].notna()].tail(1).any())
