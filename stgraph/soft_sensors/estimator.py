"""A soft sensor going through the rows after training: in blocks for a file, or one at a time for a stream."""

from dataclasses import dataclass
from datetime import timedelta
from typing import NamedTuple

import numpy as np
import pandas as pd

from stgraph.arrays import Rows, Table
from stgraph.data.ranges import Ranges, Signature
from stgraph.data.scaler import Scaler
from stgraph.data.validation import Validated
from stgraph.io.times import microseconds
from stgraph.soft_sensors.checks import Verdict, check_newest
from stgraph.soft_sensors.inputs import InputHistory
from stgraph.soft_sensors.posterior import Assays, Posterior
from stgraph.soft_sensors.soft_sensor import NEW_MACHINE, SoftSensor, sampled_rows, steps_since
from stgraph.soft_sensors.track_record import added, recent_level


@dataclass(frozen=True)
class EstimatorSettings:
    unknown_level: float = 1  # the variance of the bias in rows that are not the training rows' sequel
    at_once: int = 1000  # estimates


SETTINGS = EstimatorSettings()


class CheckedAssay(NamedTuple):
    """In plant units."""

    sampled: pd.Timestamp
    known: pd.Timestamp
    value: float
    estimate: float  # from the assays that were known when it was sampled
    deviation: float
    bias: float  # once it was known
    verdict: Verdict


class Estimator:
    """It starts from the training assays, and learns from each later one at the row where that becomes known."""

    def __init__(self, sensor: SoftSensor, scaler: Scaler, ranges: Ranges) -> None:
        self.sensor, self.scaler, self.ranges, self.zero = sensor, scaler, ranges, sensor.zero(scaler)
        self.record, self.checked = sensor.record, list[CheckedAssay]()
        self.epoch, self.now = sensor.epoch, -np.inf  # and the last row taken, in steps from then
        self.recording: Validated | None = None

    def on_to(self, recording: Validated, origins: Rows) -> tuple[Table, Table]:
        """The estimates at these rows and their standard deviations, after taking every new row up to the last of them.

        A stream's recording holds its last `SoftSensor.memory` rows or more.
        """
        self._open(recording)
        times, found, done = self.times, np.empty((2, len(origins))), 0
        for row, assay in self._arrivals(int(origins[-1])):
            until = int(origins.searchsorted(row))
            found[:, done:until], done = self._estimates(origins[done:until]), until
            self._learn(row, assay)
        found[:, done:], self.now = self._estimates(origins[done:]), times[origins[-1]]
        return self.zero + self.sensor.unit * found[0], self.sensor.unit * found[1]

    def take(self, recording: Validated) -> None:
        """Take every new row, where no estimate is wanted."""
        self._open(recording)
        for row, assay in self._arrivals(len(recording) - 1):
            self._learn(row, assay)
        self.now = self.times[-1]

    def _open(self, recording: Validated) -> None:
        if recording is self.recording:
            return
        sensor, standard = self.sensor, self.scaler.inputs(recording)
        if self.recording is None and recording.times.tz and not sensor.zoned:  # as a live plant's rows are
            self.epoch -= microseconds(recording.times[0].utcoffset() or timedelta(0))
        self.times, self.shown = steps_since(self.epoch, recording), np.isfinite(standard[:, sensor.column])
        table, run_start = sensor.inputs(recording.values, standard), recording.run_start
        if self.recording is None:
            self._start(table[0])
        self.recording, self.joined = recording, 0
        if (overlap := round(self.span[1] - self.times[0]) + 1 if self.span[0] < self.times[0] else -1) >= 0:
            tail = sensor.training.tail[sensor.machine]
            self.joined = max(0, len(tail) - overlap)
            table = np.concatenate([tail[: self.joined], table])
            run_start = np.append(np.zeros(self.joined, np.int64), np.where(run_start, run_start + self.joined, 0))
        self.history = InputHistory(sensor.inputs, table, run_start, recording.plant.window)

    def _start(self, opening: Table) -> None:
        """Files without a clock all start at the same time, so the first row's readings must be training's too."""
        sensor, machine, training = self.sensor, self.sensor.machine, self.sensor.training
        differs = abs(opening - training.opening[machine]) > 0.01
        if self.times[0] == training.span[machine, 0] and differs.sum() > len(differs) / 2:
            machine = NEW_MACHINE
        is_new = machine == NEW_MACHINE
        self.span = np.full(2, np.inf) if is_new else training.span[machine]
        in_lab = (sensor.assays.machine == machine) & (sensor.assays.known > self.span[1])
        self.in_lab = sensor.assays.take(in_lab)
        self.posterior = Posterior(sensor.kernel, sensor.assays.take(~in_lab), machine, SETTINGS.unknown_level * is_new)

    def _arrivals(self, last: int) -> list[tuple[int, tuple[Assays, int | None]]]:
        """The assays that become known in the new rows up to `last`, in that order, each with its row of sampling."""
        recording, sensor, times = self.recording, self.sensor, self.times
        assert recording is not None
        rows = sampled_rows(recording, sensor.column)
        arrival = rows + (waits := recording.wait[rows, sensor.column])
        new = (arrival <= last) & (arrival >= times.searchsorted(self.now, "right")) & (waits <= sensor.patience)
        new &= (times[rows] < self.span[0]) | (times[rows] > self.span[1])
        rows, arrival = rows[new], arrival[new]
        values = ((recording.measured[rows, sensor.column] - self.zero) / sensor.unit).clip(-1e3, 1e3)
        machine, none = np.full(len(rows), self.posterior.machine), np.zeros(len(rows))
        assays = Assays(self._terms(rows), values, times[rows], times[arrival], machine, none, none)
        due = np.flatnonzero((self.in_lab.known > self.now) & (self.in_lab.known <= times[last]))
        found: list[tuple[int, tuple[Assays, int | None]]]
        found = [(int(times.searchsorted(self.in_lab.known[at])), (self.in_lab.take(at[None]), None)) for at in due]
        found += [(arrival[at], (assays.take(slice(at, at + 1)), rows[at])) for at in range(len(rows))]
        return sorted(found, key=lambda pair: pair[0])

    def _terms(self, rows: Rows) -> Table:
        return self.sensor.weighted(self.history.terms(self.sensor.terms, rows + self.joined))

    def _estimates(self, rows: Rows) -> Table:
        found = np.empty((2, len(rows)))
        for start in range(0, len(rows), SETTINGS.at_once):
            part = rows[start : start + SETTINGS.at_once]
            mean, variance = self.posterior.predict(self._terms(part), self.times[part])
            if np.isfinite(level := recent_level(self.posterior, np.inf)):
                mean += self.record.level_share * (level - mean)
            variance = variance * self.record.error_scale**2
            variance += self._unseen(part + self.joined)
            found[:, start : start + len(part)] = mean, np.sqrt(variance)
        return found

    def _unseen(self, rows: Rows) -> Table | float:
        """The variance from inputs that are reconstructed, and from the time before the run or the file began."""
        terms, history = self.sensor.terms, self.history
        doubt, since = history.doubt(rows), rows - history.run_start[rows]
        if not doubt.size or not (doubt.any() or since.min() < terms.reach):
            return 0.0
        slopes = self.sensor.weights * self.posterior.slopes(self.posterior.assays.sampled[-1])
        by_input = slopes[:, None] * (terms.source[:, None] == np.arange(doubt.shape[1]))
        earlier = (1 - terms.step_responses[since.clip(max=terms.reach - 1)]) @ by_input
        return doubt @ by_input.sum(axis=0) ** 2 + (earlier * np.linalg.solve(history.precision, earlier.T).T).sum(1)

    def _learn(self, arrival: int, news: tuple[Assays, int | None]) -> None:
        (assay, row), posterior, sensor, recording = news, self.posterior, self.sensor, self.recording
        if row is None:  # judged in training
            posterior.add(assay)
            return
        assert recording is not None
        record, value, fault = self.record, recording.measured[row, sensor.column], self._fault(row, arrival)
        if fault > Signature.FAR:
            (mean,), (variance,) = posterior.predict(assay.terms, assay.sampled)
            verdict = Verdict.REJECTED
        else:
            errors, variance = added(posterior, assay)
            mean = assay.value[0] - errors[2] - record.level_share * np.nan_to_num(errors[3] - errors[2])
            self.record = record.after(errors, np.ptp(posterior.assays.sampled[-2:]) / sensor.period)
            verdict = check_newest(posterior, record.innovation_scale, far=fault == Signature.FAR)
        if verdict == Verdict.CONFIRMED and self.checked and self.checked[-1].verdict != Verdict.REJECTED:
            self.checked[-1] = self.checked[-1]._replace(verdict=verdict)
        estimate, deviation = self.zero + sensor.unit * mean, sensor.unit * record.error_scale * variance**0.5
        bias = sensor.unit * posterior.bias(assay.known)[0]
        times = recording.times[row], recording.times[arrival]
        self.checked.append(CheckedAssay(*times, value, estimate, deviation, bias, verdict))

    def _fault(self, row: int, arrival: int) -> int:
        """Sensor validation sees only the newest assay of a run. Of any other, just a code or another unit is told."""
        recording, column = self.recording, self.sensor.column
        assert recording is not None
        if recording.run[arrival] == recording.run[row] and arrival - recording.age[arrival, column] == row:
            return int(recording.faults[arrival, column]) or (0 if self.shown[arrival] else Signature.CODE)
        (signature,) = self.ranges.classify(recording.measured[row : row + 1, column], column)
        return int(signature) if signature in (Signature.UNIT, Signature.CODE) else 0
