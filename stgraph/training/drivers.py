"""What drives each sensor, and after how many steps.

Each sensor's next reading is regressed on its own past and, stepwise, on delayed shapes of the other sensors: their
level, their surprise (what their own past does not explain), and bends for links that saturate or turn.
A driver's strength is the share of the held-out squared error that it removes given all the others, so an indirect
one scores near zero.
"""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray

from stgraph.data.recording import Recording, Rows, Table, last_known_rows
from stgraph.data.scaler import Scaler
from stgraph.training.stepwise import Stepwise, held_out_error

MAX_ROWS = 8000
MIN_ROWS = 40
OWN_LAGS = (1, 2, 3, 4, 6, 9, 14, 24)
KNOTS = (0.5, 0.25, 0.75, 0.07, 0.93)  # quantiles at which a link may bend
LEVEL, SURPRISE, SHAPES = 0, 1, 2 + len(KNOTS)
SOURCES, EXPECTED_SOURCES, LAGS_A_SOURCE = 8, 6, 6  # how many get past the screen
MAX_TERMS = 14
EVIDENCE = 20  # the chi-square statistic that a term must reach; chance reaches about 15 among this many
BLOCKS = 8
SENSORS_AT_ONCE = 64


@dataclass(frozen=True)
class Driver:
    source: int
    target: int
    lag: int
    strength: float
    sign: str  # positive, negative or mixed
    stability: float  # the share of seeded halves of the rows in which it is found again


def find_drivers(recording: Recording, scaler: Scaler, expected: Table, max_lag: int, seeds: int = 0) -> list[Driver]:
    """`expected[source, target]` is the declared lag in steps: 0 if it is unknown, NaN if nothing is declared.

    Within one step cause and effect look alike, so lag 0 is open only to controls and to links declared that fast.
    """
    plant, signals = recording.plant, _Signals(recording, scaler)
    controls = plant.indices(plant.controls)
    problems = [problem for sensor, problem in signals.problems.items() if sensor not in controls]
    if not problems:
        return []
    instant = expected < 1
    instant[controls] = True
    screen = signals.screen(problems, max_lag)
    drivers = []
    for place, problem in enumerate(problems):
        target, scores = problem.target, screen[:, :, place].copy()
        scores[0, ~instant[:, target]] = scores[:, target] = -1
        pairs = _shortlist(scores, expected[:, target])
        if len(pairs):
            drivers += _select(signals.grams(problem, pairs), pairs, target, len(problem.rows), seeds)
    return sorted(drivers, key=lambda driver: -driver.strength)


@dataclass(frozen=True)
class _Problem:
    """One sensor's fresh readings, with a weight that keeps a few spikes from deciding everything."""

    target: int
    rows: Rows
    weight: NDArray[np.float32]
    surprise: NDArray[np.float32]  # what its own past does not explain


class _Signals:
    def __init__(self, recording: Recording, scaler: Scaler) -> None:
        # Physical lags lie between sampling times, whenever the values were reported.
        self.start, (length, count) = recording.run_start, recording.measured.shape
        self.values, usable = np.empty((count, length), np.float32), np.empty((count, length), bool)
        for first in range(0, count, SENSORS_AT_ONCE):
            some = slice(first, first + SENSORS_AT_ONCE)
            torch.from_numpy(self.values[some]).copy_(torch.from_numpy(scaler.measurements(recording, some)).T)
        for values, fresh in zip(self.values, usable, strict=True):
            fresh[:] = ~np.isnan(values)
            values[:] = np.nan_to_num(values[last_known_rows(fresh[:, None])[:, 0].clip(0)], copy=False)
        usable[:, self.start] = usable[scaler.spread == 0] = False
        self.knots = np.quantile(self.values[:, _spread(np.arange(length))], KNOTS, axis=1).astype(np.float32)
        self.surprises = np.zeros_like(self.values)
        sample = _spread(np.flatnonzero(usable.any(axis=0)))
        self.problems = {}
        for sensor in np.flatnonzero(np.count_nonzero(usable, axis=1) >= MIN_ROWS).tolist():
            rows = sample[usable[sensor, sample]]
            rows = rows if len(rows) > len(sample) // 2 else _spread(np.flatnonzero(usable[sensor]))
            self.problems[sensor] = self._explain_by_own_past(sensor, rows)

    def before(self, rows: Rows, lag: int | Rows) -> Rows:
        return np.maximum(rows - lag, self.start[rows])

    def shapes(self, sensors: Rows, rows: Rows) -> NDArray[np.float32]:
        """(sensor, shape, row); `rows` is one set for all, or one for each sensor."""
        level, surprise = (table[sensors[:, None], rows] for table in (self.values, self.surprises))
        bends = (abs(level.clip(-5, 5) - knot[sensors, None]) for knot in self.knots)
        return np.stack([level, surprise, *bends], axis=1)

    def own(self, target: int, rows: Rows) -> Table:
        """A constant, the sensor's own past, and last the change that is to be explained."""
        past = self.values[target, self.before(rows, np.array(OWN_LAGS)[:, None])].astype(float)
        return np.vstack([np.ones(len(rows)), past, self.values[target, rows] - past[0]])

    def _explain_by_own_past(self, sensor: int, rows: Rows) -> _Problem:
        own = self.own(sensor, rows)
        gram = own @ own.T
        surprise = own[-1] - np.linalg.lstsq(gram[:-1, :-1], gram[:-1, -1])[0] @ own[:-1]
        size = np.maximum(abs(surprise), abs(own[2:4] - own[1]).max(axis=0) / 4)
        cap = max(np.quantile(size, 0.98), 1e-6)
        weight = (cap / np.maximum(size, cap)).astype(np.float32)
        self.surprises[sensor, rows] = surprise
        return _Problem(sensor, rows, weight, (surprise * weight**2).astype(np.float32))

    def screen(self, problems: list[_Problem], max_lag: int) -> NDArray[np.float32]:
        """A quick score (lag, source, problem): the largest squared correlation of a shape with the surprise."""
        rows = np.unique(np.concatenate([problem.rows for problem in problems]))
        surprises = np.zeros((len(rows), len(problems)), np.float32)
        for place, problem in enumerate(problems):
            surprises[np.searchsorted(rows, problem.rows), place] = problem.surprise - problem.surprise.mean()
        lagged = np.stack([self.before(rows, lag) for lag in range(max_lag + 1)])
        needed, places = np.unique(lagged, return_inverse=True)
        scores = []
        for sensors in np.array_split(np.arange(len(self.values)), -(-len(self.values) * len(needed) // 2_000_000)):
            level, surprise, middle, low, high = torch.from_numpy(self.shapes(sensors, needed)[:, :5]).unbind(dim=1)
            shapes = torch.stack([level, surprise, middle, low - high - level / 2], dim=1).flatten(0, 1).T.contiguous()
            shapes = (shapes / shapes.std(dim=0).clamp(min=1e-6)).clamp(-8, 8)
            products = [shapes[at].T @ torch.from_numpy(surprises) for at in torch.from_numpy(places)]
            scores.append(torch.stack(products).square().unflatten(1, (len(sensors), -1)).amax(dim=2))
        return torch.cat(scores, dim=1).numpy()

    def grams(self, problem: _Problem, pairs: Rows) -> Table:
        """A Gram matrix for each block of rows, over the pairs' shapes and then `own`."""
        sources, lags = pairs.T
        shapes = self.shapes(sources, self.before(problem.rows, lags[:, None])).reshape(-1, len(problem.rows))
        columns = np.vstack([shapes, self.own(problem.target, problem.rows)])
        columns *= problem.weight
        bounds = np.linspace(0, len(problem.rows), BLOCKS + 1).astype(int)
        return np.stack([columns[:, a:b] @ columns[:, a:b].T for a, b in pairwise(bounds)])


def _spread(rows: Rows) -> Rows:
    """At most MAX_ROWS of them, in stretches spread over the record."""
    if len(rows) <= MAX_ROWS:
        return rows
    starts = np.linspace(0, len(rows) - MAX_ROWS // 16, 16).astype(int)
    return rows[(starts[:, None] + np.arange(MAX_ROWS // 16)).ravel()]


def _shortlist(scores: NDArray[np.float32], expected: Table) -> Rows:
    """The (source, lag) pairs worth an exact fit, from one target's scores (lag, source)."""
    ranked = [source for source in np.argsort(-scores.max(axis=0)) if scores[:, source].max() > 0]
    declared = [source for source in ranked if not np.isnan(expected[source])]
    pairs = []
    for source in dict.fromkeys(ranked[:SOURCES] + declared[:EXPECTED_SOURCES]):
        best = np.argsort(-scores[:, source])[:LAGS_A_SOURCE]
        near = [0, 1, best[0] - 2, best[0] - 1, best[0] + 1, *([round(expected[source])] if source in declared else [])]
        pairs += [
            (source, lag) for lag in sorted({*best, *near}) if 0 <= lag < len(scores) and scores[lag, source] >= 0
        ]
    return np.array(pairs, dtype=np.int64).reshape(-1, 2)


def _select(blocks: Table, pairs: Rows, target: int, rows: int, seeds: int) -> list[Driver]:
    gram, source_of = blocks.sum(axis=0), pairs[:, 0].repeat(SHAPES)
    own, groups = list(range(len(source_of), len(gram) - 1)), np.arange(len(source_of)).reshape(-1, SHAPES)

    def terms(gram: Table, rows: float) -> list[int]:
        regression = Stepwise(gram, own)
        for _ in range(MAX_TERMS):
            single, whole = regression.gains()[: len(source_of)], regression.group_gains(groups) - SHAPES * 2 / rows
            if max(single.max(), whole.max()) < EVIDENCE / rows:
                break
            regression.take(groups[whole.argmax()] if whole.max() > 1.1 * single.max() else [int(single.argmax())])
        return [column for column in regression.taken if column not in own]

    chosen = terms(gram, rows)
    halves = (np.random.default_rng(seed).permutation(BLOCKS)[: BLOCKS // 2] for seed in range(seeds))
    refound = [set(source_of[terms(blocks[half].sum(axis=0), rows / 2)]) for half in halves]
    error, drivers = held_out_error(blocks, own + chosen), []
    for source in dict.fromkeys(source_of[chosen]):
        others = own + [column for column in chosen if source_of[column] != source]
        strength = 1 - error / max(held_out_error(blocks, others), 1e-30)
        if strength < EVIDENCE / rows / 2:
            continue
        without = Stepwise(gram, others)
        mine = np.flatnonzero(pairs[:, 0] == source)
        gains, whole = without.gains()[groups[mine]], without.group_gains(groups[mine])
        monotonic = gains[:, [LEVEL, SURPRISE]].max() > whole.max() / 2
        # A surprise is white, so its gain peaks sharply at the lag; a smooth level's gain is broad.
        shape = SURPRISE if gains[:, SURPRISE].max() > gains[:, LEVEL].max() / 4 else LEVEL
        pair = mine[gains[:, shape].argmax() if monotonic else whole.argmax()]
        sign = "mixed" if not monotonic else "positive" if without.covariance[groups[pair, shape]] > 0 else "negative"
        stability = sum(source in found for found in refound) / max(seeds, 1)
        drivers.append(Driver(int(source), target, int(pairs[pair, 1]), strength, sign, stability))
    return drivers
