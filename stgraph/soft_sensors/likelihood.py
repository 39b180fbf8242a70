"""Choosing a soft sensor's kernel, and the weight of each term, by the marginal likelihood of the training assays."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy.optimize import minimize

from stgraph.arrays import Rows, Table
from stgraph.soft_sensors.checks import noise_in_hindsight
from stgraph.soft_sensors.kernel import Kernel

# The logarithms' prior means and deviations, for assays of unit variance and times in periods between assays.
TYPICAL = Kernel(-1.5, -3, -1.5, -2.5, -2, -1.5, -3, length=0.7, fast_time=0.5, slow_time=3.5)
DOUBT = Kernel(1.5, 1.5, 1.5, 1.5, 1.5, 1.5, 1.5, length=0.5, fast_time=1, slow_time=1)


@dataclass(frozen=True)
class LikelihoodSettings:
    doubts: tuple[float, ...] = (1.5, 1.0, 0.5)  # of a term's log weight: by its input, by its filter, and its own
    bound: float = 4  # deviations from the prior mean
    rounds: int = 3  # of optimising, each with the outliers and added terms that the last one showed
    steps: int = 15  # in each; more change the error by under 1%
    added: int = 3  # terms in a round
    least_noise: float = 1e-6


SETTINGS = LikelihoodSettings()


class MarginalLikelihood:
    """Automatic relevance determination (MacKay, 1994) with a hierarchical prior, maximised by L-BFGS.

    A term's log weight is the sum of its input's, its filter's and its own. So forty assays can tell which inputs and
    which lags matter, though they could not tell it for each pair.
    """

    def __init__(self, bank: Table, candidates: Table, values: Table, apart: Table, period: float) -> None:
        """`bank` is (assay, input, filter). `candidates` (assay, term) are further terms, of which few are needed."""
        count, self.inputs, self.filters = bank.shape
        self.terms, self.candidates, self.values, self.apart = bank.reshape(count, -1), candidates, values, apart
        self.period, self.added, self.added_weights = period, list[int](), list[float]()
        self.sizes = [len(TYPICAL), self.inputs, self.filters, self.inputs * self.filters]
        self.point = np.zeros(sum(self.sizes))  # in prior deviations
        # Until a first fit can judge them, far values count for little.
        self.extra_noise = (values**2 - 9).clip(0)

    def maximise(self) -> tuple[Kernel, Table, Rows]:
        """The kernel, the weights of the bank's terms and then of the added ones, and which candidates those are."""
        for done in range(SETTINGS.rounds):
            if done:
                covariance = self._covariance(torch.from_numpy(self.point)).numpy()
                self.extra_noise = noise_in_hindsight(covariance, self.values)
                self._add_terms(np.linalg.inv(covariance + np.diag(self.extra_noise)))
            bounds = [(-SETTINGS.bound, SETTINGS.bound)] * len(self.point)
            options = {"maxfun": SETTINGS.steps, "ftol": 1e-4}
            self.point = minimize(self._loss, self.point, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x
        kernel, weights = self._unpacked(torch.from_numpy(self.point))
        return Kernel(*map(float, kernel)), weights.numpy(), np.array(self.added, np.int64)

    def _unpacked(self, point: torch.Tensor) -> tuple[Kernel, torch.Tensor]:
        shares, *of_bank, of_added = point.split([*self.sizes, len(self.added)])
        by_input, by_filter, own = (doubt * each for doubt, each in zip(SETTINGS.doubts, of_bank, strict=True))
        bank = ((by_input[:, None] + by_filter).flatten() + own).exp() / max(1, len(own))
        weights = torch.cat([bank, point.new_tensor(self.added_weights) * of_added.exp()]).sqrt()
        kernel = Kernel(*(point.new_tensor(TYPICAL) + point.new_tensor(DOUBT) * shares).exp())
        times = {name: self.period * getattr(kernel, name) for name in ("fast_time", "slow_time")}
        return kernel._replace(noise=kernel.noise + SETTINGS.least_noise, **times), weights

    def _covariance(self, point: torch.Tensor) -> torch.Tensor:
        kernel, weights = self._unpacked(point)
        # Between machines the gap is infinite, and the slope of exp(-gap / time) would be NaN.
        weighted, apart = torch.from_numpy(self.terms) * weights, torch.from_numpy(self.apart).clamp(max=1e30)
        return kernel.between(weighted, weighted, apart, torch) + kernel.noise * torch.eye(len(weighted))

    @torch.enable_grad()
    def _loss(self, point: Table) -> tuple[float, Table]:
        """The negative log posterior. Its slope in the covariance K is (K⁻¹ - K⁻¹ y yᵀ K⁻¹) / 2."""
        leaf, values = torch.tensor(point, requires_grad=True), torch.from_numpy(self.values)
        covariance = self._covariance(leaf)
        factor, failed = torch.linalg.cholesky_ex(covariance.detach() + torch.from_numpy(self.extra_noise).diag())
        if failed:
            return 1e9, point
        inverse = torch.cholesky_inverse(factor)
        solved = inverse @ values
        (slope,) = torch.autograd.grad(covariance, leaf, (inverse - solved.outer(solved)) / 2)
        return float(values @ solved / 2 + factor.diag().log().sum() + point @ point / 2), slope.numpy() + point

    def _add_terms(self, inverse: Table) -> None:
        """Forward selection as in sparse Bayesian learning (Tipping and Faul, 2003), which finds sharp dead times.

        A candidate must raise the log likelihood by more than the log of their number, which chance seldom does.
        """
        solved, linear = inverse @ self.candidates, float(self._unpacked(torch.from_numpy(self.point))[0].linear)
        for _ in range(SETTINGS.added if solved.size else 0):
            sparsity, quality = (self.candidates * solved).sum(axis=0).clip(1e-12), self.values @ solved
            ratio = (quality**2 / sparsity).clip(1)
            best = int(ratio.argmax())
            if (ratio[best] - 1 - np.log(ratio[best])) / 2 < np.log(len(ratio)):
                return
            variance, term = (ratio[best] - 1) / sparsity[best], self.candidates[:, best]
            solved = solved - np.outer(solved[:, best], term @ solved) / (1 / variance + sparsity[best])
            self.terms, self.point = np.column_stack([self.terms, term]), np.append(self.point, 0)
            self.added.append(best)
            self.added_weights.append(variance / linear)
