"""What is kept of one model's test forecasts, for one seed: its folds are pooled, and scored as one."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stgraph.data.recording import Table
from stgraph.evaluation.significance import origin_losses
from stgraph.evaluation.stress import after_spikes
from stgraph.evaluation.trials import Outcome
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.forecasts import Forecasts
from stgraph.training.metrics import mean, ratio, relative_mae, scores

EXCERPT_ORIGINS = 180


@dataclass(frozen=True, eq=False)
class Scorecard:
    forecasters: list[Forecaster]  # one a fold
    scores: dict[str, float]
    losses: dict[str, Table]  # per origin: by control mode, and those of the `last` value
    by_sensor: pd.DataFrame
    by_step: Table  # relative to the last value at that step
    excerpt: Forecasts
    stress: pd.DataFrame | None


def score(folds: list[Outcome]) -> Scorecard:
    recorded, held = (_joined([fold.forecasts[mode] for fold in folds]) for mode in ("recorded", "held"))
    error, held_error, last_error = (
        abs(f - recorded.actual) for f in (recorded.forecast, held.forecast, recorded.last)
    )
    covered, held_covered = (
        np.where(np.isnan(size), np.nan, size <= radius)
        for size, radius in ((error, recorded.radius), (held_error, held.radius))
    )
    members = [member for fold in folds for member in fold.forecaster.members]
    figures = _accuracy(recorded) | {
        "relative_mae_held": relative_mae(held.forecast, held.actual, held.last),
        "parameters": _learned_numbers(folds[-1].forecaster),
        "train_seconds": sum(member.seconds for member in members),
        "backtest_seconds": sum(fold.backtest_seconds for fold in folds),
        "coverage": float(mean(covered)),
        "coverage_held": float(mean(held_covered)),
        "hit_budget": any(member.hit_budget for member in members),
    }
    mae, held_mae, last_mae = (mean(size, (0, 1)) for size in (error, held_error, last_error))
    by_sensor = {
        "sensor": recorded.recording.plant.targets,
        "mae": mae,
        "last_mae": last_mae,
        "relative_mae": ratio(mae, last_mae),
        "relative_mae_held": ratio(held_mae, last_mae),
        "coverage": mean(covered, (0, 1)),
    }
    sizes = {"recorded": error, "held": held_error, "last": last_error}
    curves = [fold.stress for fold in folds if fold.stress is not None]
    if curves:
        figures["relative_mae_after_spikes"], figures["forecasts_after_spikes"] = after_spikes(recorded)
    return Scorecard(
        forecasters=[fold.forecaster for fold in folds],
        scores=figures,
        losses={name: origin_losses(size, last_error) for name, size in sizes.items()},
        by_sensor=pd.DataFrame(by_sensor),
        by_step=mean(ratio(mean(error, 0), mean(last_error, 0)), 1),
        excerpt=_joined([recorded[-EXCERPT_ORIGINS:]]),
        stress=pd.concat(curves) if curves else None,
    )


def _joined(parts: list[Forecasts]) -> Forecasts:
    """A copy, which keeps no larger array alive."""
    names = ("origins", "forecast", "actual", "last", "radius")
    return Forecasts(parts[-1].recording, *(np.concatenate([getattr(part, name) for part in parts]) for name in names))


def _accuracy(forecasts: Forecasts) -> dict[str, float]:
    """Where no target moves, or all are zero, some ratios are 0/0. An exact forecast then scores as exact."""
    figures = scores(forecasts.forecast, forecasts.actual, forecasts.last)
    if figures["mae"] == 0:
        return figures | {"mape": 0.0, "wape": 0.0, "r2": 1.0}
    return figures


def _learned_numbers(forecaster: Forecaster) -> int:
    used = (member for member, weights in zip(forecaster.members, forecaster.weights, strict=True) if weights.any())
    return sum(member.model.learned_numbers() for member in used)
