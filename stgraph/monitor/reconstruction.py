"""The latest rows of a run with their bad readings replaced, and the estimates that are made from them."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from stgraph.arrays import Flags, Rows, Table
from stgraph.monitor.normal_operation import NormalOperation

ONE_STEP, CROSS_SENSOR = range(2)  # the two estimates of each sensor, and their errors: innovation and residual


@dataclass(frozen=True)
class ReconstructionSettings:
    recent: int = 16  # rows that show how a sensor has been moving
    iterations: int = 2  # since missing sensors are estimated from each other
    extrapolation: float = 1  # in standard units: how far an estimate may lie outside the training range
    span: int = 16  # the most rows whose gaps are filled before their errors are worked out
    memory: int = 21  # rows before those, which give the usual errors
    shrinkage: float = 0.5  # in standard deviations: a usual error of this size is half believed


SETTINGS = ReconstructionSettings()


class Reconstruction:
    """Tables (row, sensor) in standard units: `depth` earlier rows, and then those being judged.

    A sensor without a reading gets its one-step prediction. From its second row out, its own past holds estimates,
    so the cross-sensor estimate is mixed in, by the ratio of the two error variances. Both are shifted by their
    usual error, so that neither pulls a plant that has moved back to its training rows. `holds` marks the
    sensors that keep their last value instead.
    """

    def __init__(self, normal: NormalOperation, holds: Flags, depth: int) -> None:
        models, count = (normal.robust_one_step, normal.robust_cross_sensor), len(holds)
        self.holds, self.depth = holds, max(depth, SETTINGS.span + SETTINGS.memory, *(model.depth for model in models))
        self.offsets = np.stack([model.sources - count * model.lags for model in models])  # of each term's cell
        self.weights = np.stack([model.weights for model in models])
        self.constant = np.stack([model.constant for model in models])
        kind, sensor, _ = used = self.weights.nonzero()
        self.inputs, places = np.unique(self.offsets[used], return_inverse=True)
        self.matrix = csr_array((self.weights[used], (kind * count + sensor, places)), (2 * count, len(self.inputs)))
        self.cross_weight = (normal.robust_noise[ONE_STEP] / normal.robust_noise[CROSS_SENSOR]).clip(max=1) ** 2
        self.lowest, self.highest = normal.extremes + SETTINGS.extrapolation * np.array([[-1], [1]])
        self.half_believed = (SETTINGS.shrinkage * normal.robust_noise) ** 2
        self.start_run()

    def start_run(self) -> None:
        shape = self.depth, len(self.holds)
        self.values, self.estimated, self.errors = np.zeros(shape), np.zeros(shape, bool), np.zeros((2, *shape))

    def extend(self, readings: Table, estimated: Flags) -> None:
        self.values = np.vstack([self.values[-self.depth :], readings])
        self.estimated = np.vstack([self.estimated[-self.depth :], estimated])
        self.errors = np.concatenate([self.errors[:, -self.depth :], np.zeros((2, *readings.shape))], axis=1)

    def steps(self, rows: Rows, sensors: Rows) -> Table:
        """(cell, step): the `recent` steps that led to each of these cells, the newest last."""
        return np.diff(self.values[rows[:, None] + np.arange(-SETTINGS.recent, 1), sensors[:, None]])

    def usual_errors(self, rows: Rows, sensors: Rows) -> Table:
        """(estimate, cell): the median error shortly before each of these cells."""
        earlier = rows[:, None] - np.arange(SETTINGS.span, SETTINGS.span + SETTINGS.memory)
        return np.sort(self.errors[:, earlier, sensors[:, None]])[..., SETTINGS.memory // 2]

    def compare(self, start: int, stop: int) -> None:
        """Work out the `errors` of these rows."""
        count = len(self.holds)
        inputs = self.values.take(self.inputs[:, None] + np.arange(start * count, stop * count, count))
        estimates = (self.matrix @ inputs).reshape(2, count, -1).swapaxes(1, 2) + self.constant[:, None]
        self.errors[:, start:stop] = self.values[start:stop] - estimates

    def fill(self, row: int, biased: Flags, offset: Table) -> None:
        """Estimate the row's `estimated` cells. The `biased` get the cross-sensor estimate plus their `offset`."""
        (out,), now, before = self.estimated[row].nonzero(), self.values[row], self.values[row - 1]
        now[out] = before[out]
        if not len(out := out[~self.holds[out]]):
            return
        share = np.maximum(self.cross_weight[out] * self.estimated[row - 1, out], biased[out])
        shares = np.array([1 - share, share])
        usual = self.usual_errors(np.array([row]), out)
        shifts = usual**3 / (usual**2 + self.half_believed[:, out])
        constant = self.constant[:, out] + np.where(biased[out], offset[out], shifts)
        constant, weights = (shares * constant).sum(axis=0), shares[..., None] * self.weights[:, out]
        cells = self.offsets[:, out] + row * len(now)
        low, high = np.minimum(self.lowest[out], before[out]), np.maximum(self.highest[out], before[out])
        for _ in range(min(len(out), SETTINGS.iterations)):
            estimates = constant + (weights * self.values.take(cells)).sum(axis=(0, 2))
            now[out] = np.minimum(np.maximum(estimates, low), high)
