"""Ridge regression for many outputs that share their features but not their missing labels."""

from collections.abc import Iterable, Iterator, Sequence

import torch
from jaxtyping import Float
from torch import Tensor

MAX_STEPS, TOLERANCE = 40, 1e-10  # of conjugate gradients
FEW_GAPS = 0.03  # as a share of the rows

Labels = Float[Tensor, "row output"]
Penalty = Float[Tensor, "#output"]
Coefficients = tuple[Float[Tensor, "feature output"], Float[Tensor, " output"]]


class LeastSquares:
    """Works in the features' principal axes, where an output with every label is solved by one division.

    An output with gaps is solved by conjugate gradients, with that division as the preconditioner.
    """

    def __init__(self, features: Float[Tensor, "row feature"]) -> None:
        self.centre = features.mean(dim=0)
        centred = features - self.centre
        tall = len(centred) >= centred.shape[1]
        gram = centred.T @ centred if tall else centred @ centred.T
        energy, vectors = (part.to(gram) for part in torch.linalg.eigh(gram.double()))  # single may not converge
        kept = energy > 1e-7 * energy[-1].clamp(min=1e-6)
        energy, vectors = energy[kept], vectors[:, kept]
        self.axes = vectors if tall else centred.T @ (vectors / energy.sqrt())
        design = centred @ vectors if tall else vectors * energy.sqrt()
        self.design = torch.cat([design, design.new_ones(len(design), 1)], dim=1)
        self.variance = torch.cat([energy / len(design), energy.new_ones(1)])[:, None]
        self.penalised = torch.cat([torch.ones_like(energy), energy.new_zeros(1)])[:, None]

    def solve(self, labels: Labels, penalty: Penalty) -> Coefficients:
        """Weights and bias that minimise the mean squared error over finite labels plus `penalty`·‖weights‖²."""
        return next(self._solve_each(labels, [penalty]))

    def best_penalties(
        self,
        candidates: Sequence[float],
        labels: Float[Tensor, "row step series"],
        held_out_features: Float[Tensor, "later feature"],
        held_out: Float[Tensor, "later step series"],
        power: int = 2,
        give_up: float = torch.inf,
    ) -> Float[Tensor, " series"]:
        """For each series, the first of the candidates with the least sum of |error|^`power` on the held-out rows.

        The search ends once every series' sum is `give_up` times its least.
        """
        penalties = labels.new_tensor(candidates)
        solutions = self._solve_each(without_few_gaps(labels.flatten(1)), penalties)
        chosen, least = labels.new_ones(labels.shape[-1]), labels.new_full(labels.shape[-1:], torch.inf)
        for penalty, (weights, bias) in zip(penalties, solutions, strict=True):
            forecast = (held_out_features @ weights + bias).view_as(held_out)
            error = (forecast - held_out).abs().pow(power).nansum(dim=(0, 1))
            if (error > give_up * least).all():
                break
            chosen[error < least], least = penalty, least.minimum(error)
        return chosen

    def _solve_each(self, labels: Labels, penalties: Iterable[Tensor]) -> Iterator[Coefficients]:
        present = ~labels.isnan()
        count, gapped = present.sum(dim=0).clamp(min=1), ~present.all(dim=0)
        mean, share = labels.nansum(dim=0) / count, present[:, gapped] / count[gapped]
        moments = (self.design.T @ (labels - mean).nan_to_num_()) / count
        for penalty in penalties:
            ridge = self.penalised * penalty.expand_as(mean)
            solution = moments / (self.variance + ridge)
            solution[:, gapped] = self._conjugate_gradients(moments[:, gapped], share, ridge[:, gapped])
            weights = self.axes @ solution[:-1]
            yield weights, mean + solution[-1] - self.centre @ weights

    def _conjugate_gradients(self, residual: Tensor, share: Tensor, ridge: Tensor) -> Tensor:
        solution, direction, previous = torch.zeros_like(residual), torch.zeros_like(residual), residual.new_ones(1)
        enough = TOLERANCE * (residual.square() / (self.variance + ridge)).sum(dim=0) + 1e-29
        for _ in range(MAX_STEPS):
            scaled = residual / (self.variance + ridge)
            size = (residual * scaled).sum(dim=0) + 1e-30
            if (size <= enough).all():
                break
            direction, previous = scaled + size / previous * direction, size
            curved = self.design.T @ (self.design @ direction).mul_(share) + ridge * direction
            length = size / ((direction * curved).sum(dim=0) + 1e-30)
            solution, residual = solution + length * direction, residual - length * curved
        return solution


def without_few_gaps(changes: Labels) -> Labels:
    """Gaps make a solution many times slower, so where an output has only a few, they count as no change."""
    missing = changes.isnan()
    return changes.masked_fill(missing & (missing.sum(dim=0) < FEW_GAPS * len(changes)), 0)
