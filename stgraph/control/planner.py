"""One step of MPC: from the free response to steady settings, and a path to them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stgraph.arrays import Table
from stgraph.control.gains import GainMatrix
from stgraph.control.manipulated import ManipulatedVariable
from stgraph.control.mpc import SETTINGS, MpcProblem, Zones, control_horizon
from stgraph.control.steady_state import TargetProblem, caution_factor

ITERATIONS = 6  # of a gain that varies, and the move that it calls for


@dataclass(frozen=True, eq=False)
class Planner:
    """Moves are offsets from the `present` settings, in plant units."""

    mvs: list[ManipulatedVariable]
    present: Table
    readings: dict[str, float]  # the latest, of every sensor
    gains: GainMatrix  # of the MVs on the goals
    held: Table  # (reach, goal): the free response, whose last row has settled
    zones: Zones
    kept: Table  # (2, goal): the bands of the goals that are met, and no limit for the others
    error: Table  # by goal, at the end of the horizon
    horizon: int

    @cached_property
    def spans(self) -> Table:
        return np.array([mv.span for mv in self.mvs])

    @cached_property
    def room(self) -> Table:
        """The least and the most (2, mv) by which a plan can move each."""
        steps = control_horizon(self.horizon)
        ends = [mv.bounds(now, steps) for mv, now in zip(self.mvs, self.present, strict=True)]
        return np.transpose(ends)[-1] - self.present

    @cached_property
    def integrating(self) -> NDArray[np.bool_]:
        return self.gains.integrating.any(axis=0)

    @cached_property
    def met(self) -> NDArray[np.bool_]:
        return np.isfinite(self.kept).any(axis=0)

    def towards_goals(self) -> Table:
        """The net moves that the goals call for."""
        moves, factors = np.zeros(len(self.mvs)), np.nan
        for _ in range(ITERATIONS):
            factors, before = self.factors(moves), factors
            if np.allclose(factors, before, rtol=1e-3):
                break
            kept = np.where(self.met, self._settling_within(self.kept, widened=True), self.kept)
            moves = self._targets(factors).towards_goals(self._steady_zones, kept) * self.spans
        return moves

    def cheapest(self, start: Table, cost: Table, cost_radius: Table) -> Table:
        """The further moves that save most, given the cost of a unit of each MV."""
        further, factors = np.zeros(len(self.mvs)), np.nan
        for _ in range(ITERATIONS):
            factors, before = self.factors(start + further), factors
            if np.allclose(factors, before, rtol=1e-3):
                break
            costs = cost * self.spans, cost_radius * self.spans
            further = self._targets(factors).cheapest(start / self.spans, self._steady_zones, *costs) * self.spans
        return further

    def factors(self, moves: Table) -> Table:
        return self.gains.local_factors(self.present, self.present + moves, self.readings)

    def _targets(self, factors: Table) -> TargetProblem:
        """An integrating goal has no steady state but that of no drift, so its drift over two horizons stands in."""
        units = np.where(self.integrating, 2 * self.horizon * self.gains.integrating, 1) / self.error
        units = units * factors * self.spans[:, None]
        return TargetProblem(self.gains.gain * units, self.gains.radius * units, self.room / self.spans)

    @cached_property
    def _steady_zones(self) -> Table:
        return self._settling_within(np.stack([self.zones.low[-1], self.zones.high[-1]]), widened=self.met)

    def _settling_within(self, ends: Table, widened: NDArray[np.bool_] | bool) -> Table:
        """The changes (2, goal) that do it, in forecast errors. An integrating goal that is met may keep its drift."""
        drift = 2 * self.horizon * (self.held[-1] - self.held[-2])
        changes = np.where(self.integrating, np.sort([-drift, -drift * ~np.array(widened)], 0), ends - self.held[-1])
        return changes / self.error

    def aiming_at(self, steady: Table) -> Self:
        """With the zones of the goals that these moves change drawn in to where they will settle.

        Inside a zone nothing hurries a plan, so without this a saving would come only at the plan's end.
        """
        change, zones = steady @ (self.gains.gain * self.factors(steady)), self.zones
        aim, changed = (self.held[-1] + change).clip(zones.low[-1], zones.high[-1]), (change != 0) & ~self.integrating
        low, high = (np.where(changed, aim, end) for end in (zones.low, zones.high))
        return replace(self, zones=replace(zones, low=low, high=high))

    def corridor(self, steady: Table) -> Table:
        """The least and the most offset (2, mv) on the way to `steady`.

        One MV for each goal may also answer what the goal does before it settles, unless its first effect is the wrong
        way. An integrating goal is shifted by a pulse.
        """
        needs, gain = np.stack([0 * steady, steady]), self.gains.gain * self.factors(steady)
        violation, steps = self.zones.violation(self.held), control_horizon(self.horizon)
        for goal in np.flatnonzero(violation.any(axis=0)):
            mv = self.leading(goal, steady)
            response = self.gains.responses[mv][goal]
            if not gain[mv, goal] or (response.inverse and not response.integrating):
                continue
            first = int(response.dead_time)
            if response.integrating:
                wanted = steady[mv] - violation[first : first + steps, goal] / (gain[mv, goal] * steps / 2)
            else:
                wanted = -violation[first:, goal] / gain[mv, goal]
            needs[:, mv] = min(needs[0, mv], steady[mv], wanted.min()), max(needs[1, mv], 0, wanted.max())
        needs = np.stack([needs.min(axis=0).clip(max=0), needs.max(axis=0).clip(min=0)])
        return ((1 + SETTINGS.overshoot) * needs).clip(self.room[0].clip(max=0), self.room[1].clip(min=0))

    def leading(self, goal: int, moves: Table) -> int:
        """The MV that does most for a goal or, if none is moved for it, the one that surely could."""
        gain, radius = self.gains.gain[:, goal], self.gains.radius[:, goal]
        if self.integrating[goal]:
            gain = gain * self.gains.integrating[:, goal]
        if (done := abs(moves * gain)).any():
            return int(done.argmax())
        violation = self.zones.violation(self.held)[:, goal]
        room = np.where(gain * violation[abs(violation).argmax()] > 0, -self.room[0], self.room[1])
        return int(np.where(gain != 0, room * (abs(gain) - radius), -np.inf).argmax())

    def path(self, steady: Table, corridor: Table, caution: float) -> Table:
        """Offsets (control horizon, mv) that end at `steady`."""
        steps = control_horizon(self.horizon)
        offsets = np.zeros((steps, len(self.mvs)))
        if (moving := corridor.any(axis=0)).any():
            gains = self.gains
            curves = gains.curves[: len(self.held)] * self.factors(steady) * caution_factor(gains.gain, gains.radius)
            suppression = caution * np.maximum(gains.time_constants.max(axis=1) / SETTINGS.prompt, 1) ** 2
            units = np.array([mv.max_change for mv in self.mvs])
            problem = MpcProblem(self.zones, curves[:, moving], units[moving], suppression[moving], steps)
            offsets[:, moving] = problem.solve(self.held, steady[moving], corridor[:, moving])
        return offsets
