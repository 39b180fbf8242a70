"""Which sensors are alike, and so may share weights: the same measurement, made at several places of a plant.

This is only a proposal, from the plant file. How far alike sensors really share is settled by cross-validation.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable

import networkx as nx

from stgraph.data.indicators import STAGE
from stgraph.plant.plant import Plant

FEWEST = 3  # two of a kind are too often a coincidence, and would gain little
BANK = 6  # more sensors of one name in a stage are a row of zones themselves


def kinds(plant: Plant) -> list[list[str]]:
    """Groups of alike sensors. Those of one group have the same unit, are all controls or none, and all late or none.

    The first rule that gives a sensor enough others decides: the same name or place in stages that repeat, the same
    name but for its numbers, or a row of declared edges.
    """
    left, found = {name for name in plant.sensors if not plant.details[name].category}, []
    left.difference_update(plant.stages.get(STAGE, ()))
    for rule in (_by_stage, _by_name, _by_path):
        groups = defaultdict(list)
        for sensor, label in rule(plant, left).items():
            groups[label, nature(plant, sensor)].append(sensor)
        for group in groups.values():
            if len(group) >= FEWEST:
                found.append(sorted(group, key=plant.position.__getitem__))
                left.difference_update(group)
    return found


def nature(plant: Plant, sensor: str) -> tuple[str, bool, bool]:
    return plant.details[sensor].unit, plant.roles.get(sensor) == "control", sensor in plant.late


def last_word(sensor: str) -> str:
    """What `soak_temp` measures. A name of one word does not say."""
    words = re.findall(r"[^\W\d_]+", sensor.casefold())
    return words[-1] if words[1:] else ""


def _by_stage(plant: Plant, left: set[str]) -> dict[str, Hashable]:
    """Stages repeat if their sensors are named alike, in any order, or else if they have the same size and units."""
    stems = {stage: [_stem(sensor, stage) for sensor in members] for stage, members in plant.stages.items()}
    stages_with = Counter(stem for each in stems.values() for stem in set(each))
    labels: dict[str, Hashable] = {}
    for stage, members in plant.stages.items():
        layout = tuple(nature(plant, sensor) for sensor in members)
        unnamed = all(stages_with[stem] < FEWEST for stem in stems[stage])
        banks, seen = Counter(stems[stage]), Counter[str]()
        for place, (sensor, stem) in enumerate(zip(members, stems[stage], strict=True)):
            if banks[stem] > BANK:
                continue
            if stages_with[stem] >= FEWEST:
                labels[sensor] = stem, seen[stem]
                seen[stem] += 1
            elif unnamed and len(members) > 1:
                labels[sensor] = layout, place
    return {sensor: label for sensor, label in labels.items() if sensor in left}


def _by_name(plant: Plant, left: set[str]) -> dict[str, Hashable]:
    return {sensor: _stem(sensor) for sensor in plant.sensors if sensor in left}


def _by_path(plant: Plant, left: set[str]) -> dict[str, Hashable]:
    """Sensors that edges join one to one, where nothing in their names or units says that they differ."""
    look = {sensor: (nature(plant, sensor), last_word(sensor)) for sensor in left}
    pairs = [(link.source, link.target) for link in plant.links if {link.source, link.target} <= left]
    edges = nx.DiGraph([(source, target) for source, target in pairs if look[source] == look[target]])
    single = [(u, v) for u, v in edges.edges if edges.out_degree(u) == 1 or edges.in_degree(v) == 1]
    paths: Iterable[set[str]] = nx.connected_components(nx.Graph(single))
    return {sensor: number for number, path in enumerate(paths) for sensor in path}


def _stem(sensor: str, stage: str = "") -> str:
    """The name without its stage's, and with each number as `#`."""
    name = sensor.casefold()
    if stage:
        name = re.sub(rf"(?<![^\W_]){re.escape(stage.casefold())}(?![^\W_])", "#", name)
    return re.sub(r"\d+", "#", name)
