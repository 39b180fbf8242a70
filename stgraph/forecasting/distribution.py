"""A forecast's predictive distribution, and what is read from it: quantiles, and the chance of lying off spec."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np
import scipy

from stgraph.arrays import Rows, Table
from stgraph.errors import StgraphError
from stgraph.plant.plant import Plant

LEVEL = 0.9
TAIL = np.array([1e-6, 1e-5, 1e-4, 0.001, 0.003, 0.01, 0.025, 0.05, 0.1, 0.2, 0.3, 0.4])
KNOTS = np.concatenate([TAIL, [0.5], 1 - TAIL[::-1]])  # the levels at which a distribution's quantiles are kept
normal_scores = np.vectorize(NormalDist().inv_cdf)  # `scipy.special` is slow to import
# Between the knots it is linear in the normal score, so a normal distribution is kept exactly.
SCORES = normal_scores(KNOTS)

Levels = Iterable[float] | float | str


class Answers(NamedTuple):
    """Arrays (..., horizon, target) in plant units."""

    lower: Table
    upper: Table
    quantiles: Table  # (..., level, horizon, target)
    p_off_spec: Table  # only of the targets that have a `spec`


class Questions:
    """What is asked of each forecast of a plant: the interval that covers `level`, and these `quantiles`."""

    def __init__(self, plant: Plant, level: float = LEVEL, quantiles: Levels | None = None) -> None:
        if not 0.01 <= level <= 0.99:
            raise StgraphError(f"an interval's level lies from 0.01 to 0.99, not {level}")
        self.quantiles = quantile_levels(() if quantiles is None else quantiles)
        scores = normal_scores([0.5 - level / 2, 0.5 + level / 2, *self.quantiles])
        self.weights = np.stack([np.interp(scores, SCORES, knot) for knot in np.eye(len(KNOTS))], axis=1)
        self.valid, self.specified = limits(plant, "valid"), specified(plant)
        self.spec = limits(plant, "spec")[:, self.specified]
        # No reading can lie beyond `valid`, so a limit out there is never crossed.
        low, high = self.valid[:, self.specified]
        self.crossable = np.stack([self.spec[0] > low, self.spec[1] < high])


def quantile_levels(given: Levels) -> tuple[float, ...]:
    """Rising and without repeats, from numbers or from text such as "0.1, 0.9"."""
    try:
        words = given.replace(",", " ").split() if isinstance(given, str) else given
        levels = sorted({round(float(word), 10) for word in (words if isinstance(words, Iterable) else [words])})
    except (TypeError, ValueError):
        levels = [np.nan]
    if not all(0.001 <= level <= 0.999 for level in levels):
        raise StgraphError(f"quantiles are numbers from 0.001 to 0.999, such as 0.1,0.5,0.9; not {given!r}")
    return tuple(levels)


def limits(plant: Plant, setting: str, sensors: list[str] | None = None) -> Table:
    """The low and high ends (2, target) of `valid` or `spec`; infinite where there is none."""
    return np.array([getattr(plant.details[each], setting) or (-np.inf, np.inf) for each in sensors or plant.targets]).T


def specified(plant: Plant) -> list[int]:
    """The places of the targets that have a `spec`."""
    return [place for place, target in enumerate(plant.targets) if plant.details[target].spec]


def of_all_targets(p_off_spec: Table, plant: Plant) -> Table:
    """With NaN for those that have no `spec`."""
    chances = np.full((*p_off_spec.shape[:-1], len(plant.targets)), np.nan)
    chances[..., specified(plant)] = p_off_spec
    return chances


@dataclass(frozen=True, eq=False)
class Distribution:
    """A location-scale family: the quantile at each knot is `forecast + scale * shape`, and the median the forecast."""

    forecast: Table  # (origin, horizon, target)
    scale: Table
    shape: Table  # (knot, origin, horizon, target), rising through zero; the middle axes may have length 1

    def __getitem__(self, origins: Rows) -> Self:
        return type(self)(self.forecast[origins], self.scale[origins], self.shape[:, origins])

    def with_error(self, deviation: Table) -> Self:
        """With an independent error added. The quantiles add in quadrature, as those of normal errors do."""
        return self._reaching(np.hypot(self.shape, _normal(deviation / self.scale)))

    def at_least(self, deviation: Table) -> Self:
        """No narrower than a normal distribution."""
        return self._reaching(np.maximum(abs(self.shape), _normal(deviation / self.scale)))

    def widened(self, margin: Table) -> Self:
        """Every quantile but the median, further out by `margin`."""
        return self._reaching(abs(self.shape) + margin / self.scale)

    def _reaching(self, distances: Table) -> Self:
        return replace(self, shape=np.sign(SCORES)[:, None, None, None] * distances)

    def answer(self, asked: Questions) -> Answers:
        offsets = (asked.weights @ self.shape.reshape(len(KNOTS), -1)).reshape(-1, *self.shape.shape[1:])
        values = self.scale * offsets
        values += self.forecast
        if np.isfinite(asked.valid).any():
            values.clip(*asked.valid, out=values)
        return Answers(values[0], values[1], values[2:].swapaxes(0, 1), self._off_spec(asked))

    def _off_spec(self, asked: Questions) -> Table:
        if not asked.specified:
            return np.empty((*self.forecast.shape[:2], 0))
        forecast, scale, shape = (each[..., asked.specified] for each in (self.forecast, self.scale, self.shape))
        low, high = (_interpolate((limit - forecast) / scale, shape, SCORES) for limit in asked.spec)
        below, above = scipy.special.ndtr([low, -high])
        return np.minimum(asked.crossable[0] * below + asked.crossable[1] * above, KNOTS[-1])


def _interpolate(x: Table, xs: Table, ys: Table) -> Table:
    """`np.interp`, where each x has its own rising `xs`, down their first axis."""
    after = (xs < x).sum(axis=0).clip(1, len(ys) - 1)
    left, right = (np.take_along_axis(xs, knot[None], axis=0)[0] for knot in (after - 1, after))
    return ys[after - 1] + np.diff(ys)[after - 1] * ((x - left) / (right - left).clip(1e-300)).clip(0, 1)


def _normal(deviation: Table) -> Table:
    return abs(SCORES)[:, None, None, None] * deviation
