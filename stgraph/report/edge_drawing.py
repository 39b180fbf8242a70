"""The strongest edges as arcs: sensors down the page in plant order, with those that lead down on the right."""

import json

import numpy as np
import pandas as pd

from stgraph.interpret.evidence import CONFIRMED, DIFFERENT_LAG, NEW
from stgraph.plant.plant import Plant
from stgraph.report.colours import BLUE, GREEN, ORANGE
from stgraph.report.drawing import Drawing, Part, Polyline, Text, arrowhead, backed, width_of
from stgraph.report.graph_text import lag_text
from stgraph.report.labels import distinct_labels
from stgraph.report.plant_drawing import CHIP, chip_part, chip_width
from stgraph.report.plant_outline import LONGEST_NAME, Chip

MOST_DRAWN = 24
WIDTH, ROW, TOP, POINTS = 860, 28, 44, 41
LABEL_SIZE = (66, 15)
COLOURS = {CONFIRMED: GREEN, DIFFERENT_LAG: ORANGE, NEW: BLUE}
SIGNS = {"positive": "+", "negative": "−", "mixed": "±"}


def draw_edges(plant: Plant, measured: pd.DataFrame) -> Drawing:
    edges = _strongest(plant, measured)
    names = sorted({*edges.source, *edges.target}, key=plant.position.__getitem__)
    labels = distinct_labels(names, LONGEST_NAME)
    reach, arcs, texts = max(map(chip_width, labels)) / 2, [], []
    taken: list[np.ndarray] = []
    for place, edge in enumerate(edges.itertuples()):
        start, end = names.index(edge.source), names.index(edge.target)
        side, colour = np.sign(end - start), COLOURS[edge.verdict]
        bulge = 110 + (WIDTH / 2 - reach - 180) * (abs(end - start) / len(names)) ** 0.5 + 36 * (place % 3 - 1)
        arc = _arc(WIDTH / 2 + side * reach, side * bulge, TOP + ROW * start, TOP + ROW * end)
        shapes = [
            Polyline(list(map(tuple, arc)), colour, 1 + 3 * edge.weight),
            arrowhead(arc[-1, 0], arc[-1, 1], -side, colour),
        ]
        hooks = {"sensors": json.dumps([edge.source, edge.target])}
        arcs.append(Part("arrow", [*shapes], f"{edge.source} → {edge.target}: {edge.verdict}", hooks))
        taken.append(spot := _free_spot(arc, taken))
        text = f"{lag_text(plant, edge.lag_seconds)} {SIGNS[edge.sign]}"
        texts.append(Part("lag", backed(Text(spot[0], spot[1], text, colour, "middle"))))
    chips = [
        chip_part(
            Chip(label, plant.roles.get(name, "context"), [name]),
            WIDTH / 2 - reach,
            TOP + ROW * row - CHIP / 2,
            2 * reach,
        )
        for row, (name, label) in enumerate(zip(names, labels, strict=True))
    ]
    return Drawing(WIDTH, TOP + ROW * len(names), [_key(), *arcs, *texts, *chips])


def _strongest(plant: Plant, edges: pd.DataFrame) -> pd.DataFrame:
    """Half of the places are kept for the edges into targets, which are seldom the strongest."""
    into_targets = edges.index[edges.target.isin(plant.targets)][: MOST_DRAWN // 2]
    return edges.loc[into_targets.union(edges.index.difference(into_targets)[: MOST_DRAWN - len(into_targets)])]


def _arc(x: float, bulge: float, start: float, end: float) -> np.ndarray:
    """The points (x, y) of half an ellipse."""
    angle = np.linspace(0, np.pi, POINTS)
    return np.column_stack([x + bulge * np.sin(angle), start + (end - start) * (1 - np.cos(angle)) / 2])


def _free_spot(arc: np.ndarray, taken: list[np.ndarray]) -> np.ndarray:
    """The point nearest the middle of the arc whose label would hide no other, or else the one with most room."""
    spots = arc[POINTS // 2 + np.array([0, 3, -3, 6, -6, 9, -9, 12, -12])]
    room = (abs(spots[:, None] - np.reshape(taken, (-1, 2))) / LABEL_SIZE).max(axis=2).min(axis=1, initial=1)
    return spots[room.argmax()]


def _key() -> Part:
    key, x = Part("key", []), 0.0
    for verdict, colour in COLOURS.items():
        key.shapes.extend([Polyline([(x, 10), (x + 24, 10)], colour, 2), Text(x + 30, 10, verdict)])
        x += 50 + width_of(verdict)
    return key
