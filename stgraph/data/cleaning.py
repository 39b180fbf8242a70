"""Rules that keep doubtful readings from a model's inputs. Each looks only backwards, and never outside the run.

They are a causal Hampel filter, Tukey's fences, a rate-of-change limit, a frozen-value check and a moving average.
"""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy

from stgraph.arrays import Flags, Rows, Table, last_known_rows
from stgraph.data.recording import Recording
from stgraph.plant.fields import in_steps
from stgraph.plant.plant import Plant
from stgraph.plant.sensor import INPUT_RULES

RECENT = 7  # the readings that a new one is compared with; a new level is accepted once it is their median
MAD_TO_DEVIATION = 1.4826
NORMAL_90 = 1.645  # nine tenths of a normal distribution lie within this many deviations

Column = tuple[int, Table]


@dataclass(frozen=True, eq=False)
class _SampleSeries:
    """One sensor's samples, each once, in the order in which they became known."""

    values: Table
    sampled: Rows
    earlier: Rows  # how many came before each in its run
    cells: Rows  # the rows of the recording that hold a sample
    sample_in: Rows  # which sample each of those holds

    @classmethod
    def of(cls, recording: Recording, column: int) -> "_SampleSeries":
        values = recording.values[:, column]
        cells = np.flatnonzero(np.isfinite(values))
        sampled = cells - recording.age[cells, column]
        new = np.diff(sampled, prepend=sampled[:1] - 1) != 0
        run = recording.run[cells[new]]
        earlier = np.arange(len(run)) - last_known_rows(np.diff(run, prepend=-1) != 0)
        return cls(values[cells[new]], sampled[new], earlier, cells, new.cumsum() - 1)

    def deviation(self) -> Table:
        """How far each sample lies from the median of the recent ones; NaN until its run has had enough."""
        recent = np.roll(scipy.ndimage.median_filter(self.values, RECENT, origin=RECENT // 2, mode="nearest"), 1)
        return np.where(self.earlier >= RECENT, abs(self.values - recent), np.nan)


def fit_limits(training: Recording) -> Table:
    """For each sensor that needs them: its quartiles, and how far a reading usually lies from the recent ones."""
    limits = np.full((len(training.plant.sensors), 3), np.nan)
    for sensor, column in _ruled(training.plant):
        detail, series = training.plant.details[sensor], _SampleSeries.of(training, column)
        if detail.iqr and len(series.values):
            limits[column, :2] = np.quantile(series.values, [0.25, 0.75])
        if detail.hampel and ((deviation := series.deviation()) > 0).any():
            # A coarse sensor mostly repeats itself; one step of its resolution is no outlier.
            limits[column, 2] = max(np.nanquantile(deviation, 0.9) / NORMAL_90, deviation[deviation > 0].min())
    return limits


def cleaned_columns(recording: Recording, limits: Table, among: Container[int] | None = None) -> Iterator[Column]:
    """The columns of `values` that have rules, masked and smoothed, one at a time."""
    plant = recording.plant
    for sensor, column in _ruled(plant):
        if among is not None and column not in among:
            continue
        series = _SampleSeries.of(recording, column)
        kept, values = series.values.copy(), np.full(len(recording), np.nan)
        for _, rejected in _rejected_by_rule(plant, sensor, series, limits[column]):
            kept[rejected] = np.nan
        if (span := plant.details[sensor].smooth) is not None:
            kept = _smoothed(series, kept, in_steps(span, plant.step))
        values[series.cells] = kept[series.sample_in]
        yield column, values


def rejections(recording: Recording, limits: Table) -> Iterator[tuple[str, str, Rows]]:
    """Each sensor and rule, with the rows of the samples that it is the first to reject."""
    for sensor, column in _ruled(recording.plant):
        series = _SampleSeries.of(recording, column)
        counted = np.zeros(len(series.values), bool)
        for rule, rejected in _rejected_by_rule(recording.plant, sensor, series, limits[column]):
            yield sensor, rule, series.sampled[rejected & ~counted]
            counted |= rejected


@lru_cache(maxsize=4)
def _ruled(plant: Plant) -> list[tuple[str, int]]:
    """A category is flat and then jumps, which is just what the rules take for a fault."""
    return [
        (sensor, column)
        for sensor, column in plant.position.items()
        if any(getattr(plant.details[sensor], rule) for rule in INPUT_RULES) and sensor not in plant.categories
    ]


def _rejected_by_rule(plant: Plant, sensor: str, series: _SampleSeries, limits: Table) -> Iterator[tuple[str, Flags]]:
    detail, values = plant.details[sensor], series.values
    lower, upper, usual = limits
    if detail.frozen:
        changed = (np.diff(values, prepend=np.nan) != 0) | (series.earlier == 0)
        unchanged_for = series.sampled - series.sampled[last_known_rows(changed)]
        yield "frozen", unchanged_for >= in_steps(detail.frozen, plant.step)
    if detail.max_rate:
        yield "max_rate", _too_fast(series, detail.max_rate)
    if not (detail.iqr or detail.hampel):
        return
    deviation = series.deviation()
    if detail.iqr and upper > lower:
        # Beyond the fences but close to the recent readings is a new operating point, not a fault.
        margin = detail.iqr * (upper - lower)
        yield "iqr", ((values < lower - margin) | (values > upper + margin)) & (deviation > margin)
    if detail.hampel:
        rejected = deviation > detail.hampel * usual
        recent = values[np.flatnonzero(rejected)[:, None] - np.arange(1, RECENT + 1)]
        mad = np.median(abs(recent - np.median(recent, axis=1, keepdims=True)), axis=1)
        rejected[rejected] = deviation[rejected] > detail.hampel * MAD_TO_DEVIATION * mad
        yield "hampel", rejected


def _too_fast(series: _SampleSeries, rate: float) -> Flags:
    """Further than `rate` allows from both the sample before and the last accepted one.

    So neither the return from a spike nor a new level that lasts is refused. `monitor.rules` does this row by row.
    """
    values, sampled = series.values, series.sampled
    rejected = (abs(np.diff(values, prepend=np.nan)) > rate * np.diff(sampled, prepend=0)) & (series.earlier > 0)
    accepted = 0
    for place in np.flatnonzero(rejected).tolist():
        accepted = accepted if rejected[place - 1] else place - 1
        rejected[place] = abs(values[place] - values[accepted]) > rate * (sampled[place] - sampled[accepted])
    return rejected


def _smoothed(series: _SampleSeries, values: Table, steps: int) -> Table:
    """The mean of the run's accepted samples over the last `steps` rows.

    Summed window by window, since a running total would never recover from one reading of 1e30.
    """
    place = np.arange(len(values))
    first = np.maximum(np.searchsorted(series.sampled, series.sampled - steps, side="right"), place - series.earlier)
    accepted, bounds = np.isfinite(values), np.stack([first, place + 1], axis=1).ravel()
    total, count = (np.add.reduceat(np.append(part, 0.0), bounds)[::2] for part in (np.nan_to_num(values), accepted))
    return np.divide(total, count, out=np.full(len(values), np.nan), where=accepted)
