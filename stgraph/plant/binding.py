"""Resolving a plant file against the columns that the data has."""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import pairwise, product

from stgraph.errors import nearest
from stgraph.plant.description import PlantFile
from stgraph.plant.document import Location
from stgraph.plant.edge import Edge, metres_per_second
from stgraph.plant.names import NameIndex
from stgraph.plant.plant import Link, Plant
from stgraph.plant.sensor import Sensor

MAX_SENSORS = 10_000
MAX_LINKS = 2_000_000
MAX_STEPS = 5_000


def bind(file: PlantFile, columns: Iterable[str], step: timedelta | None = None) -> Plant:
    """The plant that `file` describes among `columns`. `step` is the usual spacing, needed with `step: event`."""
    step = file.step if isinstance(file.step, timedelta) else step
    assert step is not None
    names = _Names(file, _stages(file, list(columns)))
    targets, controls, broadcast = (names.all(key, getattr(file, key)) for key in ("targets", "controls", "broadcast"))
    if both := [sensor for sensor in controls if sensor in targets]:
        raise file.error(("controls",), f"{both[0]!r} is a target too; a control's future is given, not forecast")
    details = _details(file, names)
    plant = Plant(file, step, names.stages, targets, controls, broadcast, details, _links(file, names, details))
    for key in ("window", "horizon"):
        if getattr(plant, key) > MAX_STEPS:
            raise file.error((key,), f"the {key} may be {MAX_STEPS:,} steps at most; use a longer step")
    for target, horizon in plant.horizons.items():
        if horizon == 0 and not details[target].delay:
            at = ("horizon",) if details[target].horizon is None else ("sensors", target, "horizon")
            raise file.error(at, f"horizon 0 is for values that are reported late; give {target!r} a delay")
    return plant


def _stages(file: PlantFile, columns: list[str]) -> dict[str, list[str]]:
    """Each sensor's stage. A name in full outranks a pattern, and an earlier pattern a later one."""
    index = NameIndex(columns)
    found: list[tuple[str, str]] = []
    named: dict[str, str] = {}
    for stage, patterns in file.stages.items():
        for place, pattern in enumerate(patterns):
            at, matches = ("stages", stage, place), index.match(pattern)
            if not matches:
                raise file.error(at, f"the data has no column {pattern!r}; {nearest(pattern, columns)}")
            if "*" not in pattern:
                if len(matches) > 1:
                    raise file.error(at, f"{pattern!r} could be {matches[0]!r} or {matches[1]!r}; spell it exactly")
                if named.setdefault(matches[0], stage) != stage:
                    raise file.error(at, f"{pattern!r} is already in stage {named[matches[0]]!r}")
            found += [(stage, sensor) for sensor in matches]
    stages: dict[str, list[str]] = {stage: [] for stage in file.stages}
    for stage, sensor in dict.fromkeys(found):
        if named.setdefault(sensor, stage) == stage:
            stages[stage].append(sensor)
    if len(named) > MAX_SENSORS:
        raise file.error(("stages",), f"{len(named):,} sensors; a plant may have {MAX_SENSORS:,} at most")
    return stages


class _Names:
    """Resolves what the rest of the file names: a sensor, a stage or a pattern, in that order."""

    def __init__(self, file: PlantFile, stages: dict[str, list[str]]) -> None:
        self.file, self.stages = file, stages
        self.sensors = [sensor for members in stages.values() for sensor in members]
        self.index = NameIndex(self.sensors)

    def is_stage(self, name: str) -> bool:
        return name in self.stages and name not in self.index.match(name)

    def one(self, at: Location, name: str) -> list[str]:
        if self.is_stage(name):
            return self.stages[name]
        if matches := self.index.match(name):
            return matches
        raise self.file.error(at, f"{name!r} is in no stage; {nearest(name, [*self.sensors, *self.stages])}")

    def all(self, at: Location | str, names: list[str]) -> list[str]:
        at = (at,) if isinstance(at, str) else at
        return list(dict.fromkeys(sensor for n, name in enumerate(names) for sensor in self.one((*at, n), name)))


def _details(file: PlantFile, names: _Names) -> dict[str, Sensor]:
    """Detail for every sensor. What is said of one sensor overrules what is said of a stage or pattern."""
    details = dict.fromkeys(names.sensors, Sensor())
    for name in sorted(file.sensors, key=lambda name: "*" not in name and not names.is_stage(name)):
        given = {key: getattr(file.sensors[name], key) for key in file.sensors[name].model_fields_set}
        for sensor in names.one(("sensors", name), name):
            details[sensor] = details[sensor].model_copy(update=given)
    return details


def _links(file: PlantFile, names: _Names, details: dict[str, Sensor]) -> list[Link]:
    """One link a pair. Where edges overlap, the one that names fewer pairs wins."""
    hops = [
        (len(sources) * len(targets), sources, targets, _timing(("edges", n), edge, names, details))
        for n, edge in enumerate(file.edges)
        for sources, targets in _hops(("edges", n), edge, names)
    ]
    if sum(hop[0] for hop in hops) > MAX_LINKS:
        raise file.error(("edges",), f"the edges join more than {MAX_LINKS:,} pairs of sensors; use smaller stages")
    links = {
        (source, target): Link(source, target, **timing)
        for _, sources, targets, timing in sorted(hops, key=lambda hop: -hop[0])
        for source, target in product(sources, targets)
        if source != target
    }
    return list(links.values())


def _hops(at: Location, edge: Edge, names: _Names) -> Iterator[tuple[list[str], list[str]]]:
    if not edge.chain:
        sources, targets = names.all((*at, "from"), edge.source), names.all((*at, "to"), edge.target)
        if len({*sources, *targets}) == 1:
            raise names.file.error(at, f"this edge leads from {sources[0]!r} to itself")
        yield sources, targets
        return
    stops: list[list[str]] = []
    for place, name in enumerate(edge.chain):
        members = names.one((*at, "chain", place), name)
        stops += [members] if names.is_stage(name) and len(edge.chain) > 1 else [[sensor] for sensor in members]
    if len(stops) < 2:
        raise names.file.error((*at, "chain"), "a chain needs at least two sensors or stages")
    yield from pairwise(stops)


def _timing(at: Location, edge: Edge, names: _Names, details: dict[str, Sensor]) -> dict:
    if edge.speed is None or edge.distance is None:
        return {"lag": None if edge.lag is None else edge.lag.total_seconds(), "sign": edge.sign}
    speed, *others = names.one((*at, "speed"), edge.speed)
    if others:
        raise names.file.error((*at, "speed"), f"{edge.speed!r} stands for several sensors; name one")
    unit = metres_per_second(details[speed].unit)
    if unit is None:
        raise names.file.error((*at, "speed"), f"give {speed!r} a unit of speed under `sensors`, such as unit: m/min")
    return {"speed": speed, "travel": edge.distance / unit, "sign": edge.sign}
