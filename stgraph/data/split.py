"""The rows that a fit may see, divided in time order into training and validation."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np
import torch

from stgraph.arrays import Table, any_reading, row_blocks
from stgraph.data.categories import codes_in, find_interactions
from stgraph.data.encoding import Encoding
from stgraph.data.offsets import levelled
from stgraph.data.ratios import find_ratios
from stgraph.data.recording import Recording
from stgraph.data.scaler import Scaler
from stgraph.data.seasonal import fit_profiles
from stgraph.data.windows import Examples, Windows
from stgraph.errors import StgraphError
from stgraph.progress import log

MIN_TRAINING_WINDOWS = 8
SCORED_WINDOWS = 4000  # bounds the cost of validation on a long record


@dataclass(frozen=True, eq=False)
class Split:
    recording: Recording
    boundary: int  # the rank of the first validation row
    scaler: Scaler  # of the training rows
    windows: Windows
    training: Examples
    validation: Examples
    everything: Examples
    most_scored: int = SCORED_WINDOWS

    @property
    def training_rows(self) -> Recording:
        return self.recording.before(self.boundary)

    @property
    def scored(self) -> Examples:
        """The validation windows on which members are scored and blended, and intervals are calibrated."""
        return self.validation.thinned(self.most_scored)

    def truth(self) -> tuple[Table, Table]:
        """The measurements and the last values of `scored`, in standard units."""
        scored = self.scored
        return scored.labels.cpu().double().numpy(), scored.last.cpu().double().numpy()

    @cached_property
    def fingerprint(self) -> str:
        """Changes when anything that a fit depends on does."""
        recording = self.recording
        layout = recording.plant.file.content(), recording.plant.sensors, self.boundary, self.most_scored
        digest = hashlib.sha256(repr(layout).encode())
        tables = (table[rows] for table in (recording.values, recording.measured) for rows in row_blocks(table))
        for array in chain([recording.times.asi8, recording.run], tables):
            digest.update(np.ascontiguousarray(array).data)
        return digest.hexdigest()


def split_rows(
    recording: Recording, device: torch.device, validation_start: int | None = None, hidden: Sequence[int] = ()
) -> Split:
    """By default the last eighth of the rows validates. `hidden` sensors read as their training mean throughout.

    A fleet is divided at one time for all its machines, which are brought to one level.
    """
    plant, boundary = recording.plant, last_eighth(recording) if validation_start is None else validation_start
    if not boundary:
        raise _too_few_rows(recording)
    recording = levelled(recording, boundary)
    training_rows = recording.before(boundary)
    scaler = Scaler.fit(training_rows)
    scaler.spread[list(hidden)] = 0
    for target in plant.targets:
        if np.isnan(training_rows.values[:, plant.position[target]]).all():
            raise StgraphError(f"the target {target!r} has no reading in the training rows; drop it from `targets`")
    # A grade that first runs in the validation rows is learned in the final fit.
    codes = {column: each for column, each in codes_in(recording).items() if scaler.spread[column]}
    encoding = Encoding(
        codes, find_interactions(training_rows, scaler, codes), fit_profiles(training_rows, scaler, codes)
    )
    windows = Windows(recording, scaler := replace(scaler, encoding=encoding), device)
    training = windows.examples(stop=boundary)
    # An origin just before the boundary is scored on validation rows alone, unless it is scored on its own row.
    last = recording.row_at(training_rows.sorted_times[-1]) if len(recording.machines) > 1 else boundary - 1
    validation = windows.examples(start=last if min(plant.horizons.values()) else boundary)
    if len(training) < MIN_TRAINING_WINDOWS or not len(validation):
        raise _too_few_rows(recording)
    encoding.ratios.extend(find_ratios(training))
    return Split(recording, boundary, scaler, windows, training, validation, windows.examples())


def last_eighth(recording: Recording) -> int:
    """Where validation starts. If the targets are blank at either end, as in a shutdown, only their rows count."""
    boundary = len(recording) * 7 // 8
    rows = np.sort(recording.rank[any_reading(recording.measured, recording.plant.indices(recording.plant.targets))])
    lopsided = not len(rows) / 32 <= (rows >= boundary).sum() <= len(rows) / 2
    return int(rows[len(rows) * 7 // 8]) if lopsided else boundary


def warn_of_unused(split: Split) -> None:
    empty = np.isnan(np.fmax.reduce(split.training_rows.values))
    for what, chosen in (("empty", empty), ("constant", ~empty & (split.scaler.spread == 0))):
        if names := [split.recording.plant.sensors[index] for index in np.flatnonzero(chosen)]:
            log.warning("%s in the training rows, so not learned from: %s", what, ", ".join(names))


def _too_few_rows(recording: Recording) -> StgraphError:
    horizon, runs = recording.plant.horizon, len(np.unique(recording.run))
    if len(recording.scored_origins()) < MIN_TRAINING_WINDOWS <= len(recording.origins()):
        return StgraphError(
            f"the targets are measured too seldom for a horizon of {horizon} steps; give them `fill` under "
            "`sensors`, so that a reading stands until the next, or use a longer `step` or `horizon`"
        )
    return StgraphError(
        f"too few rows: {len(recording)} to learn from in {runs} run(s); a horizon of {horizon} steps needs "
        f"about {8 * (horizon + 1)} in one run, with targets measured in both the first seven eighths and the last"
    )
