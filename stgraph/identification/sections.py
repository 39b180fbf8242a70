"""A plant with many controls or targets, in sections that are small enough for one linear forecast each."""

from dataclasses import dataclass

import networkx as nx
import numpy as np
from scipy.sparse.csgraph import dijkstra

from stgraph.data.batch import PlantGraph
from stgraph.identification import screening
from stgraph.identification.process_model import ProcessModel
from stgraph.identification.response import IDENTIFIED


@dataclass(frozen=True)
class SectionSettings:
    controls: int = 24  # that a section has room for; the work grows with their cube
    targets: int = 32  # bounds the memory


SETTINGS = SectionSettings()


@dataclass(frozen=True)
class PlantSection:
    """Places among the plant's targets, and among its controls."""

    targets: list[int]
    controls: list[int]


def sections(graph: PlantGraph, process_model: ProcessModel) -> list[PlantSection]:
    """Each target lies in one, with its nearest controls and any others that move it."""
    plant = graph.plant
    nearest = screening.nearest_controls(graph, SETTINGS.controls if len(plant.controls) <= SETTINGS.controls else None)
    needs = [
        {*near, *(n for n, c in enumerate(plant.controls) if process_model.response(c, target).status == IDENTIFIED)}
        for target, near in zip(plant.targets, nearest.tolist(), strict=True)
    ]
    return _packed(needs, room=min(screening.SETTINGS.most_controls, max(SETTINGS.controls, 2 * nearest.shape[1])))


def sensors_to_read(graph: PlantGraph, process_model: ProcessModel, section: PlantSection) -> list[int]:
    """Its controls and targets, what those follow, and then all others, by the strength of their routes to them."""
    plant = graph.plant
    own = [plant.controls[n] for n in section.controls] + [plant.targets[n] for n in section.targets]
    own += [each.sensor for each in process_model.feedback if each.control in own]
    own += [each.source for each in process_model.disturbances if each.target in own]
    targets = np.array(graph.targets)[section.targets]
    routes = nx.to_scipy_sparse_array(screening.against_flow(graph), weight="cost")
    apart = abs(np.arange(graph.nodes)[:, None] - targets).min(axis=1)
    others = np.lexsort((apart, dijkstra(routes, indices=targets, min_only=True)))
    return list(dict.fromkeys(plant.indices(own) + others.tolist()))


def _packed(needs: list[set[int]], room: int) -> list[PlantSection]:
    """Each target joins the section that lacks fewest of its controls, unless those would take it past `room`."""
    found: list[tuple[list[int], set[int]]] = []
    for target, need in enumerate(needs):
        vacant = [each for each in found if len(each[0]) < SETTINGS.targets]
        roomy = [each for each in vacant if need <= each[1] or len(need | each[1]) <= room]
        targets, controls = min(roomy, key=lambda each: len(need - each[1]), default=([], set()))
        if not targets:
            found.append((targets, controls))
        targets.append(target)
        controls.update(need)
    return [PlantSection(targets, sorted(controls)) for targets, controls in found]
