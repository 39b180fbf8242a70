"""A plant with other edges than its own, against which its graph can be tested."""

from dataclasses import replace
from typing import Any

from stgraph.plant.binding import bind
from stgraph.plant.links import reversed_edges
from stgraph.plant.plant import Plant
from stgraph.plant.stages import Stages


def without_edges(plant: Plant) -> Plant:
    return _with_edges(plant, [])


def with_edges_reversed(plant: Plant) -> Plant:
    return _with_edges(plant, reversed_edges(Stages(plant.file, plant.sensors)))


def _with_edges(plant: Plant, edges: list[dict[str, Any]]) -> Plant:
    file = plant.file.changed({"edges": edges})
    return replace(plant, file=file, links=bind(file, plant.sensors, plant.step).links)
