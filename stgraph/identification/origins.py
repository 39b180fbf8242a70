"""The rows that step responses are estimated from, and the controls' and targets' changes after each."""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from stgraph.arrays import Table
from stgraph.data.scaler import Columns, Scaler, Standard
from stgraph.data.stoppages import find_stops
from stgraph.data.windows import Examples, Windows


@dataclass(frozen=True)
class SamplingSettings:
    max_rows: int = 6000  # evenly spread origins, which bounds the time on a long record
    rare: float = 0.1  # a control that moves in a smaller share of the rows would be missed by those
    rare_moves: int = 300  # so up to this many of its moves are added
    spike: float = 2.0  # in usual spans from the middle; 7.5 deviations of a normal distribution


SETTINGS = SamplingSettings()


@dataclass(frozen=True, kw_only=True)
class _SpikeScaler(Scaler):
    middle: Table
    reach: Table

    def standardise(self, values: Table, columns: Columns = slice(None)) -> Standard:
        standard = super().standardise(values, columns)
        standard[abs(values - self.middle[columns]) > self.reach[columns]] = np.nan
        return standard


def without_stops(windows: Windows) -> Windows:
    """Those that the plant file does not mention. Everything falls together in a stop, which would pass for gains."""
    recording = windows.recording
    if not (stops := find_stops(recording)):
        return windows
    return Windows(stops.left_out(recording), windows.scaler, windows.device)


def without_spikes(windows: Windows) -> Windows:
    """Masks readings far outside their sensor's usual span. A few dropouts would drown out every small surprise."""
    values = windows.recording.values
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # empty sensors
        low, high = np.nanquantile(values[:: len(values) // SETTINGS.max_rows + 1], [0.03, 0.97], axis=0)
    middle, reach = (low + high) / 2, np.where(high > low, SETTINGS.spike * (high - low), np.inf)
    reach[[*windows.controls, *windows.scaler.encoding.codes]] = np.inf
    if not (np.fmax(np.fmax.reduce(values) - middle, middle - np.fmin.reduce(values)) > reach).any():
        return windows
    return Windows(windows.recording, _SpikeScaler(**vars(windows.scaler), middle=middle, reach=reach), windows.device)


def sample_origins(windows: Windows, controls: list[int]) -> tuple[Examples, Tensor]:
    """Evenly spread origins, which the mask marks, and more just before moves, so that rare ones are kept."""
    # Unlike a forecast's origin, these need no fresh target: a seldom measured one is then seen at every step ahead.
    recording, planned = windows.recording, windows.planned[:, controls]
    inside = np.arange(len(recording)) + max(recording.plant.horizons.values()) <= recording.run_end
    origins = torch.tensor(np.flatnonzero(inside & windows.gaps.known.any(axis=1)), device=windows.device)
    everything = Examples(windows, origins)
    regular = everything.thinned(SETTINGS.max_rows).origins
    moved = planned[(origins + 1).clamp(max=len(planned) - 1)] != planned[origins]
    rare = (everything[rows] for rows in moved.T if rows.sum() < SETTINGS.rare * len(rows))
    chosen = torch.cat([regular, *(moves.thinned(SETTINGS.rare_moves).origins for moves in rare)]).unique()
    return Examples(windows, chosen), torch.isin(chosen, regular)


def control_offsets(examples: Examples, steps: int, controls: Columns) -> Float[Tensor, "origin step control"]:
    """How far the controls lay from their last values."""
    planned, origins = examples.windows.planned[:, controls], examples.origins[:, None]
    wanted = origins + torch.arange(1, steps + 1, device=origins.device)
    return planned[wanted.minimum(examples.windows.run_end[origins])] - planned[origins]


def target_changes(examples: Examples, steps: int, targets: list[int]) -> Float[Tensor, "origin step target"]:
    """How far the targets lay from their last values; NaN where unmeasured."""
    windows, origins = examples.windows, examples.origins[:, None]
    wanted = origins + torch.arange(1, steps + 1, device=origins.device)
    rows = wanted.minimum(windows.run_end[origins])
    changes = windows.measured[:, targets][rows] - examples.last[..., targets]
    return changes.where((rows == wanted)[..., None], torch.nan)
