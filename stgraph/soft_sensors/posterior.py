"""A Gaussian process given its assays, which takes them one at a time."""

from typing import NamedTuple, Self

import numpy as np
import scipy

from stgraph.arrays import Flags, Rows, Table
from stgraph.soft_sensors.kernel import Kernel

MOST_ASSAYS = 800  # an estimate's cost grows as the square of this


class Assays(NamedTuple):
    """Each array has an entry for each assay."""

    terms: Table  # (assay, term), centred and weighted
    value: Table  # in the soft sensor's own standard units
    sampled: Table  # in steps from the start of training
    known: Table
    machine: Rows
    extra_noise: Table  # the variance that makes a doubtful one count for less
    shift: Table  # the summed variances of the steps that the bias took before it

    def take(self, chosen: Rows | Flags | slice) -> Self:
        return self._replace(**{name: each[chosen] for name, each in self._asdict().items()})

    def one(self, place: int) -> Self:
        return self.take(slice(place, place + 1))

    def apart(self, times: Table, machine: Rows | int) -> Table:
        """In steps (time, assay). Another machine's bias says nothing of this one's, however near in time."""
        return np.where(np.reshape(machine, (-1, 1)) == self.machine, abs(times[:, None] - self.sampled), np.inf)


def thinned(count: int, most: int) -> Rows:
    """The places of at most so many: the newest for half of them, and the rest spread evenly over the older."""
    if count <= most:
        return np.arange(count)
    newest = count - most // 2
    return np.append(np.linspace(0, newest - 1, most - most // 2).astype(np.int64), np.arange(newest, count))


class Posterior:
    """For estimates of one `machine`, whose assays come last.

    With the covariance K = L Lᵀ it keeps L⁻¹, to which an assay adds one row, and the innovations L⁻¹ y. That is a
    Kalman filter over the coefficients and the bias, in which the first k rows are the state after k assays.
    """

    def __init__(self, kernel: Kernel, assays: Assays, machine: int, shift: float = 0.0) -> None:
        self.kernel, self.machine, self.shift = kernel, machine, shift
        self._factorise(assays.take(np.argsort(assays.machine == machine, kind="stable")))

    def _factorise(self, assays: Assays) -> None:
        self.count, room = len(assays.value), MOST_ASSAYS + 1
        self.room = Assays._make(np.resize(each, (room, *each.shape[1:])) for each in assays)
        self.whitener, self.innovations = np.zeros((room, room)), np.zeros(room)
        if self.count:
            covariance = self.covariance(assays.terms, assays.sampled, assays.machine, assays.shift)
            np.fill_diagonal(covariance, self.kernel.variance(assays.terms) + assays.shift + assays.extra_noise)
            factor = scipy.linalg.cholesky(covariance, lower=True)
            self.whitener[: self.count, : self.count] = scipy.linalg.lapack.dtrtri(factor, lower=True)[0]
            self.innovations[: self.count] = self.whitener[: self.count, : self.count] @ assays.value

    @property
    def assays(self) -> Assays:
        return self.room.take(slice(self.count))

    @property
    def solved(self) -> Table:
        """K⁻¹ y"""
        return self.innovations[: self.count] @ self.whitener[: self.count, : self.count]

    def covariance(self, terms: Table, times: Table, machine: Rows | int, shift: Table | float) -> Table:
        """(point, assay)"""
        assays = self.assays
        shared = np.minimum(np.reshape(shift, (-1, 1)), assays.shift)
        return self.kernel.between(terms, assays.terms, assays.apart(times, machine)) + shared

    def whitened(self, covariance: Table) -> Table:
        return covariance @ self.whitener[: self.count, : self.count].T

    def predict(self, terms: Table, times: Table) -> tuple[Table, Table]:
        """The mean and variance of an assay taken at each point."""
        loadings = self.whitened(self.covariance(terms, times, self.machine, self.shift))
        return self._given(loadings, self.kernel.variance(terms) + self.shift)

    def _given(self, loadings: Table, prior: Table) -> tuple[Table, Table]:
        mean = loadings @ self.innovations[: loadings.shape[-1]]
        return mean, np.maximum(prior - (loadings**2).sum(axis=-1), self.kernel.noise)

    def bias(self, times: Table) -> Table:
        """The part of the estimate that no input explains, beside the training rows' level."""
        assays = self.assays
        return (self.kernel.of_bias(assays.apart(times, self.machine)) + assays.shift) @ self.solved

    def slopes(self, time: float) -> Table:
        """Of the linear part, by weighted term."""
        assays = self.assays
        return (self.kernel.of_slopes(assays.apart(np.array([time]), self.machine))[0] * self.solved) @ assays.terms

    def add(self, assay: Assays) -> tuple[float, float]:
        """Take one assay. Gives its estimate and variance from the assays that were known when it was sampled."""
        if self.count > MOST_ASSAYS - 1:
            self._factorise(self.assays.take(thinned(self.count, MOST_ASSAYS * 3 // 4)))
        for whole, part in zip(self.room, assay._replace(shift=np.array([self.shift])), strict=True):
            whole[self.count] = part[0]
        assays = self.assays
        unknown = (assays.machine == self.machine) & (assays.known > assay.sampled[0])
        known = self.count - int(np.logical_and.accumulate(unknown[::-1]).sum())
        mean, variance = self._given(self._extend()[:known], self.kernel.variance(assay.terms)[0] + self.shift)
        return float(mean), float(variance)

    def revise_from(self, first: int) -> None:
        """After a change to the noise or the shift of the assays from `first` on."""
        last, self.count = self.count, first
        while self.count < last:
            self._extend()

    def _extend(self) -> Table:
        count, new = self.count, self.room.one(self.count)
        (loadings,) = self.whitened(self.covariance(new.terms, new.sampled, new.machine, new.shift))
        mean, variance = self._given(loadings, self.kernel.variance(new.terms)[0] + new.shift[0])
        deviation = np.sqrt(variance + new.extra_noise[0])
        self.whitener[count, : count + 1] = np.append(-loadings @ self.whitener[:count, :count], 1) / deviation
        self.innovations[count], self.count = (new.value[0] - mean) / deviation, count + 1
        return loadings
