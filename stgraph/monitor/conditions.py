"""What is reported beside the control charts: lost signals, bad readings, new operation and the run-down to a stop."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy

from stgraph.arrays import Flags, Rows, Table, gap_lengths
from stgraph.data.ranges import Ranges
from stgraph.data.recording import Recording
from stgraph.monitor.resolution import is_multiple
from stgraph.monitor.streams import Ewma, Hold, Streaks
from stgraph.plant.plant import ELAPSED, Plant


@dataclass(frozen=True)
class ConditionSettings:
    """An on-delay is the rows for which a condition must last before it is reported."""

    lost: int = 10  # the least on-delay of a lost signal;
    gaps: int = 10  # a gap is usual if training had so many as long,
    gap_margin: int = 3  # and it is lost after so many times the longest of those
    # A later export may hold a reading only where it changed. A gap must then be so unlikely, at the recent share
    gap_chance: float = 1e-5
    gap_rows: int = 100  # of readings in so many rows,
    longest_gap: int = 240  # or this long
    stuck: int = 240  # the least rows of a rest that is reported though nothing shows how it began
    doubted: int = 10  # the on-delay of a corrected reading
    new: int = 3  # the on-delay of an input outside its range, or of a new grade
    beyond: float = 0.5  # in standard units: how far outside
    wander: float = 2  # and how far for a valve that has no usual level, before it is taken to be fighting a fault
    constant: float = 0.005  # the share by which a tag must move that never did
    # An input can also be new by staying, for `stay` rows, where training never stayed for half as long.
    stay: int = 1000
    stay_smoothing: int = 100  # rows of the EWMA that must stay there
    usual: float = 0.25  # this quantile from either end is never new
    # The plant is being run down while a tag has gone this share of the way from its recent level to a stop.
    run_down: float = 0.1
    run_down_rows: int = 30  # of the EWMA that gives that level
    run_down_spreads: float = 2  # a control is being run down by plan once it is so far from its mean, or half way


SETTINGS = ConditionSettings()
UNKNOWN = -1e9  # stands for a grade or state that the plant file lacks, which is read as a blank


def inputs_of(plant: Plant) -> Flags:
    """The tags that are given to the plant: controls that no loop moves, and known and external ones."""
    given = {*plant.controls, *plant.known, *(name for name, each in plant.details.items() if each.external)}
    return np.isin(plant.sensors, list(given - {ELAPSED, *(loop.output for loop in plant.loops)}))


@dataclass(frozen=True, eq=False)
class UsualConditions:
    """What training showed, with a last axis of sensors."""

    lost_after: Table  # rows without a reading
    longest_gap: Table  # one entry: the rows without any reading of a running plant, beyond which it is an outage
    stays: Table  # the lowest and the highest level, from its mode's, at which an input has stayed
    wanders: Flags  # it is too slow for the rows to have shown its range
    categories: Table  # (value, sensor): those that each has had, filled up with NaN

    @classmethod
    def unknown(cls, sensors: int) -> Self:
        """For a model that was saved without them."""
        stays = np.array([[-np.inf], [np.inf]]).repeat(sensors, axis=1)
        lost_after, never = np.full(sensors, float(SETTINGS.lost)), np.array([np.inf])
        return cls(lost_after, never, stays, np.zeros(sensors, bool), np.empty((0, sensors)))

    @classmethod
    def fit(cls, recording: Recording, levels: np.ndarray, wanders: Flags) -> Self:
        """`levels` are those of a sample of the rows, measured from their modes."""
        plant, rows = recording.plant, np.flatnonzero(~recording.stopped)[-len(levels) :]
        usual, fresh = cls.unknown(len(plant.sensors)), recording.mask[rows] & (recording.age[rows] == 0)
        usual.lost_after[:] = [_lost_after(column) for column in np.ascontiguousarray(fresh.T)]
        if plant.file.data.runs in (None, "gaps"):  # or its runs lie apart by design
            gaps = (np.diff(recording.ticks(slice(None))) - 1)[~(recording.stopped[1:] | recording.stopped[:-1])]
            usual.longest_gap[:] = _longest_usual(gaps)
        if len(levels) >= 2 * SETTINGS.stay:  # or it is too short to show where they stay
            usual.stays[:, inputs_of(plant)] = _stays(np.nan_to_num(levels[:, inputs_of(plant)].astype(float)))
        return replace(usual, wanders=wanders).with_categories(plant, recording.values)

    def with_categories(self, plant: Plant, values: Table) -> Self:
        columns = plant.indices(list(plant.categories))
        seen = [np.unique(np.append(self.categories[:, column], values[:, column])) for column in columns]
        table = np.full((max(map(len, seen), default=0), len(plant.sensors)), np.nan)
        for column, each in zip(columns, seen, strict=True):
            table[: len(each), column] = each
        return replace(self, categories=table)


class LostSignals:
    """For how many rows each sensor has had no reading, and whether that is longer than its gaps are."""

    def __init__(self, lost_after: Table) -> None:
        count = len(lost_after)
        self.lost_after, self.streaks, self.shares = lost_after, Streaks(count), Hold(np.ones(count))
        self.averages = Ewma(SETTINGS.gap_rows, SETTINGS.lost / SETTINGS.gap_rows)  # as after a few readings

    def __call__(self, missing: Flags) -> tuple[np.ndarray, Flags]:
        averages = self.averages(np.column_stack([~missing, np.ones(len(missing), np.float32)]))
        shares = self.shares(averages[:, :-1] / averages[:, -1:], missing)  # as they were when the gap began
        lasted = self.streaks(missing)
        lost = lasted >= self.lost_after
        sparse = lost & (self.lost_after == SETTINGS.lost) & (lasted < SETTINGS.longest_gap)
        lost[sparse] = (1 - shares[sparse]) ** lasted[sparse] < SETTINGS.gap_chance
        return lasted, lost


class StuckSignals:
    """Long rests of gauges that never rested in training, such as one that began before the first row.

    The reading must have a digit finer than the gauge's spread, so rounding is not the cause. Compression still may
    be, so the reading is reported and not replaced.
    """

    def __init__(self, frozen_after: Table, usual_step: Table, spread: Table) -> None:
        crossing = (4 / usual_step) ** 2  # the rows in which a random walk of such steps would cross the tag's range
        self.after = np.maximum(SETTINGS.stuck, np.maximum(SETTINGS.gap_margin * frozen_after, crossing))
        self.tested = np.isfinite(self.after)
        self.digit = 10 ** np.floor(np.log10(np.where(spread > 0, 2 * spread, 1)))
        self.hold, self.streaks = Hold(np.full(len(spread), np.nan)), Streaks(len(spread))

    def __call__(self, values: Table) -> Flags:
        last, gaps = self.hold.last, np.isnan(values)
        rows = self.hold(values.copy(), gaps)
        stuck = (self.streaks(np.vstack([rows[:1] == last, rows[1:] == rows[:-1]]) & self.tested) >= self.after) & ~gaps
        if stuck.any():
            stuck[stuck] = ~is_multiple(values[stuck], self.digit[stuck.nonzero()[1]])
        return stuck


class NewInputs(NamedTuple):
    """Tables (row, sensor)."""

    streaks: np.ndarray  # the rows for which it has been new, or 0
    reported: Flags  # they have reached the on-delay
    beyond: np.ndarray  # in standard units: how far an input is outside its range; infinite if of unknown effect


class NewOperation:
    """Inputs that are set where training never had them, grades that it never saw, and constant tags that move."""

    def __init__(self, plant: Plant, usual: UsualConditions, ranges: Ranges, centre: Table, spread: Table) -> None:
        self.usual, count = usual, len(plant.sensors)
        self.categories = np.flatnonzero(np.isfinite(usual.categories).any(axis=0))
        numeric = ~np.isin(plant.sensors, list(plant.categories))
        self.inputs = np.flatnonzero(inputs_of(plant) & numeric & (spread > 0))
        self.constant = np.flatnonzero((spread == 0) & numeric & np.isfinite(usual.lost_after))
        ends = np.stack([np.fmin(ranges.low, centre), np.fmax(ranges.high, centre)])[:, self.constant]
        self.ends = ends + SETTINGS.constant * abs(ends) * np.array([[-1], [1]])
        # Nothing says what it means when such a gauge moves, so each departure is told once and does not stand.
        self.gauges = self.constant[~inputs_of(plant)[self.constant]]
        self.last = centre[None, self.constant]
        self.outside, self.staying, self.smoothed = Streaks(count), Streaks(count), Ewma(SETTINGS.stay_smoothing)

    def start_run(self) -> None:
        """A start-up does not go on from the run-down before it."""
        self.outside.last[self.inputs] = self.outside.last[self.inputs].clip(max=SETTINGS.new)

    def __call__(
        self, readings: Table, levels: np.ndarray, signals: np.ndarray, extremes: tuple[Table, Table]
    ) -> NewInputs:
        """`signals` are the levels measured from their modes, and `extremes` (row, input) those modes' ranges."""
        beyond, staying, inputs = np.zeros(readings.shape, np.float32), np.zeros(readings.shape, bool), self.inputs
        excess = abs(levels[:, inputs] - levels[:, inputs].clip(*extremes))
        beyond[:, inputs] = excess * (excess > SETTINGS.beyond)
        grades, constant = readings[:, self.categories], readings[:, self.constant]
        unseen = (grades[:, None] != self.usual.categories[:, self.categories]).all(axis=1) & np.isfinite(grades)
        beyond[:, self.categories] = unseen
        beyond[:, self.constant] = (constant < self.ends[0]) | (constant > self.ends[1])
        smoothed, (low, high) = self.smoothed(signals[:, inputs]), self.usual.stays[:, inputs]
        staying[:, inputs] = (smoothed < low) | (smoothed > high)
        outside, stayed = self.outside(beyond > 0), self.staying(staying)
        outside[:, self.gauges] *= outside[:, self.gauges] == SETTINGS.new
        # Training says nothing of what a control does that it never moved.
        steps, self.last = np.diff(np.concatenate([self.last, constant]), axis=0), constant[-1:]
        beyond[:, self.constant] += np.where(abs(steps) > SETTINGS.constant * abs(constant), np.inf, 0)
        beyond[:, self.gauges] = 0
        stayed *= stayed >= SETTINGS.stay
        return NewInputs(np.maximum(outside, stayed), (outside >= SETTINGS.new) | (stayed > 0), beyond)


class RunDown:
    """Whether a tag is falling towards a stop: one that a `stopped` rule bounds, or else any control that stops show.

    Only an operator lowers a control. So where the rule's own tag is one, the fall is known to be `planned` once it
    has left normal running. Any other fall may be a fault, until the stop has come.
    """

    def __init__(self, plant: Plant, stopped: Table, centre: Table, spread: Table) -> None:
        bounds = {
            plant.position[rule.when]: bound
            for rule in plant.stoppages
            for bound in (rule.above, rule.below)
            if bound is not None
        }
        given = inputs_of(plant) & np.isin(plant.sensors, plant.controls)
        shown = np.flatnonzero(given & np.isfinite(stopped) & bool(plant.stoppages))
        self.columns = np.array(list(bounds) or shown, np.int64)
        self.bounds = np.array(list(bounds.values())) if bounds else stopped[shown]
        usual = self.usual = abs(centre[self.columns] - self.bounds)
        near = np.maximum(usual - SETTINGS.run_down_spreads * spread[self.columns], usual / 2)
        self.planned_within = near * (given[self.columns] & bool(bounds))
        self.start_run()

    def start_run(self) -> None:
        self.level = Ewma(SETTINGS.run_down_rows)

    def __call__(self, readings: Table) -> tuple[Flags, Flags]:
        """For each row, whether it is falling, and whether by plan."""
        distances = abs(readings[:, self.columns] - self.bounds)
        distances = np.where(np.isnan(distances), self.usual, distances)
        falling = distances < (1 - SETTINGS.run_down) * self.level(distances)
        return falling.sum(axis=1) > 0, (falling & (distances < self.planned_within)).sum(axis=1) > 0


def _lost_after(fresh: Flags) -> float:
    return _longest_usual(gap_lengths(fresh)) if fresh.any() else np.inf


def _longest_usual(gaps: Rows) -> float:
    usual = max(np.sort(gaps)[-SETTINGS.gaps :][0], np.median(gaps)) if len(gaps) else 0
    return max(SETTINGS.lost, SETTINGS.gap_margin * usual)


def _stays(levels: Table) -> Table:
    smoothed, rows = Ewma(SETTINGS.stay_smoothing)(levels).T, SETTINGS.stay // 2
    low, high = np.quantile(levels, [SETTINGS.usual, 1 - SETTINGS.usual], axis=0)
    lowest = scipy.ndimage.maximum_filter1d(smoothed, rows).min(axis=1)
    highest = scipy.ndimage.minimum_filter1d(smoothed, rows).max(axis=1)
    return np.stack([np.minimum(low, lowest) - SETTINGS.beyond / 5, np.maximum(high, highest) + SETTINGS.beyond / 5])
