"""A plant whose patterns have been resolved to sensors."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import networkx as nx

from stgraph.plant.description import PlantFile
from stgraph.plant.fields import in_steps
from stgraph.plant.sensor import Sensor


@dataclass(frozen=True)
class Link:
    """An edge between two sensors: `source` acts on `target` after `lag` seconds, None while that is unknown."""

    source: str
    target: str
    lag: float | None = None
    sign: str | None = None
    speed: str | None = None
    travel: float | None = None  # the lag in seconds times the reading of `speed`
    declared: bool = True
    strength: float = 0.0  # the share of the target's one-step error that it removed on training rows


@dataclass(frozen=True, eq=False)
class Plant:
    file: PlantFile
    step: timedelta  # with `step: event`, the usual time between rows
    stages: dict[str, list[str]]
    targets: list[str]
    controls: list[str]
    broadcast: list[str]
    details: dict[str, Sensor]
    links: list[Link]

    @property
    def name(self) -> str:
        return self.file.name

    @cached_property
    def sensors(self) -> list[str]:
        return [sensor for members in self.stages.values() for sensor in members]

    @cached_property
    def position(self) -> dict[str, int]:
        return {sensor: index for index, sensor in enumerate(self.sensors)}

    def indices(self, sensors: list[str]) -> list[int]:
        return [self.position[sensor] for sensor in sensors]

    @property
    def window(self) -> int:
        return in_steps(self.file.window, self.step)

    @property
    def max_gap(self) -> int:
        gap = self.file.data.max_gap
        return self.window if gap is None else in_steps(gap, self.step)

    @cached_property
    def horizons(self) -> dict[str, int]:
        """Steps ahead for each target. 0 asks for the present value of one that is reported late."""
        spans = ((target, self.details[target].horizon) for target in self.targets)
        return {target: in_steps(self.file.horizon if span is None else span, self.step) for target, span in spans}

    @cached_property
    def horizon(self) -> int:
        return max(1, *self.horizons.values())

    def graph(self) -> nx.DiGraph:
        """Sensors with their stage and role, and the links between them."""
        roles = dict.fromkeys(self.targets, "target") | dict.fromkeys(self.controls, "control")
        graph = nx.DiGraph(name=self.name)
        for stage, members in self.stages.items():
            graph.add_nodes_from((name, {"stage": stage, "role": roles.get(name, "context")}) for name in members)
        for link in self.links:
            graph.add_edge(link.source, link.target, lag_seconds=link.lag, sign=link.sign, declared=link.declared)
        return graph
