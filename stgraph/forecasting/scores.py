"""A backtest's score, with the rows that the model learned from kept apart from unseen ones."""

from collections import defaultdict

import numpy as np
import pandas as pd

from stgraph.arrays import Table
from stgraph.forecasting.forecasts import Forecasts
from stgraph.plant.plant import MACHINE
from stgraph.training.metrics import ratio


class BacktestScore:
    """Summed piece by piece, so that a long backtest is never held at once."""

    def __init__(self, targets: list[str]) -> None:
        self.targets = targets
        self.sums: dict[str | None, Table] = defaultdict(lambda: np.zeros((4, 2, len(targets))))  # by machine

    def add(self, piece: Forecasts) -> None:
        scored, learned = ~np.isnan(piece.actual), piece.learned
        error = abs(piece.forecast - piece.actual)
        machine = piece.recording.machine
        sums = self.sums[None if machine is None else machine[piece.origins[0]]]
        for total, terms in zip(
            sums, (scored, error, abs(piece.last - piece.actual), error <= piece.radius), strict=True
        ):
            total += [terms.sum(axis=(0, 1), where=scored & rows) for rows in (~learned, learned)]

    def to_frame(self) -> pd.DataFrame:
        """A row for each machine and target, on unseen and on learned rows. `relative_mae` is over the last value's."""
        count, error, last, covered = np.stack(list(self.sums.values()), axis=1).reshape(4, -1)
        machines = {} if None in self.sums else {MACHINE: np.repeat(list(map(str, self.sums)), 2 * len(self.targets))}
        columns = machines | {
            "learned": np.tile(np.repeat([False, True], len(self.targets)), len(self.sums)),
            "sensor": self.targets * 2 * len(self.sums),
            "forecasts": count.astype(int),
            "mae": ratio(error, count),
            "relative_mae": ratio(error, last),
            "coverage": ratio(covered, count),
        }
        return pd.DataFrame(columns)[count > 0].reset_index(drop=True)
