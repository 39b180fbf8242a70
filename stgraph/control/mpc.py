"""The dynamic layer of MPC: a smooth path from the present settings to the steady ones."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import Bounds, minimize

from stgraph.arrays import Table
from stgraph.control.gains import superposed
from stgraph.control.goals import Goal


@dataclass(frozen=True)
class MpcSettings:
    back_off: float = 0.1  # the least share of a band's half-width that is kept clear, so that no plan aims at its edge
    inside: float = 0.25  # forecast errors by which even a weak control takes a goal into its band
    at_rest: float = 0.25  # the share of the horizon, at its end, in which a plan moves nothing
    overshoot: float = 0.5  # by which a setting may pass what the goal needs, to bring it in sooner
    prompt: float = 2.0  # steps. Above this time constant the move suppression grows with its square,
    # so that a plant that is read more often gets the same plan


SETTINGS = MpcSettings()


@dataclass(frozen=True, eq=False)
class Zones:
    """The goals' bands (reach, goal), backed off by the forecast's likely error, at most to their middle."""

    low: Table
    high: Table
    weight: Table  # by goal
    bands: Table  # (2, goal): as they were before that

    @classmethod
    def of(cls, goals: list[Goal], error: Table) -> Self:
        low, high = np.array([(goal.low, goal.high) for goal in goals]).T
        half = (high - low) / 2
        margin = np.clip(error, np.where(np.isfinite(half), SETTINGS.back_off * half, 0), half)
        scale = np.where(np.isfinite(half), np.maximum(half, error[-1]), error[-1])
        return cls(low + margin, high - margin, 1 / scale**2, np.stack([low, high]))

    def widened_to(self, held: Table, met: NDArray[np.bool_]) -> Self:
        """The zones of goals that are `met` take in their forecast without moves, so they call for no move."""
        low, high = np.minimum(self.low, held), np.maximum(self.high, held)
        return replace(self, low=np.where(met, low, self.low), high=np.where(met, high, self.high))

    def violation(self, trajectory: Table) -> Table:
        return trajectory - trajectory.clip(self.low, self.high)


def control_horizon(horizon: int, integrating: bool) -> int:
    """The steps in which a plan may move. It takes two to shift the level of an integrator."""
    return max(1 + integrating, horizon - max(1, int(SETTINGS.at_rest * horizon)))


@dataclass(frozen=True, eq=False)
class MpcProblem:
    """Quadratic dynamic matrix control with zone goals (QDMC; García and Morshedi, 1986).

    It minimises  Σ weight · (distance from the zone)² / output_scale + Σ move_suppression · Δu²,  with each move Δu in
    units of its `max_change`. The moves are blocked: a plan is made of ramps that double in length, and the last ends
    at the steady setting. It assumes that the effects of moves are linear and add up.
    """

    zones: Zones
    curves: Table  # (reach, mv, goal): the response to a unit step
    max_change: Table
    move_suppression: Table  # by mv
    steps: int  # the control horizon

    def solve(self, held: Table, steady: Table, corridor: Table) -> Table:
        """Offsets (step, mv) from the present settings, which stay in the `corridor` (2, mv) and end at `steady`."""
        units, count = self.max_change, len(steady)
        ends = np.unique([0, *np.minimum(2 ** np.arange(self.steps.bit_length() + 1), self.steps)])
        # The unknowns are the offsets at the end of each ramp but the last.
        shapes = np.stack([np.interp(np.arange(1, self.steps + 1), ends, peak) for peak in np.eye(len(ends))[1:]], 1)
        last, free = steady / units, (len(ends) - 2) * count
        start = np.outer(ends[1:-1] / self.steps, last).ravel()
        if not free:
            return steady[None]

        curves = self.curves * units[:, None]
        weight = self.zones.weight / self._output_scale(curves)
        moves = np.diff(shapes, axis=0, prepend=0)
        effects = superposed(moves[:, :, None, None], curves[:, None]).transpose(1, 2, 0, 3).reshape(free + count, -1)
        suppression = np.kron(moves.T @ moves, np.diag(self.move_suppression))

        def cost(unknowns: Table, unit: float) -> tuple[float, Table]:
            offsets = np.append(unknowns, last)
            violation = self.zones.violation(held + (offsets @ effects).reshape(held.shape))
            gradient = effects @ (weight * violation).ravel() + suppression @ offsets
            return ((weight * violation**2).sum() + offsets @ suppression @ offsets) / unit, 2 * gradient[:free] / unit

        slopes = np.kron(moves[ends[:-1]], np.eye(count))
        slopes = np.vstack([slopes, -slopes])
        rates = {"type": "ineq", "fun": lambda x: 1 - slopes @ np.append(x, last), "jac": lambda _: -slopes[:, :free]}
        within = Bounds(*np.tile(corridor / units, len(ends) - 2))
        unit = cost(start, 1)[0] + 1e-12
        best = minimize(cost, start, unit, "SLSQP", jac=True, bounds=within, constraints=rates, tol=1e-9).x
        return shapes @ np.append(best, last).reshape(-1, count) * units

    def _output_scale(self, curves: Table) -> float:
        """The weighted square of the most that one full move does, which frees the move suppression of units."""
        return float((curves**2 @ self.zones.weight).max()) + 1e-12


def turning_once(offsets: Table) -> Table:
    """The same first move, furthest offset that way and end, with no other change of direction between them."""
    way = np.sign(offsets[(offsets != 0).argmax()])
    ahead = way * offsets
    turn = ahead.argmax()
    back = np.minimum.accumulate(ahead[turn:]).clip(min=ahead[-1])
    return way * np.append(np.maximum.accumulate(ahead[:turn]), back)
