"""Gathering batches from a Recording by index."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from datetime import tzinfo
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import torch
from jaxtyping import Float, Int
from torch import Tensor

from stgraph.allocator import reusing_memory
from stgraph.arrays import Rows, Table, forward_filled
from stgraph.data.batch import GraphBatch
from stgraph.data.cleaning import cleaned_columns
from stgraph.data.gaps import Gaps
from stgraph.data.recording import Recording
from stgraph.data.scaler import LIMIT, Scaler
from stgraph.data.seasonal import local_days, slots_at
from stgraph.plant.plant import Plant

CELLS_PER_BATCH = 500_000  # small enough that a network's activations stay near the cache
FEWEST, MOST = 32, 256  # windows in a batch; with fewer, the cost of each call outweighs that


def batch_size(lookback: int, nodes: int) -> int:
    return min(MOST, max(FEWEST, CELLS_PER_BATCH // (lookback * nodes)))


def steps_ahead(plant: Plant) -> Rows:
    """How far past the origin each output (horizon, target) lies; -1 beyond that target's own horizon.

    A target with horizon 0 uses the first output for the origin itself.
    """
    horizons = np.array(list(plant.horizons.values()))
    steps = np.arange(1, plant.horizon + 1)[:, None] - (horizons == 0)
    return np.where(steps <= horizons, steps, -1)


def actuals(recording: Recording, origins: Rows) -> Table:
    """The measurements (origin, horizon, target) that forecasts are scored against; NaN where there is none."""
    plant, steps = recording.plant, steps_ahead(recording.plant)
    rows, end = origins[:, None, None] + steps, recording.run_end[origins, None, None]
    measured = recording.measured[np.minimum(rows, end), plant.indices(plant.targets)]
    return np.where((steps >= 0) & (rows <= end), measured, np.nan)


def time_of_day(origin: Tensor, steps: Tensor, day_per_step: float) -> Tensor:
    """In [0, 1), that many steps from the origin's. The small addend keeps midnight from rounding down to 23:59."""
    days = origin + steps.double() * day_per_step + 1e-9
    return (days - days.floor()).float()


class Windows:
    """A recording, cleaned and in standard units, stored once on a device.

    Origins and `actuals` come from the recording as it was given, so no cleaning can change what is scored.
    """

    def __init__(
        self, recording: Recording, scaler: Scaler, device: torch.device | str = "cpu", zone: tzinfo | None = None
    ) -> None:
        """Where the times have a zone, the time of day is told in `zone`."""
        self.recording, self.scaler, self.device = recording, scaler, torch.device(device)
        plant = recording.plant
        self.targets, self.controls = plant.indices(plant.targets), plant.indices(plant.controls)
        values = scaler.inputs(recording)
        self.gaps = gaps = Gaps.of(~np.isnan(values), recording)
        age = recording.age.astype(_narrowest(recording.age.max(initial=plant.window)), order="C")
        for cells, newest, seen in gaps:
            values[cells] = np.where(seen, values[newest], 0)
            older = np.where(seen, age[newest] + (cells[0] - newest[0]), plant.window)
            age = age.astype(np.promote_types(age.dtype, _narrowest(older.max())), copy=False)
            age[cells] = older

        self.values, self.mask, self.age = self._tensor(values), self._tensor(gaps.known), self._tensor(age)
        self.run_start, self.run_end = self._tensor(recording.run_start), self._tensor(recording.run_end)
        self.run, self.first_reading = self._tensor(gaps.run), self._tensor(gaps.first_reading)
        self.planned = self.values[:, self.controls]
        self.steps = self._tensor(steps_ahead(plant))
        self.encoder: Callable[[GraphBatch], GraphBatch] | None = None  # through which every batch passes

        # These two go on for a horizon after each run; `ahead` gives their rows.
        self.known = plant.indices(plant.known)
        self.known_inputs = self._tensor(self._known_inputs(values[:, self.known]))
        self.calendar = self._tensor(self._calendar(zone))

        wall = (recording.times.tz_convert(zone) if zone and recording.times.tz else recording.times).tz_localize(None)
        self.day_per_step = scaler.daily * (plant.step / pd.Timedelta(days=1))
        self.clock = self._tensor(scaler.daily * ((wall - wall.normalize()) / pd.Timedelta(days=1)).to_numpy())

    def _run_on(self, table: np.ndarray, after: Callable[[Rows, Rows], np.ndarray]) -> np.ndarray:
        """The table with a horizon more of each run: `after(last rows, steps)`."""
        ends, horizon = np.unique(self.recording.run_end), self.recording.plant.horizon
        rows, steps = ends.repeat(horizon), np.tile(np.arange(1, horizon + 1), len(ends))
        return np.insert(table, rows + 1, after(rows, steps), axis=0)

    def _known_inputs(self, values: np.ndarray) -> np.ndarray:
        """They are held after a run, but for what the recording knows of the steps after its last row."""
        if not self.known:
            return values
        table, ahead = self._run_on(values, lambda rows, _: values[rows]), self.recording.known_ahead
        standard = self.scaler.standardise(ahead, self.known)
        table[-len(ahead) :] = np.where(abs(standard) < LIMIT, standard, np.nan)
        return forward_filled(table)

    def _calendar(self, zone: tzinfo | None) -> np.ndarray:
        recording, profiles = self.recording, self.scaler.encoding.profiles.astype(np.float32)
        if not profiles.size:
            return profiles[:0]
        days = self._run_on(local_days(recording.times, zone), lambda *at: local_days(recording.after(*at), zone))
        return profiles[slots_at(days, len(profiles) // 7) % len(profiles)]

    def ahead(self, table: Tensor, rows: Tensor, steps: Tensor | int = 0) -> Tensor:
        """`known_inputs` or `calendar` at so many steps after these rows, up to a horizon."""
        if not table.shape[1]:
            return table.new_zeros(*(rows + steps).shape, 0)
        return _take(table, rows + self.run[rows] * len(self.steps) + steps)

    @cached_property
    def measured(self) -> Float[Tensor, "row target"]:
        return self._tensor(self.scaler.measurements(self.recording, self.targets))

    @cached_property
    def last(self) -> Table:
        """The targets' newest readings (row, target) in plant units; the training mean until a run has one."""
        last, centre = self.recording.values[:, self.targets], self.scaler.centre[self.targets]
        for column, values in cleaned_columns(self.recording, self.scaler.limits, self.targets):
            last[:, self.targets.index(column)] = values
        for cells, newest, seen in self.gaps.within(self.targets):
            last[cells] = np.where(seen, last[newest], centre[cells[1]])
        return last

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.device)

    def batch(self, origins: Int[Tensor, " batch"], lookback: int, hold_controls: bool = False) -> GraphBatch:
        origin = origins[:, None]
        back = torch.arange(1 - lookback, 1, device=self.device)
        ahead = torch.arange(1, len(self.steps) + 1, device=self.device)
        wanted, start = origin + back, self.run_start[origin]
        rows = wanted.maximum(start)
        past, mask = _take(self.values, rows), _take(self.mask, rows)
        first = self.first_reading[self.run[origins]]
        # Picking out the windows that reach back before a first reading saves a CPU work, but makes a GPU wait.
        early = (wanted[:, :1] < first).any(dim=1).nonzero()[:, 0] if past.is_cpu else slice(None)
        if len(first := first[early]):
            opening = self.values.gather(0, first.minimum(origin[early]))
            past[early] = past[early].where(wanted[early, :, None] >= first[:, None], opening[:, None])
            mask[early] &= (wanted >= start)[early, :, None]
        future = origin.expand(-1, len(ahead)) if hold_controls else (origin + ahead).minimum(self.run_end[origin])
        # Counted from the origin, since the time of a later event is not known yet.
        clock = time_of_day(self.clock[origin], torch.cat([back, ahead]), self.day_per_step)
        age, controls = _take(self.age, origins).float(), _take(self.planned, future)
        known = self.ahead(self.known_inputs, origin, ahead)
        calendar = self.ahead(self.calendar, rows), self.ahead(self.calendar, origin, ahead)
        batch = GraphBatch(past, mask, age, controls, clock[:, :lookback], clock[:, lookback:], known, *calendar)
        return self.encoder(batch) if self.encoder else batch

    def labels(self, origins: Int[Tensor, " batch"]) -> Float[Tensor, "batch horizon target"]:
        """`actuals` in standard units, less their glitches."""
        rows, end = origins[:, None, None] + self.steps, self.run_end[origins, None, None]
        measured = self.measured.gather(0, rows.minimum(end).clamp(min=0).flatten(0, 1)).view_as(rows)
        return measured.where((self.steps >= 0) & (rows <= end), torch.nan)

    def examples(self, start: int = 0, stop: int | None = None) -> "Examples":
        """The origins from `start` that have something to score, all of it before `stop`."""
        return Examples(self, self._tensor(self.recording.scored_origins(start, stop)))


def _take(table: Tensor, rows: Tensor) -> Tensor:
    return table.index_select(0, rows.flatten()).view(*rows.shape, table.shape[1])


def _narrowest(largest: int) -> type[np.signedinteger]:
    return np.int16 if largest < 2**15 else np.int32


@dataclass(frozen=True, eq=False)
class Examples:
    """Origins of one recording, in time order."""

    windows: Windows
    origins: Int[Tensor, " origin"]

    def __len__(self) -> int:
        return len(self.origins)

    def __getitem__(self, chosen: slice | Tensor) -> Self:
        return replace(self, origins=self.origins[chosen])

    def thinned(self, most: int) -> Self:
        """At most `most` origins, evenly spread."""
        return self if len(self) <= most else self[torch.linspace(0, len(self) - 1, most).round().long()]

    @cached_property
    def labels(self) -> Float[Tensor, "origin horizon target"]:
        return self.windows.labels(self.origins)

    @cached_property
    def last(self) -> Float[Tensor, "origin 1 target"]:
        return self.windows.values[self.origins[:, None], self.windows.targets][:, None]

    @property
    def changes(self) -> Float[Tensor, "origin horizon target"]:
        return self.labels - self.last

    @property
    def change_size(self) -> Float[Tensor, "horizon target"]:
        """The MAE of repeating the last value; 0 where nothing is scored."""
        return self.changes.abs().nanmean(dim=0).nan_to_num()

    def batch(self, lookback: int, hold_controls: bool = False) -> GraphBatch:
        return self.windows.batch(self.origins, lookback, hold_controls)

    def batches(self, lookback: int, hold_controls: bool = False) -> Iterator[GraphBatch]:
        for origins in self.origins.split(batch_size(lookback, self.windows.values.shape[1])):
            yield self.windows.batch(origins, lookback, hold_controls)

    def collect(
        self, describe: Callable[[GraphBatch], Sequence[Tensor]], lookback: int, hold_controls: bool = False
    ) -> list[Tensor]:
        """What `describe` gives for each batch, joined. A list of the parts would double it, and fragment the heap."""
        wholes: list[Tensor] = []
        done = 0
        with reusing_memory() if len(self) > FEWEST else nullcontext():
            for batch in self.batches(lookback, hold_controls):
                parts = describe(batch)
                wholes = wholes or [part.new_empty(len(self), *part.shape[1:]) for part in parts]
                for whole, part in zip(wholes, parts, strict=True):
                    whole[done : done + len(batch)] = part
                done += len(batch)
        return wholes
