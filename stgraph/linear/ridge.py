"""Ridge regression for many outputs that share their features but not their missing labels."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from jaxtyping import Bool, Float
from torch import Tensor

MAX_STEPS, TOLERANCE = 40, 1e-10  # of conjugate gradients
FEW_GAPS = 0.03  # as a share of the rows
BLOCK = 4096  # rows that are held in double precision at a time

Labels = Float[Tensor, "row output"]
Penalty = Float[Tensor, "#output"]
Coefficients = tuple[Float[Tensor, "feature output"], Float[Tensor, " output"]]


class LeastSquares:
    """Works in the features' principal axes, where an output with every label is solved by one division.

    An output with gaps is solved by conjugate gradients, with that division as the preconditioner. Many gaps make
    it a poor one, so outputs that share them get axes of their own, of the other rows.
    """

    def __init__(self, features: Float[Tensor, "row feature"]) -> None:
        self.centre = features.mean(dim=0)
        self.centred = centred = features - self.centre
        tall = len(centred) >= centred.shape[1]
        energy, vectors = _gram_eigh(centred if tall else centred.T)
        kept = energy > 1e-7 * energy[-1].clamp(min=1e-6)
        energy, vectors = energy[kept], vectors[:, kept]
        self.axes = (vectors if tall else centred.T.double() @ (vectors / energy.sqrt())).to(centred)
        energy = energy.to(centred)
        self.variance = torch.cat([energy / len(centred), energy.new_ones(1)])[:, None]  # the constant's comes last
        self.penalised = torch.cat([torch.ones_like(energy), energy.new_zeros(1)])[:, None]
        self._without_gaps: tuple[Tensor, LeastSquares] | None = None  # the rows last asked for, and their problem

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
        solutions = self._solve_each(without_few_gaps(labels.flatten(1)), penalties.unbind())
        chosen, least = labels.new_ones(labels.shape[-1]), labels.new_full(labels.shape[-1:], torch.inf)
        for penalty, (weights, bias) in zip(penalties, solutions, strict=True):
            forecast = (held_out_features @ weights + bias).view_as(held_out)
            error = (forecast - held_out).abs().pow(power).nansum(dim=(0, 1))
            if (error > give_up * least).all():
                break
            chosen[error < least], least = penalty, least.minimum(error)
        return chosen

    def _solve_each(self, labels: Labels, penalties: Sequence[Tensor]) -> Iterator[Coefficients]:
        missing = labels.isnan()
        many = (gaps := missing.sum(dim=0)) > gaps.max() / 2
        rows = ~missing[:, many].all(dim=1)
        if not rows.any() or rows.float().mean() > 1 - FEW_GAPS:
            yield from self._solve_together(labels, penalties)
            return
        if self._without_gaps is None or not self._without_gaps[0].equal(rows):
            self._without_gaps = rows, LeastSquares(self.centred[rows])
        order, penalties = (~many).int().argsort(stable=True).argsort(), [each.expand_as(many) for each in penalties]
        gapped = self._without_gaps[1]._solve_together(labels[rows][:, many], [each[many] for each in penalties])
        others = self._solve_together(labels[:, ~many], [each[~many] for each in penalties])
        for (weights, bias), (other_weights, other_bias) in zip(gapped, others, strict=True):
            biases = torch.cat([bias - self.centre @ weights, other_bias])
            yield torch.cat([weights, other_weights], dim=1)[:, order], biases[order]

    def _solve_together(self, labels: Labels, penalties: Iterable[Tensor]) -> Iterator[Coefficients]:
        present = ~labels.isnan()
        count, gapped = present.sum(dim=0).clamp(min=1), ~present.all(dim=0)
        mean = labels.nansum(dim=0) / count
        moments = F.pad(self.axes.T @ (self.centred.T @ (labels - mean).nan_to_num_()) / count, (0, 0, 0, 1))
        covariance, partial = self._covariance(present[:, gapped]), torch.zeros_like(moments[:, gapped])
        for penalty in penalties:
            ridge = self.penalised * penalty.expand_as(mean)
            solution = moments / (self.variance + ridge)
            partial = self._conjugate_gradients(covariance, moments[:, gapped], ridge[:, gapped], start=partial)
            solution[:, gapped] = partial
            weights = self.axes @ solution[:-1]
            yield weights, mean + solution[-1] - self.centre @ weights

    def _covariance(self, present: Bool[Tensor, "row output"]) -> Callable[[Tensor], Tensor]:
        """The product with each output's own covariance. If it has most rows, that is all rows' less the others'."""
        count = present.sum(dim=0).clamp(min=1)
        most = (2 * count > len(present)).to(self.variance)
        share = (present.to(most) - most) / count
        rows = share.any(dim=1)
        design, share = F.pad(self.centred[rows] @ self.axes, (0, 1), value=1), share[rows]
        of_all = self.variance * most * len(present) / count
        return lambda weights: of_all * weights + design.T @ (design @ weights).mul_(share)

    def _conjugate_gradients(
        self, covariance: Callable[[Tensor], Tensor], moments: Tensor, ridge: Tensor, start: Tensor
    ) -> Tensor:
        solution, direction, previous = start, torch.zeros_like(start), start.new_ones(1)
        residual = moments - covariance(start) - ridge * start
        enough = TOLERANCE * (moments.square() / (self.variance + ridge)).sum(dim=0) + 1e-29
        for _ in range(MAX_STEPS):
            scaled = residual / (self.variance + ridge)
            size = (residual * scaled).sum(dim=0) + 1e-30
            if (size <= enough).all():
                break
            direction, previous = scaled + size / previous * direction, size
            curved = covariance(direction) + ridge * direction
            length = (size / ((direction * curved).sum(dim=0) + 1e-30)).where(size > enough, 0)
            solution, residual = solution + length * direction, residual - length * curved
        return solution


def _gram_eigh(table: Tensor) -> list[Tensor]:
    """The eigenvalues and eigenvectors of `table.T @ table`, in double precision, since rows are taken out again."""
    blocks = (block.cpu().numpy().astype(float) for block in table.split(BLOCK))
    gram = sum(block.T @ block for block in blocks)  # NumPy works out only one half
    if table.is_cpu:  # its threads still spin, and would slow torch's down
        return list(map(torch.from_numpy, np.linalg.eigh(gram)))
    return list(torch.linalg.eigh(torch.as_tensor(gram, device=table.device)))


def without_few_gaps(changes: Labels) -> Labels:
    """Gaps make a solution many times slower, so where an output has only a few, they count as no change."""
    missing = changes.isnan()
    return changes.masked_fill(missing & (missing.sum(dim=0) < FEW_GAPS * len(changes)), 0)
