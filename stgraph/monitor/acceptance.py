"""Accepting a stretch of operation as normal. Each of its levels becomes a mode, and nothing is refitted."""

import warnings
from dataclasses import dataclass, replace
from itertools import compress, repeat

import numpy as np

from stgraph.arrays import Rows, Table, forward_filled, stretches
from stgraph.data.batch import PlantGraph
from stgraph.data.ranges import Ranges, Signature
from stgraph.data.recording import Recording
from stgraph.errors import StgraphError
from stgraph.monitor import conditions
from stgraph.monitor.ewma import INNOVATION, RESIDUAL, VARIANCE, EwmaChart, Singles, deviations_of
from stgraph.monitor.modes import Modes
from stgraph.monitor.normal_operation import SETTINGS as NORMAL
from stgraph.monitor.normal_operation import NormalOperation, errors_of, sample_of
from stgraph.monitor.settings import MonitorSettings


@dataclass(frozen=True)
class AcceptanceSettings:
    min_rows: int = 30
    share: float = 0.9  # of the rows that give the new mode's spread; the rest may be the change that led to it
    deviations: float = 1.4  # within which that share is brought. A Gaussian has it within 1.64, so this leaves room
    # One mode over several levels would be so wide as to excuse any fault between and around them.
    wide: float = 2  # rows are split by a signal whose chart varies by so many deviations,
    explained: float = 0.8  # if two levels explain this share of its variance; of a ramp's, they explain 0.75
    splits: int = 3  # one after another


SETTINGS = AcceptanceSettings()


def accept(graph: PlantGraph, normal: NormalOperation, recording: Recording) -> NormalOperation:
    """With a mode for each grade and level in these rows. Its limits are never narrower than training's."""
    plant, running = graph.plant, np.flatnonzero(recording.mask.any(axis=1))
    if len(running) < SETTINGS.min_rows:
        raise StgraphError(f"accepting takes at least {SETTINGS.min_rows} rows of a running plant, not {len(running)}")
    rows, modes, usual = stretches(running, NORMAL.fitted_rows, NORMAL.stretch), normal.modes, normal.usual
    values = forward_filled(recording.values[rows])
    for column in plant.indices(list(plant.categories)):
        if usual.lost_after[column] == conditions.SETTINGS.lost:  # blanks are not usual
            values[np.isnan(recording.values[rows, column]), column] = conditions.UNKNOWN
    unseen = np.isfinite(values) & (values[:, None] != usual.categories).all(axis=1)
    keyed = modes.keyed | unseen.any(axis=0) & np.isfinite(usual.categories).any(axis=0)
    grades = np.unique(np.nan_to_num(values[:, keyed], nan=np.inf), axis=0, return_inverse=True)[1]
    trained = modes.spread[1:][~modes.accepted[1:]]
    least = trained.max(axis=0) if len(trained) else modes.spread[0]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # sensors with no readings
        sample, readings = sample_of(recording, graph, rows)
        seen = np.where(normal.spread > 0, [np.nanmin(readings, axis=1), np.nanmax(readings, axis=1)], 0)
        extremes = np.stack([np.fmin(normal.extremes[0], seen[0]), np.fmax(normal.extremes[1], seen[1])])
        errors = errors_of(sample, normal.residuals(normal.limit(MonitorSettings.false_alarms)), extremes)
        signals = errors / normal.noise.astype(np.float32)
        for grade in np.flatnonzero(np.bincount(grades) >= SETTINGS.min_rows):
            key = np.where(keyed, values[np.argmax(grades == grade)], np.nan)
            parts = _by_level(signals, np.flatnonzero(grades == grade), normal.scales, SETTINGS.splits)
            means = [_mean(signals[part], normal.scales) for part in parts]
            new = [not _is_known(mean, key, normal.modes, normal.noise) for mean in means]
            for part, mean in compress(zip(parts, means, strict=True), new if any(new) else repeat(True)):
                spread = np.fmax(least, _spread(signals[part] - mean, normal.scales))
                modes = modes.with_mode(key, mean * normal.noise, spread, sample.values.T[part], True)
    if len(modes) == len(normal.modes):
        raise StgraphError(f"accepting takes at least {SETTINGS.min_rows} rows of one grade, and these have fewer")
    kept = values[np.bincount(grades)[grades] >= SETTINGS.min_rows]
    return replace(
        normal,
        modes=replace(modes, settling=np.maximum(modes.settling, plant.window + plant.horizon)),
        extremes=extremes,
        ranges=with_readings(normal.ranges, kept),
        usual=usual.with_categories(plant, kept) if len(usual.categories) else usual,
    )


def with_readings(ranges: Ranges, values: Table) -> Ranges:
    """Widened to hold these, but for codes and for the few at either end that may be glitches."""
    values = np.where(ranges.classify(values, slice(None)) == Signature.CODE, np.nan, values)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        low, high = np.where(np.isnan(ranges.low), np.nan, np.nanquantile(values, [0.01, 0.99], axis=0))
    return replace(ranges, low=np.fmin(ranges.low, low), high=np.fmax(ranges.high, high))


def _by_level(signals: Singles, rows: Rows, scales: Table, splits: int) -> list[Rows]:
    """These rows, split wherever a signal lies at two separate levels, at the threshold of Otsu (1979)."""
    if not splits or len(rows) < 2 * SETTINGS.min_rows:
        return [rows]
    own = np.nan_to_num(forward_filled((signals[rows] - np.nanmedian(signals[rows], axis=0)).reshape(len(rows), -1)))
    charts = deviations_of(EwmaChart(scales).smooth(own.reshape(len(rows), *signals.shape[1:])), scales)
    widths, below = charts[:, :VARIANCE].std(axis=0).ravel(), np.arange(1, len(rows))
    for signal in own.T[np.argsort(-widths)[: (widths > SETTINGS.wide).sum()]].astype(float):
        ordered = np.sort(signal)
        between = (ordered - signal.mean()).cumsum()[:-1] ** 2 / (below * below[::-1])
        low = signal <= ordered[between.argmax()]
        if between.max() > SETTINGS.explained * signal.var() and min(low.sum(), (~low).sum()) >= SETTINGS.min_rows:
            return [part for side in (low, ~low) for part in _by_level(signals, rows[side], scales, splits - 1)]
    return [rows]


def _mean(signals: Singles, scales: Table) -> Singles:
    """The median, or zero where that is within a chart's deviation: a slow sensor may lie there by chance."""
    median = np.nanmedian(signals, axis=0)
    return np.where((abs(median) < scales[:VARIANCE]) & (abs(median) < 1), 0, median)


def _is_known(mean: Singles, key: Table, modes: Modes, noise: Table) -> bool:
    """Whether the model has a mode of this grade within about a deviation of these signals."""
    alike = (np.nan_to_num(modes.keys, nan=np.inf) == np.nan_to_num(key, nan=np.inf)).all(axis=1)
    apart = abs(mean - modes.mean / noise) / modes.spread > SETTINGS.deviations
    return bool((alike & ~apart[:, RESIDUAL:].any(axis=(1, 2))).any())


def _spread(signals: Singles, scales: Table) -> Table:
    """By what each signal must be divided for its chart to be as calm as in training."""
    sizes = abs(deviations_of(EwmaChart(scales).smooth(signals), scales))[:, :VARIANCE]
    spread = np.quantile(sizes, SETTINGS.share, axis=0) / SETTINGS.deviations
    scatter = np.nanquantile(abs(signals[:, INNOVATION]), SETTINGS.share, axis=0) / SETTINGS.deviations
    spread[INNOVATION] = np.fmax(spread[INNOVATION], scatter)
    return spread.astype(float)
