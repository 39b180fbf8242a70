"""Lasting steps in a sensor's residual or level, which are latched until it has come back.

A slow sensor has wide limits and its prediction follows it, so its charts soon forget a step. And on a plant with many
brief upsets the limit is high. A step differs from a wander in being sudden, and from an upset in staying.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from stgraph.arrays import Flags, Rows, Table
from stgraph.monitor.ewma import LEVEL, RESIDUAL, WHITE_NOISE, Singles
from stgraph.monitor.spells import cells_of
from stgraph.monitor.streams import Hold, Streaks


@dataclass(frozen=True)
class StepSettings:
    usual: float = 0.05  # the share of training rows at each end that lie outside a signal's usual range
    short: int = 500  # the rows of a record whose variance is taken to be half of the true one
    calm: int = 20  # steady rows before a step, which leads out of that range or further from it,
    rise: int = 8  # the rows that it may take,
    stay: int = 20  # and the on-delay, unless a chart has alarmed
    size: float = 2.5  # in deviations: the least step,
    share: float = 0.7  # or this share of the plant's limit
    sudden: float = 2  # it is so many times the moves of training and of the calm rows,
    moves: float = 0.995  # for which this quantile stands
    back: float = 0.5  # the share of the step that must be left
    recent: int = 100  # rows back after which it is over. In so many rows before it,
    visited: float = 0.1  # the signal was at its new level for at most this share
    latched: float = 1.1  # in limits: the least score of a sensor that has stepped


SETTINGS = StepSettings()
SIGNALS = slice(RESIDUAL, LEVEL + 1)
Bounds = Callable[[int, int], Singles]  # of a signal of a sensor: the lowest and the highest that it can be in each row


@dataclass(frozen=True, eq=False)
class StepLimits:
    """How the averages of the residual and the level behaved in training, as (signal, sensor)."""

    low: Table
    high: Table
    deviation: Table
    move: Table  # that is made within `rise` rows, and lasts

    @classmethod
    def unknown(cls, sensors: int) -> Self:
        """For a model that was saved without them: those of a Gaussian that changes slowly."""
        ones = np.ones((2, sensors))
        return cls(-2 * ones, 2 * ones, ones, ones)

    @classmethod
    def fit(cls, averages: Singles, stride: int) -> Self:
        """From every `stride`th row."""
        rows = np.arange(0, len(averages), stride)
        own = averages[rows, SIGNALS]
        low, high = np.quantile(own, [SETTINGS.usual, 1 - SETTINGS.usual], axis=0).astype(float)
        deviation = np.maximum((high - low) / (2 * scipy.special.ndtri(1 - SETTINGS.usual)), WHITE_NOISE[SIGNALS])
        deviation *= np.sqrt(1 + SETTINGS.short / len(averages))
        offsets = -SETTINGS.rise, -SETTINGS.rise - SETTINGS.calm, SETTINGS.stay
        before, earlier, later = (averages[(rows + each).clip(0, len(averages) - 1), SIGNALS] for each in offsets)
        moves = np.minimum(abs(own - before), abs(later - earlier))  # so a brief upset is none
        return cls(low.clip(max=0), high.clip(0), deviation, np.quantile(moves, SETTINGS.moves, axis=0).astype(float))


@dataclass
class Latch:
    """The state of one signal of one sensor."""

    threshold: float = 0  # half way to the step's level; 0 once it is over
    away: int = 0  # rows in a row beyond that,
    back: int = 0  # and short of it
    confirmed: bool = False
    slack: float = 0  # the widest that its bounds were as it stepped

    def take(self, value: float, low: float, high: float, halfway: float, alarmed: bool) -> int:
        """The rows for which it has stood at its new level, or 0. `halfway` is 0 unless it has just stepped.

        `value` is the least that the signal can be. Bounds that have widened since the step do not bring it back.
        """
        if halfway and self.away <= SETTINGS.calm:  # the end of a second step is not that of the first
            self.threshold = halfway
        beyond = (value - self.threshold) * self.threshold  # NaN without a reading, which is neither away nor back
        if self.away < SETTINGS.stay and high - low > self.slack:
            self.slack = high - low
        furthest = high - self.slack if self.threshold > 0 else low + self.slack
        if self.confirmed and self.away and (furthest - self.threshold) * self.threshold > 0:
            beyond = 1
        self.away, self.back = (self.away + 1) * (beyond > 0), (self.back + 1) * (beyond <= 0)
        self.threshold *= self.back < SETTINGS.recent
        self.confirmed &= self.back < SETTINGS.stay
        self.confirmed |= self.away >= (1 if alarmed else SETTINGS.stay)
        return self.away * self.confirmed


class StepDetector:
    """Inside, a column is one signal of one sensor."""

    def __init__(self, limits: StepLimits, tested: Flags, limit: float) -> None:
        """`tested` is (signal, sensor), and `limit` the plant's."""
        self.low, self.high, self.margin = limits.low.ravel(), limits.high.ravel(), limits.deviation.ravel() / 2
        least = max(SETTINGS.size, SETTINGS.share * limit) * limits.deviation
        self.least = np.where(tested, np.maximum(least, SETTINGS.sudden * limits.move), np.inf).ravel().astype("f4")
        self.latches: dict[int, Latch] = {}
        self.unseen = Streaks(tested.size)
        self.start_run()

    def start_run(self) -> None:
        """A step outlasts a stop, but a plant that starts at another level has made none."""
        self.past = np.full((SETTINGS.recent, len(self.least)), np.nan, np.float32)
        self.hold = Hold(self.past[-1])

    def __call__(self, averages: Singles, blind: Flags, alarmed: Flags, bounds: Bounds) -> np.ndarray:
        """The rows for which each sensor has stood at a new level, or 0. Averages mean nothing where `blind`."""
        count, sensors = blind.shape
        values = np.where(blind[:, None], np.float32(np.nan), averages[:, SIGNALS]).reshape(count, -1)
        unseen = self.unseen(np.isnan(values))  # a gauge that was away for a while may come back with an offset
        rows, columns, halfway = self._steps(self.hold(values.copy(), (unseen > 0) & (unseen <= SETTINGS.calm)))
        lasted = np.zeros(blind.shape, np.int32)
        for column in {*self.latches, *columns.tolist()}:
            latch, sensor, stepped = self.latches.pop(column, Latch()), column % sensors, np.zeros(count)
            stepped[rows[columns == column]] = halfway[columns == column]
            tables = values[:, column], *bounds(RESIDUAL + column // sensors, sensor), stepped, alarmed[:, sensor]
            stood = map(latch.take, *(each.tolist() for each in tables))
            lasted[:, sensor] = np.maximum(lasted[:, sensor], list(stood))
            if latch.threshold:
                self.latches[column] = latch
        return lasted

    def _steps(self, values: Singles) -> tuple[Rows, Rows, Table]:
        """The cells in which a step has just been made, and the level half way along it."""
        history = np.concatenate([self.past, values])
        self.past = history[len(values) :]
        rows, columns = cells_of(abs(values - history[SETTINGS.recent - SETTINGS.rise : -SETTINGS.rise]) > self.least)
        if not len(rows):
            return rows, columns, np.zeros(0)
        window = history[rows + np.arange(len(self.past) + 1)[:, None], columns]
        earlier, now, low, high = window[: -SETTINGS.rise], window[-1], self.low[columns], self.high[columns]
        calm = earlier[-SETTINGS.calm - 1 :]
        before, outside = calm.mean(axis=0), np.maximum(low - now, now - high) > self.margin[columns]
        sudden = abs(now - before) > np.maximum(SETTINGS.sudden * np.ptp(calm, axis=0), self.least[columns])
        outwards = np.where(now > high, (low < before) & (before < now), (now < before) & (before < high))
        halfway = before + SETTINGS.back * (now - before)
        halfway = np.where(now > high, np.maximum(halfway, high), np.minimum(halfway, low))
        new = ((earlier - halfway) * halfway > 0).sum(axis=0) <= SETTINGS.visited * np.isfinite(earlier).sum(axis=0)
        step = sudden & outside & outwards & new & np.isfinite(window[-SETTINGS.rise :]).all(axis=0)
        return rows[step], columns[step], halfway[step]
