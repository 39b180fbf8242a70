"""A plant as a notebook shows it."""

from collections.abc import Iterable, Mapping
from typing import Any

from stgraph import markup
from stgraph.errors import some


def plant_html(content: Mapping[str, Any], edges: Iterable[Mapping[str, Any]], count: int) -> str:
    """`content` has a plant file's keys, and each of the `count` edges has an edge's."""
    spans = [f"{key} {_span(content[key])}" for key in ("step", "window", "horizon")]
    roles = [
        f"{key.capitalize()}: {some(content[key])}" for key in ("targets", "controls", "known") if content.get(key)
    ]
    stages = ((stage, some(members)) for stage, members in content["stages"].items())
    return markup.card(
        f"Plant {content['name']}",
        ", ".join(spans),
        *roles,
        markup.table(["stage", "sensors"], stages, len(content["stages"])),
        markup.table(["edge", "lag", "sign", "weight"], map(_edge, edges), count) or "No edges are declared.",
    )


def _edge(edge: Mapping[str, Any]) -> tuple:
    ends = edge.get("chain") or [some(edge["from"]), some(edge["to"])]
    path = f"along {ends[0]}" if len(ends) == 1 else " → ".join(ends)
    lag = f"by {edge['speed']}" if edge.get("speed") else _span(edge.get("lag") or "unknown")
    return path, lag, edge.get("sign"), f"{edge.get('weight', 1):.3g}"


def _span(span: int | str) -> str:
    return f"{span} step{'s' * (span != 1)}" if isinstance(span, int) else span
