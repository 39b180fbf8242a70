"""How the estimates have fared against the assays, which sets their intervals and how far the inputs are trusted."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy

from stgraph.arrays import Table
from stgraph.soft_sensors.posterior import Assays, Posterior

MEAN_SIZE = np.sqrt(2 / np.pi)  # of a standard normal variable


@dataclass(frozen=True)
class TrackSettings:
    rate: float = 0.08  # of the EWMA of the errors' sizes, for each period between assays
    remembered: float = 0.2  # the share of the training errors, which keeps a quiet spell from making it too sure
    largest: float = 4  # usual errors; a larger one counts as this
    level_rate: float = 0.5  # of the EWMA of the assays,
    level_assays: int = 20  # beyond which nothing is left of one
    level_share: float = 0.8  # the most that this level may have in an estimate
    power: float = 6  # of the errors in the shares: a level that errs twice as much has 1%
    coverage: float = 0.9  # of the interval whose misses are counted
    widening_rate: float = 0.1  # a faster one holds the coverage closer, with intervals that swing more
    most_widening: float = 0.7  # as a logarithm, either way


SETTINGS = TrackSettings()


@dataclass(frozen=True, eq=False)
class TrackRecord:
    """Four kinds of error, each as the deviation of a normal distribution with the same mean size.

    They are the innovation and the estimate's error, both over the kernel's own deviation for them; the estimate's
    error as it is; and that of the assays' `recent_level`.
    """

    training: Table
    recent: Table

    @classmethod
    def of(cls, errors: Table) -> Self:
        """From those of the training assays (assay, kind). The first quarter had too little to go on."""
        sizes = np.ma.masked_invalid(abs(errors[len(errors) // 4 :]))
        sizes = np.minimum(sizes, SETTINGS.largest * np.ma.median(sizes, axis=0) / 0.674)
        usual = np.maximum(sizes.mean(axis=0).filled(1) / MEAN_SIZE, [0.1, 0.1, 1e-4, 1e-4])
        return cls(usual, usual)

    @property
    def sizes(self) -> Table:
        return SETTINGS.remembered * self.training + (1 - SETTINGS.remembered) * self.recent

    @property
    def innovation_scale(self) -> float:
        return float(self.sizes[0])

    @property
    def error_scale(self) -> float:
        return float(self.sizes[1])

    @property
    def level_share(self) -> float:
        """A combination of forecasts (Bates and Granger, 1969), for a plant whose inputs say little."""
        *_, estimate, level = self.sizes**SETTINGS.power
        return float(SETTINGS.level_share * estimate / (estimate + level))

    def combined(self, errors: Table) -> float:
        """The error of the combination, from an assay's four."""
        return float(errors[2] + self.level_share * np.nan_to_num(errors[3] - errors[2]))

    def after(self, errors: Table, periods: float) -> Self:
        """With one more assay, so many `periods` after the last. Those in the lab together err together."""
        sizes = np.where(np.isnan(errors), self.recent, abs(errors).clip(max=SETTINGS.largest * self.sizes) / MEAN_SIZE)
        return type(self)(self.training, self.recent + SETTINGS.rate * min(1, periods) ** 0.5 * (sizes - self.recent))


def quantile(level: Table | float) -> Table:
    """Of an error, in its deviations. Assays are too few to show a shape, so this is Student's t with 4 degrees."""
    return MEAN_SIZE * scipy.special.stdtrit(4, level)


def widening_after(widening: float, error: float) -> float:
    """Adaptive conformal inference (Gibbs and Candès, 2021): a miss widens the intervals, and a hit narrows them.

    `widening` is the logarithm of the factor on their width, and the `error` is in deviations without that.
    """
    missed = abs(error) > np.exp(widening) * quantile((1 + SETTINGS.coverage) / 2)
    widening += SETTINGS.widening_rate * (missed - (1 - SETTINGS.coverage))
    return float(np.clip(widening, -SETTINGS.most_widening, SETTINGS.most_widening))


def added(posterior: Posterior, assay: Assays) -> tuple[Table, float]:
    """Add one assay. Gives its four errors, and the variance of its estimate."""
    (value,), level = assay.value, recent_level(posterior, assay.sampled[0])
    mean, variance = posterior.add(assay)
    # Innovations are independent, so their differences are as large, and an offset cannot hide in its own errors.
    innovation = np.diff(posterior.innovations[: posterior.count][-2:], prepend=0)[-1] / np.sqrt(2)
    return np.array([innovation, (value - mean) / np.sqrt(variance), value - mean, value - level]), variance


def recent_level(posterior: Posterior, time: float) -> float:
    """An EWMA of the median of three, over the machine's assays that were known by then, since the bias's last step."""
    assays = posterior.assays
    chosen = (assays.machine == posterior.machine) & (assays.known <= time) & (assays.shift == posterior.shift)
    values = assays.value[chosen][-SETTINGS.level_assays :]
    if not len(values):
        return np.nan
    places = np.arange(len(values))
    medians = np.sort(values[(places - np.arange(3)[:, None]).clip(0)], axis=0)[1]
    weights = (1 - SETTINGS.level_rate) ** places[::-1]
    return float(weights @ medians / weights.sum())
