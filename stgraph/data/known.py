"""The future of the known inputs, from rows of the data that run on past the last measurement."""

from dataclasses import replace

import numpy as np

from stgraph.arrays import Table, any_reading
from stgraph.data.recording import Recording
from stgraph.errors import some
from stgraph.progress import log


def up_to_the_present(recording: Recording) -> Recording:
    """Without each machine's last rows that hold nothing but known inputs. Those become its `known_ahead`."""
    if not (plant := recording.plant).known:
        return recording
    # A tag that is logged on change seems to have a reading in every row.
    measured = plant.indices([tag for tag in plant.tags if tag not in plant.known and not plant.details[tag].on_change])
    read, kept, ahead = any_reading(recording.readings, measured), np.ones(len(recording), bool), dict(recording.ahead)
    for rows in recording.machines.values() or [slice(0, len(recording))]:
        last = rows.stop - 1 - int(read[rows][::-1].argmax())
        kept[last + 1 : rows.stop] = False
        ahead |= recording[last : last + 1].with_known_ahead(known_after(recording, last, rows.stop)).ahead
    return recording if kept.all() else replace(recording[np.flatnonzero(kept)], ahead=ahead)


def known_after(recording: Recording, row: int, stop: int) -> Table:
    """(horizon, known), from the rows after `row` and before `stop`; NaN where they give nothing."""
    plant, rows = recording.plant, np.arange(row + 1, min(stop, row + 1 + recording.plant.horizon))
    steps = rows - row if plant.file.step == "event" else (recording.clock[rows] - recording.clock[row]) // plant.step
    rows, steps = rows[steps <= plant.horizon], steps[steps <= plant.horizon].astype(np.int64)
    ahead = np.full((plant.horizon, len(plant.known)), np.nan)
    ahead[steps - 1] = recording.readings[rows][:, plant.indices(plant.known)]
    return ahead


def warn_of_held(history: Recording) -> None:
    missing = np.isnan(history.known_ahead).all(axis=0)
    if names := np.compress(missing, history.plant.known).tolist():
        log.warning(
            "the future of %s is not given, so it is held as it stands; put it in the plan, or in rows of the data "
            "after the last measurement",
            some(names),
        )
