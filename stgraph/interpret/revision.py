"""A plant file with what the data showed worked in, for an engineer to review."""

from datetime import timedelta
from typing import Any

import networkx as nx
import pandas as pd

from stgraph.interpret.edges import CONFIRMED, DIFFERENT_LAG, NEW
from stgraph.plant.fields import format_duration
from stgraph.plant.plant import Plant
from stgraph.plant.writing import flow

LEAST_WEIGHT, LEAST_STABILITY = 0.05, 0.8
HEADER = """\
# Revised from data; review it before use. A link found in data shows what predicts what, which a cause
# that is not measured can also bring about. Nothing has been removed.
"""


def is_firm(plant: Plant, edges: pd.DataFrame) -> pd.Series:
    """Strong and stable, and not a mere short cut along edges that are declared already."""
    firm, declared = (edges.weight >= LEAST_WEIGHT) & (edges.stability >= LEAST_STABILITY), plant.graph()
    new = edges[firm & ~edges.declared]
    firm[[edge.Index for edge in new.itertuples() if nx.has_path(declared, edge.source, edge.target)]] = False
    return firm


def revised_plant_file(plant: Plant, edges: pd.DataFrame) -> str:
    """Firm findings change the lag of an edge between two sensors, or are added as edges that overrule wider ones."""
    content = plant.file.content()
    written = content.pop("edges", [])
    carried = {(link.source, link.target) for link in plant.links if link.speed}
    findings = {(edge.source, edge.target): edge for edge in edges.assign(firm=is_firm(plant, edges)).itertuples()}

    def changes(edge: Any) -> bool:
        settled = edge.verdict == CONFIRMED and pd.notna(edge.declared_lag_seconds)
        return edge.firm and not settled and (edge.source, edge.target) not in carried

    lines = []
    for given in written:
        given = {key: value or "unknown" if key == "lag" else value for key, value in given.items()}
        edge = findings.pop((*given.get("from", ()), *given.get("to", ())), None)
        lines.append(_line(given | ({"lag": _lag(edge)} if edge and changes(edge) else {}), edge))
    for edge in filter(changes, findings.values()):
        sign = {"sign": edge.declared_sign} if pd.notna(edge.declared_sign) else {}
        lines.append(_line({"from": edge.source, "to": edge.target, "lag": _lag(edge), **sign}, edge))
    return HEADER + _block(content) + ("edges:\n" + "".join(lines) if lines else "")


def _block(content: dict[str, Any]) -> str:
    lines = []
    for key, value in content.items():
        nested = isinstance(value, dict) and value
        lines += (
            [f"{key}:", *(f"  {flow(k)}: {flow(v)}" for k, v in value.items())] if nested else [f"{key}: {flow(value)}"]
        )
    return "\n".join(lines) + "\n"


def _spelled(seconds: float) -> str:
    return format_duration(timedelta(seconds=round(seconds, 3)))


def _lag(edge: Any) -> str:
    return _spelled(edge.lag_seconds)


def _line(entry: dict[str, Any], edge: Any) -> str:
    entry = {key: value[0] if key in ("from", "to") and len(value) == 1 else value for key, value in entry.items()}
    if edge is None:
        return f"  - {flow(entry)}\n"
    note = edge.verdict
    if edge.verdict == DIFFERENT_LAG:
        note += f": declared {_spelled(edge.declared_lag_seconds)}, found {_lag(edge)}"
    if edge.verdict in (CONFIRMED, DIFFERENT_LAG, NEW):
        note += f"; {edge.sign}, removes {edge.weight:.0%} of the error"
    return f"  - {flow(entry)}  # {note}\n"
