"""Stretches of the training rows in which a tag was dead at zero, or in another unit."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from stgraph.arrays import Rows, Table
from stgraph.data.levels import Levels, quantiles
from stgraph.data.ranges import CAUSES, RANGES, Ranges, Signature
from stgraph.data.recording import Recording
from stgraph.data.scaler import GLITCH_READINGS
from stgraph.data.stoppages import find_stops, onsets
from stgraph.formatting import number

SHARES = np.linspace(0, 1, 201).tolist()


def without_outages(recording: Recording) -> tuple[Recording, list[str]]:
    """The recording without them, and a sentence on each.

    What happens often, comes gradually, or moves another tag, is real.
    """
    found = {name: _outages(own) for name, own in recording.each_machine()}
    notes = [f"machine {name}: {note}" if name else note for name, (_, own) in found.items() for note in own]
    if not notes:
        return recording, notes
    plant, values, measured = recording.plant, recording.values.copy(), np.array(recording.measured)
    for (lost, _), rows in zip(found.values(), recording.machines.values() or [slice(None)], strict=True):
        for sensor, column in plant.position.items():
            for tag in lost.keys() & plant.tags_for([sensor]):
                values[rows][lost[tag], column] = measured[rows][lost[tag], column] = np.nan
    return replace(recording, values=values, measured=measured), notes


def _outages(recording: Recording) -> tuple[dict[str, NDArray[np.bool_]], list[str]]:
    """Of one machine: the rows that each tag has lost, and the sentences."""
    levels, plant = Levels(recording), recording.plant
    stops = find_stops(recording, levels)
    running = ~(stops.rows if stops else recording.stopped)
    sample = levels.values[running[levels.rows]]
    ranges = Ranges.between(*_main_cluster(sample))
    signatures = ranges.classify(sample, slice(None))
    suspect = (signatures > Signature.FAR) & (signatures < Signature.CODE) & np.isfinite(ranges.zero)
    lost, notes = {}, []
    for column in np.flatnonzero(suspect.any(axis=0)).tolist():
        readings = recording.values[:, column]
        signature = ranges.classify(readings, column)
        bad = (signature > Signature.FAR) & running
        starts = onsets(bad[known := np.isfinite(readings)])
        rare = len(starts) < RANGES.often and bad.sum() > GLITCH_READINGS
        sudden = _jumped(readings[known], starts, levels.median[column])
        if rare and sudden and not _noticed(np.where(suspect, np.nan, sample), suspect[:, column]):
            rows = np.flatnonzero(bad)
            # The step in which it failed or came back may be a mean of both levels.
            lost[plant.sensors[column]] = np.convolve(bad, np.ones(3), "same") > 0
            notes.append(
                f"{plant.sensors[column]} reads about {number(np.median(readings[rows]), 4)} in {len(rows):,} rows "
                f"from {recording.times[rows[0]]}, {CAUSES[Signature(signature[rows[0]])]}; they are not learned from"
            )
    return lost, notes


def _main_cluster(sample: Table) -> tuple[Table, Table]:
    """The ends of the readings that no wide gap parts from the median. The shortest half of them gives the scale."""
    percentiles, middle = quantiles(sample, SHARES), len(SHARES) // 2
    gaps = np.diff(percentiles, axis=0) > (percentiles[middle:] - percentiles[: middle + 1]).min(axis=0)
    cluster = np.vstack([np.zeros_like(gaps[:1]), gaps]).cumsum(axis=0)
    main = np.where(cluster == cluster[middle], percentiles, np.nan)
    return np.fmin.reduce(main), np.fmax.reduce(main)


def _jumped(readings: Table, starts: Rows, usual: float) -> bool:
    """Whether the tag came half of the way from `usual` within two readings, since the one between may be a mean."""
    before = np.append([usual, usual], readings)[starts]
    return bool((abs(readings[starts] - before) > abs(readings[starts] - usual) / 2).any())


def _noticed(sample: Table, during: NDArray[np.bool_]) -> bool:
    """Whether some tag spent most of these rows where it hardly is in the others."""
    low, high = quantiles(sample[~during], [0.05, 0.95])
    (median,), margin = quantiles(sample[during], [0.5]), (high - low) / 2
    return bool(((median < low - margin) | (median > high + margin)).any())
