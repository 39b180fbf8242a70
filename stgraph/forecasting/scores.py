"""A backtest's score, with the rows that the model learned from kept apart from unseen ones."""

from collections import defaultdict

import numpy as np
import pandas as pd

from stgraph.arrays import Table
from stgraph.forecasting.distribution import limits, of_all_targets
from stgraph.forecasting.forecasts import Forecasts
from stgraph.plant.plant import MACHINE
from stgraph.training.metrics import ratio


class BacktestScore:
    """Summed piece by piece, so that a long backtest is never held at once."""

    def __init__(self, targets: list[str]) -> None:
        self.targets = targets
        self.sums: dict[str | None, Table] = defaultdict(lambda: np.zeros((6, 2, len(targets))))  # by machine

    def add(self, piece: Forecasts) -> None:
        scored, learned = ~np.isnan(piece.actual), piece.learned
        error = abs(piece.forecast - piece.actual)
        machine, plant = piece.recording.machine, piece.recording.plant
        sums = self.sums[None if machine is None else machine[piece.origins[0]]]
        terms = [scored, error, abs(piece.last - piece.actual), piece.covered]
        if piece.p_off_spec.shape[-1]:
            chance, (low, high) = of_all_targets(piece.p_off_spec, plant), limits(plant, "spec")
            terms += [chance, np.where(np.isnan(chance), np.nan, (piece.actual < low) | (piece.actual > high))]
        for total, each in zip(sums, terms, strict=False):
            total += [each.sum(axis=(0, 1), where=scored & rows) for rows in (~learned, learned)]

    def to_frame(self) -> pd.DataFrame:
        """A row for each machine and target, on unseen and on learned rows. `relative_mae` is over the last value's.

        With a `spec`, `p_off_spec` is the mean chance that was given, and `off_spec` the share that lay outside.
        """
        count, error, last, covered, chance, off = np.stack(list(self.sums.values()), axis=1).reshape(6, -1)
        machines = {} if None in self.sums else {MACHINE: np.repeat(list(map(str, self.sums)), 2 * len(self.targets))}
        columns = machines | {
            "learned": np.tile(np.repeat([False, True], len(self.targets)), len(self.sums)),
            "sensor": self.targets * 2 * len(self.sums),
            "forecasts": count.astype(int),
            "mae": ratio(error, count),
            "relative_mae": ratio(error, last),
            "coverage": ratio(covered, count),
        }
        if chance.any():
            columns |= {"p_off_spec": ratio(chance, count), "off_spec": ratio(off, count)}
        return pd.DataFrame(columns)[count > 0].reset_index(drop=True)
