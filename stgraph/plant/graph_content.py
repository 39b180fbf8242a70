"""A graph from networkx or from a table, as the content of a plant file."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from stgraph.errors import StgraphError, nearest
from stgraph.plant.description import PlantFile
from stgraph.plant.sensor import Sensor

if TYPE_CHECKING:
    import networkx as nx

MAX_EDGES = 100_000
ROLES = ("target", "control", "context")
LAGS = ("lag", "lag_seconds", "lag_steps")
EDGE_KEYS = (*LAGS, "weight", "sign", "distance", "speed")
BLANKS = ("", "None", "nan", "NaT", "<NA>")

Attributes = dict[str, Any]


@dataclass(frozen=True)
class Network:
    """A graph as its source gave it. Attributes that a plant has no use for, such as positions, are passed over."""

    where: str  # for messages
    nodes: dict[str, Attributes]
    edges: list[tuple[str, str, Attributes]]
    settings: Attributes = field(default_factory=dict)

    @classmethod
    def of(cls, graph: "nx.Graph") -> "Network":
        """An undirected edge acts both ways."""
        nodes = {str(node): attributes for node, attributes in graph.nodes.items()}
        if len(nodes) < len(graph):
            raise StgraphError("the graph has two nodes of one name, such as 1 and '1'; use one kind of label")
        check_size(graph.number_of_edges(), "the graph")
        edges = [(str(source), str(target), own) for source, target, own in graph.edges(data=True)]
        edges += [] if graph.is_directed() else [(target, source, own) for source, target, own in edges]
        settings = {key: value for key, value in graph.graph.items() if key in PlantFile.model_fields and value != ""}
        return cls("the graph", nodes, edges, plain(settings))

    def content(self) -> Attributes:
        """Self-loops and edges of weight 0 are dropped: every model reads a target's own past."""
        if not self.nodes:
            raise StgraphError(f"{self.where} has no nodes")
        stages: dict[str, list[str]] = {}
        roles: dict[str, list[str]] = {role: [] for role in ROLES}
        sensors = {}
        for name, own in self.nodes.items():
            stages.setdefault(str(own.get("stage", "plant")), []).append(name)
            if (role := str(own.get("role", "context")).lower()) not in ROLES:
                raise StgraphError(f"{self.where}: {name!r} has the role {role!r}; {nearest(role, ROLES)}")
            roles[role].append(name)
            if details := {key: plain(value) for key, value in own.items() if key in Sensor.model_fields}:
                sensors[name] = details
        edges: dict[tuple[str, str], Attributes] = {}
        for source, target, own in self.edges:
            edge = source != target and self._edge(source, target, own)
            if edge and edges.setdefault((source, target), edge) != edge:
                raise StgraphError(f"{self.where} has two different edges from {source!r} to {target!r}; keep one")
        content: Attributes = {"stages": stages, "targets": roles["target"], "controls": roles["control"]}
        content |= {"sensors": sensors, "edges": list(edges.values())}
        return {key: value for key, value in content.items() if value} | self.settings

    def _edge(self, source: str, target: str, attributes: Attributes) -> Attributes | None:
        own = {key: plain(attributes[key]) for key in EDGE_KEYS if key in attributes}
        own = {key: value for key, value in own.items() if str(value) not in BLANKS}
        if not own.keys() & set(LAGS) and (odd := misspelled(attributes, ("lag", "delay"))):
            raise StgraphError(f"{self.where}, edge {source} -> {target} has {odd!r}; {nearest(odd, LAGS)}")
        if "speed" not in own:  # as between the detectors on a road
            own.pop("distance", None)
        if len(lags := [key for key in LAGS if key in own]) > 1:
            raise StgraphError(f"{self.where}, edge {source} -> {target}: give {lags[0]} or {lags[1]}, not both")
        if lags:
            lag = own.pop(lags[0])
            own["lag"] = f"{round(lag, 6):f}s" if lags == ["lag_seconds"] and isinstance(lag, int | float) else lag
        if "sign" in own:
            own["sign"] = {"1": "positive", "-1": "negative"}.get(re.sub(r"\.0$", "", str(own["sign"])), own["sign"])
        if own.get("weight") == 1:
            del own["weight"]
        return None if own.get("weight") == 0 else {"from": source, "to": target} | own


def misspelled(keys: Iterable[Any], starts: tuple[str, ...]) -> str | None:
    """A key that seems meant for us, and would be passed over in silence."""
    return next((key for key in map(str, keys) if key not in EDGE_KEYS and key.lower().startswith(starts)), None)


def check_size(edges: int, where: str) -> None:
    if edges > MAX_EDGES:
        raise StgraphError(f"{where} has {edges:,} edges, and may have {MAX_EDGES:,}; set the weakest to 0")


def plain(value: Any) -> Any:
    """Any mapping as a dict and any collection as a list, with Python's own numbers."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return sorted(map(plain, value), key=str)  # or the order of the sensors would change from run to run
    if str(getattr(value, "dtype", "")) == "timedelta64[ns]":  # which `tolist` would make a count
        value = value.astype("timedelta64[us]")
    if hasattr(value, "tolist"):
        return plain(value.tolist())
    return [plain(item) for item in value] if isinstance(value, Collection) and not isinstance(value, str) else value
