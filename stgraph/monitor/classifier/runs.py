"""Production runs: which one a label means, and which are learned from, validated on and tested on."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import PurePath
from typing import Self

import numpy as np
import pandas as pd

from stgraph.arrays import Rows
from stgraph.data.reading import record
from stgraph.data.recording import Recording
from stgraph.errors import StgraphError
from stgraph.io.aligned import Aligned
from stgraph.io.reading import align
from stgraph.io.sources.discovery import Data
from stgraph.io.sources.store import TagStore
from stgraph.monitor.classifier.label_file import Labels, plain
from stgraph.monitor.classifier.settings import DATASET
from stgraph.plant.description import PlantFile

PARTS = ("training", "validation", "test")
TRAINING, VALIDATION, TEST, UNUSED = 0, 1, 2, -1


@dataclass(frozen=True, eq=False)
class Runs:
    """Runs that the data does not name are numbered from 1."""

    of_row: Rows
    names: list[str]
    named: bool = False

    @classmethod
    def of(cls, data: Aligned | Recording) -> Self:
        if isinstance(data, Aligned) and data.run_names:
            codes, names = pd.factorize(np.array(data.run_names)[np.unique(data.run, return_inverse=True)[1]])
            return cls(codes, names.tolist(), named=True)
        starts = np.diff(data.run, prepend=-1) != 0
        if isinstance(data, Recording):  # a stoppage does not end a production run
            starts[1:] &= ~np.diff(data.stopped)
        return cls(starts.cumsum() - 1, [str(number + 1) for number in range(starts.sum())])

    def cut(self, classes: Rows, window: int) -> tuple["Runs", Rows]:
        """Too few runs to split are cut into stretches, never inside an episode. Also gives the rows that start one."""
        count = min(DATASET.stretches, len(classes) // (4 * window))
        if len(self.names) >= DATASET.enough_runs or count <= len(self.names):
            return self, np.zeros(0, np.int64)
        normal = np.flatnonzero(classes <= 0)
        places = np.searchsorted(normal, np.arange(1, count) * len(classes) // count)
        cuts = np.unique(normal[places[places < len(normal)]])
        starts = (np.diff(self.of_row, prepend=-1) != 0) | np.isin(np.arange(len(classes)), cuts)
        return Runs(starts.cumsum() - 1, [f"stretch {number + 1}" for number in range(starts.sum())]), cuts


def read_runs(plant: PlantFile, data: Data, labels: Labels | None) -> tuple[Recording, Runs]:
    """Where the plant file does not say what marks a run, the labels may: by naming files, or a column of the data."""
    aligned = align(plant, data)
    if aligned.machine is not None and len(aligned.machine.categories) > 1:
        raise StgraphError("labels do not say which machine they are for; train the classifier on one machine's data")
    if (
        labels
        and labels.by_run
        and not aligned.run_names
        and not plant.data.runs
        and (mark := _run_marker(plant, data, labels))
    ):
        named = align(plant.changed({"data": {"runs": mark}}), data)
        aligned = replace(named, plant=aligned.plant)  # the data that it will classify need not have that column
    return record(aligned, in_place=True), Runs.of(aligned)


def _run_marker(plant: PlantFile, data: Data, labels: Labels) -> str | None:
    with TagStore(data, plant.data) as store:
        columns = store.spellings(labels.run_heading) or store.spellings("run")
        files = [table.name for table in store.tables]
    if columns:
        return columns[0]
    return "files" if len(files) > 1 and (find_runs(list(labels.table["run"]), files) >= 0).any() else None


def find_runs(wanted: list[str], names: list[str]) -> Rows:
    """The place of each among `names`, or -1. A file also goes by its name or stem, or by the one number in that."""
    found = np.full(len(wanted), -1)
    keys = [plain(name.replace("\\", "/")) for name in wanted]
    for spellings in zip(*map(_spellings, names), strict=True):
        places = defaultdict(list)
        for place, spelling in enumerate(spellings):
            places[plain(spelling)].append(place)
        found = np.where(found >= 0, found, [places[key][0] if len(places[key]) == 1 else -1 for key in keys])
    return found


def _spellings(name: str) -> list[str]:
    path = PurePath(name)
    stem = re.sub(r"(?i)(\.(csv|tsv|txt|dat|tab))?\.[a-z]\w*$", "", path.name)
    numbers = re.findall(r"\d+", stem)
    inside = (f"{path.parent.name}/{each}" for each in (path.name, stem))
    return [path.as_posix(), path.name, stem, *inside, numbers[0] if len(numbers) == 1 else stem]


def split_runs(runs: Runs, classes: Rows, seed: int) -> Rows:
    """Each run's part, stratified by its rarest class. Every class is learned, and tested if it has two runs."""
    holds = np.zeros((len(runs.names), classes.max() + 1), bool)
    holds[runs.of_row[classes >= 0], classes[classes >= 0]] = True
    frequency = np.append(len(holds) + 1, holds[:, 1:].sum(axis=0))
    rarest = np.where(holds.any(axis=1), np.where(holds, frequency, np.inf).argmin(axis=1), UNUSED)
    parts, rng = np.where(rarest == UNUSED, UNUSED, TRAINING), np.random.default_rng(seed)
    for kind in range(holds.shape[1]):
        group = rng.permutation(np.flatnonzero(rarest == kind))
        share = max(1, round(DATASET.held_out * len(group)))
        parts[group[1 : 1 + share]], parts[group[1 + share : 1 + 2 * share]] = TEST, VALIDATION
    for having in holds.T:
        if having.any() and not (parts[having] == TRAINING).any():
            parts[having.argmax()] = TRAINING
    if holds[parts == VALIDATION].any(axis=0).sum() < min(2, holds.shape[1]):
        parts[parts == VALIDATION] = TRAINING  # one class alone would reward always naming it
    return parts
