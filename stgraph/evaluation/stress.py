"""How forecasts suffer when the inputs do. What they are scored against stays clean."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from stgraph.data.cleaning import MAD_TO_DEVIATION
from stgraph.data.recording import Table
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.forecasts import Forecasts
from stgraph.training.metrics import mean, relative_mae

ORIGINS = 500
SPIKE_SIZE = 6  # in the sensor's deviations
HAMPEL_ROWS, HAMPEL_DEVIATIONS = 21, 3
ROWS_AFTER_SPIKE = 3

# Each gives what to add to the inputs (row, sensor), in deviations; NaN loses the reading.
Fault = Callable[[np.random.Generator, tuple[int, ...], float, int], Table]


def _dropout(rng: np.random.Generator, shape: tuple[int, ...], share: float, window: int) -> Table:
    """Sensors fall silent for a window at a time."""
    silent = rng.random((shape[0] // window + 1, shape[1])) < share
    return np.where(silent.repeat(window, axis=0)[: shape[0]], np.nan, 0)


def _noise(rng: np.random.Generator, shape: tuple[int, ...], size: float, window: int) -> Table:
    return size * rng.standard_normal(shape)


def _spikes(rng: np.random.Generator, shape: tuple[int, ...], share: float, window: int) -> Table:
    return (rng.random(shape) < share) * rng.choice([-SPIKE_SIZE, SPIKE_SIZE], shape).astype(float)


FAULTS: dict[str, tuple[Fault, tuple[float, ...]]] = {
    "dropout": (_dropout, (0.05, 0.1, 0.25)),
    "noise": (_noise, (0.05, 0.1, 0.2)),
    "spikes": (_spikes, (0.005, 0.02, 0.05)),
}


def stress_curves(forecaster: Forecaster, clean: Forecasts, seed: int = 0) -> pd.DataFrame:
    """`fault,level,relative_mae,rmse`, relative to the clean last value. Every model meets the same faults.

    Controls are spared: they stand for plans, which no instrument has to measure.
    """
    clean = clean[:: -(-len(clean.origins) // ORIGINS)]
    recording, origins, spread = clean.recording, clean.origins, forecaster.graph.scaler.spread
    rows = []
    for name, (fault, levels) in FAULTS.items():
        for level in (0.0, *levels):
            forecast = clean.forecast
            if level:
                harm = fault(np.random.default_rng(seed), recording.values.shape, level, recording.plant.window)
                harm[:, forecaster.graph.controls] = 0
                harmed = replace(recording, values=recording.values + harm * spread)
                forecast = forecaster.predict_at(forecaster.windows(harmed), origins)
            rmse = np.sqrt(mean((forecast - clean.actual) ** 2))
            rows.append((name, level, relative_mae(forecast, clean.actual, clean.last), rmse))
    return pd.DataFrame(rows, columns=["fault", "level", "relative_mae", "rmse"])


def after_spikes(forecasts: Forecasts) -> tuple[float, int]:
    """The relative MAE of forecasts made just after a real spike in their target, and how many those are."""
    recording = forecasts.recording
    readings = recording.values[:, recording.plant.indices(recording.plant.targets)]
    spikes = np.column_stack([hampel_spikes(column) for column in readings.T])
    recent = spikes[np.maximum(forecasts.origins[:, None] - np.arange(ROWS_AFTER_SPIKE), 0)].any(axis=1)
    actual = np.where(recent[:, None], forecasts.actual, np.nan)
    count = int(np.isfinite(actual).any(axis=1).sum())
    return relative_mae(forecasts.forecast, actual, forecasts.last) if count else np.nan, count


def hampel_spikes(column: Table) -> np.ndarray:
    """Readings far from the median around them. This looks ahead: it may sort errors, but never clean inputs."""
    spikes, readings = np.zeros(len(column), bool), column[~np.isnan(column)]
    if len(readings) >= HAMPEL_ROWS:
        around = np.lib.stride_tricks.sliding_window_view(np.pad(readings, HAMPEL_ROWS // 2, "reflect"), HAMPEL_ROWS)
        distance = abs(around - np.median(around, axis=1, keepdims=True))
        scale = MAD_TO_DEVIATION * np.median(distance, axis=1)
        spikes[~np.isnan(column)] = (distance[:, HAMPEL_ROWS // 2] > HAMPEL_DEVIATIONS * scale) & (scale > 0)
    return spikes
