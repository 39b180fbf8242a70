"""What the plant file says of a control's effect on the sensors downstream of it."""

import networkx as nx

from stgraph.data.batch import PlantGraph

SIGNS = {"positive": (1,), "negative": (-1,), None: (1, -1)}


def declared_lags(graph: PlantGraph, control: str) -> dict[str, float]:
    """In steps, along the quickest declared route to each sensor that has one."""
    step, edges = graph.plant.step.total_seconds(), nx.DiGraph()
    edges.add_node(control)
    edges.add_weighted_edges_from(
        (link.source, link.target, (link.lag or 0) / step) for link in graph.links if link.declared
    )
    return nx.single_source_dijkstra_path_length(edges, control)


def declared_sign(graph: PlantGraph, control: str, target: str) -> int:
    """The sign of the edge between them, or else the one that every route has; 0 if there is none."""
    edges = nx.DiGraph()
    edges.add_node((control, 1))
    for link in graph.plant.links:
        if (link.source, link.target) == (control, target) and link.sign:
            return SIGNS[link.sign][0]
        edges.add_edges_from(
            ((link.source, so_far), (link.target, so_far * sign)) for so_far in (1, -1) for sign in SIGNS[link.sign]
        )
    return sum(sign for sensor, sign in nx.descendants(edges, (control, 1)) if sensor == target)
