"""A failed thermocouple must not move a setpoint, so advice stands on the monitor's corrections."""

from collections import deque
from dataclasses import replace
from itertools import islice
from typing import Self

import numpy as np

from stgraph.data.recording import Recording
from stgraph.forecasting.forecaster import Forecaster
from stgraph.monitor.monitor import Monitor
from stgraph.monitor.rows import Assessment, Status, rows_of
from stgraph.plant.plant import Plant

WARM_UP = 300  # rows that a new monitor goes through before its verdicts are used


class RecentCorrections:
    """What the monitor put in place of readings in the latest `rows` rows."""

    def __init__(self, plant: Plant, rows: int) -> None:
        self.plant = plant
        self.rows: deque[dict[int, float]] = deque(maxlen=rows)

    @classmethod
    def of(cls, forecaster: Forecaster, history: Recording) -> Self:
        corrections, monitor = cls(history.plant, forecaster.lookback), Monitor(forecaster)
        for row in rows_of(history, max(0, len(history) - forecaster.lookback - WARM_UP)):
            corrections.note(monitor.step(row))
        return corrections

    def note(self, found: Assessment) -> None:
        corrected = np.flatnonzero(found.status == Status.CORRECTED.value)
        self.rows.append({int(column): found.value[column] for column in corrected})

    def doubted(self, rows: int) -> list[str]:
        return [self.plant.sensors[column] for column in sorted(set().union(*islice(reversed(self.rows), rows)))]

    def applied(self, history: Recording) -> Recording:
        values = history.values.copy()
        for row, corrections in zip(values[::-1], reversed(self.rows), strict=False):
            row[list(corrections)] = list(corrections.values())
        return replace(history, values=values)
