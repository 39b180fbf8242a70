"""Following a machine that a fleet's model has not seen. As for a file, its level is estimated as its rows double."""

from collections.abc import Callable, Iterable
from datetime import tzinfo

import numpy as np

from stgraph.data.recording import Recording
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.one_machine import NEW, as_new_machine, shows_level
from stgraph.io.times import to_index
from stgraph.live.history import History
from stgraph.live.pipeline import Pipeline
from stgraph.live.reading import Reading


class NewMachine:
    def __init__(self, fleet: Forecaster, build: Callable[[Forecaster], Pipeline], zone: tzinfo | None) -> None:
        self.fleet, self.build, self.history = fleet, build, History(fleet.plant, 1, zone)
        self.rows: list[tuple] = []  # the time, run, values and ages of those that show its level
        self.used = 0

    def take(self, readings: Iterable[Reading]) -> bool:
        """Whether these rows call for a new `pipeline`."""
        for reading in readings:
            newest = self.history.newest
            if len(self.rows) < NEW.most_rows and (newest is None or reading.time > newest):
                self.history.add(reading)
                recent = self.history.recording()
                if shows_level(self.fleet, recent.values[-1:])[0]:
                    self.rows.append((reading.time, recent.run[-1], recent.values[-1].copy(), recent.age[-1].copy()))
        return len(self.rows) >= max(1, 2 * self.used)

    def pipeline(self) -> Pipeline:
        """One that has seen no row yet."""
        self.used = 2 ** len(self.rows).bit_length() // 2
        rows, shape = self.rows[: self.used], (self.used, self.fleet.graph.nodes)
        times, run = (np.array([row[part] for row in rows], np.int64) for part in (0, 1))
        values, age = (np.reshape([row[part] for row in rows], shape) for part in (2, 3))
        history = Recording(self.fleet.plant, to_index(times, self.history.zone), run, values, age, values)
        return self.build(as_new_machine(self.fleet, history))
