"""The page and pictures of `stgraph graph`."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.bezier import BezierSegment
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch
from matplotlib.path import Path as Curve

from stgraph.data.batch import PlantGraph
from stgraph.files.layouts import REVISED_PLANT, checksum, file_name
from stgraph.forecasting.forecaster import Forecaster
from stgraph.formatting import UNITS, duration
from stgraph.identification.response import IDENTIFIED, NOT_IDENTIFIED
from stgraph.interpret.evidence import CONFIRMED, DIFFERENT_LAG, MEASURED, NEW
from stgraph.interpret.learned_adjacency import LearnedAdjacency
from stgraph.interpret.step_response import relative_size
from stgraph.plant.plant import Link, Plant
from stgraph.report import colours
from stgraph.report.adjacency_section import adjacency_section
from stgraph.report.figures import panels, styled, to_svg
from stgraph.report.graph_text import Findings
from stgraph.report.labels import shorten
from stgraph.report.page import number, write_page
from stgraph.report.plant_drawing import CHIP_COLOURS, draw_plant

MOST_DRAWN, MOST_LISTED, MOST_RESPONSES, MOST_LINES = 24, 60, 12, 12
COLOURS = {CONFIRMED: colours.GREEN, DIFFERENT_LAG: colours.ORANGE, NEW: colours.BLUE}
LABEL_SIZE = (0.06, 0.5)  # in widths of the picture, and rows
SIGNS = {"positive": "+", "negative": "−", "mixed": "±"}


def write_graph_page(
    folder: Path, forecaster: Forecaster, findings: Findings, responses: pd.DataFrame, learned: LearnedAdjacency
) -> None:
    """`report.html`, and each of its figures in `pictures/`."""
    plant, edges = forecaster.plant, findings.edges
    measured, others = edges[edges.verdict.isin(MEASURED)], edges[~edges.verdict.isin(MEASURED)]
    adjacency, drawings = adjacency_section(learned, plant), {}
    drawings["plant"] = draw_plant(plant, _declared_links(forecaster.graph, measured)).svg()
    if len(measured):
        drawings["edges"] = to_svg(draw_edges(plant, _strongest(plant, measured, MOST_DRAWN)))
    if pairs := _largest_responses(findings):
        drawings["step_responses"] = to_svg(draw_responses(plant, responses, pairs))
    (folder / "pictures").mkdir()
    for name, svg in (drawings | {name: each.svg for name, each in adjacency.pictures.items()}).items():
        (folder / "pictures" / f"{file_name(name)}.svg").write_text(svg, encoding="utf-8")
    write_page(
        "graph.html",
        folder / "report.html",
        plant=plant,
        model=forecaster.name,
        checksum=checksum(folder / REVISED_PLANT),
        targets={target: findings.of(target, MOST_LINES) for target in plant.targets},
        remarks=findings.remarks,
        unidentified=[each for each in findings.process.responses if each.status == NOT_IDENTIFIED],
        declared=edges.verdict[edges.declared].value_counts().to_dict(),
        undeclared=edges.verdict[~edges.declared].value_counts().to_dict(),
        measured=list(_strongest(plant, measured, MOST_LISTED).itertuples()),
        others=list(others.sort_values("declared", ascending=False, kind="stable").head(MOST_LISTED).itertuples()),
        total=len(edges),
        most=MOST_LISTED,
        drawings=drawings,
        adjacency=adjacency,
        lag=partial(_lag, plant),
        duration=lambda seconds: "–" if np.isnan(seconds) else duration(seconds),
    )


def _declared_links(graph: PlantGraph, measured: pd.DataFrame) -> list[Link]:
    """Where the plant file gives no lag, they have the one in the table of edges, and not that of training."""
    unstated = {(link.source, link.target) for link in graph.plant.links if link.lag is None and not link.speed}
    found = {(edge.source, edge.target): (edge.lag_seconds, edge.weight) for edge in measured.itertuples()}
    links = []
    for link in graph.links:
        lag, strength = found.get(ends := (link.source, link.target), (None, 0.0))
        links.append(replace(link, lag=lag, strength=strength) if ends in unstated else link)
    return links


def _largest_responses(findings: Findings) -> list[tuple[str, str]]:
    """Each target's largest comes before any target's second."""
    identified = [each for each in findings.process.responses if each.status == IDENTIFIED and not each.untimed]
    identified.sort(key=lambda each: -relative_size(each, findings.process, findings.scaler))
    pairs = pd.DataFrame([(each.source, each.target) for each in identified], columns=["control", "target"])
    chosen = pairs.loc[pairs.groupby("target").cumcount().sort_values(kind="stable").index[:MOST_RESPONSES]]
    targets = findings.process.plant.targets
    return sorted(zip(chosen.control, chosen.target, strict=True), key=lambda pair: targets.index(pair[1]))


def _strongest(plant: Plant, edges: pd.DataFrame, most: int) -> pd.DataFrame:
    """The strongest edges. Half of the places are kept for those into targets, which are seldom the strongest."""
    into_targets = edges.index[edges.target.isin(plant.targets)][: most // 2]
    return edges.loc[into_targets.union(edges.index.difference(into_targets)[: most - len(into_targets)])]


def _lag(plant: Plant, seconds: float) -> str:
    return duration(seconds) if seconds else f"< {duration(plant.step.total_seconds())}"


@styled()
def draw_edges(plant: Plant, edges: pd.DataFrame) -> Figure:
    """Sensors down the page in plant order. Edges that lead down lie on the right, and the others on the left."""
    names = sorted({*edges.source, *edges.target}, key=plant.position.__getitem__)
    reach = 0.02 + 0.004 * max(len(shorten(name)) for name in names)
    figure, (axes,) = panels(height=0.9 + 0.36 * len(names))
    axes.set(xlim=(-0.5, 0.5), ylim=(len(names) - 0.4, -0.6))
    axes.set_axis_off()
    for row, name in enumerate(names):
        fill, line = CHIP_COLOURS[plant.roles.get(name, "context")]
        box = {"boxstyle": "round,pad=0.3", "facecolor": fill, "edgecolor": line, "linewidth": 0.8}
        axes.text(0, row, shorten(name), ha="center", va="center", bbox=box)
    labelled: list[np.ndarray] = []
    for place, edge in enumerate(edges.itertuples()):
        start, end = names.index(edge.source), names.index(edge.target)
        bulge = (0.44 - reach) * (abs(end - start) / len(names)) ** 0.5 + 0.025 * (place % 3 - 1)
        near, far = np.sign(end - start) * np.array([reach, reach + bulge * 4 / 3])
        corners = [(near, start), (far, start), (far, end), (near, end)]
        curve, colour = Curve(corners, [Curve.MOVETO, *[Curve.CURVE4] * 3]), COLOURS[edge.verdict]
        style = {"arrowstyle": "-|>", "mutation_scale": 11, "linewidth": 0.6 + 3 * edge.weight, "color": colour}
        axes.add_patch(FancyArrowPatch(path=curve, **style))
        labelled.append(_free_spot(BezierSegment(corners), labelled))
        label = f"{_lag(plant, edge.lag_seconds)} {SIGNS[edge.sign]}"
        backing = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        axes.annotate(label, tuple(labelled[-1]), size=8, color=colour, ha="center", va="center", bbox=backing)
    keys = [axes.plot([], [], color=colour, label=verdict)[0] for verdict, colour in COLOURS.items()]
    figure.legend(handles=keys, loc="outside upper center", ncols=len(keys))
    return figure


def _free_spot(curve: BezierSegment, taken: list[np.ndarray]) -> np.ndarray:
    """The point nearest the middle of the curve whose label would hide no other, or else the one with most room."""
    spots = curve(np.array([0.5, 0.6, 0.4, 0.7, 0.3, 0.8, 0.2]))
    room = (abs(spots[:, None] - np.reshape(taken, (-1, 2))) / LABEL_SIZE).max(axis=2).min(axis=1, initial=1)
    return spots[room.argmax()]


@styled()
def draw_responses(plant: Plant, responses: pd.DataFrame, pairs: list[tuple[str, str]]) -> Figure:
    """Time starts at the move."""
    figure, plots = panels(len(pairs), min(3, len(pairs)), height=2.3)
    for axes, (control, target) in zip(plots, pairs, strict=True):
        rows = responses[(responses.control == control) & (responses.target == target)]
        elapsed = rows.seconds - plant.step.total_seconds()
        seconds, unit = next((each for each in UNITS if elapsed.max() >= 3 * each[0]), UNITS[-1])
        time, response, low, high = (np.r_[0, each] for each in (elapsed, rows.response, rows.low, rows.high))
        axes.fill_between(time / seconds, low, high, color=colours.BLUE, alpha=0.15, linewidth=0)
        axes.plot(time / seconds, response)
        axes.axhline(0, color=colours.FAINT, linewidth=0.8)
        step = f"{shorten(control, 22)} +{number(rows['size'].iloc[0])} {plant.details[control].unit}"
        axes.set(title=shorten(target), xlabel=f"{unit} after {step}", ylabel=plant.details[target].unit)
    return figure
