"""Frozen readings: a signal whose noise has stopped."""

from dataclasses import dataclass

import numpy as np

from stgraph.arrays import Flags, Table, forward_filled, last_known_rows
from stgraph.monitor.normal_operation import NormalOperation
from stgraph.plant.fields import in_steps
from stgraph.plant.plant import Plant


@dataclass(frozen=True)
class FrozenSettings:
    window: int = 48  # rows that show a sensor's present noise and resolution
    judged_at: int = 12  # rows of a rest, at the latest, so that the window still holds what came before
    min_steps: int = 10  # fewer say too little
    repeats: float = 0.3  # a sensor that repeats a larger share of its readings is coarse or compressed, and may rest
    end: float = 0.03  # the share of its range, at either end, in which a signal may be saturated
    straight: float = 0.05  # steps that change by a smaller share of their size draw a line
    rounding: float = 1e-12  # of a reading: a smaller difference comes from the arithmetic
    chance: float = 1e-5  # how unlikely a rest must be


SETTINGS = FrozenSettings()


class FrozenTest:
    """A reading repeats by chance with p ≈ resolution / noise, so a rest of n rows has the chance pⁿ.

    Both are taken from the steps just before the rest, since an export may be coarser than the training rows were. The
    rest must also be longer than the sensor's rests in training. `frozen` in the plant file is taken as it is.
    Everything here is in plant units.
    """

    def __init__(self, plant: Plant, normal: NormalOperation, gauges: Flags) -> None:
        frozen = [plant.details[sensor].frozen for sensor in plant.sensors]
        self.stated = np.array([in_steps(span, plant.step) if span else np.inf for span in frozen])
        self.usual = np.where(gauges & np.isinf(self.stated), normal.frozen_after, np.inf)
        self.judged_at = np.where(np.isfinite(self.usual), self.usual.clip(max=SETTINGS.judged_at), np.inf)
        self.low, self.high = normal.ranges.low, normal.ranges.high
        self.last, self.unchanged = np.full(len(self.usual), np.nan), np.zeros(len(self.usual))
        self.limit = self.last.copy()  # the rows after which the present rest is a freeze, once it is judged
        self.start_run()

    def start_run(self) -> None:
        """A freeze outlasts a stop or a gap, if the reading does."""
        frozen = self.unchanged >= self.limit
        self.last, self.limit = np.where(frozen, [self.last, self.limit], np.nan)
        self.unchanged = self.unchanged * frozen
        self.steps = np.full((SETTINGS.window, len(frozen)), np.nan)  # from each new reading's forerunner, or NaN

    def __call__(self, readings: Table) -> Flags:
        """Of the next rows, which are NaN where there is no new reading."""
        known = np.isfinite(readings)
        filled = forward_filled(np.vstack([self.last, readings]))
        steps = np.vstack([self.steps, readings - filled[:-1]])
        changed = known & (steps[SETTINGS.window :] != 0)
        rows, since = np.arange(len(readings))[:, None], last_known_rows(changed)
        unchanged = np.where(since < 0, self.unchanged + 1 + rows, rows - since)
        frozen = known & (unchanged >= self.stated)
        due = known & (unchanged >= self.judged_at)
        self.limit = np.where(changed[0], np.nan, self.limit)
        for sensor in np.flatnonzero(due.any(axis=0)).tolist():
            resting = due[:, sensor].nonzero()[0]
            for rest in np.split(resting, np.diff(since[resting, sensor]).nonzero()[0] + 1):
                first = rest[0]
                if since[first, sensor] >= 0 or np.isnan(self.limit[sensor]):
                    before = steps[first:, sensor][: max(0, SETTINGS.window + 1 - int(unchanged[first, sensor]))]
                    self.limit[sensor] = self._limit(sensor, readings[first, sensor], before[np.isfinite(before)])
                frozen[rest, sensor] = unchanged[rest, sensor] >= self.limit[sensor]
        self.limit[last_known_rows(due)[-1] < since[-1]] = np.nan
        self.steps, self.last, self.unchanged = steps[-SETTINGS.window :], filled[-1], unchanged[-1]
        return frozen

    def _limit(self, sensor: int, reading: float, steps: Table) -> float:
        if len(steps) < SETTINGS.min_steps or reading == 0 or self._saturated(sensor, reading, steps):
            return np.inf
        # A ramp, or a line between compressed samples, has steps but no noise. So noise is the change of the steps.
        changes = abs(np.diff(steps))
        if (noise := np.median(changes)) <= SETTINGS.straight * np.median(abs(steps)):
            return np.inf
        sizes = np.append(changes, abs(steps))
        resolution = sizes[sizes > SETTINGS.rounding * abs(reading)].min(initial=np.inf)
        chance = max((steps == 0).mean(), resolution / (2 * noise))
        # The longer a tag is known to rest, as one under tight control does, the livelier it must have been.
        if chance > min(SETTINGS.repeats, 1 / self.usual[sensor]):
            return np.inf
        return max(self.usual[sensor], np.log(SETTINGS.chance) / np.log(chance))

    def _saturated(self, sensor: int, reading: float, steps: Table) -> bool:
        """A valve that is wide open, or a pressure in a shutdown, rests at an end of its range or has run beyond it."""
        low, high, above_earlier = self.low[sensor], self.high[sensor], steps[::-1].cumsum()
        if min(abs(reading - low), abs(reading - high)) < SETTINGS.end * (high - low):
            return True
        return bool((reading < low and above_earlier.max() <= 0) or (reading > high and above_earlier.min() >= 0))
