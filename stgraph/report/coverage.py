"""When each sensor has readings."""

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from stgraph.data.checkup import Checkup
from stgraph.report.figures import BLUE, FAINT, ORANGE, panels, shorten, spread_out, styled

COLUMNS, MOST_LABELS = 900, 150
KINDS = {"measured": BLUE, "held, filled or late": "#a9cbea", "masked": ORANGE, "stopped": FAINT, "missing": "white"}


@styled()
def coverage_figure(checkup: Checkup) -> Figure:
    """A line for each sensor, on the true clock, so that a gap between runs shows as wide as it is."""
    recording, plant = checkup.recording, checkup.recording.plant
    measured, carried, masked, stopped, missing = range(len(KINDS))
    kind = np.full(recording.values.shape, missing, np.int8)
    kind[recording.mask], kind[np.isfinite(recording.measured)] = carried, measured
    for sensor, _, rows in checkup.rejected:
        kind[rows, plant.position[sensor]] = masked
    for each in checkup.aligned.ledger.masked:
        hit, column = recording.times.isin(each.times), plant.position[each.sensor]
        kind[hit & (kind[:, column] == missing), column] = masked
    kind[recording.stopped] = stopped

    # A gap is drawn no wider than all the rows together, or one stray year would squeeze them into a line.
    steps = np.diff(recording.clock, prepend=recording.clock[:1]) / np.timedelta64(plant.step)
    place = steps.clip(max=len(recording)).cumsum()
    columns = int(min(COLUMNS, len(recording) if plant.file.step == "event" else place[-1] + 1))
    pixel = ((place + 0.5) * columns / (place[-1] + 1)).astype(int)
    drawn, starts, counts = np.unique(pixel, return_index=True, return_counts=True)
    shares = np.stack([np.add.reduceat(kind == n, starts, dtype=np.int32) for n in range(len(KINDS))], axis=-1)
    image = np.ones((columns, len(plant.sensors), 3))
    image[drawn] = shares @ np.array([to_rgb(colour) for colour in KINDS.values()]) / counts[:, None, None]

    labelled = spread_out(len(plant.sensors), MOST_LABELS)
    figure, (axes,) = panels(height=1.4 + 0.17 * len(labelled))
    axes.imshow(image.transpose(1, 0, 2).clip(0, 1), aspect="auto", interpolation="nearest")
    axes.set_yticks(labelled, [shorten(plant.sensors[n]) for n in labelled], fontsize=8)
    ticks = np.unique(np.searchsorted(pixel, np.linspace(0, pixel[-1], 7)))
    axes.set_xticks(pixel[ticks], recording.times[ticks].strftime("%Y-%m-%d\n%H:%M"))
    axes.hlines(labelled[1:] - 0.5, -0.5, columns - 0.5, "white", linewidth=1)
    axes.set_title(f"Coverage of {shorten(plant.name, 60)}")
    axes.grid(False)
    handles = [Patch(facecolor=colour, edgecolor=FAINT, label=label) for label, colour in KINDS.items()]
    figure.legend(handles=handles, loc="outside lower center", ncols=len(KINDS))
    return figure
