"""Exports to a Recording, with its two views: what was known, and what is scored."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

import numpy as np

from stgraph.arrays import Rows
from stgraph.data.known import up_to_the_present
from stgraph.data.recording import Recording
from stgraph.data.samples import SensorSamples, as_known, derive_samples, read_samples
from stgraph.data.stoppages import stopped_rows, without_rows
from stgraph.files.paths import paths_in
from stgraph.io.aligned import Aligned
from stgraph.io.reading import align
from stgraph.io.sources.discovery import Data
from stgraph.overlay import Overlay
from stgraph.plant.description import PlantFile
from stgraph.plant.plant import Plant


def read(plant: PlantFile | Plant, data: Data, machine: str | None = None) -> Recording:
    return replace(up_to_the_present(record(align(plant, data, machine), in_place=True)), sources=paths_in(data))


def record(aligned: Aligned, in_place: bool = False) -> Recording:
    """Apply what needs no fitting: stoppages, held and late values, filled gaps and derived sensors.

    `in_place` saves a copy of the table, and leaves `aligned.readings` of no further use.
    """
    plant, readings = aligned.plant, aligned.readings
    # Column by column, so that the system never has to supply the pages of those that stay zero.
    age = np.zeros(readings.shape, np.int32, order="F")
    plain = Recording(plant, aligned.times, aligned.run, readings, age, readings, machine=aligned.machine)
    if plant.stoppages:
        watched = _samples(plain, aligned.reported, {stoppage.when for stoppage in plant.stoppages})
        known = {sensor: as_known(plain, samples)[0] for sensor, samples in watched}
        plain = without_rows(plain, stopped_rows(plain, plant.stoppages, known))
    # The sensors whose two views are not simply their readings.
    timed = plant.late.union(name for name, each in plant.details.items() if each.held or each.fill or each.derived)
    if not timed:
        return plain

    columns = np.array(sorted(plant.indices(list(timed))))
    values = plain.values if in_place or plant.stoppages else readings.copy()
    raw = Overlay(values, columns, readings[:, columns]) if not plant.stoppages else readings
    measured = Overlay(values, columns, np.empty((len(values), len(columns)), order="F"))
    wait = np.zeros(age.shape, np.int32, order="F") if plant.late else plain.wait
    for sensor, samples in _samples(plain, aligned.reported, timed):
        column = plant.position[sensor]
        values[:, column], age[:, column] = as_known(plain, samples)
        measured.patch[:, np.searchsorted(columns, column)] = samples.scored
        if sensor in plant.late:
            wait[:, column] = samples.known - np.arange(len(values))
    return replace(plain, values=values, measured=measured, readings=raw, wait=wait)


def _samples(
    plain: Recording, reported: Mapping[str, Rows], sensors: Collection[str]
) -> Iterator[tuple[str, SensorSamples]]:
    """Those of each of `sensors`. A column is read once, so it may be overwritten when its samples have come."""
    plant = plain.plant
    inputs = {name for formula in plant.derived.values() for name in formula.inputs}
    kept: dict[str, SensorSamples] = {}
    for sensor in (name for name in plant.details if name in sensors or name in inputs):
        if formula := plant.derived.get(sensor):
            samples = derive_samples(plain, sensor, [kept[name] for name in formula.inputs])
        else:
            samples = read_samples(plain, sensor, reported.get(sensor))
        if sensor in inputs:
            kept[sensor] = samples
        if sensor in sensors:
            yield sensor, samples
