"""Following a machine that a fleet's model has not seen. As for a file, its level is estimated as its rows double."""

from collections.abc import Callable, Iterable
from datetime import tzinfo

import numpy as np

from stgraph.arrays import Table
from stgraph.forecasting.fleet import NEW, as_machine, new_machine, shows_level
from stgraph.forecasting.forecaster import Forecaster
from stgraph.live.history import History
from stgraph.live.pipeline import Pipeline
from stgraph.live.reading import Reading


class NewMachine:
    def __init__(self, fleet: Forecaster, build: Callable[[Forecaster], Pipeline], zone: tzinfo | None) -> None:
        self.fleet, self.build, self.history = fleet, build, History(fleet.plant, 1, zone)
        self.rows: list[Table] = []  # those that show its level
        self.used = 0

    def take(self, readings: Iterable[Reading]) -> bool:
        """Whether these rows call for a new `pipeline`."""
        for reading in readings:
            newest = self.history.newest
            if len(self.rows) < NEW.most_rows and (newest is None or reading.time > newest):
                self.history.add(reading)
                values = self.history.recording().values[-1:]
                self.rows += list(values[shows_level(self.fleet, values)])
        return len(self.rows) >= max(1, 2 * self.used)

    def pipeline(self) -> Pipeline:
        """One that has seen no row yet."""
        self.used = 2 ** len(self.rows).bit_length() // 2
        values = np.reshape(self.rows[: self.used], (self.used, self.fleet.graph.nodes))
        return self.build(as_machine(self.fleet, new_machine(self.fleet, values)))
