"""Stress tests: forecast errors under dropout, noise and spikes in the inputs. The labels stay clean."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view

from stgraph.arrays import Table
from stgraph.data.cleaning import MAD_TO_DEVIATION
from stgraph.data.recording import Recording
from stgraph.data.windows import Windows, actuals
from stgraph.evaluation.error_sums import ErrorSums
from stgraph.evaluation.significance import origin_losses
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.intervals import within_valid
from stgraph.training.metrics import mean, relative_mae


@dataclass(frozen=True)
class StressSettings:
    origins: int = 500  # for each fault and level: enough to rank models
    most_readings: int = 10_000_000  # of a longer record only the end is used, since each fault copies it
    settling_rows: int = 1000  # at the start of that end, which lack history and are not scored
    spike_size: int = 6  # in the sensor's deviations: far outside its usual range
    hampel_rows: int = 21  # the Hampel filter's window, and its usual threshold
    hampel_deviations: float = 3
    rows_after_spike: int = 3  # in which the spike is among a forecast's latest inputs


STRESS = StressSettings()

# Each gives what to add to the inputs (row, sensor), in deviations; NaN loses the reading.
InputFault = Callable[[np.random.Generator, tuple[int, ...], float, int], Table]


def _dropout(rng: np.random.Generator, shape: tuple[int, ...], share: float, window: int) -> Table:
    """Sensors fall silent for a window at a time."""
    silent = rng.random((shape[0] // window + 1, shape[1])) < share
    return np.where(silent.repeat(window, axis=0)[: shape[0]], np.nan, 0)


def _noise(rng: np.random.Generator, shape: tuple[int, ...], size: float, window: int) -> Table:
    return size * rng.standard_normal(shape)


def _spikes(rng: np.random.Generator, shape: tuple[int, ...], share: float, window: int) -> Table:
    return (rng.random(shape) < share) * rng.choice([-1.0, 1.0], shape) * STRESS.spike_size


FAULTS: dict[str, tuple[InputFault, tuple[float, ...]]] = {
    "dropout": (_dropout, (0.05, 0.1, 0.25)),
    "noise": (_noise, (0.05, 0.1, 0.2)),
    "spikes": (_spikes, (0.005, 0.02, 0.05)),
}


def stress_curves(forecaster: Forecaster, recording: Recording, start: int, seed: int = 0) -> pd.DataFrame:
    """`fault,level,relative_mae,rmse` from row `start` on, relative to the clean last value.

    Every model meets the same faults. Controls are spared: they stand for plans, which no instrument has to measure.
    """
    plant, origins = recording.plant, recording.origins(start)
    if (skipped := origins[-1] - max(STRESS.most_readings // len(plant.sensors), 2 * STRESS.settling_rows)) > 0:
        recording, origins = recording[skipped:], origins[origins >= skipped + STRESS.settling_rows] - skipped
    origins = origins[:: -(-len(origins) // STRESS.origins)]
    clean, actual = forecaster.windows(recording), actuals(recording, origins)
    last = clean.last[origins, None]

    def errors(windows: Windows) -> tuple[float, float]:
        forecast = within_valid(forecaster.predict(windows, "recorded", origins), plant)
        return relative_mae(forecast, actual, last), float(np.sqrt(mean((forecast - actual) ** 2)))

    rows, unfaulted = [], errors(clean)
    for name, (fault, levels) in FAULTS.items():
        rows.append((name, 0.0, *unfaulted))
        for level in levels:
            added = fault(np.random.default_rng(seed), recording.values.shape, level, plant.window)
            added[:, [*forecaster.graph.controls, *forecaster.graph.categories]] = 0
            faulty = replace(recording, values=recording.values + added * forecaster.graph.scaler.spread)
            rows.append((name, level, *errors(forecaster.windows(faulty))))
    return pd.DataFrame(rows, columns=["fault", "level", "relative_mae", "rmse"])


def after_spikes(recording: Recording, sums: ErrorSums) -> tuple[float, int]:
    """The relative MAE of forecasts made just after a real spike in their target, and how many those are."""
    rows = np.maximum(sums.origins[:, None] - np.arange(STRESS.rows_after_spike), 0)
    targets = recording.plant.indices(recording.plant.targets)
    recent = np.column_stack([hampel_spikes(recording.values[:, n], rows.min())[rows].any(axis=1) for n in targets])
    count = np.count_nonzero(sums.by_origin["count"][recent])
    losses = origin_losses(sums.by_origin["recorded"] * recent, sums.by_origin["last"] * recent)
    return float(losses.mean()) if count else np.nan, int(count)


def hampel_spikes(column: Table, start: int = 0) -> np.ndarray:
    """The Hampel filter: readings from row `start` on that lie too many MADs from the median around them.

    This looks ahead: it may sort errors, but never clean inputs.
    """
    spikes, known = np.zeros(len(column), bool), np.flatnonzero(~np.isnan(column))
    width, middle = STRESS.hampel_rows, STRESS.hampel_rows // 2
    if len(known) >= width:
        first = known.searchsorted(start)
        around = sliding_window_view(np.pad(column[known], middle, "reflect"), width)[first:]
        distance = abs(around - np.sort(around)[:, [middle]])
        scale = MAD_TO_DEVIATION * np.sort(distance)[:, middle]
        spikes[known[first:]] = (distance[:, middle] > STRESS.hampel_deviations * scale) & (scale > 0)
    return spikes
