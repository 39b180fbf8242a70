"""One source's step response in a fitted model, with its standard errors by the delta method."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from stgraph.arrays import Flags, Table
from stgraph.identification.box_jenkins import BoxJenkins, StandardErrors
from stgraph.identification.structure import paths_of
from stgraph.identification.term import NUDGE, Term
from stgraph.identification.transfer_function import TransferFunction

LONGEST = 10_000  # steps of a response; twice the longest horizon


@dataclass(frozen=True)
class EstimateSettings:
    points: int = 24  # of a response, at which its error is worked out
    model_error: float = 0.005  # of a response, however clear the data: no plant has just these dynamics
    lags: tuple[float, ...] = (0.25, 3, 10, 30)  # of further paths that were not selected, as multiples of its own
    near: float = 3  # up to this multiple, one counts in the interval without evidence
    far: float = 10  # and up to this one, the data must rule out that it reverses the gain
    seen: float = 0.05  # of a run: a slower one is hard to tell from a drift
    evidence: float = 6.0  # the χ² at which one is as likely to be there as not
    reversed: float = 0.25  # a slower one casts doubt on the sign if it would leave less of the gain
    hint: float = 2.5  # and has this χ²
    clear: float = 17  # or this one, if it is that slow
    settled: float = 0.05  # of the gain
    begun: float = 0.02  # of the gain: the end of the dead time


SETTINGS = EstimateSettings()


class FurtherPaths(NamedTuple):
    """Paths that the model lacks, each tried alone."""

    times: Table  # its lag, as a multiple of the response's own
    seen: Flags  # whether the runs are long beside it
    changes: Table  # the share by which it would change the gain
    scores: Table  # its χ²


@dataclass(frozen=True, eq=False)
class Estimate:
    """In standard units. `values`, their `gradients` and `errors` are the response at `steps`, and then the gain."""

    paths: list[Term]
    integrating: bool
    curve: Table
    steps: list[int]
    values: Table
    gradients: Table
    errors: StandardErrors
    model: BoxJenkins

    @classmethod
    def of(cls, model: BoxJenkins, source: int) -> Self:
        paths = paths_of(model, source)
        integrating = any(path.dynamics.integrating for path in paths)
        length = int(min(LONGEST, 3 + max(duration(path.dynamics) for path in paths)))
        steps = np.unique(np.geomspace(1, length, SETTINGS.points).round().astype(int) - 1)

        def summary(path: Term) -> Table:
            lasting = path.dynamics.gain * (path.dynamics.integrating == integrating)
            return np.append(path.dynamics.step_response(length)[steps], lasting)

        gradients = np.zeros((len(steps) + 1, len(model.parameters)))
        for path in paths:
            gradients[:, model.places(path)] = (np.array([*map(summary, path.nudged)]) - summary(path)).T / NUDGE
        curve = np.sum([path.dynamics.step_response(length) for path in paths], axis=0)
        values = np.sum([*map(summary, paths)], axis=0)
        return cls(
            paths, integrating, curve, steps.tolist(), values, gradients, model.standard_errors(gradients), model
        )

    def reaches(self, z_score: float, over_blocks: float) -> Flags:
        return (abs(self.values) > z_score * self.errors.noise) & (abs(self.values) > over_blocks * self.errors.mean)

    @property
    def gain(self) -> float:
        return float(self.values[-1])

    @property
    def error(self) -> float:
        return self._whole_errors[-1]

    @cached_property
    def _whole_errors(self) -> list[float]:
        """A move is made at one time, so they cover the response's changes with time as well.

        They also cover the choice of the model, by averaging over its neighbours (Buckland et al., 1997).
        """
        further = self._further_paths
        likelihood = 1 / (1 + np.exp((SETTINGS.evidence - further.scores) / 2))
        # A far slower path is mostly a drift.
        likelihood *= further.seen & ((further.times <= SETTINGS.near) | (further.scores > SETTINGS.evidence))
        choice = likelihood @ (further.changes**2 * (1 + 1 / further.scores))
        return np.hypot(self.errors.any_time, np.sqrt(SETTINGS.model_error**2 + choice) * self.values).tolist()

    @cached_property
    def _further_paths(self) -> FurtherPaths:
        model, last = self.model, max(self.paths, key=lambda path: duration(path.dynamics))
        times = np.array(SETTINGS.lags)
        lags, run = times * (last.dynamics.time_constant + 1), model.data.run_length
        terms = [Term(model.data, last.source, TransferFunction(1, last.dynamics.dead_time, lag)) for lag in lags]
        predictions = model.predictions(terms)
        weights, scores = model.scores(predictions)
        made_up = model.displaced(predictions)[:, : len(model.parameters)] @ self.gradients[-1]
        changes = weights * (1 - made_up) / (self.gain or 1e-9) * (lags < run / 4) * (not self.integrating)
        return FurtherPaths(times, lags < SETTINGS.seen * run, changes, scores + 1e-30)

    @property
    def may_reverse(self) -> bool:
        """The quick part of an inverse response can be clear where the slow part is not."""
        times, seen, changes, scores = self._further_paths
        hinted = (1 + changes < SETTINGS.reversed) & (scores > np.where(seen, SETTINGS.hint, SETTINGS.clear))
        unknown = seen & (times <= SETTINGS.far) & (changes**2 > scores)  # its standard error exceeds the gain
        return bool(((times > 1) & (hinted | unknown)).any())

    @property
    def knots(self) -> list[tuple[int, float]]:
        """(step, error), between which the error is interpolated."""
        *errors, last = self._whole_errors
        return [*zip(self.steps, errors, strict=True), (LONGEST, errors[-1] + self.integrating * last * LONGEST)]

    @cached_property
    def _shape(self) -> Table:
        """The response, or an integrator's rate, as a share of its end."""
        return (np.diff(self.curve, prepend=0) if self.integrating else self.curve) / self.gain

    @property
    def dead_time(self) -> float:
        """Where the model has more than one lag, it trades them against dead time, so the curve decides."""
        first = min((path.dynamics for path in self.paths), key=lambda dynamics: dynamics.dead_time)
        begun = np.argmax(abs(self._shape) > SETTINGS.begun) if first.inertia or len(self.paths) > 1 else 0
        return float(max(first.dead_time, begun))

    @property
    def settling(self) -> float:
        return float(np.flatnonzero(np.append(True, abs(self._shape - 1) > SETTINGS.settled))[-1])

    @property
    def inverse(self) -> bool:
        return bool(self._shape.min() < -SETTINGS.settled)


def duration(dynamics: TransferFunction) -> float:
    """The steps in which it has all but settled."""
    return dynamics.dead_time + 6 * dynamics.time_constant * max(1, 2 * dynamics.inertia)
