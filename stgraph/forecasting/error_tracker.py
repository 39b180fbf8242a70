"""The distribution of each forecast's error, which follows the errors that are known by then."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from stgraph.arrays import Flags, Rows, Table
from stgraph.data.recording import Recording
from stgraph.data.windows import steps_ahead
from stgraph.forecasting.distribution import KNOTS, Distribution
from stgraph.forecasting.error_shape import BINS, histogram, shape_of
from stgraph.forecasting.intervals import Calibration, growth
from stgraph.plant.plant import Plant


@dataclass(frozen=True)
class TrackerSettings:
    """Both windows together are shorter than `WARM_UP`, so a replay from there arrives at the very same state."""

    block: int = 32  # rows, by the clock, that are worked out at once; the windows move on between blocks
    fewest: int = 4  # measurements; with fewer, a target's block stays open, so a sparse one is remembered longer
    size_blocks: int = 8
    size_prior: float = 8  # measurements that the validation errors are always worth
    shape_blocks: int = 18
    shape_prior: float = 20
    size_filling: float = 0.5  # and until a window is full, they fill this share of the rest
    shape_filling: float = 1
    half_lives: tuple[float, ...] = (1.5, 12)  # rows, of the averages of recent errors
    shares: tuple[float, ...] = (0.3, 0.35)  # their weights; the rest goes to the window
    longest_wait: int = 1024  # rows for which a forecast is kept until its late measurement arrives
    largest: float = 1e4  # typical errors; a larger one counts as this


SETTINGS = TrackerSettings()


class SlidingSum:
    """Sums (..., target) over each target's last few blocks."""

    def __init__(self, blocks: int, shape: tuple[int, ...]) -> None:
        self.open, self.total = np.zeros(shape), np.zeros(shape)
        self.closed = np.zeros((shape[-1], blocks, *shape[:-1]))
        self.blocks, self.count = blocks, np.zeros(shape[-1], int)  # of those closed so far

    def move_on(self, full: Flags) -> Table:
        """Close the `full` targets' blocks, and give the sum."""
        oldest, closing = (full.nonzero()[0], self.count[full] % self.blocks), np.moveaxis(self.open, -1, 0)[full]
        np.moveaxis(self.total, -1, 0)[full] += closing - self.closed[oldest]
        self.closed[oldest], self.open, self.count = closing, self.open * ~full, self.count + full
        return self.total + self.open

    @property
    def lacking(self) -> Table:
        """The blocks that are still empty, for each one that is not."""
        return (self.blocks - self.count).clip(0) / self.count.clip(1)


class ErrorTracker:
    """Filtered historical simulation (Barone-Adesi et al., 1999): error = scale × volatility × z.

    The scale is the calibration's. The volatility is a weighted mean of the latest, the recent and the last few hundred
    errors over their scales, as in the HAR model (Corsi, 2009); its means are of square roots, which one upset sways
    less. z has the distribution of the last few hundred such values, so each tail is calibrated by itself. An error
    counts from the row at which its measurement is known.
    """

    def __init__(self, plant: Plant, calibration: Calibration, stride: int = 1) -> None:
        """It learns from the forecast of every `stride`th row by the clock."""
        self.stride = stride
        self.calibration, self.targets, self.steps = calibration, plant.indices(plant.targets), steps_ahead(plant)
        asked = self.steps >= 0
        self.weight, self.unasked = asked / asked.sum(axis=0), np.where(asked, 0, np.nan)
        lead = asked / self.steps.clip(1)  # the early steps' errors are the freshest
        self.lead = lead / lead.sum(axis=0)

        # Ring buffers. A forecast that is not to be learned from is NaN.
        self.wait = SETTINGS.longest_wait if plant.late else 0
        ring = (self.wait + plant.horizon + SETTINGS.block, *self.steps.shape)
        self.forecasts = np.full(ring, np.nan)
        self.changes, self.scales, self.volatilities = np.ones((3, *ring), np.float32)
        self.back = np.arange(self.steps.size).reshape(self.steps.shape) - self.steps * self.steps.size
        self.row, self.run = -1, -1
        self.block: int | None = None
        self.newest = np.full(len(self.targets), -1)

        # A sum comes with its count, on the first axis.
        self.sizes = SlidingSum(SETTINGS.size_blocks, (2, *self.steps.shape))
        self.counts = SlidingSum(SETTINGS.shape_blocks, (BINS, len(self.targets)))
        self.recent = np.zeros((len(SETTINGS.half_lives), 1, 2 * len(self.targets)))
        lags, kept = np.arange(1, SETTINGS.block + 1), 0.5 ** (1 / np.array(SETTINGS.half_lives)[:, None, None])
        self.kept, self.smoother = kept ** lags[:, None], np.tril((1 - kept) * kept ** abs(lags[:, None] - lags))

    def track(self, recording: Recording, rows: slice, origins: Rows, forecasts: Table, counted: Flags) -> Distribution:
        """Take the next `rows`, and give the distributions of the forecasts (origin, horizon, target) made in them.

        Only the `counted` origins' errors are learned from.
        """
        values, run = recording.values[rows, self.targets], recording.run[rows]
        age, ticks = recording.age[rows, self.targets], recording.ticks(rows)
        places, blocks, self.last = origins - rows.start, ticks // SETTINGS.block, values[-1:]
        counted = counted & (ticks[places] % self.stride == 0)
        scale, shape = np.empty_like(forecasts), np.empty((len(KNOTS), len(origins), 1, len(self.targets)))
        cuts = [0, *np.flatnonzero((blocks[1:] != blocks[:-1]) | (run[1:] != run[:-1])) + 1, len(run)]
        cuts = [cut for first, end in pairwise(cuts) for cut in range(first, end, SETTINGS.block)] + cuts[-1:]
        for (first, end), within in zip(pairwise(cuts), pairwise(places.searchsorted(cuts)), strict=True):
            self._enter(blocks[first], run[first])
            made, slots = slice(*within), (self.row + 1 + np.arange(end - first)) % len(self.forecasts)
            here = places[made] - first
            issued, (changes, scales) = slots[here], self._scales(forecasts[made], values[places[made]])
            self.forecasts[slots] = np.nan
            self.forecasts[issued[counted[made]]] = forecasts[made][counted[made]] + self.unasked
            self.changes[issued], self.scales[issued] = changes, scales
            scale[made] = scales * self._learn(values[first:end], age[first:end], slots)[here]
            shape[:, made] = self.shape[:, None, None]
        return Distribution(forecasts, scale, shape)

    def at_last_row(self, forecasts: Table) -> Distribution:
        """For other forecasts from the row that was taken last, such as those of plans."""
        scale = self._scales(forecasts, self.last)[1] * self.volatilities[self.row % len(self.forecasts)]
        return Distribution(forecasts, scale, self.shape[:, None, None])

    def amend(self, effect: Table) -> None:
        """Add to the remembered forecasts what they could not know: `effect`, on the next row and those after it."""
        horizon = len(self.steps)
        back, step = np.triu_indices(horizon)
        cells, added = ((self.row - back) % len(self.forecasts), step), effect[step - back]
        changes, unit = self.changes[cells], self.calibration.change[step]
        self.scales[cells] *= growth(changes + added, unit) / growth(changes, unit)
        self.changes[cells] += added
        self.forecasts[cells] += added

    def _scales(self, forecasts: Table, last: Table) -> tuple[Table, Table]:
        """The changes on which they rest, and the scales."""
        changes = forecasts - last[:, None]
        return changes, self.calibration.size * growth(changes, self.calibration.change)

    def _enter(self, block: int, run: int) -> None:
        if run != self.run:
            self.run, self.forecasts[:] = run, np.nan
        if block != self.block:
            full = self.sizes.open[1].max(axis=0) >= SETTINGS.fewest / self.stride
            self.block, (total, count) = block, self.sizes.move_on(full)
            prior = SETTINGS.size_prior + SETTINGS.size_filling * self.sizes.lacking * count
            self.size, counts = (total + prior) / (count + prior), self.counts.move_on(full)
            prior = SETTINGS.shape_prior + SETTINGS.shape_filling * self.counts.lacking * counts.sum(axis=0)
            self.shape = shape_of(counts + prior * self.calibration.shares)

    def _learn(self, values: Table, age: NDArray[np.integer], slots: Rows) -> Table:
        """Score the forecasts whose measurements arrive in these rows of one block, and give each row's volatility."""
        rows = self.row + 1 + np.arange(len(values))[:, None]
        sampled = np.where(np.isfinite(values), rows - age, -1)
        newest = np.maximum.accumulate(np.concatenate([self.newest[None], sampled]))
        self.row, self.newest = self.row + len(values), newest[-1]

        # A forecast of its own row is not scored there, since its volatility would rest on its own error.
        arrived = (sampled > newest[:-1]) & (age <= self.wait) & (age + self.steps[0] > 0)
        cells = (sampled % len(self.forecasts) * self.steps.size)[:, None] + self.back
        errors = np.where(arrived, values, np.nan)[:, None] - self.forecasts.take(cells, mode="wrap")
        errors = (errors / self.scales.take(cells, mode="wrap")).clip(-SETTINGS.largest, SETTINGS.largest)
        due = ~np.isnan(errors)
        errors = np.where(due, errors.astype(np.float32), 0)

        roots = np.stack([np.sqrt(abs(errors)), due], dtype=float)
        self.sizes.open += roots.sum(axis=1)
        self.volatilities[slots] = (self.size * self._recent(roots)[:, None]) ** 2
        self.counts.open += histogram(errors / self.volatilities.take(cells, mode="wrap"), due * self.weight)
        return self.volatilities[slots]

    def _recent(self, roots: Table) -> Table:
        """The recent errors (row, target) as a multiple of the window's. Where there were few, it is nearer to 1."""
        count = roots.shape[1]
        news = np.einsum("srht,ht->rst", roots, self.lead).reshape(count, -1)
        self.recent = self.kept[:, :count] * self.recent[:, -1:] + self.smoother[:, :count, :count] @ news
        total, weight = np.einsum("k,krst->srt", SETTINGS.shares, self.recent.reshape(-1, count, 2, roots.shape[-1]))
        return 1 - weight + total / (self.lead * self.size).sum(axis=0)
