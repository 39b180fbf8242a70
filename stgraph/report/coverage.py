"""When each sensor has readings."""

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from numpy.typing import NDArray

from stgraph.arrays import Rows, row_blocks
from stgraph.data.quality import DataQuality
from stgraph.report.colours import BLUE, FAINT, INK, ORANGE
from stgraph.report.figures import evenly_spaced, panels, styled
from stgraph.report.labels import distinct_labels, shorten

COLUMNS, LAYERS, MOST_LABELS, MOST_MACHINES = 900, 6, 150, 12
MEASURED, CARRIED, STOPPED, MISSING, MASKED = range(5)
KINDS = {"measured": BLUE, "held, filled or late": "#a9cbea", "stopped": FAINT, "missing": "white", "masked": ORANGE}


@styled()
def coverage_figure(quality: DataQuality) -> Figure:
    """A line for each sensor, on the true clock, so that a gap between runs shows as wide as it is."""
    recording, plant = quality.recording, quality.recording.plant
    kind = np.empty(recording.values.shape, np.int8)
    for block in row_blocks(kind):
        kind[block] = np.where(
            quality.present[block], MEASURED, np.where(np.isnan(recording.values[block]), MISSING, CARRIED)
        )
    for sensor, _, rows in quality.rejected:
        kind[rows, plant.position[sensor]] = MASKED
    for each in quality.read_log.masked:
        own = recording.machines.get(each.machine or "", slice(None))
        rows, column = recording.times[own].get_indexer(each.times), plant.position[each.sensor]
        kind[own][rows[(rows >= 0) & (kind[own][rows, column] == MISSING)], column] = MASKED
    kind[recording.stopped] = STOPPED

    # A gap is drawn no wider than all the rows together, or one stray year would squeeze them into a line.
    steps = np.diff(recording.clock, prepend=recording.clock[:1]) / np.timedelta64(plant.step)
    starts = {name: rows.start for name, rows in recording.machines.items()}  # which are drawn one after another
    steps[list(starts.values())[1:]] = 1
    place = steps.clip(max=len(recording)).cumsum()
    columns = int(min(COLUMNS, len(recording) if plant.file.step == "event" else place[-1] + 1))
    pixel = ((place + 0.5) * columns / (place[-1] + 1)).astype(int)
    image = _stacked(kind, pixel, columns)

    labelled = evenly_spaced(len(plant.sensors), MOST_LABELS)
    figure, (axes,) = panels(height=1.4 + 0.17 * len(labelled))
    extent = (-0.5, columns - 0.5, len(plant.sensors) - 0.5, -0.5)
    colours = ListedColormap(list(KINDS.values()))
    axes.imshow(image, colours, vmin=0, vmax=len(KINDS) - 1, extent=extent, aspect="auto", interpolation="nearest")
    axes.set_yticks(labelled, np.array(distinct_labels(plant.sensors))[labelled], fontsize=8)
    ticks = np.unique(np.searchsorted(pixel, np.linspace(0, pixel[-1], 7)))
    axes.set_xticks(pixel[ticks], recording.times[ticks].strftime("%Y-%m-%d\n%H:%M"))
    if starts:
        named = [list(starts)[n] for n in evenly_spaced(len(starts), MOST_MACHINES)]
        edges = pixel[[starts[name] for name in named]] - 0.5
        axes.secondary_xaxis("top").set_xticks(edges, [shorten(name, 12) for name in named], ha="left")
        axes.vlines(edges, -0.5, len(plant.sensors) - 0.5, INK, linewidth=0.8)
    axes.hlines(labelled[1:] - 0.5, -0.5, columns - 0.5, "white", linewidth=1)
    axes.set_title(f"Coverage of {shorten(plant.name, 60)}")
    axes.grid(False)
    handles = [Patch(facecolor=colour, edgecolor=FAINT, label=label) for label, colour in KINDS.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(KINDS))
    return figure


def _stacked(kind: NDArray[np.int8], pixel: Rows, columns: int) -> NDArray[np.int8]:
    """Each sensor's line is a stack of the kinds that fall in a pixel, so that a rare one still shows at its edge."""
    drawn, starts = np.unique(pixel, return_index=True)
    image = np.full((kind.shape[1], LAYERS, columns), MISSING, np.int8)
    for column, rows in zip(drawn, np.split(kind, starts[1:]), strict=True):
        ranks = (np.linspace(1, 0, LAYERS) * (len(rows) - 1)).round()
        below = ((rows <= n).sum(axis=0, dtype=np.int32)[:, None] for n in range(len(KINDS) - 1))
        image[..., column] = sum(count <= ranks for count in below)
    return image.reshape(-1, columns)
