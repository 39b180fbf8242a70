"""Ridge regression of several series on the same features, with each one's penalty chosen on the latest rows."""

import math

import torch
from jaxtyping import Float
from torch import Tensor

from stgraph.linear.ridge import LeastSquares, without_few_gaps

PENALTIES = (3e-4, 1e-3, 3e-3, 0.01, 0.03, 0.1, 0.3, 1.0, 10.0, 1000.0)
SCORED_STEPS = 4  # neighbouring steps want the same penalty


class HoldoutRidge:
    """Labels are (row, ..., series). The rows after the first `training` are the holdout."""

    def __init__(self, features: Float[Tensor, "row feature"], training: int) -> None:
        self.features, self.training = features, training
        self.problems = {rows: LeastSquares(features[:rows]) for rows in {training, len(features)}}

    def penalties(self, labels: Float[Tensor, "row step series"]) -> Float[Tensor, " series"]:
        known, held_out = labels[:, :: math.ceil(labels.shape[1] / SCORED_STEPS)].tensor_split([self.training])
        return self.problems[self.training].best_penalties(PENALTIES, known, self.features[self.training :], held_out)

    def fit(self, labels: Tensor, penalties: Tensor, with_holdout: bool = True) -> Tensor:
        """Weights, the constant's last."""
        rows = len(labels) if with_holdout else self.training
        flat, penalties = without_few_gaps(labels[:rows].flatten(1)), penalties.expand(labels.shape[1:]).flatten()
        return torch.vstack(self.problems[rows].solve(flat, penalties)).view(-1, *labels.shape[1:])
