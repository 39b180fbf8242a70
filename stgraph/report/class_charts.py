"""Charts of the anomaly classifier, for its own page and that of monitoring."""

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import dendrogram

from stgraph.arrays import Rows, Table
from stgraph.report.charts import Chart, bars, curve, curves, heatmap, heatmaps
from stgraph.report.colours import SERIES
from stgraph.report.explorer import Line, Trend

RANKED = 24
DECIMALS = 3  # of a probability


def class_tone(kind: int) -> str:
    return f"series-{(kind - 1) % len(SERIES)}" if kind else "faint"


def confusion_chart(counts: pd.DataFrame) -> Chart:
    shares = counts.div(counts.sum(axis=1), axis=0)
    return heatmaps(shares, {"Share of the label's windows": heatmap(shares, reach=1)})


def ranking_chart(ranking: pd.DataFrame) -> Chart:
    top = ranking.head(RANKED).set_index("sensor")
    return bars(top["chi_square"], "chi-square of the best feature", np.where(top["used"], "blue", "faint").tolist())


def dendrogram_chart(tree: Table, classes: Rows, names: list[str]) -> Chart:
    """`tree` is SciPy's linkage matrix of clusters that belong to these `classes`."""
    layout = dendrogram(tree, no_plot=True)
    distance, place = (
        np.pad(layout[key], [(0, 0), (0, 1)], constant_values=np.nan).ravel() for key in ("dcoord", "icoord")
    )
    leaves = classes[layout["leaves"]]
    lines = [curve("", distance, (place - 5) / 10, tone="faint")]  # SciPy sets the leaves at 5, 15 and so on
    for kind in np.unique(leaves):
        rows = np.flatnonzero(leaves == kind)
        lines.append(curve("", np.zeros(len(rows)), rows, mode="markers", tone=class_tone(kind)))
    return curves(lines, "average distance between cluster centres", "", [names[kind] for kind in leaves], unnamed=True)


def probabilities(table: pd.DataFrame, names: list[str]) -> Trend:
    """From a table of `Classifier.over_time`. A class that is never likely is left out."""
    columns = {kind: table[f"p_{name}"].to_numpy().round(DECIMALS) for kind, name in enumerate(names)}
    lines = [
        Line(names[kind], "forecast", each, class_tone(kind))
        for kind, each in columns.items()
        if not kind or (each > 0.1).any()
    ]
    return Trend("Class probabilities", "", lines)
