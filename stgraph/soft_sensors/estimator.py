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
from stgraph.soft_sensors.track_record import added, recent_level, widening_after


@dataclass(frozen=True)
class EstimatorSettings:
    unknown_level: float = 1  # the variance of the bias in rows that are not the training rows' sequel
    at_once: int = 1000  # estimates


SETTINGS = EstimatorSettings()


class Arrival(NamedTuple):
    row: int  # in which the assay becomes known
    sampled_in: int | None  # None for one that was judged in training, but still in the lab as that ended
    assay: Assays
    fault: int  # the `Signature` that sensor validation sees in it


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
    """It starts from the training assays, and learns from each later one in the row where that becomes known.

    The time after training is cut into eras. As one begins, all but the last are forgotten. So an estimate never takes
    more than two eras' assays to work out, and is the same wherever the work began before those.
    """

    recording: Validated

    def __init__(self, sensor: SoftSensor, scaler: Scaler, ranges: Ranges) -> None:
        self.sensor, self.scaler, self.ranges, self.zero = sensor, scaler, ranges, sensor.zero(scaler)
        self.checked: list[CheckedAssay] = []
        self.started, self.now = False, -np.inf  # the last row taken, in steps
        self.era, self.in_era = 0, list[Arrival]()

    def on_to(self, recording: Validated, origins: Rows) -> tuple[Table, Table]:
        """The estimates at these rows and their standard deviations, after taking the new rows up to the last of them.

        A stream's recording holds its last `SoftSensor.memory` rows or more.
        """
        self._open(recording)
        found, done = np.empty((2, len(origins))), 0
        for arrival in self._arrivals(int(origins[0]), int(origins[-1])):
            until = int(origins.searchsorted(arrival.row))
            found[:, done:until], done = self._estimates(origins[done:until]), until
            self._take(arrival)
        found[:, done:] = self._estimates(origins[done:])
        return self.zero + self.sensor.unit * found[0], self.sensor.unit * found[1]

    def take(self, recording: Validated) -> None:
        """Take every new row and check its assays, where no estimate is wanted."""
        self._open(recording)
        for arrival in self._arrivals(0, len(recording) - 1):
            self._take(arrival)

    def _open(self, recording: Validated) -> None:
        if self.started and recording is self.recording:
            return
        sensor, standard = self.sensor, self.scaler.inputs(recording)
        table, run_start = sensor.inputs(recording.values, standard), recording.run_start
        if not self.started:
            self._start(recording, table[0])
        self.recording, self.times = recording, steps_since(self.epoch, recording)
        self.shown, self.joined = np.isfinite(standard[:, sensor.column]), 0
        if self.span[0] < self.times[0] < self.span[1] + 1.5:  # the saved last training rows lead up to these
            tail = sensor.training.tail[sensor.machine]
            self.joined = max(0, len(tail) - 1 - round(self.span[1] - self.times[0]))
            table = np.concatenate([tail[: self.joined], table])
            run_start = np.append(np.zeros(self.joined, np.int64), np.where(run_start, run_start + self.joined, 0))
        self.history = InputHistory(sensor.inputs, table, run_start, recording.plant.window)

    def _start(self, recording: Validated, opening: Table) -> None:
        sensor, self.machine, training = self.sensor, self.sensor.machine, self.sensor.training
        # A live plant's rows have a zone, though its history may have had none.
        self.epoch = sensor.epoch - (not sensor.zoned) * microseconds(recording.times[0].utcoffset() or timedelta(0))
        # Files without a clock all start at the same time, so the readings must be the training rows' too.
        differs = abs(opening - training.opening[self.machine]) > 0.01
        if steps_since(self.epoch, recording)[0] == training.span[self.machine, 0] and differs.sum() > len(differs) / 2:
            self.machine = NEW_MACHINE
        self.span = np.full(2, -1e18) if self.machine == NEW_MACHINE else training.span[self.machine]
        self.in_lab = (sensor.assays.machine == self.machine) & (sensor.assays.known > self.span[1])
        self.started = True
        self._forget()

    def _forget(self) -> None:
        sensor, shift = self.sensor, SETTINGS.unknown_level * (self.machine == NEW_MACHINE)
        self.posterior = Posterior(sensor.kernel, sensor.assays.take(~self.in_lab), self.machine, shift)
        self.record, self.widening = sensor.record, 0.0

    def _era(self, times: Table) -> Rows:
        return ((times - self.sensor.training.span.max()).clip(0) // self.sensor.era).astype(np.int64)

    def _arrivals(self, first: int, last: int) -> list[Arrival]:
        """Those in the new rows up to `last`, in order, that bear on an estimate in row `first` or later."""
        recording, sensor, times = self.recording, self.sensor, self.times
        rows = sampled_rows(recording, sensor.column)
        known = rows + (waits := recording.wait[rows, sensor.column])
        new = (known <= last) & (known >= times.searchsorted(self.now, "right")) & (waits <= sensor.patience)
        new &= (times[rows] < self.span[0]) | (times[rows] > self.span[1])
        eras = self._era(times[known.clip(max=last)])
        new &= eras >= eras[new & (known <= first)].max(initial=0) - 1
        rows, known = rows[new], known[new]
        values = sensor.standardise(recording.measured[rows, sensor.column], self.scaler)
        machine, none = np.full(len(rows), self.machine), np.zeros(len(rows))
        assays = Assays(self._terms(rows), values, times[rows], times[known], machine, none, none)
        due = np.flatnonzero(
            self.in_lab & (sensor.assays.known > self.now) & (sensor.assays.known <= times[last])
        ).tolist()
        found = [Arrival(int(times.searchsorted(sensor.assays.known[n])), None, sensor.assays.one(n), 0) for n in due]
        for n, (row, arrival) in enumerate(zip(rows.tolist(), known.tolist(), strict=True)):
            found.append(Arrival(arrival, row, assays.one(n), self._fault(row, arrival)))
        self.now = times[last]
        return sorted(found, key=lambda each: each.row)

    def _fault(self, row: int, arrival: int) -> int:
        """Sensor validation sees only the newest assay of a run. Of any other, just a code or another unit is told."""
        recording, column = self.recording, self.sensor.column
        if recording.run[arrival] == recording.run[row] and arrival - recording.age[arrival, column] == row:
            return int(recording.faults[arrival, column]) or (0 if self.shown[arrival] else Signature.CODE)
        (signature,) = self.ranges.classify(recording.measured[row : row + 1, column], column)
        return int(signature) if signature in (Signature.UNIT, Signature.CODE) else 0

    def _take(self, arrival: Arrival) -> None:
        if (era := int(self._era(arrival.assay.known)[0])) > self.era:
            if era > 1:
                self._forget()
                for earlier in self.in_era if era == self.era + 1 else ():
                    self._learn(earlier)
            self.era, self.in_era = era, []
        self.in_era.append(arrival)
        mean, deviation, verdict = self._learn(arrival)
        if (row := arrival.sampled_in) is None:
            return
        if verdict == Verdict.CONFIRMED and self.checked and self.checked[-1].verdict != Verdict.REJECTED:
            self.checked[-1] = self.checked[-1]._replace(verdict=verdict)
        times, unit = self.recording.times, self.sensor.unit
        value, bias = self.recording.measured[row, self.sensor.column], self.posterior.bias(arrival.assay.known)[0]
        numbers = float(value), self.zero + unit * mean, unit * deviation, float(unit * bias)
        self.checked.append(CheckedAssay(times[row], times[arrival.row], *numbers, verdict))

    def _learn(self, arrival: Arrival) -> tuple[float, float, Verdict]:
        """Gives the assay's estimate, that one's deviation, and the verdict.

        One that is merely far outside the training range may yet be confirmed. No other that is rejected is used.
        """
        posterior, record, assay = self.posterior, self.record, arrival.assay
        if arrival.fault > Signature.FAR:
            (mean,), (variance,) = posterior.predict(assay.terms, assay.sampled)
            return mean, record.error_scale * variance**0.5, Verdict.REJECTED
        errors, variance = added(posterior, assay)
        error, deviation, verdict = record.combined(errors), record.error_scale * variance**0.5, Verdict.ACCEPTED
        if arrival.sampled_in is not None:
            self.record = record.after(errors, np.ptp(posterior.assays.sampled[-2:]) / self.sensor.period)
            self.widening = widening_after(self.widening, error / deviation)
            verdict = check_newest(posterior, record.innovation_scale, far=arrival.fault == Signature.FAR)
        return assay.value[0] - error, deviation, verdict

    def _terms(self, rows: Rows) -> Table:
        return self.sensor.weighted(self.history.terms(self.sensor.terms, rows + self.joined))

    def _estimates(self, rows: Rows) -> Table:
        found = np.empty((2, len(rows)))
        for start in range(0, len(rows), SETTINGS.at_once):
            part = rows[start : start + SETTINGS.at_once]
            mean, variance = self.posterior.predict(self._terms(part), self.times[part])
            if np.isfinite(level := recent_level(self.posterior, np.inf)):
                mean += self.record.level_share * (level - mean)
            variance = variance * (self.record.error_scale * np.exp(self.widening)) ** 2 + self._unread(
                part + self.joined
            )
            found[:, start : start + len(part)] = mean, np.sqrt(variance)
        return found

    def _unread(self, rows: Rows) -> Table | float:
        """The variance from inputs that are reconstructed, and from the time before the run or the file began."""
        terms, history = self.sensor.terms, self.history
        doubt, since = history.doubt(rows), rows - history.run_start[rows]
        if not doubt.size or not (doubt.any() or since.min() < terms.reach):
            return 0.0
        slopes = self.sensor.weights * self.posterior.slopes(self.posterior.assays.sampled[-1])
        by_input = slopes[:, None] * (terms.source[:, None] == np.arange(doubt.shape[1]))
        earlier = (1 - terms.step_responses[since.clip(max=terms.reach - 1)]) @ by_input
        return doubt @ by_input.sum(axis=0) ** 2 + (earlier * np.linalg.solve(history.precision, earlier.T).T).sum(1)
