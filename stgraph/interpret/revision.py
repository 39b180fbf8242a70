"""The plant file, revised with the edges and lags found in the data, for an engineer to review."""

from datetime import timedelta
from typing import Any

import pandas as pd

from stgraph.formatting import number
from stgraph.interpret.evidence import BACKWARDS, CONFIRMED, DIFFERENT_LAG, EDGES, MEASURED
from stgraph.plant.fields import format_duration
from stgraph.plant.names import printable
from stgraph.plant.plant import Link, Plant
from stgraph.plant.writing import flow

HEADER = """\
# Revised from data; review it before use. A link found in data shows what predicts what, which a cause
# that is not measured can also bring about. Nothing has been removed.
"""


def revised_plant_file(plant: Plant, edges: pd.DataFrame) -> str:
    """A firm finding changes its edge, or is added as an edge that overrules wider ones."""
    content, links = plant.file.content(), {(link.source, link.target): link for link in plant.links}
    findings: dict[tuple, Any] = {(edge.source, edge.target): edge for edge in edges.itertuples()}
    lines = []
    for given in content.pop("edges", []):
        given = {key: value or "unknown" if key == "lag" else value for key, value in given.items()}
        edge = findings.pop(ends := (*given.get("from", ()), *given.get("to", ())), None)
        lines.append(_line(given | (_changes(edge, links.get(ends)) if edge else {}), edge))
    for ends, edge in findings.items():
        if changes := _changes(edge, link := links.get(ends)):
            lines.append(_line({"from": edge.source, "to": edge.target} | _kept(link) | changes, edge))
        elif edge.verdict == BACKWARDS:
            lines.append(printable(f"  # backwards: {edge.source} to {edge.target}") + "\n")
    return HEADER + _block(content) + ("edges:\n" + "".join(lines) if lines else "")


def _changes(edge: Any, link: Link | None) -> dict[str, str]:
    """Only an identified gain overrules a declared sign. An edge that follows a speed is left alone."""
    if link and link.speed:
        return {}
    identified, changes = pd.notna(edge.gain), {}
    settled = edge.verdict == CONFIRMED and pd.notna(edge.declared_lag_seconds)
    if edge.verdict in MEASURED and not settled and (identified or edge.weight >= EDGES.least_weight):
        changes["lag"] = _duration(edge.lag_seconds)
    if identified and link and link.sign not in (None, edge.sign):
        changes["sign"] = edge.sign
    return changes


def _kept(link: Link | None) -> dict[str, Any]:
    """What the wider edge said of this pair."""
    if link is None:
        return {}
    kept = {"lag": "unknown" if link.lag is None else _duration(link.lag), "sign": link.sign}
    return {key: value for key, value in kept.items() if value} | ({} if link.weight == 1 else {"weight": link.weight})


def _block(content: dict[str, Any]) -> str:
    lines = []
    for key, value in content.items():
        if isinstance(value, dict) and value:
            lines += [f"{key}:", *(f"  {flow(name)}: {flow(item)}" for name, item in value.items())]
        else:
            lines.append(f"{key}: {flow(value)}")
    return "\n".join(lines) + "\n"


def _duration(seconds: float) -> str:
    return format_duration(timedelta(seconds=round(seconds, 3)))


def _line(entry: dict[str, Any], edge: Any) -> str:
    entry = {key: value[0] if key in ("from", "to") and len(value) == 1 else value for key, value in entry.items()}
    if edge is None:
        return f"  - {flow(entry)}\n"
    note = edge.verdict
    if edge.verdict == DIFFERENT_LAG:
        note += f": declared {_duration(edge.declared_lag_seconds)}, found {_duration(edge.lag_seconds)}"
    if edge.verdict in MEASURED:
        note += f"; {edge.sign}" + f", removes {edge.weight:.0%} of the error" * bool(edge.weight)
    if pd.notna(edge.gain):
        note += f"; gain {number(edge.gain, 3)}"
    return f"  - {flow(entry)}  # {note}\n"
