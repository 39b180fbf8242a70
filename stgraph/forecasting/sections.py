"""A plant with many controls or targets, in sections that are small enough to identify."""

from dataclasses import dataclass

from stgraph.data.batch import PlantGraph
from stgraph.models.sources import NEAR_CONTROLS, nearest_controls

MAX_CONTROLS, MAX_TARGETS = 2 * NEAR_CONTROLS, 32


@dataclass(frozen=True)
class Section:
    """Places among the plant's targets, and among its controls."""

    targets: list[int]
    controls: list[int]


def sections(graph: PlantGraph) -> list[Section]:
    """Each target lies in one of them, with all the controls or, if those are too many, at least its nearest."""
    count = MAX_CONTROLS if len(graph.controls) <= MAX_CONTROLS else NEAR_CONTROLS
    found: list[tuple[list[int], set[int]]] = []
    for target, near in enumerate(map(set, nearest_controls(graph, count).tolist())):
        roomy = [each for each in found if len(each[0]) < MAX_TARGETS and len(each[1] | near) <= MAX_CONTROLS]
        targets, controls = min(roomy, key=lambda each: len(near - each[1]), default=([], set()))
        if not targets:
            found.append((targets, controls))
        targets.append(target)
        controls.update(near)
    return [Section(targets, sorted(controls)) for targets, controls in found]
