"""The page and pictures of `stgraph graph`."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch
from matplotlib.path import Path as Curve

from stgraph.data.batch import PlantGraph
from stgraph.interpret.edges import CONFIRMED, DIFFERENT_LAG, NEW, UNSUPPORTED, VERDICTS
from stgraph.interpret.revision import is_firm
from stgraph.plant.plant import Plant
from stgraph.report import figures
from stgraph.report.figures import duration, panels, save_figure, shorten, styled
from stgraph.report.graphs import graph_figures
from stgraph.report.page import write_page
from stgraph.report.plant_drawing import CHIP_COLOURS, draw_plant

MOST_DRAWN, MOST_LISTED, MOST_RESPONSES = 24, 60, 12
COLOURS = {CONFIRMED: figures.GREEN, DIFFERENT_LAG: figures.ORANGE, NEW: figures.BLUE}
SIGNS = {"positive": "+", "negative": "−", "mixed": "±"}


def write_graph_page(
    folder: Path,
    model: str,
    graph: PlantGraph,
    edges: pd.DataFrame,
    responses: pd.DataFrame,
    adjacency: Mapping[str, pd.DataFrame],
) -> None:
    """`report.html`, and each of its figures in `pictures/`."""
    plant, found = graph.plant, edges[edges.verdict != UNSUPPORTED]
    matrices = graph_figures(adjacency, plant)
    drawings = {
        "plant": draw_plant(plant, graph.links),
        "edges": draw_edges(plant, found.head(MOST_DRAWN)) if len(found) else None,
        "step_responses": draw_responses(graph, responses) if len(responses) else None,
    }
    for name, figure in (
        drawings | {n.replace(" ", "_"): p.figure for n, p in zip(adjacency, matrices, strict=True)}
    ).items():
        if figure:
            save_figure(figure, folder / "pictures" / f"{name}.svg")
    contradicted = found[found.declared_sign.notna() & (found.sign != "mixed") & (found.sign != found.declared_sign)]
    write_page(
        "graph.html",
        folder / "report.html",
        plant=plant,
        model=model,
        counts={verdict: int((edges.verdict == verdict).sum()) for verdict in VERDICTS},
        firm_new=int((is_firm(plant, edges) & (edges.verdict == NEW)).sum()),
        found=list(found.head(MOST_LISTED).itertuples()),
        total=len(found),
        unsupported=list(edges[edges.verdict == UNSUPPORTED].head(MOST_LISTED).itertuples()),
        contradicted=list(contradicted.itertuples()),
        drawings=drawings,
        matrices=matrices,
        lag=partial(_lag, plant),
        duration=lambda seconds: "–" if np.isnan(seconds) else duration(seconds),
    )


def _lag(plant: Plant, seconds: float) -> str:
    return duration(seconds) if seconds else f"< {duration(plant.step.total_seconds())}"


@styled()
def draw_edges(plant: Plant, edges: pd.DataFrame) -> Figure:
    """Sensors down the page in plant order. Declared edges lie on the right, and new ones on the left."""
    names = sorted({*edges.source, *edges.target}, key=plant.position.__getitem__)
    roles, reach = nx.get_node_attributes(plant.graph(), "role"), 0.05 + 0.008 * max(len(shorten(n)) for n in names) / 2
    figure, (axes,) = panels(height=0.9 + 0.36 * len(names))
    axes.set(xlim=(-0.5, 0.5), ylim=(len(names) - 0.4, -0.6))
    axes.set_axis_off()
    for row, name in enumerate(names):
        fill, line = CHIP_COLOURS[roles[name]]
        box = {"boxstyle": "round,pad=0.3", "facecolor": fill, "edgecolor": line, "linewidth": 0.8}
        axes.text(0, row, shorten(name), ha="center", va="center", bbox=box)
    for place, edge in enumerate(edges.itertuples()):
        start, end = names.index(edge.source), names.index(edge.target)
        side, span = 1 if edge.declared else -1, abs(end - start)
        bulge = (0.44 - reach) * (span / len(names)) ** 0.5 + 0.025 * (place % 3 - 1)
        corners = [(side * reach, start), (side * (reach + bulge * 4 / 3), start)]
        corners += [(side * (reach + bulge * 4 / 3), end), (side * reach, end)]
        curve, colour = Curve(corners, [Curve.MOVETO, *[Curve.CURVE4] * 3]), COLOURS[edge.verdict]
        style = {"arrowstyle": "-|>", "mutation_scale": 11, "linewidth": 0.6 + 3 * edge.weight, "color": colour}
        axes.add_patch(FancyArrowPatch(path=curve, **style))
        label = f"{_lag(plant, edge.lag_seconds)} {SIGNS[edge.sign]}"
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        axes.text(
            side * (reach + bulge),
            (start + end) / 2,
            label,
            size=8,
            color=colour,
            ha="center",
            va="center",
            bbox=backing,
        )
    keys = [axes.plot([], [], color=colour, label=verdict)[0] for verdict, colour in COLOURS.items()]
    figure.legend(handles=keys, loc="outside upper center", ncols=len(keys))
    return figure


@styled()
def draw_responses(graph: PlantGraph, responses: pd.DataFrame) -> Figure:
    """The pairs of control and target with the largest response for that target's usual spread."""
    plant = graph.plant
    spread = responses.target.map(dict(zip(plant.sensors, graph.scaler.spread, strict=True)))
    size = (responses.response.abs() / spread).fillna(0).groupby([responses.control, responses.target]).max()
    pairs = size.nlargest(MOST_RESPONSES).index
    figure, plots = panels(len(pairs), min(3, len(pairs)), height=2.3)
    seconds, unit = next((each for each in figures.UNITS if responses.seconds.max() >= 3 * each[0]), figures.UNITS[-1])
    for axes, (control, target) in zip(plots, pairs, strict=True):
        rows = responses[(responses.control == control) & (responses.target == target)]
        time, mean, low, high = (np.r_[0, rows[name]] for name in ("seconds", "response", "low", "high"))
        axes.fill_between(time / seconds, low, high, color=figures.BLUE, alpha=0.15, linewidth=0)
        axes.plot(time / seconds, mean)
        axes.axhline(0, color=figures.FAINT, linewidth=0.8)
        step = f"{shorten(control, 22)} +{rows['size'].iloc[0]:.3g} {plant.details[control].unit}"
        axes.set(title=shorten(target), xlabel=f"{unit} after {step}", ylabel=plant.details[target].unit)
    return figure
