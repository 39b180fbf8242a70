"""The plant file's edges and chains as links between sensors."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import pairwise, product
from typing import Any

from stgraph.plant.document import Location
from stgraph.plant.edge import Edge, metres_per_second
from stgraph.plant.plant import Link
from stgraph.plant.sensor import Sensor
from stgraph.plant.stages import Stages

MAX_LINKS = 2_000_000


def resolve_links(stages: Stages, details: dict[str, Sensor], step: timedelta) -> list[Link]:
    """One link a pair. Where edges overlap, the one that names fewer pairs wins, and then the later one."""
    hops, pairs = [], 0
    for n, edge in enumerate(stages.file.edges):
        given = _timing(("edges", n), edge, stages, details, step)
        given.update(sign=edge.sign, weight=edge.weight)
        for sources, targets in _hops(("edges", n), edge, stages):
            hops.append((sources, targets, given))
            if (pairs := pairs + len(sources) * len(targets)) > MAX_LINKS:
                message = f"the edges join more than {MAX_LINKS:,} pairs of sensors; use smaller stages"
                raise stages.file.error(("edges", n), message)
    links = {
        (source, target): Link(source, target, **given)
        for sources, targets, given in sorted(hops, key=lambda hop: -len(hop[0]) * len(hop[1]))
        for source, target in product(sources, targets)
        if source != target
    }
    return list(links.values())


def reversed_edges(stages: Stages) -> list[dict[str, Any]]:
    """The file's edges, each turned round, with its lag, sign and weight."""
    edges = []
    for n, edge in enumerate(stages.file.edges):
        rest = edge.model_dump(mode="json", exclude_unset=True, exclude={"source", "target", "chain"})
        edges += [rest | {"from": targets, "to": sources} for sources, targets in _hops(("edges", n), edge, stages)]
    return edges


def _hops(at: Location, edge: Edge, stages: Stages) -> Iterator[tuple[list[str], list[str]]]:
    if not edge.chain:
        sources, targets = stages.resolve_all((*at, "from"), edge.source), stages.resolve_all((*at, "to"), edge.target)
        if len({*sources, *targets}) == 1:
            raise stages.file.error(at, f"this edge leads from {sources[0]!r} to itself")
        yield sources, targets
        return
    stops: list[list[str]] = []
    for place, name in enumerate(edge.chain):
        members = stages.resolve((*at, "chain", place), name)
        stops += [members] if stages.stage(name) and len(edge.chain) > 1 else [[sensor] for sensor in members]
    if len(stops) < 2:
        raise stages.file.error((*at, "chain"), "a chain needs at least two sensors or stages")
    yield from pairwise(stops)


def _timing(at: Location, edge: Edge, stages: Stages, details: dict[str, Sensor], step: timedelta) -> dict[str, Any]:
    if isinstance(edge.lag, int):
        return {"lag": edge.lag * step.total_seconds()}
    if edge.speed is None or edge.distance is None:
        return {"lag": None if edge.lag is None else edge.lag.total_seconds()}
    speed = stages.resolve_one((*at, "speed"), edge.speed)
    unit = metres_per_second(details[speed].unit)
    if unit is None:
        raise stages.file.error((*at, "speed"), f"give {speed!r} a unit of speed under `sensors`, such as unit: m/min")
    return {"speed": speed, "travel": edge.distance / unit}
