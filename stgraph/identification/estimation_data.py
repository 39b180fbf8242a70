"""The history that the process model is identified from. Nothing here depends on the horizon."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
import scipy

from stgraph.arrays import Flags, Rows, Table, last_known_rows
from stgraph.data.batch import PlantGraph
from stgraph.data.recording import Recording
from stgraph.data.scaler import Scaler
from stgraph.plant.plant import Plant


@dataclass(frozen=True)
class EstimationSettings:
    # The work grows with the rows times the targets, so the more targets, the fewer rows.
    cells: int = 75_000
    rows: tuple[int, int] = (6000, 30_000)
    stretches: int = 6  # into which those rows are divided, where the record is longer
    spike: float = 6.0  # in large changes; a reading so far from its neighbours' median is dropped
    silence: int = 10  # usual intervals between readings, after which nobody can say when a change was made
    block: int = 8  # rows; moves that lie closer together than this are hard to tell apart
    together: float = 0.4  # the correlation of such moves from which either may be the true cause
    collinear: float = 0.05  # with a smaller share of its own, any fault of the model decides a control's gain
    separate: float = 0.3  # the least share of the rows that is worth keeping without those moves
    off: float = 0.02  # of a tag's high readings
    running: float = 0.3  # likewise; the least that it reads otherwise
    long_run: float = 0.2  # of the measurements
    start_ups: tuple[int, ...] = (2, 10, 40, 150)  # time constants
    harmonics: int = 2
    repeats: float = 0.3  # the share of unchanged readings from which a sensor is held, rounded or compressed
    automatic: float = 0.5  # a control that moves in more of the rows is not set by hand


SETTINGS = EstimationSettings()


@dataclass(frozen=True, eq=False)
class Output:
    """A sensor's changes from each measurement to the next one in its run."""

    sensor: int
    rows: Rows
    before: Rows
    changes: Table

    def sampled(self, changes: Table) -> Table:
        """Changes in every row (..., row), summed over the same intervals."""
        if self.every_row:
            return changes.take(self.rows, axis=-1)
        total = changes.cumsum(axis=-1)
        return total.take(self.rows, axis=-1) - total.take(self.before, axis=-1)

    @cached_property
    def jump(self) -> float:
        """A large change of a reading that mostly stands still; otherwise 0."""
        sizes = abs(self.changes[self.changes != 0])
        return float(np.quantile(sizes, 0.95)) if 0 < len(sizes) < (1 - SETTINGS.repeats) * len(self.changes) else 0.0

    def start_ups(self, position: Rows) -> Table:
        """Decays (regressor, measurement) from the start of each long run.

        A noise model with a long memory carries the first reading's error far, and any slow term would soak that up.
        """
        starts = np.flatnonzero(np.diff(self.rows - position[self.rows], prepend=-1))
        long = starts[np.diff(starts, append=len(self.rows)) >= SETTINGS.long_run * len(self.rows)]
        memories = [memory for memory in SETTINGS.start_ups if memory < SETTINGS.long_run * len(self.rows)]
        since = np.arange(len(self.rows)) - long[:, None]
        decays = [np.exp(-(since / memory).clip(0, 50)) * (since >= 0) for memory in memories]
        return np.reshape(decays, (-1, len(self.rows)))

    @cached_property
    def every_row(self) -> bool:
        return bool((self.rows - self.before == 1).all())


@dataclass(frozen=True, eq=False)
class EstimationData:
    """Tables (sensor, row) in standard units, of the running plant and without spikes."""

    recording: Recording
    scaler: Scaler
    levels: Table  # the latest known reading
    moves: Table  # its change from the row before
    position: Rows  # rows since the run began
    in_step: dict[int, int] = field(default_factory=dict)  # what was `collinear` in the rows that are left out
    _operating_points: dict[int, Table] = field(default_factory=dict)

    @classmethod
    def of(cls, recording: Recording) -> Self:
        """Without the rows in which controls move in step, as at a start-up, if those would drown their own moves."""
        data = cls._of_rows(recording, _most_informative(recording))
        moving = scipy.ndimage.maximum_filter1d(data.moves[list(data.collinear)] != 0, SETTINGS.block, axis=1)
        separate = np.flatnonzero(moving.sum(axis=0) < 2)
        if not data.collinear or len(separate) < SETTINGS.separate * len(data):
            return data
        return replace(cls._of_rows(data.recording, separate), in_step=data.collinear)

    @classmethod
    def _of_rows(cls, recording: Recording, rows: Rows) -> Self:
        starts = (np.diff(rows, prepend=-2) > 1) | (np.diff(recording.run[rows], prepend=-1) != 0)
        recording = replace(recording[rows], run=starts.cumsum())
        scaler, position = Scaler.fit(recording), np.arange(len(rows)) - recording.run_start
        levels = np.ascontiguousarray(scaler.inputs(recording).T, float)
        moves, controls = np.zeros_like(levels), recording.plant.indices(recording.plant.controls)
        for sensor, level in enumerate(levels):
            known = _without_spikes(level, sensor in controls)
            moves[sensor, known[1:]] = np.diff(level[known]) * _timed(known, position)
            latest = last_known_rows(np.bincount(known, minlength=len(level)) > 0)
            level[:] = level[latest.clip(min=known[0])] if len(known) else 0
        return cls(recording, scaler, levels, moves, position)

    @property
    def plant(self) -> Plant:
        return self.recording.plant

    def __len__(self) -> int:
        return len(self.position)

    @cached_property
    def graph(self) -> PlantGraph:
        """With the declared links alone."""
        return PlantGraph(self.plant, self.plant.links, self.scaler)

    @cached_property
    def run_length(self) -> int:
        """That of the run in which the median row lies."""
        return int(np.median(self.recording.run_end - self.recording.run_start)) + 1

    def output(self, sensor: int) -> Output:
        measured = self.scaler.measurements(self.recording, [sensor])[:, 0].astype(float)
        known = _without_spikes(measured)
        timed = _timed(known, self.position)
        return Output(sensor, known[1:][timed], known[:-1][timed], np.diff(measured[known])[timed])

    def is_automatic(self, sensor: int) -> bool:
        return bool(np.count_nonzero(self.moves[sensor]) > SETTINGS.automatic * len(self))

    def moving_with(self, sensor: int, others: list[int]) -> list[int]:
        """Those whose moves over a few rows are correlated with its own, closest first."""
        correlations = abs(self._block_moves[others] @ self._block_moves[sensor])
        return [
            others[n] for n in np.argsort(-correlations) if correlations[n] >= SETTINGS.together and others[n] != sensor
        ]

    @cached_property
    def collinear(self) -> dict[int, int]:
        """The controls whose moves those of a few others explain, each with the closest of them."""
        plant, found = self.plant, {}
        setpoints = {loop.setpoint for loop in plant.loops}
        controls = plant.indices([name for name in plant.controls if name not in {*plant.derived, *setpoints}])
        for control in controls:
            others = self.moving_with(control, controls)[:3]
            if others and self.own_share(control, others) < SETTINGS.collinear:
                found[control] = others[0]
        return found

    def own_share(self, sensor: int, others: list[int]) -> float:
        """Of its moves, that theirs do not explain."""
        moves, regressors = self._block_moves[sensor], self._block_moves[others].T
        return float(np.square(moves - regressors @ np.linalg.lstsq(regressors, moves)[0]).sum())

    @cached_property
    def daily_cycle(self) -> Table:
        """Harmonics (wave, row). A control and a target that both follow the day would seem to be linked."""
        days = self.recording.clock / np.timedelta64(1, "D")
        harmonics = np.arange(1, 1 + SETTINGS.harmonics * self.scaler.daily)
        angles = 2 * np.pi * harmonics[:, None] * days
        return np.vstack([np.sin(angles), np.cos(angles)])

    @cached_property
    def _block_moves(self) -> Table:
        sums = np.add.reduceat(self.moves, np.arange(0, len(self), SETTINGS.block), axis=1)
        return sums / np.linalg.norm(sums, axis=1, keepdims=True).clip(1e-30)

    def usual(self, sensor: int) -> Table:
        """Its low, middle and high readings."""
        return np.quantile(self.levels[sensor], [0.05, 0.5, 0.95])

    def operating_point(self, sensor: int) -> Table:
        """How far (2, row) it lay towards its low and its high reading during each move, by Simpson's rule."""
        if sensor not in self._operating_points:
            path = self.levels[sensor] - np.array([[0], [0.5], [1]]) * self.moves[sensor]
            ends = (np.interp(path, self.usual(sensor), end) for end in ([1, 0, 0], [0, 0, 1]))
            self._operating_points[sensor] = np.array([np.average(each, 0, [1, 4, 1]) for each in ends])
        return self._operating_points[sensor]


def _most_informative(recording: Recording) -> Rows:
    """All running rows or, of a long record, the stretches that hold most of the controls' moves."""
    plant, rows = recording.plant, np.flatnonzero(~recording.stopped & ~_partly_stopped(recording))
    most = int(np.clip(SETTINGS.cells // len(plant.targets), *SETTINGS.rows))
    if len(rows) <= most:
        return rows
    parts = np.array_split(rows, -(-len(rows) * SETTINGS.stretches // most))
    controls = plant.indices(plant.controls)
    moved = np.array([np.nansum(abs(np.diff(recording.values[part[:, None], controls], axis=0)), 0) for part in parts])
    shares, taken = moved / moved.sum(axis=0).clip(1e-300), np.zeros(len(parts), bool)
    for _ in range(SETTINGS.stretches):
        # The root favours a control of which little has been taken so far.
        taken[np.where(taken, -1, np.sqrt(shares + shares[taken].sum(axis=0)).sum(axis=1)).argmax()] = True
    return np.concatenate([parts[n] for n in np.flatnonzero(taken)])


def _partly_stopped(recording: Recording) -> Flags:
    """The rows in which a control and a target both read zero, which neither comes near while it runs."""

    def off(name: str) -> Flags:
        size = abs(recording.values[:, recording.plant.position[name]])
        sample = size[:: len(size) // SETTINGS.rows[0] + 1]
        high = np.quantile(np.append(sample[np.isfinite(sample)], 0), 0.975)
        running = sample[sample > SETTINGS.off * high]
        apart = len(running) and SETTINGS.running * high < np.quantile(running, 0.01) < np.median(running)
        return (size <= SETTINGS.off * high) & bool(apart)

    controls = np.any([off(name) for name in recording.plant.controls], axis=0)
    return controls & np.any([off(name) for name in recording.plant.targets], axis=0) if controls.any() else controls


def _timed(known: Rows, position: Rows) -> Flags:
    """Which intervals between these rows lie within a run, and are no silence."""
    gaps = np.diff(known)
    return (gaps <= position[known[1:]]) & (gaps <= SETTINGS.silence * np.median(gaps if len(gaps) else 1))


def _without_spikes(readings: Table, control: bool = False) -> Rows:
    """The rows with a reading. A spike would be taken for noise in its own row, but for news in those after it."""
    known = np.flatnonzero(np.isfinite(readings))
    values = readings[known]
    if not (changes := abs(np.diff(values))).any():
        return known
    # A control may really be pulsed, though not far beyond all its other settings.
    large = (
        np.ptp(np.quantile(values, [0.03, 0.97])) / 4 or np.inf if control else np.quantile(changes[changes > 0], 0.9)
    )
    return known[abs(values - scipy.ndimage.median_filter(values, 5, mode="mirror")) <= SETTINGS.spike * large]
