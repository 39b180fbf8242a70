"""Accepting a stretch of operation as normal. It becomes one more mode, and nothing that was learned is refitted."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from stgraph.arrays import Table, forward_filled, stretches
from stgraph.data.batch import PlantGraph
from stgraph.data.ranges import Ranges, Signature
from stgraph.data.recording import Recording
from stgraph.errors import StgraphError
from stgraph.monitor import conditions
from stgraph.monitor.ewma import INNOVATION, VARIANCE, EwmaChart, Singles, deviations_of
from stgraph.monitor.normal_operation import SETTINGS as NORMAL
from stgraph.monitor.normal_operation import NormalOperation, errors_of, sample_of
from stgraph.monitor.settings import MonitorSettings


@dataclass(frozen=True)
class AcceptanceSettings:
    min_rows: int = 30
    share: float = 0.9  # of the rows that give the new mode's spread; the rest may be the change that led to it
    deviations: float = 1.4  # within which that share is brought. A Gaussian has it within 1.64, so this leaves room


SETTINGS = AcceptanceSettings()


def accept(graph: PlantGraph, normal: NormalOperation, recording: Recording) -> NormalOperation:
    """With a mode for each grade in these rows. Its limits are never narrower than those that training gave."""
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
        for grade in np.flatnonzero(np.bincount(grades) >= SETTINGS.min_rows):
            own = errors[grades == grade].astype(np.float32)
            mean, key = np.nanmedian(own, axis=0), np.where(keyed, values[np.argmax(grades == grade)], np.nan)
            spread = np.fmax(least, _spread((own - mean) / normal.noise.astype(np.float32), normal.scales))
            modes = modes.with_mode(key, mean, spread, sample.values.T[grades == grade], True)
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


def _spread(signals: Singles, scales: Table) -> Table:
    """By what each signal must be divided for its chart to be as calm as in training."""
    sizes = abs(deviations_of(EwmaChart(scales).smooth(signals), scales))[:, :VARIANCE]
    spread = np.quantile(sizes, SETTINGS.share, axis=0) / SETTINGS.deviations
    scatter = np.nanquantile(abs(signals[:, INNOVATION]), SETTINGS.share, axis=0) / SETTINGS.deviations
    spread[INNOVATION] = np.fmax(spread[INNOVATION], scatter)
    return spread.astype(float)
