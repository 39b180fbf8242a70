"""Input selection for models that are fitted target by target: by the plant's graph, and by correlation."""

import math
from collections import defaultdict
from dataclasses import dataclass

import networkx as nx
import numpy as np
import scipy
import torch
from jaxtyping import Float, Int
from torch import Tensor

from stgraph.data.batch import PlantGraph


@dataclass(frozen=True)
class ScreeningSettings:
    # The work grows with the pairs of a target and a control that it reads, so the more targets, the fewer each reads.
    pairs: int = 360
    fewest_controls: int = 12
    most_controls: int = 64
    declared_strength: float = 0.3  # what a declared link is presumed to explain, shared among those into one sensor
    targets_at_once: int = 32  # bounds the memory


SETTINGS = ScreeningSettings()


def against_flow(graph: PlantGraph) -> nx.DiGraph:
    """The links, reversed. The `cost` of a path is lowest where the product of its strengths is highest."""
    declared: dict[str, float] = defaultdict(float)
    for link in graph.links:
        declared[link.target] += link.declared * link.weight
    reverse = nx.DiGraph()
    reverse.add_nodes_from(graph.plant.sensors)
    for link in graph.links:
        presumed = SETTINGS.declared_strength * link.weight / declared[link.target] if link.declared else 0.0
        strength = max(link.strength, presumed, 1e-6)
        reverse.add_edge(link.target, link.source, cost=-math.log(min(strength, 0.99)), link=link)
    return reverse


def nearest_controls(graph: PlantGraph, count: int | None = None) -> Int[Tensor, "target chosen"]:
    """For each target, the places among the controls of at most `count` of them, or of as many as it can afford.

    Broadcast ones come first, then those with the strongest routes to it, then those listed closest to it.
    """
    controls, targets = np.array(graph.controls, np.int64), np.array(graph.targets)
    count = count or min(SETTINGS.most_controls, max(SETTINGS.fewest_controls, SETTINGS.pairs // len(targets)))
    if len(controls) <= count:
        return torch.arange(len(controls)).repeat(len(targets), 1)
    reverse = nx.to_scipy_sparse_array(against_flow(graph), weight="cost")
    cost = scipy.sparse.csgraph.dijkstra(reverse, indices=targets)[:, controls]
    cost[:, np.isin(controls, graph.broadcast)] = 0
    return torch.tensor(np.sort(np.lexsort((abs(controls - targets[:, None]), cost))[:, :count]))


def standardised(features: Tensor) -> Tensor:
    """Over the rows, and clipped so that no spike decides which sensor is chosen."""
    return (features - features.mean(dim=0)).div_(features.std(dim=0) + 1e-6).clamp_(-3, 3)


def correlated_sensors(
    features: Float[Tensor, "row node feature"],
    residuals: Float[Tensor, "row horizon target"],
    wanted: Int[Tensor, "target wanted"],
    count: int,
) -> Int[Tensor, "target chosen"]:
    """`wanted` first, then the sensors with the standardised feature that best correlates with the residuals."""
    flat, scores = features.flatten(1), []
    for part in residuals.split(SETTINGS.targets_at_once, dim=-1):
        errors = part.nan_to_num().where(part.isfinite().any(dim=1, keepdim=True), torch.nan)
        bound = 2 * errors.abs().nanmean(dim=(0, 1))
        errors = errors.clamp(-bound, bound)
        products = (errors - errors.nanmean(dim=0)).nan_to_num().flatten(1).T @ flat
        scores.append(products.view(*part.shape[1:], *features.shape[1:]).square().sum(dim=0).amax(dim=-1))
    return torch.cat(scores).scatter(1, wanted, torch.inf).argsort(descending=True, stable=True)[:, :count]
