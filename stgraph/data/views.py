"""Aligned readings to the two views of a Recording: what was known, and what is scored."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from stgraph.data.aligned import Aligned
from stgraph.data.recording import Recording, Rows
from stgraph.data.samples import Samples, as_known, derive_samples, read_samples
from stgraph.data.stoppages import stopped_rows
from stgraph.plant.plant import Plant


def record(aligned: Aligned) -> Recording:
    """Apply what needs no fitting: stoppages, held and late values, filled gaps and derived sensors."""
    readings, reported = aligned.readings, aligned.reported
    age = np.zeros(readings.shape, np.int32)
    plain = Recording(aligned.plant, aligned.times, aligned.run, readings, age, readings)
    watched = {stoppage.when for stoppage in aligned.plant.stoppages}
    if not watched:
        return _with_timing(plain, reported)
    stopped = stopped_rows(_with_timing(plain, reported) if watched & _timed(aligned.plant) else plain)
    # A stoppage is a run of its own, so that no window, horizon or held value reaches across it.
    run = np.concatenate([[0], np.cumsum((np.diff(aligned.run) != 0) | np.diff(stopped))])
    running = np.where(stopped[:, None], np.nan, readings)
    return _with_timing(replace(plain, run=run, values=running, measured=running, stopped=stopped), reported)


def _timed(plant: Plant) -> set[str]:
    """The sensors whose two views are not simply their readings."""
    return {name for name, detail in plant.details.items() if detail.held or detail.fill or detail.derived} | plant.late


def _with_timing(plain: Recording, reported: Mapping[str, Rows]) -> Recording:
    plant = plain.plant
    if not (timed := _timed(plant)):
        return plain
    inputs = {name for formula in plant.derived.values() for name in formula.inputs}
    values, age, measured = plain.values.copy(), np.zeros(plain.values.shape, np.int32), plain.values.copy()
    kept: dict[str, Samples] = {}
    for sensor in (name for name in plant.details if name in timed or name in inputs):
        if formula := plant.derived.get(sensor):
            samples = derive_samples(plain, sensor, [kept[name] for name in formula.inputs])
        else:
            samples = read_samples(plain, sensor, reported.get(sensor))
        if sensor in inputs:
            kept[sensor] = samples
        if sensor in timed:
            column = plant.position[sensor]
            values[:, column], age[:, column] = as_known(plain, samples)
            measured[:, column] = samples.scored
    return replace(plain, values=values, age=age, measured=measured)
