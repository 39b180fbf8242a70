"""Comparing one machine's rows with the summary of its training rows: level, spread, relation and export."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd

from stgraph.arrays import Flags, Rows, Table
from stgraph.data.ranges import TEMPERATURES
from stgraph.data.recording import Recording
from stgraph.forecasting.training_summary import Profile, TrainingSummary, block_starts
from stgraph.monitor.changes.shift import Shift
from stgraph.plant.plant import ELAPSED
from stgraph.training.metrics import mean

READING, RESIDUAL = 0, 1
# Smaller factors, such as 3.6 or 2.2, are as likely to be a real change of rate.
FACTORS = np.array([10, 14.5038, 24, 60, 100, 1000, 3600, 1e5, 1e6])
CONVERSIONS = np.vstack([TEMPERATURES, np.column_stack([np.r_[FACTORS, 1 / FACTORS], np.zeros(2 * len(FACTORS))])])


@dataclass(frozen=True)
class ComparisonSettings:
    chance: float = 0.01  # that the tests, all together, report something of a plant that has not changed
    large_shift: float = 1.5  # in deviations: once something has changed, so large a shift is listed as well,
    large_chance: float = 0.05  # if it alone has under this chance (Fisher's protected test)
    least_shift: float = 0.5  # in standard deviations; a smaller one does not matter, however sure
    least_factor: float = 1.5  # and likewise for a spread
    unsure_shift: float = 2.5  # these two stand in for the tests where the model does not know how tags wandered
    unsure_factor: float = 3
    stretches: int = 16  # of the training rows, at least, within which a spread is taken
    floor: float = 0.02  # of a signal's deviation, added to a spread before its logarithm is taken
    related: float = 0.7  # a sensor has a relation if its residual is under this share of its own deviation
    extrapolation: float = 0.3  # a relation may err by this share of what its inputs' shifts add to it
    passed_on: float = 0.25  # the share of a residual's change that a sensor must explain, to take the blame for it
    unit_fit: float = 3  # in deviations: converted back, the readings lie this near to the old ones,
    unit_misfit: float = 6  # and as they are, at least this far
    unit_spread: float = 0.4  # the deviation of the logarithm of a spread, for that comparison
    coarser: float = 100  # a resolution has changed if by this factor,
    visible: float = 0.05  # or by over 2, to or from this share of the tag's deviation
    least_gap: int = 10  # rows without a reading, below which no tag counts as lost


SETTINGS = ComparisonSettings()


class LastingChange(NamedTuple):
    sensor: str
    kind: str
    before: float = np.nan
    after: float = np.nan
    size: float = np.nan
    since: pd.Timestamp | None = None
    related: tuple[str, ...] = ()


class _Signal:
    """The tests of one signal's level and spread, for every sensor."""

    def __init__(self, old: Profile, new: Profile, signal: int, chance: float, spread: Table) -> None:
        means, variances = old.means[signal], old.variances[signal]
        deviation, short = _deviations(means, variances, len(means))[0], new.block_rows[0] < old.block_rows[0]
        still = deviation <= 1e-6 * spread  # it moved so seldom that winsorising left nothing
        self.deviation = np.where(still | (spread == 0), spread, deviation)
        self.level = Shift.of(means, new.means[signal])
        self.within = short * SETTINGS.unsure_shift * np.sqrt(mean(variances, 0))  # so few rows may lie anywhere in it

        count = len(new.means[signal])
        self.blocks = count if len(means) == 1 else min(count, max(1, len(means) // SETTINGS.stretches))
        self.floor = np.where(self.deviation > 0, np.where(still, 1, SETTINGS.floor) * self.deviation, np.nan)
        spreads = (_deviations(each.means[signal], each.variances[signal], self.blocks) for each in (old, new))
        self.spread = Shift.of(*(np.log(each + self.floor) for each in spreads))
        # A part of a record varies less than the whole, which is all that is known without blocks.
        unsure = np.where(self.spread.change > 0, np.log(SETTINGS.unsure_factor), np.inf)
        limit = np.where(np.isnan(self.spread.error), unsure, self.spread.limit(chance))
        self.spread_limit = np.where(
            short & (self.spread.change < 0), np.inf, limit.clip(np.log(SETTINGS.least_factor))
        )
        self.spread_start = count % self.blocks + self.blocks * self.spread.start
        self.level_limit = self.limit(chance, SETTINGS.least_shift, SETTINGS.unsure_shift)

    def limit(self, chance: float, least: float, unsure: float) -> Table:
        """Of a shift in level; `least` and `unsure` are in deviations. What varies more also wanders further."""
        livelier = np.where(self.spread.change > self.spread_limit, np.exp(self.spread.change), 1)
        limit = np.hypot(self.level.limit(chance), self.within) * livelier
        return np.maximum(np.where(np.isnan(limit), unsure * self.deviation, limit), least * self.deviation)

    @cached_property
    def level_size(self) -> Table:
        return abs(self.level.change) / np.where(self.deviation > 0, self.deviation, np.nan)

    @cached_property
    def spread_size(self) -> Table:
        """The logarithm of the ratio of the variances, so that a few dropouts do not outrank every shift in level."""
        return 2 * abs(self.spread.change)

    def spreads(self, column: int) -> Table:
        """Before and after."""
        return (np.exp([self.spread.before[column], self.spread.after[column]]) - self.floor[column]).round(14).clip(0)


def _deviations(means: Table, variances: Table, blocks: int) -> Table:
    """The standard deviation within each stretch of so many blocks. The last stretch ends with the last block."""
    blocks = min(blocks, len(means))
    means, variances = (each[len(each) % blocks :].reshape(-1, blocks, each.shape[1]) for each in (means, variances))
    return np.sqrt(mean(variances + (means - mean(means, 1)[:, None]) ** 2, 1))


class SummaryComparison:
    """It assumes that the training rows show how far each tag wanders by itself."""

    def __init__(self, summary: TrainingSummary, recording: Recording, rows: Rows, machines: int = 1) -> None:
        self.summary, self.recording, self.rows, self.plant = summary, recording, rows, recording.plant
        self.old, length = summary.profile, min(len(rows), int(summary.profile.block_rows[0]))
        self.new = Profile.of(recording, rows, length, summary.centre, summary.spread, summary.relation)
        self.times = recording.times[rows[block_starts(len(rows), length)]]
        chance = SETTINGS.chance / (4 * machines * len(self.plant.sensors))  # Bonferroni's bound
        self.reading, self.residual = (
            _Signal(self.old, self.new, each, chance, summary.spread) for each in (READING, RESIDUAL)
        )
        self.numeric = ~np.isin(self.plant.sensors, [*self.plant.categories, ELAPSED])

    def changes(self) -> Iterator[LastingChange]:
        converted = list(self._units())
        tags = [change.sensor for change in converted]
        spoiled = np.array([bool(set(self.plant.tags_for([sensor])) & set(tags)) for sensor in self.plant.sensors])
        yield from self._losses()
        yield from converted
        yield from self._resolutions(~spoiled)
        judged, limit = self.numeric & ~spoiled, self.reading.level_limit
        others = [*self._spreads(judged), *self._relations(spoiled)]
        if others or any(self._levels(judged, limit)):
            limit = np.minimum(limit, self.reading.limit(SETTINGS.large_chance, *[SETTINGS.large_shift] * 2))
        yield from [*self._levels(judged, limit), *others]

    def _change(self, column: int, kind: str, ends: Table, size: float, block: int | None = None) -> LastingChange:
        since = None if block is None else self.times[block]
        return LastingChange(self.plant.sensors[column], kind, float(ends[0]), float(ends[1]), float(size), since)

    def _means(self, column: int) -> Table:
        level = self.reading.level
        return self.summary.centre[column] + np.array([level.before[column], level.after[column]])

    def _losses(self) -> Iterator[LastingChange]:
        for column in self.plant.indices(self.plant.tags):
            sensor, (before, after) = self.plant.sensors[column], (self.old.present[column], self.new.present[column])
            if not before > 0:
                yield from [LastingChange(sensor, "new", after=after)] * bool(after and before == 0)
                continue
            sparser = after < 0.95 * before and len(self.old.means[READING]) > 1  # one block does not tell its gaps
            gap = max(2 * self.old.longest_gap[column], SETTINGS.least_gap)
            if self.new.longest_gap[column] > gap or (not after and self.old.longest_gap[column] < len(self.rows)):
                known = np.flatnonzero(np.isfinite(self.recording.values[self.rows, column]))
                edges = np.r_[-1, known, len(self.rows)]
                lost = not after or edges[-1] - edges[-2] - 1 > gap
                first = self.recording.times[self.rows[edges[-2 if lost else np.diff(edges).argmax()] + 1]]
                if lost or sparser:
                    yield LastingChange(sensor, "lost" if lost else "gaps", before, after, since=first)
            elif sparser and after < before / 2 and before * len(self.rows) > 4 * gap:
                yield LastingChange(sensor, "gaps", before, after)

    def _units(self) -> Iterator[LastingChange]:
        """A conversion must account for both the level and the spread."""
        reading, (factors, offsets) = self.reading, CONVERSIONS.T
        for column in self.plant.indices(self.plant.tags):
            if not self.numeric[column] or not (deviation := reading.deviation[column]) > 0:
                continue
            (before, after), (old, new) = self._means(column), reading.spreads(column)
            if not (old > 0 and new > 0):
                continue
            apart = ((after - offsets) / factors - before) / deviation
            misfit = np.hypot(apart, np.log(new / old / factors) / SETTINGS.unit_spread)
            if abs(before) < 2 * deviation:  # without a level to go by, only a vast factor is beyond doubt
                misfit[(offsets == 0) & (abs(np.log(factors)) < np.log(999))] = np.inf
            as_read = np.hypot(reading.level_size[column], np.log(new / old) / SETTINGS.unit_spread)
            if misfit[best := misfit.argmin()] < SETTINGS.unit_fit and as_read > SETTINGS.unit_misfit:
                change = self._change(column, "unit", self._means(column), np.nan, reading.level.start[column])
                yield change._replace(related=(_conversion(factors[best], offsets[best]),))

    def _resolutions(self, judged: Flags) -> Iterator[LastingChange]:
        ends = np.stack([self.old.resolution, self.new.resolution])
        fine, coarse = np.sort(ends, axis=0)
        visible = (coarse > 2 * fine) & (coarse > SETTINGS.visible * self.reading.deviation)
        tags = np.isin(self.plant.sensors, self.plant.tags) & ~np.isin(self.plant.sensors, self.plant.controls)
        for column in np.flatnonzero(
            judged & self.numeric & tags & (visible | (coarse >= SETTINGS.coarser * fine))
        ).tolist():
            yield self._change(column, "resolution", ends[:, column], np.nan)

    def _levels(self, judged: Flags, limit: Table) -> Iterator[LastingChange]:
        reading = self.reading
        moved = abs(reading.level.change) > np.maximum(limit, 1e-12 + 1e-6 * abs(self.summary.centre))
        for column in np.flatnonzero(judged & moved).tolist():
            yield self._change(
                column, "level", self._means(column), reading.level_size[column], reading.level.start[column]
            )

    def _spreads(self, judged: Flags) -> Iterator[LastingChange]:
        reading = self.reading
        for column in np.flatnonzero(judged & (abs(reading.spread.change) > reading.spread_limit)).tolist():
            size, start = reading.spread_size[column], reading.spread_start[column]
            yield self._change(column, "spread", reading.spreads(column), size, start)

    @cached_property
    def _weights(self) -> Table:
        """(sensor, input): each relation's weights in plant units, summed over the lags."""
        relation, spread = self.summary.relation, self.summary.spread
        weights = np.zeros((len(spread), len(spread)))
        np.add.at(weights, (np.arange(len(spread))[:, None], relation.sources), relation.weights)
        return weights * spread[:, None] / np.where(spread > 0, spread, np.inf)

    def _relations(self, spoiled: Flags) -> Iterator[LastingChange]:
        """A sensor that changes also upsets the relations that read it, but by less, in their own deviations.

        So the largest change is blamed first (Alcala and Qin, 2009), and accounts for those of its readers. Of two
        sensors that only follow each other, it is the one whose own readings changed, or else the later in the flow.
        """
        reading, residual, weights, plant = self.reading, self.residual, self._weights, self.plant
        extrapolated = np.linalg.norm(weights * np.nan_to_num(reading.level.change), axis=1)
        biased = abs(residual.level.change) > residual.level_limit + SETTINGS.extrapolation * extrapolated
        shares = (weights * np.nan_to_num(reading.deviation)) ** 2
        livelier = shares @ np.exp(2 * np.nan_to_num(reading.spread.change)) / shares.sum(axis=1).clip(1e-300)
        looser = residual.spread.change > residual.spread_limit + np.log(livelier.clip(1)) / 2
        rounding = (np.eye(len(weights)) + abs(weights)) @ np.nan_to_num(self.new.resolution) / 2
        biased &= abs(residual.level.change) > rounding
        looser &= np.exp(residual.spread.after) > rounding
        follows = self.numeric & ~np.isin(plant.sensors, [*plant.controls, *plant.known, *plant.derived])
        follows &= (residual.deviation > 0) & (residual.deviation < SETTINGS.related * reading.deviation)
        follows &= ~spoiled & ~(weights[:, spoiled] != 0).any(axis=1)
        sizes = np.where(biased, residual.level_size, 0), np.where(looser, residual.spread_size, 0)
        size = np.where(follows, np.maximum(*sizes), 0)

        own_level = (reading.level.change * np.sign(residual.level.change)).clip(0) / reading.level_limit.clip(1e-300)
        own = np.fmax(biased * own_level, abs(reading.spread.change) / reading.spread_limit)
        ratio = np.maximum(sizes[0], looser * np.exp(residual.spread_size / 2))  # of the residual, to its usual size
        priority = np.where(size > 0, ratio, 0) * (1 + np.nan_to_num(own).clip(0, 1)) * np.linspace(1, 1.1, len(size))
        departure = np.fmax(abs(residual.level.change), np.exp(residual.spread.after))
        blamed: list[int] = []
        for column in np.argsort(-priority)[: np.count_nonzero(size)].tolist():
            passed_on = abs(weights[column, blamed]) @ np.fmax(departure, abs(reading.level.change))[blamed]
            if passed_on > SETTINGS.passed_on * departure[column]:
                continue
            blamed.append(column)
            if sizes[0][column] >= ratio[column] / 2:
                now = self._means(column)[1]
                ends, start = np.array([now - residual.level.change[column], now]), residual.level.start[column]
                change = self._change(column, "relation", ends, size[column], start)
            else:
                start = residual.spread_start[column]
                change = self._change(column, "scatter", residual.spreads(column), size[column], start)
            inputs = [
                each for each in np.argsort(-shares[column])[:3] if shares[column, each] > 0.1 * shares[column].max()
            ]
            yield change._replace(related=tuple(plant.sensors[each] for each in inputs))


def _conversion(factor: float, offset: float) -> str:
    if offset:
        return {1.8: "°F for °C", 1: "K for °C" if offset > 0 else "°C for K"}.get(factor, "°C for °F")
    return f"{factor:,.7g} times larger" if factor > 1 else f"{1 / factor:,.7g} times smaller"
