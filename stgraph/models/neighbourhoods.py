"""Each sensor's incoming edges, sorted into relations that mean the same at every sensor of its kind.

A relation is, for example, "the temperature two zones upstream" or "this zone's heater". As in a relational graph
convolution (Schlichtkrull et al., 2018), a sensor reads the weighted mean of its edges in each relation.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from itertools import permutations
from typing import NamedTuple

import networkx as nx

from stgraph.data.batch import PlantGraph
from stgraph.models.alike import FEWEST, kinds, last_word, nature
from stgraph.models.upstream import Route, route_along
from stgraph.plant.plant import Link


@dataclass(frozen=True)
class NeighbourhoodLimits:
    relations: int = 11  # of one sensor, with its own past; solving takes their number cubed
    shared: int = 8  # of those, so that some are left for what only this sensor has
    paths: int = 4  # in one relation of several hops, where branches join
    path_lag: int = 64  # in steps
    stage_mates: int = 6  # in a larger stage, being mates says too little


LIMITS = NeighbourhoodLimits()

Path = tuple[Link, ...]  # from its source to its target
Relations = dict[Hashable, list[Path]]


class RelationalEdge(NamedTuple):
    route: Route
    target: int
    relation: int  # 0 is the sensor's own past
    share: float  # of its relation


@dataclass(frozen=True)
class Neighbourhoods:
    kind: list[int]  # of each sensor; one that is like no other is its own kind
    shared: list[int]  # how many of each sensor's relations, the first ones, are its kind's
    edges: list[RelationalEdge]  # into the sensors that the targets' forecasts need, and those like them
    repeated: list[list[int]]  # the kinds whose members have alike edges, each from sources of its own


def neighbourhoods(graph: PlantGraph, hops: int) -> Neighbourhoods:
    """Only declared edges are presumed alike. A link that was found in the data is a relation of its own."""
    plant, groups = graph.plant, kinds(graph.plant)
    alike = {sensor for group in groups for sensor in group}
    groups += [[sensor] for sensor in plant.sensors if sensor not in alike]
    kind = {sensor: number for number, group in enumerate(groups) for sensor in group}
    into: dict[str, list[Link]] = defaultdict(list)
    for link in sorted([*graph.links, *_stage_mates(graph, kind, alike)], key=lambda link: -link.strength):
        into[link.target].append(link)

    shared, edges, repeated = [1] * graph.nodes, [], []
    for number in sorted(_needed_kinds(graph, kind, into)):
        group = groups[number]
        own = _relations(graph, group, kind, alike, into, hops) if group[1:] else {group[0]: {}}
        count = Counter(key for relations in own.values() for key in relations)
        keys = [key for key, members in count.most_common(LIMITS.shared) if members >= FEWEST]
        if any(len({_sources(each[key]) for each in own.values() if key in each}) >= FEWEST for key in keys):
            repeated.append(plant.indices(group))
        for sensor, relations in own.items():
            node, chosen = plant.position[sensor], [relations.get(key, []) for key in keys]
            read = {paths[0][0].source for paths in chosen if len(paths) == 1 and len(paths[0]) == 1}
            pooled = {path[0].source for paths in chosen for path in paths}
            others = (link for link in into[sensor] if link.source not in (read if link.strength else pooled))
            chosen += [[(link,)] for link in others]
            shared[node] += len(keys)
            edges.append(RelationalEdge(Route(node, 1.0), node, 0, 1.0))
            for relation, paths in enumerate(chosen[: LIMITS.relations - 1], 1):
                total = sum(path[0].weight for path in paths) or 1.0
                edges += [
                    RelationalEdge(route_along(graph, path), node, relation, path[0].weight / total) for path in paths
                ]
    return Neighbourhoods([kind[sensor] for sensor in plant.sensors], shared, edges, repeated)


def _stage_mates(graph: PlantGraph, kind: dict[str, int], alike: set[str]) -> Iterator[Link]:
    """As in the physical prior, a zone's different sensors act on each other unless edges say how."""
    linked = {(link.source, link.target): link.declared for link in graph.links}
    for members in graph.plant.stages.values():
        if len(members) <= LIMITS.stage_mates:
            pairs = list(permutations(members, 2))
            if not any(linked.get(pair) for pair in pairs):
                yield from (Link(u, v, 0.0) for u, v in pairs if v in alike and kind[u] != kind[v])


def _needed_kinds(graph: PlantGraph, kind: dict[str, int], into: dict[str, list[Link]]) -> set[int]:
    """The targets' kinds and all upstream of them. A control follows its plan, so nothing upstream of it counts."""
    controls = {kind[control] for control in graph.plant.controls}
    pairs = {(kind[link.target], kind[link.source]) for links in into.values() for link in links}
    upstream = nx.DiGraph([pair for pair in pairs if controls.isdisjoint(pair)])
    upstream.add_edges_from((-1, kind[target]) for target in graph.plant.targets)
    return nx.descendants(upstream, -1)


def _relations(
    graph: PlantGraph, group: list[str], kind: dict[str, int], alike: set[str], into: dict[str, list[Link]], hops: int
) -> dict[str, Relations]:
    """For each sensor of one kind: its declared edges by what they come from, then paths back through its own kind."""
    plant = graph.plant
    stage = {sensor: name for name, members in plant.stages.items() for sensor in members}
    declared = {sensor: [link for link in into[sensor] if link.declared] for sensor in group}
    feeds = Counter(link.source for links in declared.values() for link in links)
    longest = LIMITS.path_lag * plant.step.total_seconds()

    def key(link: Link) -> Hashable:
        source = link.source
        if source in declared:
            return 1
        if feeds[source] >= FEWEST:  # such as a line's speed
            return source
        measures = kind[source] if source in alike else (nature(plant, source), last_word(source))
        return measures, stage[source] == stage[link.target]

    found: dict[str, Relations] = {sensor: defaultdict(list) for sensor in group}
    along = {sensor: [link for link in links if link.source in declared] for sensor, links in declared.items()}
    for sensor, relations in found.items():
        for link in declared[sensor]:
            relations[key(link)].append((link,))
        paths: list[Path] = [(link,) for link in along[sensor][: LIMITS.paths]]
        for hop in range(2, hops + 1):
            longer = ((link, *path) for path in paths for link in along[path[0].source][: LIMITS.paths])
            paths = [
                path
                for path in longer
                if path[0].source not in {link.target for link in path}
                and sum(link.lag or 0 for link in path) <= longest
            ][: LIMITS.paths]
            if paths:
                relations[hop] = paths
    return found


def _sources(paths: list[Path]) -> frozenset[str]:
    return frozenset(path[0].source for path in paths)
