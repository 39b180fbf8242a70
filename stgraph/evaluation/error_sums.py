"""Test errors summed as they come, so that a year of forecasts is never held at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from stgraph.arrays import Rows, Table
from stgraph.forecasting.forecasts import Forecasts
from stgraph.training.metrics import mean, ratio


@dataclass(frozen=True, eq=False)
class ErrorSums:
    """Absolute errors go by the names of the control modes, and `last`. `count` is how many."""

    origins: Rows
    by_origin: dict[str, Table]  # (origin, target), summed over the horizon
    by_step: dict[str, Table]  # (horizon, target), summed over the origins
    total_squares: Table  # each target's sum of squares about its mean, for R²

    @classmethod
    def of(cls, recorded: Forecasts, others: Mapping[str, Forecasts]) -> Self:
        """`others` are from the same origins, by control mode."""
        scored = ~np.isnan(recorded.actual)
        actual = np.where(scored, recorded.actual, 0)
        forecasts = {"recorded": recorded.forecast, "last": recorded.last}
        forecasts |= {mode: each.forecast for mode, each in others.items()}
        errors = {name: abs(forecast - actual) * scored for name, forecast in forecasts.items()} | {"count": scored}
        error, size = errors["recorded"], abs(actual)
        rest = {
            "covered": recorded.covered,
            **{f"covered_{mode}": each.covered for mode, each in others.items()},
            "squared": error**2,
            "share": np.divide(error, size, out=np.zeros_like(error), where=size > 0),
            "nonzero": size > 0,
            "size": size,
            "actual": actual,
        }
        by_step = {name: values.sum(axis=0) for name, values in (errors | rest).items()}
        squares = (((actual - _centre(by_step)) * scored) ** 2).sum(axis=(0, 1))
        return cls(recorded.origins, {name: values.sum(axis=1) for name, values in errors.items()}, by_step, squares)

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        """The sums of squares are joined as in Chan's parallel variance, which a large mean does not round away."""
        by_origin = {name: np.concatenate([part.by_origin[name] for part in parts]) for name in parts[0].by_origin}
        by_step = {name: np.sum([part.by_step[name] for part in parts], axis=0) for name in parts[0].by_step}
        centre = _centre(by_step)
        squares = [p.total_squares + p.by_target("count") * (_centre(p.by_step) - centre) ** 2 for p in parts]
        return cls(np.concatenate([part.origins for part in parts]), by_origin, by_step, np.sum(squares, axis=0))

    def by_target(self, name: str) -> Table:
        return self.by_step[name].sum(axis=0)

    def average(self, name: str, over: str = "count") -> float:
        return float(ratio(self.by_step[name].sum(), self.by_step[over].sum()))

    def accuracy(self) -> dict[str, float]:
        """MAE, RMSE, MAPE and WAPE pool the targets in plant units; R² weighs them equally."""
        if not self.by_step["recorded"].any():  # an exact forecast, even where the ratios are 0/0
            return {"mae": 0.0, "rmse": 0.0, "mape": 0.0, "wape": 0.0, "r2": 1.0}
        return {
            "mae": self.average("recorded"),
            "rmse": self.average("squared") ** 0.5,
            "mape": 100 * self.average("share", "nonzero"),
            "wape": 100 * self.average("recorded", "size"),
            "r2": float(1 - mean(ratio(self.by_target("squared"), self.total_squares))),
        }


def _centre(by_step: dict[str, Table]) -> Table:
    return by_step["actual"].sum(axis=0) / by_step["count"].sum(axis=0).clip(min=1)
