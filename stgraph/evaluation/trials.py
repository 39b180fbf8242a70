"""A benchmark's unit of work: one model, with one seed, on one fold."""

import time
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from stgraph.data.recording import Recording
from stgraph.evaluation.folds import Fold
from stgraph.evaluation.stress import stress_curves
from stgraph.forecasting.fitter import Fitter
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.forecasts import Forecasts, backtest
from stgraph.settings import Groups


@dataclass(frozen=True)
class Trial:
    model: str
    seed: int
    fold: Fold


@dataclass(frozen=True, eq=False)
class Outcome:
    forecaster: Forecaster
    forecasts: dict[str, Forecasts]  # by control mode
    backtest_seconds: float
    stress: pd.DataFrame | None


@dataclass(frozen=True, eq=False)
class Bench:
    """What trials have in common. They may run in any order, here or on a copy in another process.

    Those that share a bench or a `folder` fit a model that both need only once.
    """

    recording: Recording
    models: list[str]
    folds: list[Fold]
    seeds: int = 1
    overrides: Groups = field(default_factory=dict)
    stress: bool = False
    folder: Path | None = None
    _fitters: dict[Fold, Fitter] = field(default_factory=dict, init=False, repr=False)

    def fitter(self, fold: Fold) -> Fitter:
        if fold not in self._fitters:
            seen = self.recording[: fold.start]
            self._fitters[fold] = Fitter(seen, self.models, self.overrides, self.folder, fold.validation)
        return self._fitters[fold]

    def run(self, trial: Trial) -> Outcome:
        forecaster = self.fitter(trial.fold).fit(trial.model, trial.seed)
        rows, started = trial.fold.tested_rows(self.recording), time.perf_counter()
        recorded = backtest(forecaster, rows, trial.fold.start)
        seconds = time.perf_counter() - started
        planned = rows.plant.controls and any(member.model.uses_controls for member in forecaster.members)
        held = backtest(forecaster, rows, trial.fold.start, "held") if planned else recorded
        stress = stress_curves(forecaster, recorded, trial.seed) if self.stress else None
        return Outcome(forecaster, {"recorded": recorded, "held": held}, seconds, stress)
