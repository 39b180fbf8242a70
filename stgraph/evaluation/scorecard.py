"""Scoring one model's test forecasts, for one seed. Its folds are pooled, and scored as one."""

import time
from dataclasses import dataclass

import pandas as pd

from stgraph.arrays import Table
from stgraph.data.recording import Recording
from stgraph.evaluation.error_sums import ErrorSums
from stgraph.evaluation.folds import Fold, by_time
from stgraph.evaluation.significance import origin_losses
from stgraph.evaluation.stress import after_spikes, stress_curves
from stgraph.forecasting.fleet import at_one_level
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.forecasts import backtest_pieces
from stgraph.plant.plant import MACHINE
from stgraph.training.metrics import mean, ratio

MODES = ("recorded", "held", "planned")  # what a forecast is told of the controls; the first ranks the models


@dataclass(frozen=True, eq=False)
class Scorecard:
    forecasters: list[Forecaster]  # one a fold
    scores: dict[str, float]
    losses: dict[str, Table]  # per origin: by control mode, and those of the `last` value
    last_errors: Table  # the summed errors of each target's last value, to which the losses are relative
    by_sensor: pd.DataFrame
    by_step: Table  # relative to the last value at that step
    stress: pd.DataFrame | None
    by_machine: pd.DataFrame | None = None


def score(
    forecasters: list[Forecaster],
    recording: Recording,
    folds: list[Fold],
    stress_seed: int | None,
    last_errors: Table | None = None,
) -> Scorecard:
    """Backtest each fold's forecaster on that fold. With a `stress_seed`, also with faults in its inputs.

    With `last_errors`, from another scorecard of these rows, the losses are on that one's scale.
    """
    parts, curves, seconds = [], [], 0.0
    for forecaster, fold in zip(forecasters, folds, strict=True):
        rows = recording if recording.machines else fold.tested_rows(recording)
        told = rows.plant.controls and any(member.model.uses_controls for member in forecaster.members)
        others = {
            mode: backtest_pieces(forecaster, rows, fold.start, mode, stop=fold.stop) for mode in MODES[1:] if told
        }
        started = time.perf_counter()
        for piece in backtest_pieces(forecaster, rows, fold.start, stop=fold.stop):
            seconds += time.perf_counter() - started
            parts.append(ErrorSums.of(piece, {mode: next(others[mode]) if told else piece for mode in MODES[1:]}))
            started = time.perf_counter()
        if stress_seed is not None:
            tested = at_one_level(forecaster, fold.tested_rows(recording))
            curves.append(stress_curves(forecaster, tested, fold.start, stress_seed))

    sums, members = ErrorSums.pooled(parts), [member for each in forecasters for member in each.members]
    last_errors = sums.by_target("last") if last_errors is None else last_errors
    losses = {name: origin_losses(sums.by_origin[name], last_errors[None]) for name in (*MODES, "last")}
    losses = {name: by_time(each, recording, sums.origins) for name, each in losses.items()}
    figures = sums.accuracy() | {
        "relative_mae": float(losses["recorded"].mean()),
        "relative_mae_held": float(losses["held"].mean()),
        "parameters": _learned_numbers(forecasters[-1]),
        "train_seconds": sum(member.seconds for member in members),
        "backtest_seconds": seconds,
        "coverage": sums.average("covered"),
        "coverage_held": sums.average("covered_held"),
        "hit_budget": any(member.hit_budget for member in members),
        "relative_mae_planned": float(losses["planned"].mean()),
        "coverage_planned": sums.average("covered_planned"),
    }
    ratios = {
        "mae": ("recorded", "count"),
        "last_mae": ("last", "count"),
        "relative_mae": ("recorded", "last"),
        "relative_mae_held": ("held", "last"),
        "coverage": ("covered", "count"),
        "relative_mae_planned": ("planned", "last"),
    }
    by_sensor = {column: ratio(*map(sums.by_target, names)) for column, names in ratios.items()}
    if curves:
        figures["relative_mae_after_spikes"], figures["forecasts_after_spikes"] = after_spikes(rows, sums)
    table = pd.DataFrame({"sensor": recording.plant.targets} | by_sensor)
    by_step = mean(ratio(sums.by_step["recorded"], sums.by_step["last"]), 1)
    stress = pd.concat(curves) if curves else None
    return Scorecard(forecasters, figures, losses, last_errors, table, by_step, stress, _by_machine(recording, sums))


def _by_machine(recording: Recording, sums: ErrorSums) -> pd.DataFrame | None:
    if recording.machine is None:
        return None
    machines = pd.Index(recording.machine[sums.origins], name=MACHINE).astype(str)
    totals = {
        name: pd.DataFrame(sums.by_origin[name], machines).groupby(level=0, sort=False).sum()
        for name in ("count", "last", "recorded")
    }
    relative = (totals["recorded"] / totals["last"].where(totals["last"] > 0)).mean(axis=1)
    return pd.DataFrame({"forecasts": totals["count"].sum(axis=1), "relative_mae": relative}).reset_index()


def _learned_numbers(forecaster: Forecaster) -> int:
    used = (member for member, weights in zip(forecaster.members, forecaster.weights, strict=True) if weights.any())
    return sum(member.model.learned_numbers() for member in used)
