"""The Box-Jenkins model of one sensor, fitted by the prediction-error method (Ljung, System Identification, ch. 13).

    A(q) [Δy - Σ G(q) Δu] = e

The fit is consistent under feedback, since A takes out all that a controller can have known of the disturbance. That
assumes that it knew nothing of the present row. Where it did, its `reactions` are no part of the prediction.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from stgraph.arrays import Table
from stgraph.identification.estimation_data import EstimationData, Output
from stgraph.identification.noise_model import AutoregressiveBasis, autoregressive_basis
from stgraph.identification.term import DEAD_TIME, DEVIATION, HIGH, LOW, MEAN, NUDGE, Term
from stgraph.linear.robust import huber_weights


@dataclass(frozen=True)
class FitSettings:
    huber: float = 2.5  # deviations, beyond which an error counts by its size and not by its square
    floor: float = 1e-5  # of the changes' variance; no model is held to be more exact
    iterations: int = 25
    tolerance: float = 0.1  # in χ²
    damping: tuple[float, float] = (2e-4, 40)  # at first, and the most that is tried
    blocks: int = 8  # in time, whose disagreement shows a gain that does not stay the same
    by_chance: float = 2.0  # times the variance that the noise explains; so many blocks exceed it once in twenty


SETTINGS = FitSettings()


@dataclass(frozen=True, eq=False)
class BoxJenkins:
    """Given the terms, A follows by least squares, so only their parameters are searched for."""

    data: EstimationData
    output: Output
    terms: tuple[Term, ...] = ()
    reactions: dict[int, Table] = field(default_factory=dict)  # by control: its moves that answer the row they are in
    delayed: Collection[int] = ()  # controls that are given a dead time of at least a step
    covariates: tuple[Table, ...] = ()  # (regressor, measurement): more that a controller can have known
    start_weights: Table = field(default_factory=lambda: np.ones(1))  # of the rows, from the model before

    @property
    def basis(self) -> AutoregressiveBasis:
        return autoregressive_basis(len(self.output.rows))

    @cached_property
    def disturbance(self) -> Table:
        """The changes that no term explains."""
        return self.output.changes - self.output.sampled(sum((t.changes for t in self.terms), np.zeros(len(self.data))))

    @cached_property
    def _noise_regressors(self) -> tuple[Table, Table]:
        """And their Gram matrix."""
        regressors = self.basis.past(self.disturbance, np.ones(self.basis.rows), *self.covariates)
        return regressors, regressors @ regressors.T

    @cached_property
    def _noise_fit(self) -> tuple[Table, Table, Table]:
        """The regressors, their weights, and the prediction errors."""
        regressors, gram = self._noise_regressors
        unexplained = self.disturbance + sum(self._reaction(term) for term in self.terms)
        weights = solve_normal_equations(
            _weighted(gram, regressors, self.start_weights), regressors @ (self.start_weights * unexplained)
        )
        return regressors, weights, unexplained - weights @ regressors

    def _reaction(self, term: Term) -> Table | float:
        if term.source not in self.reactions or term.dynamics.dead_time >= 1:
            return 0.0
        return term.dynamics.feedthrough * self.reactions[term.source][self.output.rows]

    @property
    def errors(self) -> Table:
        return self._noise_fit[2]

    @cached_property
    def whitening(self) -> np.ndarray:
        return self.basis.whitening(self._noise_fit[1])

    @cached_property
    def variance(self) -> float:
        """The mean of Huber's loss, at the threshold that it implies itself."""
        size, floor = abs(self.errors), SETTINGS.floor * self.output.changes.var() + 1e-20
        variance = size @ size / len(size) + floor
        for _ in range(4):
            inner = np.minimum(size, self._threshold(variance))
            variance = inner @ (2 * size - inner) / len(size) + floor
        return variance

    @cached_property
    def weights(self) -> Table:
        return huber_weights(abs(self.errors), self._threshold(self.variance))

    def _threshold(self, variance: float) -> float:
        """A reading that moves in jumps has all its news in them, so they are no outliers."""
        return max(SETTINGS.huber * variance**0.5, self.output.jump)

    @cached_property
    def cost(self) -> float:
        """Minus twice the log posterior, so that differences are in χ²."""
        return self.basis.rows * np.log(self.variance) + np.square(self._from_prior).sum()

    @cached_property
    def _free(self) -> list[int]:
        return [kind for term in self.terms for kind in term.free]

    @cached_property
    def parameters(self) -> Table:
        return np.concatenate([[], *(term.parameters for term in self.terms)])

    @property
    def _from_prior(self) -> Table:
        return (self.parameters - MEAN[self._free]) / DEVIATION[self._free]

    def places(self, term: Term) -> slice:
        """Where its parameters lie among all."""
        start = sum(len(each.free) for each in self.terms[: self.terms.index(term)])
        return slice(start, start + len(term.free))

    def with_terms(self, terms: Sequence[Term]) -> Self:
        return replace(self, terms=tuple(terms), start_weights=self.weights)

    def with_covariates(self, regressors: Table) -> Self:
        return replace(self, covariates=(*self.covariates, regressors), start_weights=self.weights).fitted()

    def whitened(self, changes: Table) -> Table:
        return self.basis.filtered(self.output.sampled(changes).astype(np.float32), self.whitening.astype(np.complex64))

    def predictions(self, terms: Sequence[Term], changes: Table | None = None) -> Table:
        """What each of these further terms would add to the predictions. Give their `changes` if they are at hand."""
        changes = np.array([term.changes for term in terms]) if changes is None else changes
        whitened = self.whitened(changes).astype(float)
        for row, term in zip(whitened, terms, strict=True):
            row -= self._reaction(term)
        return whitened

    @cached_property
    def jacobian(self) -> Table:
        """Of the predictions, (parameter, measurement): the terms' parameters, then the noise model's."""
        if not self.terms:
            return self._noise_fit[0]
        whitened = self.whitened(np.vstack([term.sensitivities for term in self.terms]))
        jacobian = np.vstack([whitened, self._noise_fit[0]])
        for term in self.terms:
            if term.source in self.reactions and term.dynamics.dead_time < 1:
                changes = [self._reaction(each) - self._reaction(term) for each in term.nudged]
                jacobian[self.places(term)] -= np.array(changes) / NUDGE
        return jacobian

    @cached_property
    def information(self) -> Table:
        count, gram = len(self._free), np.empty((len(self.jacobian),) * 2)
        gram[:count] = self.jacobian[:count] @ self.jacobian.T
        gram[count:, :count], gram[count:, count:] = gram[:count, count:].T, self._noise_regressors[1]
        information = _weighted(gram, self.jacobian, self.weights) / self.variance
        prior = np.pad(DEVIATION[self._free] ** -2.0, (0, len(information) - len(self._free)))
        return information + np.diag(prior + 1e-9 * information.diagonal() + 1e-9)

    @cached_property
    def covariance(self) -> Table:
        return np.linalg.inv(self.information).astype(float, copy=False)

    @cached_property
    def _score(self) -> Table:
        return np.asarray(self.jacobian @ (self.weights * self.errors) / self.variance, float)

    def fitted(self, closely: bool = False) -> Self:
        """By Levenberg-Marquardt steps within the parameters' bounds."""
        model, damping, low, high = self, SETTINGS.damping[0], LOW[self._free], HIGH[self._free]
        low[[self.places(term).start + DEAD_TIME for term in self.terms if term.source in self.delayed]] = 1
        for _ in range(SETTINGS.iterations if self.terms else 0):
            # What is left to gain counts for little beside what has been gained, until the terms are chosen.
            tolerance = SETTINGS.tolerance if closely else 1 + SETTINGS.tolerance**2 * (self.cost - model.cost)
            parameters, promised = model._step(damping, low, high)
            if promised < tolerance or damping > SETTINGS.damping[1]:
                break
            trial = model.with_terms([term.at(parameters[model.places(term)]) for term in model.terms])
            gained, whole = model.cost - trial.cost, np.floor(model.parameters)
            crossed = np.equal(self._free, DEAD_TIME) & ((parameters < whole) | (parameters > whole + 1))
            if gained > 0:
                model, damping = trial, damping / 5
                if gained < tolerance:
                    break
            elif crossed.any():  # the cost has a kink at each whole step of dead time
                low, high = np.where(crossed, whole, low), np.where(crossed, whole + 1 - 2 * NUDGE, high)
            else:
                damping = max(damping, SETTINGS.damping[0]) * 20
        return model

    def _step(self, damping: float, low: Table, high: Table) -> tuple[Table, float]:
        """The next parameters, and the fall in the cost that they promise."""
        now = self.parameters
        gradient, system = self._score.copy(), self.information.copy()
        gradient[: len(now)] -= self._from_prior / DEVIATION[self._free]
        blocked = np.where(gradient[: len(now)] < 0, now <= low + 1e-9, now >= high - 1e-9)
        system[np.diag_indices(len(now))] *= 1 + damping + 1e9 * blocked
        step = np.linalg.solve(system, gradient)
        return (now + step[: len(now)]).clip(low, high), float(step @ gradient)

    def displaced(self, predictions: Table) -> Table:
        """The change (regressor, parameter) in the present parameters that comes closest to each further regressor."""
        return predictions * (self.weights / self.variance) @ self.jacobian.T @ self.covariance

    def unexplained(self, predictions: Table) -> Table:
        return predictions - self.displaced(predictions) @ self.jacobian

    def scores(self, predictions: Table) -> tuple[Table, Table]:
        """For each of these further regressors, the weight that it would get and its χ² (Rao's score test)."""
        weighted = predictions * (self.weights / self.variance)
        shared, energy = weighted @ self.jacobian.T, np.einsum("ij,ij->i", weighted, predictions)
        displaced = shared @ self.covariance
        left = (energy - np.einsum("ij,ij->i", displaced, shared)).clip(0) + 1e-8 * energy + 1e-6
        products = weighted @ self.errors - displaced @ self._score
        return products / left, products**2 / left

    def joint_score(self, regressors: Table) -> float:
        new = self.unexplained(regressors)
        products = new @ (self.weights * self.errors)
        return float(products @ np.linalg.lstsq(new * self.weights @ new.T, products)[0] / self.variance)

    def estimate(self, new: Table) -> tuple[float, float]:
        """The weight of one further regressor that is `unexplained`, and its robust error at any one time."""
        energy = float(new**2 @ self.weights) + 1e-12 * self.variance
        influence = new * self.weights / energy
        weight = float(influence @ self.errors)
        return weight, float(_errors(self.variance / energy, influence, self.errors - weight * new)[-1])

    def standard_errors(self, gradients: Table) -> "StandardErrors":
        """Of functions with these gradients (function, parameter)."""
        count = gradients.shape[1]
        classical = np.einsum("ij,jk,ik->i", gradients, self.covariance[:count, :count], gradients)
        influences = gradients @ self.covariance[:count] @ self.jacobian * (self.weights / self.variance)
        each = zip(classical, influences, strict=True)
        return StandardErrors(*np.transpose([_errors(variance, row, self.errors) for variance, row in each]))


def solve_normal_equations(gram: Table, products: Table) -> Table:
    """With just enough of a ridge for regressors that are empty or alike."""
    return np.linalg.solve(gram + np.diag(1e-9 * gram.diagonal() + 1e-12), products).astype(float)


def _weighted(gram: Table, regressors: Table, weights: Table) -> Table:
    """Few rows weigh less than 1, so it is quickest to correct the unweighted `gram` for those."""
    light = np.flatnonzero(weights < 1)
    scaled = regressors.take(light, axis=1) * np.sqrt(1 - weights[light])
    return gram - scaled @ scaled.T


class StandardErrors(NamedTuple):
    noise: Table  # the larger of the classical one and White's
    mean: Table  # the same, or that from blocks of time if it is larger
    any_time: Table  # with the changes from one block to another too


def _errors(classical: float, influence: Table, errors: Table) -> Table:
    white, blocks = robust_variances(influence, errors)
    noise = max(classical, white)
    varying = SETTINGS.blocks * max(0, blocks - SETTINGS.by_chance * noise)
    return np.sqrt([noise, max(noise, blocks), max(noise, blocks) + varying])


def robust_variances(influence: Table, errors: Table) -> tuple[float, float]:
    """Of `influence @ errors`: White's (1980), and that from blocks of time which hold equal information."""
    terms, leverage = influence * errors, influence**2 / (influence @ influence + 1e-300)
    block = ((leverage.cumsum() - leverage / 2) * SETTINGS.blocks).astype(int).clip(max=SETTINGS.blocks - 1)
    sums, shares = np.bincount(block, terms - leverage * terms.sum()), np.bincount(block, leverage)
    return float(terms @ terms), (sums**2 / (1 - shares).clip(0.2)).sum()
