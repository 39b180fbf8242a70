"""What drives each sensor, and after how many steps: Granger causality in a sparse ARX model.

Each sensor's next reading is regressed on its own past and, stepwise, on the sources and lags that pass a screen.
A driver's strength is the share of the held-out squared error that it removes given all the others, so an indirect
one scores near zero. It assumes that causes are measured: an unmeasured one that reaches two sensors at different
times passes for a link between them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from stgraph.arrays import Table
from stgraph.cores import map_on_cores
from stgraph.identification.arx import ArxRegression, ArxSettings, Term
from stgraph.identification.prewhitening import INNOVATION, LEVEL, Prewhitened, Screened
from stgraph.linear.gram import held_out_error
from stgraph.linear.stepwise import Stepwise
from stgraph.progress import progress


@dataclass(frozen=True, kw_only=True)
class DriverSettings(ArxSettings):
    own_lags: tuple[int, ...] = (1, 2, 3, 4, 6, 9, 14, 24)
    max_terms: int = 14
    chi_square: float = 20  # chance reaches about 15 among this many candidates
    blocks: int = 8
    min_rows: int = 40
    sources: int = 8  # that pass the screen; the exact fit's time grows with their square
    declared_sources: int = 6  # that pass it besides, for being in the plant file


SETTINGS = DriverSettings()


@dataclass(frozen=True)
class Driver:
    source: int
    target: int
    lag: int
    strength: float
    sign: str  # positive, negative or mixed
    stability: float  # the share of seeded halves of the rows in which it is found again


@dataclass(frozen=True, eq=False)
class DriverSearch:
    """Tables are (source, target)."""

    signals: Prewhitened
    expected: Table  # the declared lag in steps: 0 if it is unknown, NaN if nothing is declared
    earliest: NDArray[np.int16]  # the least lag that is open; beyond `max_lag`, the link is barred
    max_lag: int

    def drivers(self, seeds: int = 0) -> list[Driver]:
        """Of every sensor that is open to any, strongest first."""
        signals, earliest = self.signals, self.earliest.min(axis=0)
        if not (targets := [each for each in signals.targets.values() if earliest[each.sensor] <= self.max_lag]):
            return []
        drivers: list[Driver] = []
        with progress("links and lags", len(targets)) as update:
            screened = signals.screen(targets, self.earliest, self.max_lag)
            for done, found in enumerate(map_on_cores(partial(self._drivers, seeds), screened), 1):
                drivers += found
                update(done)
        return sorted(drivers, key=lambda driver: (-driver.strength, driver.target))

    def _drivers(self, seeds: int, screened: Screened) -> list[Driver]:
        (target, scores, lags), signals = screened, self.signals
        sensor = target.sensor
        if not (terms := _candidates(scores, lags, self.expected[:, sensor], self.earliest[:, sensor], self.max_lag)):
            return []
        columns = signals.regressors(sensor, target.rows, *signals.basis(target.rows, terms))
        return list(_drivers_of(sensor, ArxRegression.of(SETTINGS, columns, target.scale), terms, seeds))


def _candidates(
    scores: NDArray[np.float32], lags: NDArray[np.int16], expected: Table, earliest: NDArray[np.int16], max_lag: int
) -> list[Term]:
    """The sources and lags worth an exact fit, from one target's screen."""
    ranked = np.argsort(-scores)[: np.count_nonzero(scores > 0)]
    declared = ranked[~np.isnan(expected[ranked])]
    terms = []
    for source in dict.fromkeys([*ranked[: SETTINGS.sources], *declared[: SETTINGS.declared_sources]]):
        best = lags[source].tolist()
        near = [0, 1, best[0] - 2, best[0] - 1, best[0] + 1, *([round(expected[source])] if source in declared else [])]
        terms += [(source, lag) for lag in sorted({*best, *near}) if earliest[source] <= lag <= max_lag]
    return terms


def _drivers_of(target: int, regression: ArxRegression, terms: list[Term], seeds: int) -> Iterator[Driver]:
    own, (sources, lags) = regression.own, np.array(terms).T
    groups = np.arange(len(own), len(regression.gram) - 1).reshape(-1, len(terms)).T  # each term's columns
    source_of = np.full(len(regression.gram), -1)
    source_of[groups] = sources[:, None]

    chosen = regression.select(own, groups=groups)
    found_again = [set(source_of[regression.random_half(seed).select(own, groups=groups)]) for seed in range(seeds)]
    error = held_out_error(regression.blocks, own + chosen)
    for source in dict.fromkeys(source_of[chosen]):
        others = own + [column for column in chosen if source_of[column] != source]
        strength = 1 - error / max(held_out_error(regression.blocks, others), 1e-30)
        if strength >= regression.min_gain / 2:
            term, sign = _clearest_term(Stepwise(regression.gram, others), groups[sources == source])
            stability = sum(source in found for found in found_again) / max(seeds, 1)
            yield Driver(int(source), target, int(lags[sources == source][term]), strength, sign, stability)


def _clearest_term(without: Stepwise, groups: NDArray[np.int64]) -> tuple[int, str]:
    """Which of a source's terms adds most to the regression `without` that source, and with which sign."""
    gains, together = without.gains()[groups], without.group_gains(groups)
    if gains[:, [LEVEL, INNOVATION]].max() <= together.max() / 2:
        return int(together.argmax()), "mixed"
    # An innovation is white, so its gain peaks sharply at the lag; a smooth level's gain is broad.
    signal = INNOVATION if gains[:, INNOVATION].max() > gains[:, LEVEL].max() / 4 else LEVEL
    term = int(gains[:, signal].argmax())
    return term, "positive" if without.covariance[groups[term, signal]] > 0 else "negative"
