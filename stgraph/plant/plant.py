"""A plant whose patterns have been resolved to sensors."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING

from stgraph.plant.balance import Balance
from stgraph.plant.derived import Derived
from stgraph.plant.description import PlantFile
from stgraph.plant.display import plant_html
from stgraph.plant.fields import format_duration, in_steps
from stgraph.plant.loop import Loop
from stgraph.plant.sensor import Sensor
from stgraph.plant.stoppage import Stoppage

if TYPE_CHECKING:
    import networkx as nx

CENTURY = timedelta(days=36_525)  # longer than any gap, and still a time that can be counted in microseconds
ELAPSED = "seconds_since_last_row"  # the sensor that `step: event` adds
RUN = "stgraph_run"  # the column that marks an aligned table, and names its runs
MACHINE = "machine"  # the column that names a fleet's machine in every result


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
    weight: float = 1.0
    found_sign: str | None = None  # the one that those rows showed; `sign` is the plant file's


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
    stoppages: list[Stoppage] = field(default_factory=list)
    balances: list[Balance] = field(default_factory=list)
    loops: list[Loop] = field(default_factory=list)
    known: list[str] = field(default_factory=list)  # over the horizon, though nobody here sets them

    def __repr__(self) -> str:
        return f"<Plant {self.name}: {len(self.sensors):,} sensors, {len(self.links):,} links>"

    def _repr_html_(self) -> str:
        def edge(link: Link) -> dict:
            lag = None if link.lag is None else format_duration(timedelta(seconds=link.lag))
            return vars(link) | {"chain": [link.source, link.target], "lag": lag}

        resolved = {"stages": self.stages, "targets": self.targets, "controls": self.controls}
        resolved |= {"known": self.known}
        return plant_html(self.file.content() | resolved, map(edge, self.links), len(self.links))

    @property
    def name(self) -> str:
        return self.file.name

    @cached_property
    def sensors(self) -> list[str]:
        return [sensor for members in self.stages.values() for sensor in members]

    @cached_property
    def derived(self) -> dict[str, Derived]:
        """The computed sensors, each after those that it needs."""
        return {sensor: detail.derived for sensor, detail in self.details.items() if detail.derived}

    @cached_property
    def tags(self) -> list[str]:
        """The sensors that are read from the data."""
        return [sensor for sensor in self.sensors if sensor not in self.derived and sensor != ELAPSED]

    def tags_for(self, sensors: list[str]) -> list[str]:
        """These sensors, with the derived ones replaced by what they are computed from."""
        needs = (self.tags_for(self.derived[name].inputs) if name in self.derived else [name] for name in sensors)
        return list(dict.fromkeys(name for names in needs for name in names))

    def is_held(self, sensor: str) -> bool:
        """Whether it stands between samples, or is computed from a tag that does."""
        return any(self.details[name].held for name in (sensor, *self.tags_for([sensor])))

    @cached_property
    def late(self) -> set[str]:
        """The sensors that are known only some time after they were sampled."""
        late = {sensor for sensor, detail in self.details.items() if detail.delay or detail.reported}
        for sensor, formula in self.derived.items():
            if late.intersection(formula.inputs):
                late.add(sensor)
        return late

    @cached_property
    def categories(self) -> dict[str, dict[float, str]]:
        """The modes and grades, each with the word for each of its numbers. Nothing lies between two of those.

        A switch that is averaged over the step is none: it gives the share of the time for which it was on.
        """
        return {
            sensor: {number: word for word, number in reversed(detail.states.items())}
            for sensor, detail in self.details.items()
            if (detail.states or detail.category) and detail.aggregate not in ("mean", "sum")
        }

    def is_amount(self, sensor: str) -> bool:
        """Whether a difference of its values means anything. That of a switch's does, and that of two grades' not."""
        return len(self.categories.get(sensor, ())) <= 2

    def word(self, category: str, code: float) -> str:
        return self.categories[category].get(code, f"{code:.15g}")

    @cached_property
    def position(self) -> dict[str, int]:
        return {sensor: index for index, sensor in enumerate(self.sensors)}

    @cached_property
    def roles(self) -> dict[str, str]:
        """`target` or `control`, for the sensors that are one."""
        return dict.fromkeys(self.targets, "target") | dict.fromkeys(self.controls, "control")

    def indices(self, sensors: Iterable[str]) -> list[int]:
        return [self.position[sensor] for sensor in sensors]

    @property
    def window(self) -> int:
        return in_steps(self.file.window, self.step)

    @property
    def max_gap(self) -> int:
        if (gap := self.file.data.max_gap) is not None:
            return min(in_steps(gap, self.step), CENTURY // self.step)
        if all(self.details[tag].on_change for tag in self.tags):  # then silence means a steady plant
            return max(self.window, in_steps(timedelta(days=1), self.step))
        return self.window

    @cached_property
    def horizons(self) -> dict[str, int]:
        """Steps ahead for each target. 0 asks for the present value of one that is reported late."""
        spans = ((target, self.details[target].horizon) for target in self.targets)
        return {target: in_steps(self.file.horizon if span is None else span, self.step) for target, span in spans}

    @cached_property
    def horizon(self) -> int:
        return max(1, *self.horizons.values())

    def graph(self) -> "nx.DiGraph":
        """Sensors with their stage and role, and the links between them."""
        import networkx as nx

        graph = nx.DiGraph(name=self.name)
        for stage, members in self.stages.items():
            graph.add_nodes_from((name, {"stage": stage, "role": self.roles.get(name, "context")}) for name in members)
        for link in self.links:
            attributes = {"lag_seconds": link.lag, "sign": link.sign, "declared": link.declared, "weight": link.weight}
            graph.add_edge(link.source, link.target, **attributes)
        return graph
