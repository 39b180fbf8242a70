"""The process models of control practice: first or second order plus dead time, with or without an integrator."""

import cmath
import math
from dataclasses import dataclass

import numpy as np
import scipy

from stgraph.arrays import Rows, Table


@dataclass(frozen=True)
class TransferFunction:
    """G(s) = K exp(-θs) / (r τ²s² + τs + 1), and times 1/s if `integrating`. Times are in steps.

    With no dead time, the response begins in the row of the move. A part of a step is interpolated linearly.
    """

    gain: float
    dead_time: float
    time_constant: float  # the sum of both, in a second-order one
    inertia: float = 0.0  # r = 1 / (2ζ)²: 0 is first order, and above a quarter it overshoots
    integrating: bool = False

    @property
    def denominator(self) -> tuple[float, float]:
        """The a of 1 + a₁q⁻¹ + a₂q⁻², whose poles are the sampled ones."""
        if not self.inertia:
            return -math.exp(-1 / self.time_constant), 0.0
        root = cmath.sqrt(1 - 4 * self.inertia)
        first, second = (cmath.exp(-2 / (self.time_constant * (1 + side * root))) for side in (1, -1))
        return -(first + second).real, (first * second).real

    @property
    def feedthrough(self) -> float:
        """The response in the row of the move."""
        return self.gain * (1 + sum(self.denominator)) * max(0.0, 1 - self.dead_time)

    def lagged(self, signal: Table, position: Rows) -> Table:
        """`signal` through the denominator alone, from rest at the start of each run. `position` counts from there."""
        first, second = self.denominator
        bands = np.zeros((3 if second else 2, len(signal)), order="F")
        for lag, coefficient in enumerate((first, second)[: len(bands) - 1], 1):
            bands[lag, :-lag] = coefficient * (position[lag:] >= lag)
        # The tiny constant keeps a long decay from reaching subnormal numbers, which are slow.
        return scipy.linalg.lapack.dtbtrs(bands, (1 + first + second) * signal + 1e-30, uplo="L", diag="U")[0]

    def delayed(self, signal: Table, position: Rows) -> Table:
        whole, part = divmod(self.dead_time, 1)
        delayed = shift(signal, int(whole), position)
        return delayed + part * (shift(delayed, 1, position) - delayed) if part else delayed

    def step_response(self, rows: int) -> Table:
        position = np.arange(rows + 2)
        response = self.gain * self.delayed(self.lagged(np.ones(rows + 2), position), position)[:rows]
        return response.cumsum() if self.integrating else response


def shift(signal: Table, rows: int, position: Rows) -> Table:
    """Later by so many rows, with zeros at the start of each run."""
    later = np.zeros(signal.shape)
    np.copyto(later[..., rows:], signal[..., : max(0, len(position) - rows)], where=position[rows:] >= rows)
    return later
