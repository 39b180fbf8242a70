"""The states that each mode or grade takes, and the gains that change with it."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from stgraph.arrays import Rows, Table, forward_filled
from stgraph.data.recording import Recording
from stgraph.data.scaler import Scaler


@dataclass(frozen=True)
class CategorySettings:
    planned_states: int = 32  # the commonest that are told apart, of a category whose future is given
    other_states: int = 8  # and of any other, which is often a batch number or an operator's name
    # The search for interactions, whose work is the product of these four.
    rows: int = 3000
    targets: int = 8
    states: int = 32
    sources: int = 12
    lags: tuple[int, ...] = (0, 1, 2, 3, 5, 9, 17, 33)  # the ends of the spans over which a past is averaged
    blocks: int = 10  # in time, every second of which is held out
    least_gain: float = 0.03  # of the held-out error; drift and nonlinearity give less by chance
    most_interactions: int = 6


SETTINGS = CategorySettings()


def codes_in(recording: Recording) -> dict[int, list[float]]:
    """By column, the commonest first. A tag that also has many numbers of its own, beside `off`, is no category."""
    plant, found = recording.plant, {}
    for name, words in plant.categories.items():
        readings = recording.values[:, plant.position[name]]
        codes, counts = np.unique(readings[np.isfinite(readings)], return_counts=True)
        most = SETTINGS.planned_states if name in (*plant.controls, *plant.known) else SETTINGS.other_states
        if len(codes) > 1 and np.count_nonzero(~np.isin(codes, list(words))) <= SETTINGS.other_states:
            found[plant.position[name]] = codes[np.argsort(-counts, kind="stable")[:most]].tolist()
    return found


def find_interactions(recording: Recording, scaler: Scaler, codes: dict[int, list[float]]) -> list[tuple[int, int]]:
    """Forward selection of pairs (category, source), for an ARX model of the targets.

    A pair adds the source's past times each state's indicator, and must lower the error on held-out blocks.
    """
    plant = recording.plant
    ranked = plant.indices(list(dict.fromkeys([*plant.controls, *plant.known, *plant.sensors])))
    ranked = [n for n in ranked if scaler.spread[n] and plant.roles.get(plant.sensors[n]) != "target"]
    sources, categories = [n for n in ranked if n not in codes][: SETTINGS.sources], [n for n in ranked if n in codes]
    categories = list(np.compress(np.cumsum([len(codes[n]) for n in categories]) <= SETTINGS.states, categories))
    if not (sources and categories):
        return []
    lags = [lag for lag in SETTINGS.lags if lag <= max(plant.window + 1, 3)]
    rows = np.flatnonzero((np.arange(len(recording)) - recording.run_start >= lags[-1]) & ~recording.stopped)
    rows = rows[:: len(rows) // SETTINGS.rows + 1]
    targets = plant.indices(plant.targets)[:: len(plant.targets) // SETTINGS.targets + 1]
    numbers = np.nan_to_num(forward_filled(scaler.inputs(recording)[:, targets + sources]))
    outputs, inputs = numbers[:, : len(targets)], dict(zip(sources, numbers.T[len(targets) :, :, None], strict=True))
    states = {int(n): forward_filled(recording.values[:, [n]]) == codes[n][1:] for n in categories}
    given = (
        lagged_means(np.hstack([*inputs.values(), *states.values()]), rows, lags),
        lagged_means(outputs, rows, lags[1:]),
    )
    design = np.hstack([np.ones((len(rows), 1)), *given])
    pairs = {(n, source): lagged_means(states[n] * inputs[source], rows, lags) for n in states for source in sources}

    found: list[tuple[int, int]] = []
    while pairs and len(found) < SETTINGS.most_interactions and len(rows) > 2 * design.shape[1]:
        basis = np.linalg.qr(design)[0]
        errors = outputs[rows] - basis @ (basis.T @ outputs[rows])
        gains = {pair: _held_out_gain(each - basis @ (basis.T @ each), errors) for pair, each in pairs.items()}
        if gains[best := max(gains, key=gains.__getitem__)] < SETTINGS.least_gain:
            break
        found.append(best)
        design = np.hstack([design, pairs.pop(best)])
    return found


def lagged_means(series: Table, rows: Rows, lags: list[int]) -> Table:
    """Each column's means between these lags."""
    total = np.vstack([np.zeros(series.shape[1]), series.cumsum(axis=0, dtype=float)])
    return np.hstack([(total[rows + 1 - near] - total[rows + 1 - far]) / (far - near) for near, far in pairwise(lags)])


def _held_out_gain(features: Table, errors: Table) -> float:
    """The largest share of a target's absolute error that is removed in both halves, by a fit to the other."""
    even, gains = np.arange(len(errors)) * SETTINGS.blocks // len(errors) % 2 == 0, []
    for half in (even, ~even):
        gram = features[~half].T @ features[~half] + np.eye(features.shape[1])  # a prior that is worth one row
        left = errors[half] - features[half] @ np.linalg.solve(gram, features[~half].T @ errors[~half])
        gains.append(1 - (abs(left).mean(axis=0) + 1e-6) / (abs(errors[half]).mean(axis=0) + 1e-6))
    return float(np.min(gains, axis=0).max())
