"""The process model as arrays. An effect that is not identified is zero in them, and is marked `unknown`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.fft import irfft, next_fast_len, rfft

from stgraph.arrays import Table
from stgraph.identification.process_model import ProcessModel
from stgraph.identification.response import IDENTIFIED, NOT_IDENTIFIED, Response, Z


@dataclass(frozen=True, eq=False)
class GainMatrix:
    """Its tables are (control, target), in plant units and at the usual operating point."""

    responses: list[list[Response]]
    steps: int  # of the curves

    @classmethod
    def of(cls, process_model: ProcessModel, controls: list[str], targets: list[str], steps: int) -> Self:
        return cls([[process_model.response(control, target) for target in targets] for control in controls], steps)

    def table(self, read: Callable[[Response], object]) -> np.ndarray:
        return np.nan_to_num([[read(each) for each in row] for row in self.responses])

    @cached_property
    def gain(self) -> Table:
        return self.table(lambda each: each.gain)

    @cached_property
    def radius(self) -> Table:
        return self.table(gain_radius)

    @cached_property
    def unknown(self) -> NDArray[np.bool_]:
        return self.table(lambda each: each.status == NOT_IDENTIFIED)

    @cached_property
    def integrating(self) -> NDArray[np.bool_]:
        return self.table(lambda each: each.integrating and each.status == IDENTIFIED)

    @cached_property
    def curves(self) -> Table:
        """(step, control, target)."""
        return np.moveaxis(self.table(lambda each: each.curve(self.steps) * (each.status == IDENTIFIED)), -1, 0)

    @cached_property
    def standard_errors(self) -> Table:
        """Of the `curves`."""
        return np.moveaxis(self.table(lambda each: each.standard_error(self.steps)), -1, 0)

    @cached_property
    def time_constants(self) -> Table:
        """The steps from the end of the dead time to 63% of the gain, or of an integrator's rate."""
        curves = np.where(self.integrating, np.diff(self.curves, axis=0, prepend=0), self.curves)
        risen = (curves * self.gain >= 0.63 * self.gain**2).argmax(axis=0)
        return (risen + 1 - self.table(lambda each: each.dead_time)) * (self.gain != 0)

    def local_factors(self, before: Table, after: Table, readings: Mapping[str, float]) -> Table:
        """How many times the usual gain (..., control, target) holds for moves (..., control) between two settings.

        A gain that varies with some other sensor is taken at its reading now.
        """
        factors = np.ones((*before.shape, self.gain.shape[1]))
        ends = {row[0].source: (before[..., n], after[..., n]) for n, row in enumerate(self.responses)}
        for control, target in self._varying:
            response = self.responses[control][target]
            gain = response.gain_between(*ends.get(response.varies_with, [readings[response.varies_with]] * 2))
            factors[..., control, target] = np.nan_to_num(gain / response.gain, nan=1)
        return factors

    @cached_property
    def _varying(self) -> np.ndarray:
        return np.argwhere(self.table(lambda each: bool(each.local_gains) and each.status == IDENTIFIED))

    def moves(self, settings: Table, readings: Mapping[str, float]) -> Table:
        """The moves between settings (step, control) as each target feels them: (step, control, target)."""
        steps = np.nan_to_num(np.diff(settings, axis=0))
        return steps[..., None] * self.local_factors(settings[:-1], settings[1:], readings)

    def effect(self, settings: Table, readings: Mapping[str, float]) -> Table:
        """The targets' response (step, target) to settings (step, control), of which the first is where they stand."""
        return superposed(self.moves(settings, readings), self.curves).sum(axis=1)


def gain_radius(response: Response) -> float:
    """Half of its interval. That of a gain which varies spans all operating points, so its error stands in."""
    return Z * response.errors[-1][1] if response.local_gains else (response.high - response.low) / 2


def superposed(moves: Table, curves: Table) -> Table:
    """Each move starts a step response of its own size. Time is the first axis of both, and the others broadcast."""
    length = next_fast_len(len(moves) + len(curves), real=True)
    return irfft(rfft(moves, length, axis=0) * rfft(curves, length, axis=0), length, axis=0)[: len(curves)]
