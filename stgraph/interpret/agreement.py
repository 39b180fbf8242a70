"""Split-half reliability: whether two copies of a model, each trained on half of the rows, learn the same matrices.

The copies share no rows, seed or found links. Halves of the windows would not do: one set of weights agrees with
itself, whatever it holds.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch

from stgraph.arrays import Table
from stgraph.data.recording import Recording
from stgraph.data.split import split_rows
from stgraph.forecasting.forecaster import Forecaster
from stgraph.interpret.adjacency import adjacency, has_graphs
from stgraph.interpret.influence import Influence
from stgraph.isolation import own_generators
from stgraph.trained.fit import find_links, find_regimes
from stgraph.training.member import MemberFit
from stgraph.training.recipe import Recipe

INFLUENCE = "influence"
REPEATS, NOISE, UNLEARNED, UNCHECKED = "repeats", "does not repeat", "not learned", "not checked"
COLUMNS = {"matrix": str, "agreement": float, "learned": float, "shared_links": float, "verdict": str}


@dataclass(frozen=True)
class AgreementSettings:
    steps: int = 150  # of descent for each copy, at most, so that both cost about a third of a training
    most_haste: float = 3.0  # times the learning rate; more could diverge
    significance: float = 2.33  # in standard errors: a useless source passes in one half of a hundred
    least_agreement: float = 0.5  # below it, a matrix holds more noise than signal
    least_learned: float = 0.25
    strongest: int = 15  # links that are compared, and at most a quarter of all pairs


AGREEMENT = AgreementSettings()


class Half(NamedTuple):
    """The matrices of one copy, by name. Its influence is kept only where it helps to forecast the other half."""

    trained: dict[str, Table]
    untrained: dict[str, Table]  # what its seed and the plant file alone give


@own_generators()
def refit_halves(forecaster: Forecaster, recording: Recording) -> tuple[Half, Half]:
    """The earlier rows and the later; in a fleet, the first machines and the last."""
    recording, middle = forecaster.validated(recording), int(np.median(recording.scored_origins()))
    early, late = recording[:middle], recording[middle:]
    return _refit(forecaster, early, late, seed=1), _refit(forecaster, late, early, seed=2)


def _refit(forecaster: Forecaster, rows: Recording, other: Recording, seed: int) -> Half:
    split = split_rows(rows, forecaster.device, hidden=np.flatnonzero(forecaster.graph.scaler.spread == 0).tolist())
    graph = find_links(split)
    regimes = find_regimes(split, graph)
    declared = replace(graph, links=[replace(link, strength=0.0) for link in graph.links if link.declared])
    trained, untrained = list(forecaster.members), list(forecaster.members)
    for place, (member, weights) in enumerate(zip(forecaster.members, forecaster.weights, strict=True)):
        if weights.any() or has_graphs(member.model):
            job = MemberFit(_shortened(member.recipe), split, graph, regimes, seed, final=False)
            trained[place] = job.run().member
        if has_graphs(member.model):
            untrained[place] = replace(member, model=member.recipe.build(declared, seed).to(forecaster.device).eval())
    copy = replace(forecaster, graph=graph, members=trained, trained_on=(rows.times[0], rows.times[-1]))
    half = Half(*(_own_graphs(each, rows) for each in (copy, replace(copy, members=untrained))))
    influence, loss, loss_error = Influence(copy, other).square()
    half.trained[INFLUENCE] = np.where(loss > AGREEMENT.significance * loss_error, influence, 0)
    return half


def _shortened(recipe: Recipe) -> Recipe:
    """Fewer steps, and longer by the root of that ratio, so that the weights can wander as far."""
    trainer = recipe.trainer
    steps = min(trainer.max_steps, AGREEMENT.steps)
    rate = trainer.learning_rate * min(AGREEMENT.most_haste, (trainer.max_steps / steps) ** 0.5)
    return replace(recipe, trainer=replace(trainer, max_steps=steps, learning_rate=rate, validate_every=-(-steps // 2)))


@torch.no_grad()
def _own_graphs(forecaster: Forecaster, rows: Recording) -> dict[str, Table]:
    return {name: np.nan_to_num(table.to_numpy()) for name, table in adjacency(forecaster, rows).items()}


def agreement_table(names: list[str], halves: tuple[Half, Half] | None) -> pd.DataFrame:
    rows = [
        (name, *_compare(name, halves))
        if halves and all(name in half.trained for half in halves)
        else (name, np.nan, np.nan, np.nan, UNCHECKED)
        for name in names
    ]
    return pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)


def _compare(name: str, halves: tuple[Half, Half]) -> tuple[float, float, float, str]:
    """With matrices a and b that started as a0 and b0, between different sensors:

        agreement = cov(a, b) / (σa·σb)        learned = cov(a - a0, b - b0) / (σa·σb)

    So a matrix that only repeats the plant file agrees, but is not learned. Influence is zero without evidence, so it
    has no start, and is not centred.
    """
    between = ~np.eye(len(halves[0].trained[name]), dtype=bool)
    cells = np.array([half.trained[name][between] for half in halves])
    if not cells.size:
        return 0.0, 0.0, 0.0, NOISE
    count = max(1, min(AGREEMENT.strongest, cells.shape[1] // 4, np.count_nonzero(cells, axis=1).max()))
    first, second = (set(np.argsort(-each)[:count]) & set(np.flatnonzero(each > 0)) for each in cells)
    changes, least = cells, AGREEMENT.least_agreement
    if name != INFLUENCE:
        starts = np.array([half.untrained.get(name, 0 * between)[between] for half in halves])
        cells, changes = (each - each.mean(axis=1, keepdims=True) for each in (cells, cells - starts))
        least = max(least, 2 / np.sqrt(cells.shape[1]))  # among few pairs, chance correlates well
    size = np.linalg.norm(cells, axis=1).prod() or 1.0
    agreement = float(cells[0] @ cells[1] / size)
    learned = min(agreement, float(changes[0] @ changes[1] / size))
    verdict = NOISE if agreement < least else UNLEARNED if learned < AGREEMENT.least_learned else REPEATS
    return agreement, learned, len(first & second) / count, verdict
