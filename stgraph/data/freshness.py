"""How old each sensor's newest reading is, and whether the next is overdue.

A held or late value stands until the next one, so its presence says nothing of its age. It is old once the wait for
the next has lasted a few of the sensor's usual intervals, which are those of the training rows or, if they are
longer, those of the rows as they come.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from stgraph.arrays import Flags, Table, each_column
from stgraph.data.recording import Recording
from stgraph.io.times import SECOND, from_index
from stgraph.plant.plant import Plant


@dataclass(frozen=True)
class FreshnessSettings:
    patience: float = 3  # usual intervals, as for a polled tag's signs of life
    remembered: int = 16  # intervals
    quantile: float = 0.75  # of those, is the usual one: irregular sampling raises it, and a few outages do not
    fewest: int = 3  # until so many are known, here or from training, the plant file's word counts too


SETTINGS = FreshnessSettings()


class Ages(NamedTuple):
    """An entry for every sensor, with NaN for one that was never read."""

    last: Table  # the newest reading
    seconds: Table  # since it was sampled
    old: Flags


class Freshness:
    """Give it the rows of one machine in order. `trained` are the `usual_intervals` of the training rows."""

    def __init__(self, plant: Plant, trained: Table | None = None) -> None:
        self.step, sensors = plant.step.total_seconds(), len(plant.sensors)
        self.trained = np.full(sensors, np.nan) if trained is None else trained
        self.expected = np.array([_expected_interval(plant, sensor) for sensor in plant.sensors])
        self.delay = np.array([plant.details[sensor].delay.total_seconds() for sensor in plant.sensors])
        self.judged = np.array([_must_be_renewed(plant, sensor) for sensor in plant.sensors])
        self.intervals, self.count = np.full((SETTINGS.remembered, sensors), np.inf), np.zeros(sensors, int)
        self.last, self.sampled, self.arrived = np.full((3, sensors), np.nan)
        self.sampled_row, self.run = np.full((2, sensors), np.iinfo(int).min)
        self.row, self.began, self.now = 0, np.nan, np.nan

    def take(self, recording: Recording, new: int) -> None:
        """The `new` last rows."""
        times = from_index(recording.times) / SECOND
        for row in range(len(recording) - new, len(recording)):
            values, age, run = recording.values[row], recording.age[row], recording.run[row]
            self.row, self.began, self.now = self.row + 1, np.fmin(self.began, times[row]), times[row]
            fresh = np.flatnonzero(np.isfinite(values) & (self.row - age > self.sampled_row))
            timed, taken = fresh[self.run[fresh] == run], row - age[fresh]
            self.intervals[self.count[timed] % SETTINGS.remembered, timed] = self.now - self.arrived[timed]
            self.count[timed] += 1
            self.last[fresh], self.arrived[fresh], self.run[fresh] = values[fresh], self.now, run
            self.sampled_row[fresh] = self.row - age[fresh]
            self.sampled[fresh] = times[taken.clip(0)] + self.step * taken.clip(max=0)
            if self.row == 1:  # what stands already came earlier
                self.arrived = np.minimum(self.arrived, self.sampled + self.delay)

    def ages(self) -> Ages:
        known = self.count.clip(max=SETTINGS.remembered)
        place = np.ceil(SETTINGS.quantile * (known - 1)).astype(int)
        usual = np.where(known, np.sort(self.intervals, axis=0)[place, np.arange(len(known))], 0)
        unknown = (known < SETTINGS.fewest) & np.isnan(self.trained)
        usual = np.fmax.reduce([usual, self.trained, np.where(unknown, self.expected, self.step)])
        overdue = self.now - np.where(np.isnan(self.arrived), self.began, self.arrived) > SETTINGS.patience * usual
        return Ages(self.last.copy(), self.now - self.sampled, overdue & self.judged)


def usual_intervals(recording: Recording) -> Table:
    """The seconds from one of each sensor's readings to the next, within a run; NaN where too few tell."""
    times, usual = from_index(recording.times) / SECOND, np.full(len(recording.plant.sensors), np.nan)
    for column, values in enumerate(each_column(recording.values)):
        rows = np.flatnonzero(np.isfinite(values))
        rows = rows[np.diff(rows - recording.age[rows, column], prepend=-np.inf) > 0]
        if len(rows) > SETTINGS.quantile * len(recording):  # nearly every row, which saves sorting them
            usual[column] = recording.plant.step.total_seconds()
        elif len(intervals := np.diff(times[rows])[np.diff(recording.run[rows]) == 0]) >= SETTINGS.fewest:
            usual[column] = np.quantile(intervals, SETTINGS.quantile, method="higher")
    return usual


def _expected_interval(plant: Plant, sensor: str) -> float:
    """In seconds. Unless it has a period, a value that stands between samples may do so for a window."""
    detail, step = plant.details[sensor], plant.step.total_seconds()
    if detail.derived and detail.derived.period:
        return max(step, detail.derived.period.total_seconds())
    stands = detail.held or detail.fill or detail.derived or sensor in plant.late
    return max(step, plant.window * step / SETTINGS.patience) if stands else step


def _must_be_renewed(plant: Plant, sensor: str) -> bool:
    """A held setpoint, grade or idle tap hole is right for as long as it stands. A held target is a measurement."""
    return not plant.is_held(sensor) or (sensor in plant.targets and sensor not in plant.categories)
