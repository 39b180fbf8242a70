"""One path from a control or a disturbance to a sensor, and its parameters as an optimiser sees them."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from stgraph.arrays import Table
from stgraph.identification.estimation_data import EstimationData
from stgraph.identification.transfer_function import TransferFunction

GAIN, DEAD_TIME, TIME_CONSTANT, INERTIA, BELOW, ABOVE = range(6)
# For each parameter: its bounds, then the mean and deviation of a weak prior that keeps the fit well posed.
LOW, HIGH, MEAN, DEVIATION = np.array(
    [
        (-np.inf, np.inf, 0, 100),  # in standard units
        (0, np.inf, 0, 300),
        (math.log(0.15), math.log(1e5), math.log(10), 3),  # logarithm
        (math.log(0.01), math.log(4), math.log(0.2), 1.5),  # logarithm
        (-10, 10, 0, 2),
        (-10, 10, 0, 2),
    ]
).T
NUDGE = 1e-5  # for derivatives


@dataclass(frozen=True)
class Schedule:
    """The gain is piecewise linear in a sensor's reading, through its low, middle and high ones."""

    sensor: int
    below: float = 0.0  # how much larger the gain is at the low reading, as a share of that at the middle one
    above: float = 0.0


@dataclass(frozen=True, eq=False)
class Term:
    data: EstimationData
    source: int
    dynamics: TransferFunction
    schedule: Schedule | None = None

    @property
    def free(self) -> list[int]:
        """Which parameters it has."""
        optional = [INERTIA] * bool(self.dynamics.inertia) + [BELOW, ABOVE] * bool(self.schedule)
        return [GAIN, DEAD_TIME, TIME_CONSTANT, *optional]

    @property
    def parameters(self) -> Table:
        dynamics, schedule = self.dynamics, self.schedule or Schedule(0)
        lags = math.log(dynamics.time_constant), math.log(dynamics.inertia or 1)
        return np.array([dynamics.gain, dynamics.dead_time, *lags, schedule.below, schedule.above])[self.free]

    def at(self, parameters: Table) -> Self:
        values = dict(zip(self.free, parameters.tolist(), strict=True))
        lags = math.exp(values[TIME_CONSTANT]), math.exp(values.get(INERTIA, -math.inf))
        dynamics = TransferFunction(values[GAIN], values[DEAD_TIME], *lags, self.dynamics.integrating)
        schedule = self.schedule and Schedule(self.schedule.sensor, values[BELOW], values[ABOVE])
        return replace(self, dynamics=dynamics, schedule=schedule)

    def changed(self, **dynamics: float) -> Self:
        return replace(self, dynamics=replace(self.dynamics, **dynamics))  # type: ignore[arg-type]

    def at_once(self) -> Self:
        """A start for a fit in which the response begins in the row of the move."""
        return self.changed(dead_time=0.3)

    @cached_property
    def nudged(self) -> list[Self]:
        """With each parameter in turn a little larger."""
        return [self.at(self.parameters + nudge) for nudge in NUDGE * np.eye(len(self.free))]

    @cached_property
    def changes(self) -> Table:
        """What it adds to the sensor's change in each row."""
        return self.dynamics.gain * self.unit_changes

    @cached_property
    def unit_changes(self) -> Table:
        return self._delayed(self._lagged)

    @cached_property
    def sensitivities(self) -> Table:
        """The derivatives (parameter, row) of `changes`."""
        later = self.dynamics.gain * self.nudged[DEAD_TIME]._delayed(self._lagged)
        others = (each.changes for each in self.nudged[TIME_CONSTANT:])
        return np.vstack([self.unit_changes, (np.array([later, *others]) - self.changes) / NUDGE])

    @cached_property
    def _lagged(self) -> Table:
        data = self.data
        if self.dynamics.integrating:
            return self.dynamics.lagged(data.levels[self.source] - self._at_run_start, data.position)
        moves = data.moves[self.source]
        if schedule := self.schedule:
            moves = moves * (1 + np.array([schedule.below, schedule.above]) @ data.operating_point(schedule.sensor))
        return self.dynamics.lagged(moves, data.position)

    def _delayed(self, lagged: Table) -> Table:
        delayed = self.dynamics.delayed(lagged, self.data.position)
        # About the mean setting, where a level is in balance: an offset would grow with each gap between readings.
        return delayed + self._at_run_start if self.dynamics.integrating else delayed

    @property
    def _at_run_start(self) -> Table:
        return self.data.levels[self.source, self.data.recording.run_start]
