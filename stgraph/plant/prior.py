"""The physical prior: how closely each sensor follows each other one along the flow."""

import numpy as np
import scipy
from numpy.typing import NDArray

from stgraph.plant.plant import Link, Plant

CUTOFF = 1e-3


def path_lags(plant: Plant, links: list[Link]) -> NDArray[np.float64]:
    """The shortest lag in seconds from each sensor (row) to each other (column); infinite where no path leads.

    A lag that is still unknown counts as one step.
    """
    return _shortest(plant, links, [plant.step.total_seconds() if link.lag is None else link.lag for link in links])


def path_weights(plant: Plant, links: list[Link]) -> NDArray[np.float64] | float:
    """The largest product of weights along a path. They are scaled down together if any is over 1."""
    weights = np.array([link.weight for link in links])
    if (weights == 1).all():
        return 1.0
    return np.exp(-_shortest(plant, links, list(np.log(weights.max(initial=1) / weights))))


def _shortest(plant: Plant, links: list[Link], lengths: list[float]) -> NDArray[np.float64]:
    direct = np.full((len(plant.sensors),) * 2, np.inf)
    for link, length in zip(links, lengths, strict=True):
        direct[plant.position[link.source], plant.position[link.target]] = length
    return scipy.sparse.csgraph.shortest_path(scipy.sparse.csgraph.csgraph_from_dense(direct, null_value=np.inf))


def default_sigma(plant: Plant, links: list[Link]) -> float:
    """Twice the usual lag of an edge, and wide enough that the slowest declared edge stays in the prior."""
    lags = sorted({link.lag for link in links if link.lag}) or [plant.step.total_seconds()]
    return max(2 * float(np.median(lags)), lags[-1] / 2)


def physical_prior(plant: Plant, links: list[Link] | None = None) -> NDArray[np.float32]:
    """`prior[i, j] = weight · exp(-(lag / σ)²)` for the shortest lag from sensor i to j along declared links."""
    links = [link for link in (plant.links if links is None else links) if link.declared]
    sigma = plant.file.sigma.total_seconds() if plant.file.sigma else default_sigma(plant, links)
    prior = path_weights(plant, links) * np.exp(-((path_lags(plant, links) / sigma) ** 2))
    # Sensors of one stage are joined after the paths are found, so that this shortens no path.
    stage_of = {sensor: stage for stage, members in plant.stages.items() for sensor in members}
    ordered = {stage_of[link.source] for link in links if stage_of[link.source] == stage_of[link.target]}
    for stage in plant.stages.keys() - ordered:
        members = plant.indices(plant.stages[stage])
        prior[np.ix_(members, members)] = 1
    for sensor, formula in plant.derived.items():
        prior[plant.indices(formula.inputs), plant.position[sensor]] = 1
    return np.where(prior < CUTOFF, 0, prior).astype(np.float32)
