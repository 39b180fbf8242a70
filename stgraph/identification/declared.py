"""What the plant file says of a control's effect on the sensors downstream of it."""

from functools import lru_cache

import networkx as nx

from stgraph.data.batch import PlantGraph

SIGNS = {"positive": (1,), "negative": (-1,), None: (1, -1)}


def declared_lags(graph: PlantGraph, control: str) -> dict[str, float]:
    """In steps, along the quickest declared route to each sensor that has one."""
    return nx.single_source_dijkstra_path_length(_edges(graph), control, weight="steps")


def declared_sign(graph: PlantGraph, control: str, target: str) -> int:
    """The sign of the edge between them, or else the one that every route has; 0 if there is none."""
    if sign := _edges(graph).get_edge_data(control, target, {}).get("sign"):
        return SIGNS[sign][0]
    return sum(sign for sign in (1, -1) if (control, sign) in _raising(graph, target))


@lru_cache(maxsize=1)
def _raising(graph: PlantGraph, target: str) -> set[tuple[str, int]]:
    """The sensors that may raise the target, each with the direction in which it has to move."""
    edges = _signed(graph)
    return nx.ancestors(edges, (target, 1)) if (target, 1) in edges else set()


@lru_cache(maxsize=1)
def _edges(graph: PlantGraph) -> nx.DiGraph:
    step, edges = graph.plant.step.total_seconds(), nx.DiGraph()
    edges.add_nodes_from(graph.plant.controls)
    for link in graph.links:
        if link.declared:
            edges.add_edge(link.source, link.target, steps=(link.lag or 0) / step, sign=link.sign)
    return edges


@lru_cache(maxsize=1)
def _signed(graph: PlantGraph) -> nx.DiGraph:
    """A node for each sensor and each direction in which it may move."""
    edges = nx.DiGraph()
    for source, target, declared in _edges(graph).edges.data("sign"):
        edges.add_edges_from(((source, way), (target, way * sign)) for way in (1, -1) for sign in SIGNS[declared])
    return edges
