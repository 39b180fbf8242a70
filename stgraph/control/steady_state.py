"""The steady-state target layer of MPC: where each manipulated variable should come to rest."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import Bounds, LinearConstraint, milp

from stgraph.arrays import Table
from stgraph.identification.response import Z


@dataclass(frozen=True)
class TargetSettings:
    worthwhile: float = 0.5  # forecast errors that a move across a control's whole span must gain, or it is not made
    strong: float = 2.0  # and those that it must gain to be moved for a mere margin, or for a passing excursion
    well_known: float = 0.15  # a gain's interval (±, as a share of it) up to which a control may make its usual moves
    priority: float = 1e3  # of keeping a goal that is met, over reaching one that is not
    exchange: float = 10.0  # forecast errors that one goal must gain for each by which another is taken further off
    allowance: float = 0.25  # forecast errors by which a move's effect may be off; in quadrature that adds only 3%
    least_saving: float = 1e-3  # as a share of the largest on offer, so that a free control stays where it is


SETTINGS = TargetSettings()


@dataclass(frozen=True, eq=False)
class Limit:
    """Soft constraints on the goals, as changes from where they would settle. `radius` makes them worst-case ones."""

    ends: Table  # (2, goal)
    gain: Table
    radius: Table | float = 0.0
    weight: float = 1.0


@dataclass(frozen=True, eq=False)
class TargetProblem:
    """Two linear programmes in the net moves Δu (Qin and Badgwell, 2003): first the goals, and then the cost.

    Each goal settles at  y + Σ K Δu,  where the gain K is known to within ± `radius`. The distance from the goals and
    the moves are both charged by their size, not its square, so as few controls move as can do the job.
    """

    gain: Table  # (mv, goal), in forecast errors for each span of the control
    radius: Table
    room: Table  # (2, mv): the least and the most Δu, in spans

    def towards_goals(self, bands: Table, zones: Table, kept: Table, no_worse: Table) -> Table:
        """The least moves into the `bands`, and on into the `zones`. No likely gain takes a goal out of `kept`.

        `no_worse` guards the goals that are not met, or one that noise took out of its band would be given up.
        A move is charged for the doubt in its effect, and is sized by cautious control (Åström and Wittenmark, 1995).
        """
        unmet = (zones[0] > 0) | (zones[1] < 0)
        effort = SETTINGS.worthwhile + self.radius[:, unmet].sum(axis=1)
        gain, margin = self.gain * caution_factor(self.gain, self.radius), SETTINGS.worthwhile / SETTINGS.strong
        limits = [Limit(bands, gain, weight=1 - margin), Limit(zones, gain, weight=margin)]
        limits += [Limit(no_worse, gain, weight=SETTINGS.exchange), self._whatever_the_gains(kept)]
        return _solve(np.stack([effort, effort]), limits, self.room)

    def cheapest(self, start: Table, zones: Table, cost: Table, cost_radius: Table) -> Table:
        """The further moves from `start` that surely save most, and take no goal out of its zone or further from it.

        `cost` is that of a span of each control. One whose cost is NaN stays.
        """
        zones = zones - start @ self.gain
        zones = np.stack([zones[0].clip(max=0), zones[1].clip(min=0)])
        dearest = np.nan_to_num(np.stack([cost_radius + cost, cost_radius - cost]))
        limits = [Limit(zones, self.gain, weight=SETTINGS.priority), self._whatever_the_gains(zones)]
        room = (self.room - start) * np.isfinite(cost)
        return _solve(dearest / max(abs(dearest).max(), 1e-300) + SETTINGS.least_saving, limits, room)

    def _whatever_the_gains(self, ends: Table) -> Limit:
        return Limit(ends + SETTINGS.allowance * np.array([[-1], [1]]), self.gain, self.radius, SETTINGS.priority)


def caution_factor(gain: Table, radius: Table) -> Table:
    """1 + σ²/K². The move that minimises the expected squared error is that for a gain this many times larger."""
    return 1 + np.square(np.divide(radius / Z, gain, out=np.zeros_like(gain), where=gain != 0))


def _solve(charges: Table, limits: list[Limit], room: Table) -> Table:
    """The variables are each control's rise and its fall, which `charges` (2, mv) price, and then the slacks."""
    rows, bounds, weights = [], [], []
    for limit in limits:
        for side, end in zip((-1, 1), limit.ends, strict=True):
            effects = np.vstack([limit.radius + side * limit.gain, limit.radius - side * limit.gain])
            rows += list(effects.T[finite := np.isfinite(end)])
            bounds += list(side * end[finite])
            weights += [limit.weight] * finite.sum()
    (least, most), slacks = np.hstack([room, -room[::-1]]).clip(0), np.zeros(len(rows))
    solution = milp(
        np.append(charges, weights),
        constraints=LinearConstraint(np.hstack([rows, -np.eye(len(rows))]), ub=bounds),
        bounds=Bounds(np.append(least, slacks), np.append(most, slacks + np.inf)),
    ).x
    rise, fall = solution[: charges.size].reshape(charges.shape)
    return np.where(abs(rise - fall) > 1e-9, rise - fall, 0)
