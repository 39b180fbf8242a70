"""Bringing the machines of a fleet to one level: the within transformation of panel data.

It assumes that alike machines answer alike around their own means. Without it, one model would take the differences
between machines for dynamics, and see each machine's own movement as a ripple beside them.
"""

from dataclasses import replace

import numpy as np

from stgraph.arrays import Table, each_column
from stgraph.data.recording import Recording
from stgraph.data.scaler import moments
from stgraph.data.stoppages import find_stops
from stgraph.plant.plant import ELAPSED, Plant


def levelled(recording: Recording, boundary: int) -> Recording:
    """Each machine's readings, less the difference of its mean from the fleet's. The means are of the training rows.

    Those have a rank under `boundary`. A machine that has mostly run since then is judged by all its rows.
    """
    if len(recording.machines) <= 1 or recording.offsets is not None:
        return recording
    assert recording.machine is not None
    levels = np.full((len(recording.machine.categories), len(recording.plant.sensors)), np.nan)
    weights = np.zeros(len(levels))
    for rows in recording.machines.values():
        own, earlier = recording[rows], int(np.count_nonzero(recording.rank[rows] < boundary))
        own = own[:earlier] if earlier >= len(own) / 2 else own
        stops, code = find_stops(own), recording.machine.codes[rows.start]
        levels[code], weights[code] = level_of(own.values[~stops.rows] if stops else own.values, own.plant), len(own)
    common = weights @ np.nan_to_num(levels) / (weights @ np.isfinite(levels)).clip(1)
    return shifted(recording, np.where(np.isnan(levels), common, levels), common)


def level_of(values: Table, plant: Plant) -> Table:
    """Each sensor's mean. NaN where it has no reading, or its numbers must stay as they are: modes and speeds."""
    means = np.array([moments(each)[0] if np.isfinite(each).any() else np.nan for each in each_column(values)])
    exact = {
        ELAPSED,
        *(link.speed for link in plant.links),
        *(name for name, each in plant.details.items() if each.states),
    }
    return np.where([sensor in exact for sensor in plant.sensors], np.nan, means)


def shifted(recording: Recording, levels: Table, common: Table) -> Recording:
    """The inputs and the measurements, moved from `levels` (machine, sensor) to the `common` one."""
    assert recording.machine is not None
    own = levels[recording.machine.codes]
    values = recording.values - own + common  # in this order, what is constant in each machine comes out constant
    same = recording.measured is recording.values or np.array_equal(recording.measured, recording.values, True)
    measured = values if same else np.asarray(recording.measured) - own + common
    return replace(recording, values=values, measured=measured, readings=measured, offsets=levels - common)
