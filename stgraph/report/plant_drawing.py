"""The one drawing of a plant: stages down the page, sensors by role, and lagged edges beside them."""

import json
from itertools import accumulate, groupby, pairwise
from typing import Any

from stgraph.plant.plant import Link, Plant
from stgraph.report.colours import BLUE, FAINT, GROUND, INK, MUTED, ORANGE, RED, RULE
from stgraph.report.drawing import Drawing, Part, Polyline, Rectangle, Text, arrowhead, backed, width_of
from stgraph.report.labels import shorten
from stgraph.report.plant_outline import MOST_CHIPS, Arrow, Box, Chip, outline

LINE, CHIP, PAD, GAP, LANE, KEY_WIDTH, KEY_HEIGHT = 18, 24, 8, 8, 14, 760, 34
MARK, VALUE, NARROWEST = 14, 108, 300  # room for a live chip's status and its value; the least for a box
SHORT_VALUE, FIGURE = 72, 7.2  # room for a value in a long stage; the width of a bold figure
CHIP_COLOURS = {"control": ("#fdf0e3", ORANGE), "target": ("#e3effa", BLUE), "context": ("white", FAINT)}
KEY = {"control": "control: planned", "target": "target: forecast", "context": "context"}
Port = tuple[int, Any]  # a box, and what meets it there: an incoming arrow, or the direction of those that leave
Placed = tuple[Chip, float, float, float]  # with its x, y and width


def draw_plant(plant: Plant, links: list[Link] | None = None, live: bool = False, width: float = 860) -> Drawing:
    """`links` replaces the plant's own, to show lags that have been estimated since. It fits `width` if it can.

    If `live`, each sensor has a chip of its own, with room for the status and the value that `plant.js` puts there.
    """
    boxes, arrows = outline(plant, [link for link in (plant.links if links is None else links) if link.declared], live)
    lanes = _lanes(arrows)
    labels = 36 + max(width_of(arrow.label) for arrow in arrows) if arrows else 0
    beside = labels + LANE * max(lanes.values(), default=0) + 4
    room = max(NARROWEST, width - beside - 2 * PAD)
    placed = [_flow(box.chips, room, live) for box in boxes]
    lines = [text for box in boxes for text in (shorten(box.stage, 44), *box.notes)]
    edge = 2 * PAD + max([x + size for chips in placed for _, x, _, size in chips] + list(map(width_of, lines)))

    ports = [_ports(place, arrows) for place in range(len(boxes))]
    heights = [
        max(chips[-1][2] + CHIP + LINE * len(box.notes), LINE * len(met))
        for box, chips, met in zip(boxes, placed, ports, strict=True)
    ]
    # Between stages lie the foot of one, a gap and the name of the next.
    gaps = [(PAD / 2 + GAP + CHIP) * (box.stage != below.stage) for box, below in pairwise(boxes)]
    tops = list(accumulate(map(sum, zip(heights, gaps, strict=False)), initial=CHIP + KEY_HEIGHT * (not live)))

    parts = [] if live else _key(arrows)
    for stage, members in groupby(range(len(boxes)), lambda place: boxes[place].stage):
        places = list(members)
        parts.append(_stage(stage, tops[places[0]] - CHIP, tops[places[-1]] + heights[places[-1]] + PAD / 2, edge))
    for box, chips, top in zip(boxes, placed, tops, strict=True):
        parts += [chip_part(chip, PAD + x, top + y, size, live) for chip, x, y, size in chips]
        parts += _notes(box, top + chips[-1][2] + CHIP)
    level = {
        port: top + height / 2 + LINE * (line - (len(met) - 1) / 2)
        for met, top, height in zip(ports, tops, heights, strict=True)
        for line, port in enumerate(met)
    }
    for arrow in arrows:
        leaves = (arrow.source, arrow.upstream)
        lane = edge + labels + LANE * lanes[leaves]
        parts.append(_arrow(arrow, edge, lane, level[leaves], level[arrow.target, arrow]))
    return Drawing(max(edge + beside, 0 if live else KEY_WIDTH), tops[-1] + heights[-1] + PAD, parts)


def chip_width(text: str) -> float:
    return width_of(text) + 2 * PAD


def chip_part(chip: Chip, x: float, y: float, width: float, live: bool = False) -> Part:
    middle = y + CHIP / 2
    texts = [Text(x + width / 2, middle, chip.text, anchor="middle")]
    if live:
        texts = [
            Text(x + 4 + MARK / 2, middle, "", anchor="middle", kind="mark"),
            Text(x + 6 + MARK, middle, chip.text),
            Text(x + width - 6, middle, "", anchor="end", kind="value"),
        ]
    frame = Rectangle(x, y + 2, width, CHIP - 4, *CHIP_COLOURS[chip.role])
    hooks = {"sensors": json.dumps(chip.sensors)} if chip.sensors else {}
    if live:
        hooks["room"] = str(round((width - MARK - chip_width(chip.text)) / FIGURE))  # for its value, in characters
    return Part(f"chip {chip.role}", [frame, *texts], ", ".join(chip.sensors), hooks)


def _flow(chips: list[Chip], room: float, live: bool) -> list[Placed]:
    """Chips set like words in a paragraph, or if `live` in columns, so that their values line up."""
    widths = [chip_width(chip.text) for chip in chips]
    if live:
        needed = max(widths) + MARK + (VALUE if len(chips) <= MOST_CHIPS else SHORT_VALUE)
        widths = [max(needed, room // max(1, room // (needed + 4)) - 4)] * len(chips)
    placed, x, y = [], 0.0, 0.0
    for chip, width in zip(chips, widths, strict=True):
        if x and x + width > room:
            x, y = 0, y + CHIP
        placed.append((chip, x, y, width))
        x += width + 4
    return placed


def _ports(place: int, arrows: list[Arrow]) -> list[Port]:
    """From top to bottom, in the order that crosses fewest lines."""
    arriving = [arrow for arrow in reversed(arrows) if arrow.target == place]
    leaving = {arrow.upstream for arrow in arrows if arrow.source == place}
    above, below = ([arrow for arrow in arriving if arrow.upstream == upstream] for upstream in (False, True))
    return [(place, each) for each in (*above, *sorted(leaving, reverse=True), *below)]


def _lanes(arrows: list[Arrow]) -> dict[Port, int]:
    """The arrows that leave a box in one direction share a lane. Short ones lie inside, and a free lane is reused."""
    spans: dict[Port, set[int]] = {}
    for arrow in arrows:
        low, high = sorted((arrow.source, arrow.target))
        spans.setdefault((arrow.source, arrow.upstream), set()).update(range(low, high + 1))
    lanes: dict[Port, int] = {}
    for port in sorted(spans, key=lambda port: len(spans[port])):
        taken = {lane for other, lane in lanes.items() if spans[other] & spans[port]}
        lanes[port] = min(set(range(len(taken) + 1)) - taken)
    return lanes


def _stage(name: str, top: float, bottom: float, width: float) -> Part:
    heading = Text(PAD, top + CHIP / 2 + 1, shorten(name, 44), bold=True)
    return Part("stage", [Rectangle(0, top, width, bottom - top, GROUND, RULE), heading], name)


def _notes(box: Box, top: float) -> list[Part]:
    return [Part("links", [Text(PAD, top + LINE * (line + 0.5), note, MUTED)]) for line, note in enumerate(box.notes)]


def _arrow(arrow: Arrow, edge: float, lane: float, start: float, end: float) -> Part:
    colour = RED if arrow.upstream else MUTED
    line = Polyline([(edge, start), (lane, start), (lane, end), (edge + 6, end)], colour, dashed=arrow.upstream)
    label = backed(Text(edge + 20, end, arrow.label, RED if arrow.upstream else INK))
    hooks = {"sensors": json.dumps(arrow.sensors)}
    return Part("arrow", [line, arrowhead(edge, end, -1, colour), *label], arrow.title, hooks)


def _key(arrows: list[Arrow]) -> list[Part]:
    chips = _flow([Chip(text, role, []) for role, text in KEY.items()], KEY_WIDTH, live=False)
    words = "Arrows lead from cause to effect, with the lag." * bool(arrows)
    words += " Dashed: upstream." * any(arrow.upstream for arrow in arrows)
    _, x, _, width = chips[-1]
    return [*(chip_part(*each) for each in chips), Part("key", [Text(x + width + GAP, CHIP / 2, words, MUTED)])]
