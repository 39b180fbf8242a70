"""Pictures of adjacency, each with what it means."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from markupsafe import Markup

from stgraph.plant.plant import Plant
from stgraph.report.figures import HALF_WIDTH, to_svg
from stgraph.report.heatmap import heatmap

MOST_AT_HALF_WIDTH = 27  # sensors
MEANINGS = {
    "prior": "From the plant file: the shorter the lag along the flow, the larger the weight. Sensors of one "
    "stage are neighbours, unless edges order them.",
    "static": "Learned once, and the same in every window.",
    "static change": "What training added (red) or took away (blue).",
    "messages": "Each edge's share in what reaches a sensor from the others.",
    "dynamic": "Formed anew in each window from sensors that look alike; this is its average.",
    "routes": "The upstream sensors and controls that LagNet lines up for each target, by the size of their weights.",
    "mixed": "The learned blend of the static and dynamic graphs, which the model uses.",
}


@dataclass(frozen=True)
class Picture:
    title: str
    caption: str
    svg: Markup


def graph_figures(adjacency: Mapping[str, pd.DataFrame], plant: Plant) -> list[Picture]:
    """A heatmap for each table of `interpret.adjacency`; the macro `graphs` in `parts.html` sets them in a page."""
    return [_picture(name, table, plant) for name, table in adjacency.items()]


def _picture(name: str, table: pd.DataFrame, plant: Plant) -> Picture:
    words = name.replace("_", " ")
    meaning = next((text for kind, text in MEANINGS.items() if words.endswith(kind)), "")
    weights = table.to_numpy()
    # A sensor's weight on itself would otherwise wash out all the others.
    between = abs(weights[~np.eye(len(weights), dtype=bool)])
    figure = heatmap(
        table.rename_axis(index="from (source)", columns="to (target)"),
        "weight",
        centre=0 if "change" in words or (weights < 0).any() else None,
        reach=float(np.nan_to_num(between).max(initial=0)),
        groups=plant.stages,
        size=(9.0, 8.2) if len(table) > MOST_AT_HALF_WIDTH else (HALF_WIDTH, 4.6),
    )
    return Picture(words[0].upper() + words[1:], meaning, to_svg(figure))
