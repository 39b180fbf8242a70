"""What drives each target, in words."""

import networkx as nx

from stgraph.errors import some
from stgraph.plant.names import printable
from stgraph.report.figures import duration

MOST_TARGETS, MOST_DRIVERS, LEAST_WEIGHT = 20, 3, 0.01
SIGNS = {"positive": "rises with", "negative": "moves against", "mixed": "varies with"}


def target_drivers(graph: nx.DiGraph) -> dict[str, str]:
    """For each target, its strongest edges."""
    lines = {}
    for target in (sensor for sensor, role in graph.nodes(data="role") if role == "target"):
        found = [(source, edge) for source, edge in graph.pred[target].items() if edge["weight"] >= LEAST_WEIGHT]
        found.sort(key=lambda pair: -pair[1]["weight"])
        words = [
            f"{SIGNS[edge['sign']]} {source} {_when(edge['lag_seconds'])} ({edge['weight']:.0%})"
            for source, edge in found
        ]
        lines[target] = some(words, MOST_DRIVERS) or "has no driver that the data shows clearly"
    return lines


def summary(graph: nx.DiGraph) -> str:
    drivers = target_drivers(graph)
    lines = [printable(f"  {target} {words}") for target, words in drivers.items()][:MOST_TARGETS]
    rest = [f"  and {len(drivers) - len(lines):,} more targets"] * (len(drivers) > len(lines))
    return "\n".join(["What drives each target, and the share of its one-step error that this removes:", *lines, *rest])


def _when(seconds: float) -> str:
    return f"after {duration(seconds)}" if seconds else "at once"
