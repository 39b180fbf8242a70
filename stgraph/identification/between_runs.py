"""The gains of controls that are set once for each run, as by a recipe or in a designed trial."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stgraph.arrays import Table
from stgraph.data.batch import PlantGraph
from stgraph.data.recording import Recording
from stgraph.identification.declared import declared_lags, declared_sign
from stgraph.identification.response import IDENTIFIED, Response, Z
from stgraph.identification.transfer_function import TransferFunction


@dataclass(frozen=True)
class BetweenRunSettings:
    spare_runs: int = 10  # beyond one for each regressor
    clear: float = 5.0  # z-score


SETTINGS = BetweenRunSettings()


def between_runs(recording: Recording, graph: PlantGraph, controls: list[str]) -> list[Response]:
    """Regresses where each target settled in each run on where all controls stood.

    Whoever chose a run's setting may have known something that was not logged, and no order in time can show that. So
    a gain counts only where the plant file declares its sign and the data agree. Its dynamics are the declared lag.
    """
    plant, late = recording.plant, 2 * np.arange(len(recording)) >= recording.run_start + recording.run_end
    inputs = [name for name in plant.controls if name not in plant.derived]
    if not controls or not any(link.sign for link in plant.links):
        return []
    names = inputs + plant.targets
    settled = pd.DataFrame(recording.values[:, plant.indices(names)][late], columns=names)
    settled = settled.groupby(recording.run[late]).median().dropna(subset=controls)
    # Runs that follow each other with the same settings are one trial.
    settled = settled.groupby(settled[controls].diff().ne(0).any(axis=1).cumsum()).mean()
    inputs = [name for name in inputs if settled[name].std() > 0]
    found = []
    for target in plant.targets:
        trials = settled[[*inputs, target]].dropna()
        if len(trials) < len(inputs) + SETTINGS.spare_runs:
            continue
        for control, gain, error in zip(
            inputs, *_regression(trials[inputs].to_numpy(), trials[target].to_numpy()), strict=True
        ):
            if control in controls and gain * declared_sign(graph, control, target) > SETTINGS.clear * error:
                lag = max(1.0, declared_lags(graph, control)[target])
                paths, errors = [TransferFunction(gain, lag / 2, lag)], [(0, abs(gain)), (5 * lag, error)]
                numbers = gain, gain - Z * error, gain + Z * error, lag / 2, 3.5 * lag
                found.append(Response(control, target, IDENTIFIED, *numbers, untimed=True, paths=paths, errors=errors))
    return found


def _regression(settings: Table, outcomes: Table) -> tuple[list[float], list[float]]:
    """Gains beside a trend, and their standard errors: the larger of the classical ones and HC3."""
    spread = settings.std(axis=0) + 1e-300
    regressors = np.column_stack(
        [(settings - settings.mean(axis=0)) / spread, np.vander(np.linspace(-1, 1, len(settings)), 2)]
    )
    # So slight a ridge leaves a control that goes with another a vast error, where a pseudo-inverse would hide that.
    covariance = np.linalg.inv(regressors.T @ regressors + 1e-9 * np.eye(regressors.shape[1]))
    influence = covariance @ regressors.T
    gains, leverage = influence @ outcomes, np.einsum("ij,ji->i", regressors, influence)
    left_out = (outcomes - regressors @ gains) / (1 - leverage).clip(0.01)
    errors = np.sqrt(
        np.maximum(influence**2 @ left_out**2, covariance.diagonal() * (left_out.var() + 1e-6 * outcomes.var()))
    )
    return (gains[:-2] / spread).tolist(), (errors[:-2] / spread).tolist()
