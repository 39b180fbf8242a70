"""A labelled table as a picture, readable from a few sensors to thousands."""

from collections.abc import Mapping
from itertools import accumulate, groupby

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axis import Axis
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from stgraph.formatting import number
from stgraph.report.colours import FAINT, INK
from stgraph.report.figures import HALF_WIDTH, evenly_spaced, panels, styled
from stgraph.report.labels import distinct_labels, shorten

MOST_CELLS = 250  # along a side
LABELS_PER_INCH = 8
INCHES_PER_NUMBER = 0.38


@styled()
def heatmap(
    table: pd.DataFrame,
    label: str = "",
    *,
    centre: float | None = None,
    reach: float | None = None,
    groups: Mapping[str, list[str]] | None = None,
    size: tuple[float, float] = (HALF_WIDTH, 4.6),
    numbers: bool = True,
    letters: int = 22,
) -> Figure:
    """The axes take their titles from `table.index.name` and `table.columns.name`; `label` names the colour.

    Colour runs from 0 to `reach`, by default the largest value; with a `centre`, from blue below it to red above.
    Where there are too many names to print, their `groups` (such as `plant.stages`) stand in for them.
    Where there is room, cells show their `numbers`. A name is cut to so many `letters`.
    """
    values = table.to_numpy(float)
    reach = reach or float(np.nan_to_num(abs(values - (centre or 0))).max()) or 1.0
    scale = Normalize(0, reach) if centre is None else Normalize(centre - reach, centre + reach)
    colours = colormaps["Blues" if centre is None else "RdBu_r"].with_extremes(bad="#e9edf1")
    figure, (axes,) = panels(width=size[0], height=size[1])
    extent = (-0.5, table.shape[1] - 0.5, len(table) - 0.5, -0.5)
    image = axes.imshow(
        _pooled(values, centre or 0), colours, scale, aspect="auto", interpolation="none", extent=extent
    )
    bar = figure.colorbar(image, label=label, aspect=32, pad=0.025)
    bar.ax.spines[:].set_visible(False)
    axes.grid(False)
    axes.spines[:].set(visible=True, linewidth=0.5)
    axes.tick_params(length=0, labelsize=7.5)
    width, height = size[0] - 1.8, size[1] - 1.0
    for edge in _name(axes.yaxis, table.index, groups or {}, int(height * LABELS_PER_INCH), letters):
        axes.axhline(edge, color=FAINT, linewidth=0.4)
    for edge in _name(axes.xaxis, table.columns, groups or {}, int(width * LABELS_PER_INCH), letters):
        axes.axvline(edge, color=FAINT, linewidth=0.4)
    if max(len(text.get_text()) for text in axes.get_xticklabels()) * len(axes.get_xticks()) > 13 * width:
        axes.tick_params(axis="x", labelrotation=90)
    if numbers and table.shape[1] * INCHES_PER_NUMBER <= width and len(table) <= height * LABELS_PER_INCH:
        decimals = 2 if reach >= 0.1 else 3
        for row, column in np.argwhere(abs(values.round(decimals)) > 0):
            value = values[row, column]
            colour = "white" if abs(value - (centre or 0)) > 0.6 * reach else INK
            text = f"{value:.{decimals}f}" if abs(value) < 100 else number(value, 3)
            axes.text(column, row, text, color=colour, size=7.5, ha="center", va="center", in_layout=False)
    return figure


def _pooled(values: np.ndarray, centre: float) -> np.ndarray:
    """Blocks of cells, each shown by its most extreme. A screen would average a lone edge away."""
    for axis, count in enumerate(values.shape):
        if count > MOST_CELLS:
            starts = np.arange(MOST_CELLS) * count // MOST_CELLS
            low, high = (extreme.reduceat(values, starts, axis) for extreme in (np.fmin, np.fmax))
            values = np.where(high - centre >= centre - low, high, low)
    return values


def _name(axis: Axis, names: pd.Index, groups: Mapping[str, list[str]], most: int, letters: int) -> list[float]:
    """Label one axis, and return where its groups meet."""
    group_of = {member: group for group, members in groups.items() for member in members}
    blocks = [(group, len(list(members))) for group, members in groupby(names, group_of.get)]
    ends = list(accumulate(size for _, size in blocks))
    grouped = 1 < len(blocks) <= most
    labels = distinct_labels(names, letters)
    ticks = {float(place): labels[place] for place in evenly_spaced(len(names), most)}
    if grouped and len(names) > most:
        ticks, previous = {}, -np.inf
        for (group, size), end in zip(blocks, ends, strict=True):
            if (middle := end - (size + 1) / 2) - previous >= 0.7 * len(names) / most:
                ticks[middle], previous = f"{shorten(group, 16)} ({size})", middle
    axis.set_ticks(list(ticks), list(ticks.values()))
    axis.set_label_text(str(names.name or ""))
    return [end - 0.5 for end in ends[:-1]] if grouped else []
