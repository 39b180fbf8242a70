"""Figures of the anomaly classifier."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from scipy.cluster.hierarchy import dendrogram

from stgraph.arrays import Rows, Table
from stgraph.report.colours import BLUE, FAINT, RULE, SERIES
from stgraph.report.figures import HALF_WIDTH, panels, styled
from stgraph.report.heatmap import heatmap
from stgraph.report.labels import shorten

RANKED = 24
POINTS = 1200


def class_colour(kind: int) -> str:
    return SERIES[(kind - 1) % len(SERIES)] if kind else RULE


def confusion_chart(counts: pd.DataFrame) -> Figure:
    shares = counts.div(counts.sum(axis=1), axis=0)
    return heatmap(shares, "share of the label's windows", reach=1, size=(HALF_WIDTH, 4.0))


@styled()
def ranking_chart(ranking: pd.DataFrame) -> Figure:
    top = ranking.head(RANKED)
    figure, (axes,) = panels(width=HALF_WIDTH, height=5.4)
    axes.barh(range(len(top)), top["chi_square"], color=np.where(top["used"], BLUE, FAINT).tolist())
    axes.set_yticks(range(len(top)), map(shorten, top["sensor"]))
    axes.set(xlabel="chi-square of the best feature", ylim=(max(len(top), 10) - 0.4, -0.6))
    axes.grid(False, axis="y")
    return figure


@styled()
def dendrogram_chart(tree: Table, classes: Rows, names: list[str]) -> Figure:
    """`tree` is SciPy's linkage matrix of clusters that belong to these `classes`."""
    figure, (axes,) = panels(width=HALF_WIDTH, height=5.4)
    leaves = dendrogram(tree, orientation="right", link_color_func=lambda _: FAINT, ax=axes)["leaves"]
    places = 5 + 10 * np.arange(len(leaves))
    axes.set_yticks(places, [shorten(names[kind], 30) for kind in classes[leaves]], size=min(8, 280 / len(leaves)))
    colours = [class_colour(kind) if kind else FAINT for kind in classes[leaves]]
    axes.scatter(np.zeros(len(leaves)), places, c=colours, clip_on=False, zorder=3)
    axes.tick_params(axis="y", length=0, pad=8)
    axes.set_xlabel("average distance between cluster centres")
    axes.grid(False, axis="y")
    return figure


@styled()
def probability_chart(tables: dict[str, pd.DataFrame], names: list[str]) -> Figure:
    """A plot by title for each table of `Classifier.over_time`. A column `given` of class numbers is drawn above it."""
    figure, plots = panels(len(tables), min(2, len(tables)), height=1.9 if len(tables) > 1 else 2.6)
    for axes, (title, table) in zip(plots, tables.items(), strict=True):
        _stack(axes, table, names)
        axes.set_title(shorten(title, 56))
    handles = [Patch(color=class_colour(kind)) for kind in range(len(names))]
    figure.legend(handles, [shorten(name, 32) for name in names], loc="outside upper left", ncols=min(5, len(names)))
    return figure


def _stack(axes: Axes, table: pd.DataFrame, names: list[str]) -> None:
    """Long tables are shown as means, and the time between runs is left blank."""
    steps, order = table["time"].diff(), [*range(1, len(names)), 0]
    stretch = (steps > 20 * steps.median()).cumsum()
    groups = table.groupby([stretch, np.arange(len(table)) // -(-len(table) // POINTS)])
    times = groups["time"].last().dt.tz_localize(None)
    breaks = np.flatnonzero(np.diff(times.index.get_level_values(0))) + 1
    shares = np.insert(groups[[f"p_{names[kind]}" for kind in order]].mean().to_numpy(), breaks, np.nan, axis=0)
    times = np.insert(times.to_numpy(), breaks, times.to_numpy()[breaks])
    axes.stackplot(times, shares.T, colors=list(map(class_colour, order)), linewidth=0)
    if "given" in table:
        given = np.insert(groups["given"].max().to_numpy(), breaks, 0)
        for kind in np.unique(given[given > 0]):
            axes.fill_between(times, 1.05, 1.15, where=given == kind, color=class_colour(kind), linewidth=0)
    axes.set(ylim=(0, 1.15 if "given" in table else 1), yticks=[0, 0.5, 1])
    axes.margins(x=0)
    axes.grid(False)
