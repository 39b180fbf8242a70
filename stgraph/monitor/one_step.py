"""Sparse ARX estimates of every sensor's present reading, cheap enough to fit beside any model.

The one-step prediction reads the sensor's own past and the other sensors. The cross-sensor estimate reads only the
others, so it does not follow its sensor's drift. Each has a robust form, which one bad input cannot throw.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stgraph.arrays import Rows, Table
from stgraph.data.batch import PlantGraph
from stgraph.identification.arx import ArxRegression, ArxSettings, Signals, SparseArx, Term, lagged, regressors
from stgraph.identification.links import near_links
from stgraph.linear.gram import best_leading_fit, block_slices
from stgraph.linear.robust import huber_weights
from stgraph.plant.plant import Plant


@dataclass(frozen=True, kw_only=True)
class OneStepSettings(ArxSettings):
    own_lags: tuple[int, ...] = (1, 2, 3, 4, 6, 9, 14)
    max_terms: int = 16
    chi_square: float = 12  # lenient, since held-out blocks then drop the terms that do not help
    blocks: int = 6
    min_rows: int = 30
    correlated: int = 6  # candidate inputs: so many by their levels, and so many by their steps
    correlated_lags: tuple[int, ...] = (0, 1, 2)
    linked: int = 6  # and so many by the strongest links
    link_shifts: tuple[int, ...] = (-1, 0, 1, 3)  # around a link's lag, which is rough
    spike: float = 5  # in deviations of a sensor's steps; rows with larger ones count for less
    # A sensor is non-stationary if much of its variance lies between stretches of rows, and little from row to row.
    stretches: int = 8
    between_stretches: float = 0.3
    between_rows: float = 0.25


SETTINGS = OneStepSettings()


class Kind(NamedTuple):
    own_past: bool
    input_noise: float  # it is fitted as if the other sensors had noise of this deviation, which is a ridge penalty


KINDS = {
    "one_step": Kind(True, 0.0),
    "cross_sensor": Kind(False, 0.0),
    "robust_one_step": Kind(True, 0.1),
    "robust_cross_sensor": Kind(False, 0.2),
}


@dataclass(frozen=True, eq=False)
class NormalRows:
    """Training rows in standard units, as (sensor, row)."""

    values: Signals
    fresh: NDArray[np.bool_]
    run_start: Rows

    @cached_property
    def steps(self) -> Signals:
        return np.diff(self.values)

    @cached_property
    def non_stationary(self) -> NDArray[np.bool_]:
        return non_stationary(self.values)

    @cached_property
    def correlated(self) -> tuple[Rows, Table]:
        """For each sensor, those whose steps correlate most with its own, and the correlations."""
        return _most_correlated(self.steps)


def non_stationary(values: Signals) -> NDArray[np.bool_]:
    """Sensors too slow for these rows to show their range, so their levels teach nothing."""
    stretches = np.array_split(values, min(SETTINGS.stretches, values.shape[1]), axis=1)
    between = np.stack([stretch.mean(axis=1) for stretch in stretches]).var(axis=0)
    variance, noise = values.var(axis=1), np.diff(values).var(axis=1) / 2
    return (between > SETTINGS.between_stretches * variance) & (noise < SETTINGS.between_rows * variance)


def fit_regressions(normal: NormalRows, graph: PlantGraph) -> tuple[dict[str, SparseArx], dict[str, Signals]]:
    """A model of each kind, and its residuals (sensor, row) on rows that it was not fitted to."""
    values, run_start, (count, length) = normal.values, normal.run_start, normal.values.shape
    models = {name: SparseArx.zeros(count, 2 * SETTINGS.max_terms + 1) for name in KINDS}
    residuals = {name: np.full((count, length), np.nan, np.float32) for name in KINDS}
    usable = normal.fresh & (np.arange(length) > run_start)
    for sensor, inputs in enumerate(_candidates(normal, graph)):
        rows = np.flatnonzero(usable[sensor])
        if len(rows) < SETTINGS.min_rows or not values[sensor].any():
            continue
        columns = regressors(values, run_start, rows, sensor, SETTINGS, lagged(values, run_start, rows, inputs))
        steps = columns[-1] - columns[1]
        scale = huber_weights(abs(steps), max(SETTINGS.spike * steps.std(), 1e-9))
        regression = ArxRegression.of(SETTINGS, columns, scale)
        terms = [(sensor, lag) for lag in SETTINGS.own_lags] + inputs
        sources = np.array([source for source, _ in terms])
        fits = np.stack([_fit(regression, sources, kind, normal.non_stationary) for kind in KINDS.values()])
        folds = enumerate(block_slices(len(rows), SETTINGS.blocks), 1)
        held_out = np.hstack([fits[:, fold] @ columns[:-1, block] for fold, block in folds])
        for name, weights, estimate in zip(KINDS, fits[:, 0], held_out, strict=True):
            models[name].assign(sensor, terms, weights)
            residuals[name][sensor, rows] = columns[-1] - estimate
    return models, residuals


def computed(plant: Plant) -> list[str]:
    """The sensors that are calculated from others, and so repeat their faults."""
    return [sensor for sensor, formula in plant.derived.items() if not formula.latest]


def _fit(regression: ArxRegression, sources: Rows, kind: Kind, non_stationary: NDArray[np.bool_]) -> Table:
    """Weights for [constant, terms]: a row for the fit to all blocks, then one for the fit to all but each."""
    noise = np.diag([0, *(sources != sources[0]), 0]) * kind.input_noise**2 * regression.rows / SETTINGS.blocks
    basis = _differencing(sources, non_stationary & kind.own_past)
    regression = replace(regression, blocks=basis @ (regression.blocks + noise) @ basis.T)
    taken = [0, *regression.select(given=[0], barred=[] if kind.own_past else regression.own[1:])]
    return (best_leading_fit(regression.blocks, taken) @ basis[taken] - basis[-1])[:, :-1]


def _differencing(sources: Rows, non_stationary: NDArray[np.bool_]) -> Table:
    """A change of basis for [constant, terms, output] that leaves only the changes of non-stationary sensors."""
    sources = np.append(sources, sources[0])
    basis = np.eye(len(sources) + 1)
    for place in np.flatnonzero(non_stationary[sources]):
        basis[1 + place, 1 + np.argmax(sources == sources[place])] -= 1
    return basis


def _candidates(normal: NormalRows, graph: PlantGraph) -> list[list[Term]]:
    """Each sensor's candidate inputs: the sensors linked to it, and those correlated with it."""
    correlated = np.hstack([_most_correlated(normal.values)[0], normal.correlated[0]]).tolist()
    linked: list[list[tuple[float, int, int]]] = [[] for _ in correlated]
    for link, source, target, lag in near_links(graph):
        linked[target].append((link.strength, source, lag))
    candidates, barred = [], set(graph.plant.indices(computed(graph.plant)))
    for links, others in zip(linked, correlated, strict=True):
        strongest = sorted(links, reverse=True)[: SETTINGS.linked]
        terms = [(source, max(lag + shift, 0)) for _, source, lag in strongest for shift in SETTINGS.link_shifts]
        terms += [(other, lag) for other in others for lag in SETTINGS.correlated_lags]
        candidates.append([term for term in dict.fromkeys(terms) if term[0] not in barred])
    return candidates


def _most_correlated(signals: Signals) -> tuple[Rows, Table]:
    centred = signals - signals.mean(axis=1, keepdims=True)
    limit = SETTINGS.spike * centred.std(axis=1, keepdims=True)
    centred = centred.clip(-limit, limit)
    centred /= np.linalg.norm(centred, axis=1, keepdims=True).clip(1e-12)
    correlation, count = centred @ centred.T, min(SETTINGS.correlated, len(signals) - 1)
    nearest = np.argsort(2 * np.eye(len(signals)) - abs(correlation), axis=1)[:, :count]
    return nearest, np.take_along_axis(correlation, nearest, axis=1).astype(float)
