"""Indicator (dummy) variables: a sensor for each state of a category, which reads 1 in that state and 0 in others."""

from collections import defaultdict
from dataclasses import dataclass, replace

from stgraph.plant.plant import Link, Plant
from stgraph.plant.sensor import Sensor

STAGE = "stgraph_encoded"


@dataclass(frozen=True)
class Indicator:
    """With a `source` it reads that sensor in place of 1, and so has the source's gain in this state."""

    category: str
    code: float
    source: str = ""
    centre: float | None = None  # from which the source is measured; by default, its mean in the training rows

    def name(self, plant: Plant) -> str:
        state = f"{self.category}={plant.word(self.category, self.code)}"
        return f"{self.source} while {state}" if self.source else state

    @property
    def parent(self) -> str:
        """The sensor whose role and links it has."""
        return self.source or self.category


def with_indicators(plant: Plant, links: list[Link], indicators: list[Indicator]) -> Plant:
    """The plant with these after its own sensors. `links` become its links."""
    children = defaultdict(list)
    for each in indicators:
        children[each.parent].append(each.name(plant))

    def and_children(sensors: list[str]) -> list[str]:
        return sensors + [child for name in sensors for child in children.get(name, ())]

    details = {
        each.name(plant): Sensor(category=not each.source, external=plant.details[each.parent].external)
        for each in indicators
    }
    inherited = [
        replace(link, source=child, sign=None if details[child].category else link.sign)
        for link in links
        for child in children.get(link.source, ())
    ]
    return replace(
        plant,
        stages=plant.stages | {STAGE: [*plant.stages.get(STAGE, ()), *details]},
        controls=and_children(plant.controls),
        known=and_children(plant.known),
        broadcast=and_children(plant.broadcast),
        details=plant.details | details,
        links=links + inherited,
    )
