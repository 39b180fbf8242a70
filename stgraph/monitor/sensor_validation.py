"""Sensor validation: which readings are valid, and what to put in place of the rest."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stgraph.arrays import Flags, Rows, Table
from stgraph.data.batch import PlantGraph
from stgraph.data.derived import evaluate
from stgraph.monitor import bias, normal_operation
from stgraph.monitor.corrections import Corrections
from stgraph.monitor.cross_check import CrossCheck
from stgraph.monitor.ewma import INNOVATION, RESIDUAL
from stgraph.monitor.normal_operation import NormalOperation
from stgraph.monitor.reasons import Reason
from stgraph.monitor.ring_buffer import RingBuffer
from stgraph.monitor.rows import Row, Status
from stgraph.monitor.rules import ReadingRules
from stgraph.monitor.settings import VALIDATION
from stgraph.plant.sensor import Correction


class ValidatedRow(NamedTuple):
    value: Table
    status: NDArray[np.int8]
    failure: bool
    residuals: Table  # for the EWMA charts; NaN for gaps, spikes and broken rules


class ValidatedRows(NamedTuple):
    """Tables (row, sensor). A `reason` is given wherever the status is CORRECTED, and nowhere else."""

    value: Table
    status: NDArray[np.int8]
    reason: NDArray[np.int8]
    failure: Flags  # for each row: some reading is outside its `valid` range


class SensorValidator:
    """Detects, isolates and reconstructs faulty readings: by the rules, then as spikes, then as biases.

    A spike is an innovation beyond the sensor's tolerance that no other sensor confirms. Two histories (lag, sensor)
    are kept in standard units: `repaired`, from which estimates are made, and `read`, with biases left in. Biases are
    tested on the second, so that a correction cannot confirm itself.
    """

    def __init__(self, graph: PlantGraph, normal: NormalOperation, correction: Correction) -> None:
        plant = self.plant = graph.plant
        details = [plant.details[sensor] for sensor in plant.sensors]
        self.normal, self.controls = normal, np.isin(plant.sensors, plant.controls)
        self.constant = (normal.spread == 0) & ~self.controls
        self.held = np.isin(plant.sensors, list(plant.late)) | [each.held or bool(each.derived) for each in details]
        gauges = np.isin(plant.sensors, plant.tags) & ~self.controls & ~self.held
        gauges &= [not detail.states for detail in details]
        stated = np.array([each.tolerance or np.nan for each in details], float)
        stated /= np.where(normal.spread, normal.spread, np.nan)
        self.tolerance = np.where(np.isnan(stated), normal.tolerance, stated)
        self.strict = np.isfinite(stated)
        self.spike_tested = (gauges | self.strict) & ~self.controls
        self.cross_weight = (normal.robust_noise[INNOVATION] / normal.robust_noise[RESIDUAL]).clip(max=1) ** 2
        self.lowest, self.highest = normal.extremes + VALIDATION.extrapolation * np.array([[-1], [1]])
        self.rules, self.cross_check = ReadingRules(plant, normal, gauges), CrossCheck(graph, normal)
        self.corrections = Corrections(plant, correction)
        self.depth = max(self.cross_check.depth, VALIDATION.recent_rows, normal.depth)
        bias_tested = gauges & np.isfinite(normal.tolerance) & ~self.rules.sides.any(axis=0)  # balances test their own
        self.biases = bias.BiasIsolator(graph, normal, bias_tested, VALIDATION.spike_rows)
        self.history = RingBuffer(3, self.depth, graph.nodes)
        self.repaired, self.read, self.variances = self.history.tables  # of the estimates; zero for a reading
        self.start_run()

    def start_run(self) -> None:
        count = len(self.controls)
        self.started, self.age = np.zeros(count, bool), np.full(count, np.inf)
        self.last_innovation = np.zeros(count)
        self.last_readings = [np.zeros(count)] * VALIDATION.spike_rows
        self.untrusted_for, self.spiking_for = np.zeros((2, count))
        self.biases.start_run()
        self.rules.start_run()
        self.corrections.start_run()

    def validate(self, raw: Table, values: Table, age: NDArray[np.int32]) -> ValidatedRows:
        """The next rows of a run, as tables (row, sensor). The result does not depend on how a run is cut up."""
        rows = [(*self.step(Row(None, *row))[:3], self.reason) for row in zip(raw, values, age, strict=True)]
        value, status, failure, reason = map(np.array, zip(*rows, strict=True))
        return ValidatedRows(value, status, reason, failure)

    def step(self, row: Row) -> ValidatedRow:
        normal, outside = self.normal, self.rules.out_of_range(row.raw)
        known = np.isfinite(row.values)
        fresh = known & (row.age <= self.age)
        self.age = np.where(known, row.age, self.age + 1)
        readings = normal.standardise(row.values)
        tested = fresh & self.started
        self._advance(readings, known)

        usable, variance = known & ~self.rules.broken(row.values, fresh, row.age), self._estimate_variance()
        self.variances[0] = np.where(usable, 0.0, variance)
        spikes, steps = self._find_spikes(readings, tested, usable & ~self.biases.isolated)
        usable &= ~spikes
        tested &= usable
        self.read[0] = np.where(usable, readings, self.repaired[0])
        late_innovations = self._restore_steps(readings, spikes, steps)

        expired = self.biases.expired
        trusted = usable & ~self.biases.step(self.read, tested)
        for sensor in (trusted & (steps | expired)).nonzero()[0].tolist():
            self.repaired[1:, sensor] = self.read[1:, sensor]
        self._reconstruct(readings, ~trusted)
        closed, closing = self._close_balances(row, readings, trusted)
        trusted[closed] = False

        self.variances[0] = np.where(trusted, 0.0, variance)
        residuals = np.where(tested, self._residuals(readings), np.nan)
        for sensor, innovation in late_innovations.items():
            residuals[INNOVATION, sensor] = innovation
        self.untrusted_for = np.where(trusted, 0.0, self.untrusted_for + 1)
        # Where the bias test is inconclusive, the histories keep both versions and the reading is reported.
        trusted, unexpected = trusted | self.biases.inconclusive, steps | self.biases.inconclusive
        value = self._values(row, trusted)
        value[closed] = closing

        status = np.zeros(len(value), np.int8)
        status[unexpected | self.constant & (row.values != normal.centre)] = Status.PROCESS.value
        status[~trusted] = Status.CORRECTED.value
        status[~(fresh | known & self.held | outside)] = Status.MISSING.value
        self._recompute_derived(value, status)
        self.reason = np.full(len(value), Reason.FROZEN, np.int8)
        self.reason[self.biases.isolated], self.reason[spikes] = Reason.BIAS, Reason.SPIKE
        self.reason[self.rules.too_fast], self.reason[closed] = Reason.TOO_FAST, Reason.BALANCE
        self.reason[outside], self.reason[self.plant.indices(self.plant.derived)] = Reason.OUT_OF_RANGE, Reason.INPUT
        self.reason[status != Status.CORRECTED.value] = Reason.NONE
        return ValidatedRow(value, status, bool(outside.any()), residuals)

    def _advance(self, readings: Table, known: Flags) -> None:
        """Make room for a row. A sensor's first reading fills its whole history."""
        self.repaired, self.read, self.variances = self.history.advance()
        if len(first := (known & ~self.started).nonzero()[0]):
            self.repaired[:, first] = self.read[:, first] = readings[first]
            self.variances[:, first] = (np.arange(self.depth)[:, None] * self.normal.usual_step[first]) ** 2
            self.started[first] = True

    def _reconstruct(self, readings: Table, untrusted: Flags) -> None:
        """Fill the repaired row with the readings, and with estimates for the untrusted, by fixed-point iteration."""
        past = self.repaired
        past[0] = np.where(untrusted, past[1], readings)
        if not len(out := (untrusted & ~self.controls).nonzero()[0]):
            return
        # After its first row out, a sensor's own past holds estimates, so the other sensors get weight.
        weight = np.where(self.biases.isolated, 1.0, self.cross_weight * (self.untrusted_for > 0))[out]
        low, high = np.minimum(self.lowest, past[1])[out], np.maximum(self.highest, past[1])[out]
        for _ in range(VALIDATION.iterations):
            estimates = self.normal.robust_one_step(past)[out]
            if np.count_nonzero(weight):
                estimates = (1 - weight) * estimates + weight * self.biases.estimate(past)[out]
            past[0, out] = estimates.clip(low, high)

    def _find_spikes(self, readings: Table, tested: Flags, measured: Flags) -> tuple[Flags, Flags]:
        """Of the readings whose innovation exceeds the tolerance, the spikes and the real steps.

        The largest is decided first, since a spike also spoils the predictions of other sensors.
        """
        self._reconstruct(readings, ~measured)
        past, undecided = self.repaired, tested & measured & self.spike_tested
        spikes, steps = np.zeros((2, len(readings)), bool)
        predict, deviations = self.normal.robust_one_step, normal_operation.SETTINGS.tolerance
        tolerance = np.sqrt(self.tolerance**2 + deviations**2 * predict.variance(self.variances))
        jump = abs(readings - past[1])
        for _ in range(VALIDATION.max_spikes):
            innovation = readings - predict(past)
            # Far from the training rows a prediction is always off, so only a change in its error counts.
            size = np.minimum(abs(innovation), abs(innovation - self.last_innovation))
            if not (suspect := undecided & (np.minimum(size, 2 * jump) > tolerance)).any():
                break
            sensor = int(np.where(suspect, size / self.normal.robust_noise[INNOVATION], 0).argmax())
            undecided[sensor] = False
            estimate = self.biases.estimate(past)[sensor]
            returning = abs(past[1, sensor] - estimate) > max(tolerance[sensor], 2 * abs(readings[sensor] - estimate))
            volatile = (
                jump[sensor] < VALIDATION.recent_ratio * abs(np.diff(past[1 : VALIDATION.recent_rows, sensor])).max()
            )
            lasting = self.spiking_for[sensor] >= VALIDATION.spike_rows
            plausible = (returning or volatile) and not self.strict[sensor]
            if lasting or plausible or self.cross_check.confirms(sensor, past, measured & ~spikes):
                steps[sensor] = True
            else:
                spikes[sensor] = True
                self._reconstruct(readings, ~measured | spikes)
        self.last_innovation = np.where(undecided, innovation, 0.0)
        return spikes, steps

    def _restore_steps(self, readings: Table, spikes: Flags, steps: Flags) -> dict[int, float]:
        """Put back into `read` what was taken for a spike and proved a step. Gives its standardised innovation."""
        innovations = {}
        for sensor in (steps & (self.spiking_for > 0)).nonzero()[0].tolist():
            rejected = [row[sensor] for row in self.last_readings[: int(self.spiking_for[sensor])]]
            read = self.read[1 : 1 + len(rejected), sensor]
            self.biases.revise(sensor, errors := rejected - read)
            innovations[sensor], read[:] = errors[0] / self.normal.robust_noise[INNOVATION, sensor], rejected
        self.spiking_for = np.where(spikes, self.spiking_for + 1, 0.0)
        self.last_readings = [readings, *self.last_readings[:-1]]
        return innovations

    def _close_balances(self, row: Row, readings: Table, trusted: Flags) -> tuple[Rows, Table]:
        """The sensors that a balance corrects, and their values."""
        if not self.plant.balances:
            return np.empty(0, np.int64), np.empty(0)
        past, normal = self.repaired, self.normal
        errors = (2 * readings - normal.robust_one_step(past) - past[1:].mean(axis=0)) * normal.spread * ~self.controls
        closing = self.rules.close_balances(np.where(trusted, row.values, np.nan), errors)
        closed = np.flatnonzero(np.isfinite(closing))
        past[0, closed] = normal.standardise(closing)[closed]
        return closed, closing[closed]

    def _estimate_variance(self) -> Table:
        """It grows as a random walk's while a sensor is out, by at most that of the cross-sensor estimate."""
        one_step, cross_sensor = self.normal.robust_noise**2
        return one_step + np.minimum(one_step * self.untrusted_for, cross_sensor)

    def _residuals(self, readings: Table) -> Table:
        """(innovation, residual, level), each over its standard deviation, which grows where inputs are estimates.

        The smaller error under the two histories counts, so neither a bias nor a wrong correction alarms other sensors.
        """
        normal = self.normal
        residuals = readings / normal.noise  # the level's row stays as this
        for signal, model in ((INNOVATION, normal.one_step), (RESIDUAL, normal.cross_sensor)):
            noise = np.sqrt(normal.noise[signal] ** 2 + model.variance(self.variances))
            read, repaired = readings - model(self.read), readings - model(self.repaired)
            residuals[signal] = np.where(abs(read) < abs(repaired), read, repaired) / noise
        return residuals

    def _values(self, row: Row, trusted: Flags) -> Table:
        estimates = self.normal.centre + self.normal.spread * self.repaired[0]
        values = self.corrections.apply(row.values, estimates, trusted)
        if len(out := (~trusted).nonzero()[0]):
            lost = ~self.started[out] | np.isnan(row.values[out]) & (self.untrusted_for[out] > bias.SETTINGS.lockout)
            values[out] = np.where(lost, np.nan, values[out].clip(self.rules.low[out], self.rules.high[out]))
        return values

    def _recompute_derived(self, value: Table, status: NDArray[np.int8]) -> None:
        for sensor, formula in self.plant.derived.items():
            place, inputs = self.plant.position[sensor], self.plant.indices(formula.inputs)
            if (status[inputs] == Status.CORRECTED).any() and not formula.latest and sensor not in self.plant.late:
                value[place], status[place] = evaluate(formula, value[None, inputs])[0], Status.CORRECTED
