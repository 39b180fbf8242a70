"""Matplotlib figures, for the pictures that are saved or returned: one style, and the way into a file."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, Polygon

from stgraph.errors import StgraphError
from stgraph.files.staging import atomic
from stgraph.report.colours import FAINT, INK, MUTED, RULE, SERIES
from stgraph.report.drawing import FONT, Drawing, Polyline, Rectangle, Text

PAGE_WIDTH, HALF_WIDTH = 10.6, 5.2  # inches
PIXEL = 0.75  # points

STYLE: Any = {
    "font.family": "sans-serif",
    "font.sans-serif": ["Segoe UI", "Helvetica Neue", "Arial", "Liberation Sans", "DejaVu Sans"],
    "font.size": 9,
    "text.color": INK,
    "text.parse_math": False,  # a tag may hold dollar signs
    "text.usetex": False,
    "svg.fonttype": "none",  # the browser sets the text, in any script, and can search it
    "svg.hashsalt": "stgraph",
    "axes.prop_cycle": f"cycler(color={SERIES})",
    "axes.edgecolor": FAINT,
    "axes.labelcolor": MUTED,
    "axes.titlesize": 10,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.titley": 1.0,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-9, 15),
    "grid.color": RULE,
    "grid.linewidth": 0.6,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "lines.linewidth": 1.5,
    "legend.frameon": False,
    "date.converter": "concise",
}


@contextmanager
def styled() -> Iterator[None]:
    """Draw in the project's style: `@styled()` on a function that makes a figure, or a `with` block."""
    with mpl.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


def panels(
    count: int = 1, columns: int = 1, height: float = 3.0, width: float = PAGE_WIDTH
) -> tuple[Figure, list[Axes]]:
    """A figure with `count` plots in rows of `columns`, each row `height` inches high."""
    rows = -(-count // columns)
    figure = Figure((width, height * rows), layout="constrained")
    grid = figure.add_gridspec(rows, columns)
    return figure, [figure.add_subplot(grid[divmod(place, columns)]) for place in range(count)]


@styled()
def to_figure(drawing: Drawing) -> Figure:
    figure = Figure((drawing.width * PIXEL / 72, drawing.height * PIXEL / 72))
    axes = figure.add_axes((0, 0, 1, 1), xlim=(-1, drawing.width - 1), ylim=(drawing.height - 1, -1))
    axes.set_axis_off()
    for shape in (shape for part in drawing.parts for shape in part.shapes):
        match shape:
            case Rectangle(x, y, width, height, fill, line):
                rounded = "round,pad=0,rounding_size=4"
                axes.add_artist(FancyBboxPatch((x, y), width, height, rounded, fc=fill, ec=line, lw=PIXEL))
            case Polyline(points, colour, width, dashed, filled):
                dashes = "--" if dashed else "-"
                axes.add_artist(Polygon(points, closed=False, color=colour, fill=filled, lw=width * PIXEL, ls=dashes))
            case Text(x, y, text, colour, anchor, bold):
                side, weight = {"start": "left", "end": "right"}.get(anchor, "center"), "bold" if bold else "normal"
                axes.text(x, y, text, color=colour, size=FONT * PIXEL, ha=side, va="center_baseline", weight=weight)
    return figure


@styled()
def to_svg(figure: Figure) -> str:
    buffer = io.StringIO()
    figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    text = buffer.getvalue()
    return text[text.index("<svg") :]


@styled()
def save_figure(figure: Figure, path: Path) -> None:
    """Write a picture in the format of the path's ending. Only SVG shows scripts that Matplotlib has no font for."""
    if path.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
        raise StgraphError(f"cannot tell a picture format from {path.name!r}; end it in .svg, .png or .pdf")
    buffer = io.BytesIO()  # on a full disk, the PDF writer fails with errors of its own
    figure.savefig(buffer, format=path.suffix[1:].lower(), dpi=150)
    with atomic(path) as draft:
        draft.write_bytes(buffer.getvalue())


def evenly_spaced(count: int, most: int) -> np.ndarray:
    """At most `most` of the places up to `count`, evenly spaced."""
    return np.arange(0, count, -(-count // most) or 1)
