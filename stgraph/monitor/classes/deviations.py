"""How far each sensor lies from what normal operation gives at the same setpoints.

A change of recipe moves the readings far more than a faint anomaly does, so it is taken out before anything is learned.
"""

import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stgraph.data import cleaning
from stgraph.data.recording import Recording, Rows, Table
from stgraph.monitor.classes.steadying import changes, counters, steady
from stgraph.plant.fields import in_steps
from stgraph.plant.plant import Plant

FIT_ROWS = 6000
ROUNDS = 3
RIDGE = 1e-6
LIMIT = 50.0  # in usual deviations
FLOOR = 1e-3  # of a positive sensor's usual reading: where its logarithm stops falling


@dataclass(frozen=True, eq=False)
class NormalOperation:
    """A robust regression of each sensor on the recent controls, in logarithms where readings are positive.

    Every field is an array, with an entry for each sensor of the plant unless it says otherwise.
    """

    lags: Rows  # by lag, in rows; the longest is also how long a reading stands in for missing ones
    limits: Table  # of the plant file's cleaning rules
    counts: NDArray[np.bool_]
    floor: Table  # NaN where the logarithm is not taken
    centre: Table
    spread: Table
    controls: Rows  # the sensors regressed on
    weights: Table  # (term, sensor)
    usual: Table  # the size of a normal residual; infinite for a sensor that never varied

    @classmethod
    def fit(cls, recording: Recording, rows: Rows, normal: Rows, window: int) -> Self:
        """Scales come from the training `rows`, and the regression from those of them that are `normal`."""
        plant, training = recording.plant, recording[rows]
        sensors = np.arange(len(plant.sensors))
        lags = np.unique([0, *(-(-window >> halvings) for halvings in range(2, 8))])
        limits, counts = cleaning.fit_limits(training), counters(training.values, training.run_start)
        blank = np.full(len(sensors), np.nan)
        model = cls(lags, limits, counts, blank, blank, blank, sensors[:0], blank, blank)
        levels = model._steady(training, sensors)
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # empty sensors
            low, middle = np.nanquantile(_sample(levels), [0.005, 0.5], axis=0)
            floor = np.where(low > 10 * FLOOR * abs(middle), FLOOR * middle, np.nan)
            levels = _logarithms(levels, floor)
            low, centre, high = np.nanquantile(_sample(levels), [0.005, 0.5, 0.995], axis=0)
            spread = np.nanstd(_sample(levels).clip(low, high), axis=0)
        spread = np.where(high > low, spread, np.inf)
        levels = (levels - np.nan_to_num(centre)) / spread
        dependable = np.isfinite(spread) & (np.isfinite(levels).mean(axis=0) > 0.9)
        controls = np.array([column for column in plant.indices(plant.controls) if dependable[column]], np.int64)
        model = replace(model, floor=floor, centre=np.nan_to_num(centre), spread=spread, controls=controls)

        terms = model._terms(levels[:, controls], training.run_start)
        chosen = _sample(np.flatnonzero(np.isin(rows, normal) & np.isfinite(terms).all(axis=1)))
        weights, usual = np.zeros((terms.shape[1], len(sensors))), np.where(np.isfinite(spread), 1.0, np.inf)
        for sensor in np.setdiff1d(np.flatnonzero(np.isfinite(spread)), controls):
            known = chosen[np.isfinite(levels[chosen, sensor])]
            if len(known) > terms.shape[1]:
                weights[:, sensor], usual[sensor] = _regress(terms[known], levels[known, sensor])
        return replace(model, weights=weights, usual=usual)

    def reach(self, plant: Plant) -> int:
        """How many earlier rows a row's deviations depend on."""
        spans = [span for detail in plant.details.values() for span in (detail.frozen, detail.smooth) if span]
        rules = 2 * max((in_steps(span, plant.step) for span in spans), default=0) + cleaning.RECENT
        return 2 * int(self.lags[-1]) + 1 + rules

    def deviations(self, recording: Recording, sensors: Rows) -> NDArray[np.float32]:
        """In usual deviations, by row and sensor. NaN without a recent reading of that sensor, or of some control."""
        columns = np.concatenate([sensors, self.controls])
        levels = _logarithms(self._steady(recording, columns), self.floor[columns]) - self.centre[columns]
        levels, controls = np.hsplit(levels / self.spread[columns], [len(sensors)])
        residuals = levels - self._terms(controls, recording.run_start) @ self.weights[:, sensors]
        return (residuals / self.usual[sensors]).clip(-LIMIT, LIMIT).astype(np.float32)

    def _steady(self, recording: Recording, columns: Rows) -> Table:
        values, counts = cleaning.clean(recording, self.limits).values[:, columns], self.counts[columns]
        values[:, counts] = changes(values[:, counts], recording.run_start)
        return steady(values, recording.run_start, int(self.lags[-1]))

    def _terms(self, controls: Table, run_start: Rows) -> Table:
        """One, the controls, and how far they have moved over each lag."""
        rows = np.arange(len(controls))
        moves = (np.nan_to_num(controls - controls[np.maximum(rows - lag, run_start)]) for lag in self.lags[1:])
        return np.column_stack([np.ones(len(rows)), controls, *moves])


def _logarithms(values: Table, floor: Table) -> Table:
    return np.where(np.isnan(floor), values, np.log(np.maximum(values, floor)))


def _sample(table: np.ndarray) -> np.ndarray:
    return table[:: len(table) // FIT_ROWS + 1]


def _regress(terms: Table, level: Table) -> tuple[Table, float]:
    """Weights, and the usual residual. Rows count for less as they stray, so start-ups and unlabelled faults do."""
    trust = np.ones(len(level))
    for _ in range(ROUNDS + 1):
        weighted = terms.T * trust / trust.sum()
        weights = np.linalg.solve(weighted @ terms + RIDGE * np.eye(terms.shape[1]), weighted @ level)
        error = abs(level - terms @ weights)
        # A coarse sensor mostly repeats itself, so its median error says too little.
        usual = max(cleaning.MAD_TO_DEVIATION * float(np.median(error)), float(np.quantile(error, 0.99)) / 20, 1e-3)
        trust = 1 / (1 + (error / (2 * usual)) ** 2)
    return weights, usual
