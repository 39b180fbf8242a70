"""Isolating biased and drifting sensors by analytical redundancy."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.sparse import csr_array

from stgraph.arrays import Flags, Rows, Table
from stgraph.data.batch import PlantGraph
from stgraph.monitor.baseline import Baseline
from stgraph.monitor.neighbours import same_stage, upstream
from stgraph.monitor.normal_operation import NormalOperation
from stgraph.monitor.ramps import WINDOW, is_ramp
from stgraph.monitor.reconstruction import CROSS_SENSOR, Reconstruction
from stgraph.monitor.spells import cells_of


@dataclass(frozen=True)
class BiasSettings:
    # Which sensors have enough redundancy to be tested.
    max_noise: float = 0.5  # in standard units: the others must explain three quarters of its variance
    min_dependence: float = 0.35  # the least total gain from it to the dependants that should follow it

    # What a bias looks like.
    threshold: float = 3.5  # in standard deviations of the residual
    ramp: float = 0.75  # the share of that for a residual that grows steadily
    min_bias: float = 0.5  # in standard units; less is not worth a correction
    tolerances: float = 1.5  # which an offset must exceed: a batch's tags jump by themselves, and others catch up
    duplex: float = 0.5  # twice that is needed where one other gauge makes this share of the estimate
    gain_error: float = 0.2  # the share of its inputs' move by which an estimate may be off
    moved: float = 0.25  # the share of the residual by which the sensor itself must have moved
    lasting_rows: int = 8  # over which the mean residual
    lasting: float = 0.5  # must be this share of the present one, as must that from the relation of training
    livelier: float = 2  # a bias leaves a signal's noise as it was; steps that grow by this factor are the process

    # The evidence, as chi-squares.
    degrees_of_freedom: int = 4  # of the residuals' Student distribution, so that no one large residual decides
    against: float = 8  # that the dependants must give against a reading,
    upheld: float = 4  # and go on giving
    against_ramp: float = 1  # the same two, for a residual that grows steadily
    upheld_ramp: float = -2
    clears: float = 4  # that any one of them gives for it to clear it
    own_move: float = 2  # the weight of the sensor's having moved by its residual
    rival: float = 2  # in standard deviations: a related sensor with such a residual may be the faulty one

    # A process upset.
    upset: float = 4  # in standard deviations: a residual or a move that the bias does not explain
    upset_sensors: int = 3  # so many instruments do not fail together,
    upset_share: float = 0.25  # nor does this share of a large plant's
    strange: float = 3  # in standard units: an input so far off, and outside its range, voids a relation

    # The end of a bias.
    hysteresis: float = 0.5  # an isolated sensor stays so at this share of the threshold,
    doubling: float = 60  # which grows by as much in so many rows, since a relation that is not seen may change
    ended: float = 0.3  # a bias that falls to this share within a row has been mended
    lockout: int = 240  # rows after which the relation is too old to count as evidence, and is learned afresh


SETTINGS = BiasSettings()


class BiasTest:
    """Sensor fault isolation by reconstruction (Dunia, Qin, Edgar and McAvoy, 1996).

    Each sensor is estimated from the others. A sensor's dependants are those whose estimates use it. If replacing its
    reading by its estimate removes their residuals too, they did not follow it, and it is biased. If it adds to them,
    the plant has moved. This assumes linear relations, few faults at once, and a dependant that is not upstream.
    """

    def __init__(self, graph: PlantGraph, normal: NormalOperation, gauges: Flags) -> None:
        model, count = normal.robust_cross_sensor, graph.nodes
        dependant, _ = used = model.weights.nonzero()
        weights, lags, sources = model.weights[used], model.lags[used], model.sources[used]
        gains = abs(csr_array((weights, (dependant, sources)), (count, count))).toarray()
        shares = gains / gains.sum(axis=1, keepdims=True).clip(1e-9)  # of each input in each estimate
        follows = _causal_gains(graph, gains) * gauges[:, None]
        self.gauges, self.extremes, self.baseline = gauges, normal.extremes, Baseline(normal)
        self.shares, self.follows, self.related = csr_array(shares), follows > 0, gains + gains.T > 0
        self.inputs, ends = gains > 0, normal.standardise(np.array([normal.ranges.low, normal.ranges.high]))
        self.familiar = np.minimum(ends[0], -SETTINGS.strange), np.maximum(ends[1], SETTINGS.strange)
        self.tested = gauges & (follows.sum(axis=0) > SETTINGS.min_dependence)
        self.tested &= normal.robust_noise[CROSS_SENSOR] < SETTINGS.max_noise
        # Two gauges alone cannot outvote each other, so a small difference between them is left as it is.
        self.min_bias = SETTINGS.min_bias * np.where((shares * gauges).max(axis=1) > SETTINGS.duplex, 2, 1)
        self.outvoted = self.follows.sum(axis=0) > 1  # against one gauge alone, a ramp's weaker evidence is not enough
        self.min_offset = SETTINGS.tolerances * normal.tolerance
        # For each sensor, the terms of other gauges' estimates that read it: their gauge, lag and weight.
        reading = [(sources == sensor) & gauges[dependant] for sensor in range(count)]
        self.terms = [(dependant[each], lags[each], weights[each]) for each in reading]
        self.threshold, self.rejected = np.full(count, np.inf), np.zeros(count)  # rows isolated, less those kept since
        # From an upset until its residual is back, or the state that the upset leaves would pass for an offset.
        self.excused = np.zeros(count, bool)
        self.unresolved = np.zeros(count)  # biases that have outlasted the lockout
        self.start_run()

    def start_run(self) -> None:
        self.isolated = np.zeros(len(self.tested), bool)
        self.removed: dict[int, Table] = {}  # from each isolated sensor's latest readings, the newest first

    def adapt(self, past: Reconstruction, rows: slice) -> None:
        """To `rows`, which as many again have followed, so that the start of a drift is not learned."""
        self.baseline.adapt(past, rows)
        if self.rejected.any():
            self.rejected = (self.rejected - ~self.isolated * (~past.estimated[rows]).sum(axis=0)).clip(0)
        since = past.errors[CROSS_SENSOR, rows.stop : 2 * rows.stop - rows.start]
        if self.unresolved.any():
            self.unresolved *= (since * self.unresolved).max(axis=0) > SETTINGS.ended * self.unresolved**2
        threshold = np.maximum(SETTINGS.threshold * self.baseline.variance**0.5, self.min_bias)
        if self.excused.any():
            self.excused &= abs(since - self.baseline.offset).max(axis=0) > threshold
        self.threshold = np.where(self.tested & self.baseline.ready, threshold, np.inf)

    def suspects(self, past: Reconstruction, start: int, stop: int, tested: Flags, stepped: Flags) -> tuple[Rows, Rows]:
        """The rows and sensors of the `tested` readings that have left their estimate, as a bias would make them.

        The residual must be a ramp, or an offset that has lasted or with which the sensor has just `stepped`.
        """
        residuals, usual = past.errors[CROSS_SENSOR], self.baseline
        least = np.maximum(SETTINGS.ramp * self.threshold, self.min_bias)
        rows, sensors = cells_of(tested & (abs(residuals[start:stop] - usual.offset) > least))
        if not len(rows := rows + start):
            return rows, sensors
        learned = usual.offset[sensors]
        recent = residuals[rows[:, None] - np.arange(WINDOW), sensors[:, None]] - learned[:, None]
        bias = recent[:, 0]
        kept = (past.values[rows, sensors] - usual.level[sensors]) / bias > SETTINGS.moved
        kept &= 1 + learned / bias > SETTINGS.lasting  # or it has only come back to the relation of training
        if not kept.any():
            return rows[kept], sensors[kept]
        rows, sensors, bias, recent = rows[kept], sensors[kept], bias[kept], recent[kept]
        squares, ramp = past.steps(rows, sensors) ** 2, is_ramp(recent) & self.outvoted[sensors]
        noise = np.sort(squares)[:, :-1].mean(axis=1)  # without the step that an offset begins with
        offset = (recent[:, : SETTINGS.lasting_rows].mean(axis=1) / bias > SETTINGS.lasting) | stepped[sensors]
        offset &= (noise < SETTINGS.livelier**2 * usual.step_variance[sensors]) & ~self.excused[sensors]
        offset &= abs(bias) > self.min_offset[sensors]
        if not (kept := (ramp | offset) & (squares[:, -1] > 0)).any():
            return rows[kept], sensors[kept]
        rows, sensors, bias, ramp = rows[kept], sensors[kept], bias[kept], ramp[kept]
        thresholds = self._thresholds(past.values[rows], 1)[np.arange(len(rows)), sensors]
        kept = abs(bias) > np.where(ramp, SETTINGS.ramp, 1) * thresholds
        return rows[kept], sensors[kept]

    def isolate(self, past: Reconstruction, row: int, suspects: Rows) -> bool:
        """Take a suspect out of the `past` if its dependants contradict it, and no related sensor is likelier."""
        usual, residuals = self.baseline, past.errors[CROSS_SENSOR, row::-1][: past.depth]

        @cache
        def likelihood(sensor: int) -> float:
            """Of two sensors that disagree, the one that moved is the likelier to be at fault."""
            bias, move = residuals[:, sensor] - usual.offset[sensor], past.values[row, sensor] - usual.level[sensor]
            moved, unmoved = _deviance(np.array([move, move - bias[0]]), usual.move_variance[sensor])
            own = _deviance(bias[0], usual.variance[sensor]) + SETTINGS.own_move * (moved - unmoved)
            return own + self._reconstructed(past, row, sensor, bias)[0].sum()

        for sensor in sorted(suspects.tolist(), key=likelihood, reverse=True):
            bias = residuals[:, sensor] - usual.offset[sensor]
            gains, left = self._reconstructed(past, row, sensor, bias)
            if self._upset(past, row, sensor, left):
                self.excused[sensor] = True
            elif self._contradict(sensor, bias, gains, left * ~past.estimated[row]):
                odd = ((residuals[0] - usual.offset) ** 2 > SETTINGS.rival**2 * usual.variance) & ~past.estimated[row]
                if all(
                    likelihood(each) <= likelihood(sensor)
                    for each in (self.related[sensor] & self.gauges & odd).nonzero()[0]
                ):
                    bias *= np.logical_and.accumulate(bias * bias[0] > 0)  # since it began
                    _take_off(past, row, sensor, bias[1:])
                    self.removed[sensor], self.isolated[sensor] = bias[1:], True
                    self.rejected[sensor] += 1
                    return True
        return False

    def release(self, past: Reconstruction, row: int, readings: Table, tested: Flags) -> bool:
        """The isolated sensors against which the evidence is gone. The test is repeated on each new reading."""
        thresholds, before = self._thresholds(past.values[row, None], SETTINGS.hysteresis)[0], len(self.removed)
        for sensor, removed in list(self.removed.items()):
            bias = np.append(readings[sensor] - past.values[row, sensor] if tested[sensor] else removed[0], removed)
            self.removed[sensor] = bias[:-1]
            self.rejected[sensor] += 1
            small = abs(bias[0]) < thresholds[sensor] or bias[0] * bias[1] < 0
            least = SETTINGS.upheld_ramp if not small and self._drifts(sensor, bias) else SETTINGS.upheld
            followed = -self._reconstructed(past, row, sensor, -bias)[0].sum() < least
            if expired := self.rejected[sensor] > SETTINGS.lockout:
                afresh = [sensor, *self.terms[sensor][0]]  # its offset shifts their estimates too
                self.baseline.forget(afresh)
                self.threshold[afresh], self.rejected[sensor], self.unresolved[sensor] = np.inf, 0, np.median(bias)
            if small or followed or expired:
                self.isolated[sensor] = False
                del self.removed[sensor]
                if abs(bias[0]) > SETTINGS.ended * abs(bias[1]):  # it has not ended, so the earlier readings stand too
                    _take_off(past, row, sensor, -bias[1:])
        return len(self.removed) < before

    def _thresholds(self, values: Table, least: float) -> Table:
        """(row, sensor). An estimate is trusted less as its inputs leave their level, or their range in training."""
        moves = (self.shares @ (abs(values - self.baseline.level) + abs(values - values.clip(*self.extremes))).T).T
        share = np.maximum(least, SETTINGS.hysteresis * (1 + self.rejected / SETTINGS.doubling))
        return share * np.hypot(self.threshold, SETTINGS.threshold * SETTINGS.gain_error * moves)

    def _reconstructed(self, past: Reconstruction, row: int, sensor: int, bias: Table) -> tuple[Table, Table]:
        """If `bias` (lag) is taken off the sensor: the chi-square that each of the others loses, and its residual."""
        (dependants, lags, weights), usual = self.terms[sensor], self.baseline
        before = past.errors[CROSS_SENSOR, row] - usual.offset
        after = before + np.bincount(dependants, weights * bias[lags], len(before)) * ~past.estimated[row]
        return _deviance(before, usual.variance) - _deviance(after, usual.variance), after

    def _drifts(self, sensor: int, bias: Table) -> bool:
        return bool(self.outvoted[sensor] and is_ramp(bias[None])[0])

    def _contradict(self, sensor: int, bias: Table, gains: Table, residuals: Table) -> bool:
        """Whether the dependants speak against it, with some that should have followed it, and none clearly for it."""
        if gains[self.follows[:, sensor]].sum() <= 0 or -gains.min() >= SETTINGS.clears:
            return False
        if self._drifts(sensor, bias):
            return bool(gains.sum() > SETTINGS.against_ramp)
        # If a related sensor or control is left with a larger residual, something else has broken the relations.
        squares = residuals**2 / self.baseline.variance
        return bool(gains.sum() > SETTINGS.against and squares[sensor] >= squares[self.related[sensor]].max())

    def _upset(self, past: Reconstruction, row: int, sensor: int, residuals: Table) -> bool:
        """Whether many sensors are odd, or an input is where the relation was never learned, as in a start-up."""
        usual, others, (low, high) = self.baseline, self.gauges & ~past.estimated[row], self.familiar
        if (self.inputs[sensor] & ((past.values[row] < low) | (past.values[row] > high))).any():
            return True
        squares = np.maximum(residuals**2 / usual.variance, (past.values[row] - usual.level) ** 2 / usual.move_variance)
        others[sensor] = False
        odd = (others & (squares > SETTINGS.upset**2)).sum()
        return bool(odd >= max(SETTINGS.upset_sensors, SETTINGS.upset_share * others.sum()))


def _take_off(past: Reconstruction, row: int, sensor: int, bias: Table) -> None:
    """From the rows before this one, the newest first."""
    for table in (past.values, past.errors[CROSS_SENSOR]):
        table[row - len(bias) : row, sensor] -= bias[::-1]


def _causal_gains(graph: PlantGraph, gains: Table) -> Table:
    """(dependant, source): how far each sensor should follow a real move of each other one.

    One just downstream follows by its regression gain. One in the same stage does if the dependence is mutual.
    """
    linked, declared = upstream(graph)
    mutual = np.minimum(gains, 2 * gains.T) * same_stage(graph.plant)
    return np.where(linked, gains, mutual) * (declared | ~declared.T)


def _deviance(residuals: Table, variance: Table) -> Table:
    """−2 log likelihood under Student's t, less its constant."""
    freedom = SETTINGS.degrees_of_freedom
    return (freedom + 1) * np.log1p(residuals**2 / variance / freedom)
