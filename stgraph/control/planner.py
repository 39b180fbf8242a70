"""One step of MPC: from the free response to steady settings, and a path to them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stgraph.arrays import Table
from stgraph.control.gains import GainMatrix
from stgraph.control.manipulated import ManipulatedVariable
from stgraph.control.mpc import SETTINGS, MpcProblem, Zones, control_horizon
from stgraph.control.steady_state import SETTINGS as TARGETS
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
    given_up: NDArray[np.bool_] | np.bool_ = np.False_  # the goals that the steady settings leave out of reach

    @cached_property
    def spans(self) -> Table:
        return np.array([mv.span for mv in self.mvs])

    @cached_property
    def max_changes(self) -> Table:
        return np.array([mv.max_change for mv in self.mvs])

    @cached_property
    def steps(self) -> int:
        return control_horizon(self.horizon, bool(self.integrating.any()))

    @cached_property
    def room(self) -> Table:
        """The least and the most (2, mv) by which a plan can move each."""
        ends = [mv.bounds(now, self.steps) for mv, now in zip(self.mvs, self.present, strict=True)]
        return np.transpose(ends)[-1] - self.present

    @cached_property
    def integrating(self) -> NDArray[np.bool_]:
        return np.asarray(self.gains.integrating.any(axis=0))

    @cached_property
    def met(self) -> NDArray[np.bool_]:
        return np.asarray(np.isfinite(self.kept).any(axis=0))

    def towards_goals(self) -> Table:
        """The net moves that the goals call for."""
        (low, high), settled, inside = self.zones.bands, self.held[-1], SETTINGS.inside * self.error
        # A goal that settles in its band needs nothing but a margin.
        low = np.where(settled < low, np.minimum(low + inside, self.zones.low[-1]), low)
        high = np.where(settled > high, np.maximum(high - inside, self.zones.high[-1]), high)
        bands = self._settling_within(np.stack([low, high]), self.met)
        kept = np.where(self.met, self._settling_within(self.kept, self.met), self.kept)
        no_worse = np.stack([np.minimum(low, settled), np.maximum(high, settled)])
        no_worse = self._settling_within(no_worse, np.ones_like(self.met))
        return self._iterated(lambda problem: problem.towards_goals(bands, self._steady_zones, kept, no_worse))

    def cheapest(self, start: Table, cost: Table, cost_radius: Table) -> Table:
        """The further moves that save most, given the cost of a unit of each MV."""
        given = start / self.spans, self._steady_zones, cost * self.spans, cost_radius * self.spans
        return self._iterated(lambda problem: problem.cheapest(*given), start)

    def _iterated(self, solve: Callable[[TargetProblem], Table], start: Table | float = 0) -> Table:
        """Solved again with the mean gains over the moves that were found, until those agree."""
        factors = self.factors(start + 0 * self.spans)
        for _ in range(ITERATIONS):
            moves = solve(self._targets(factors)) * self.spans
            factors, before = self.factors(start + moves), factors
            if np.allclose(factors, before, rtol=1e-3):
                break
        return moves

    def factors(self, moves: Table) -> Table:
        return self.gains.local_factors(self.present, self.present + moves, self.readings)

    def _targets(self, factors: Table) -> TargetProblem:
        """An integrating goal has no steady state but that of no drift, so its drift over two horizons stands in."""
        units = np.where(self.integrating, 2 * self.horizon * self.gains.integrating, 1) / self.error
        units = units * factors * self.spans[:, None]
        return TargetProblem(self.gains.gain * units, self.gains.radius * units, self.room / self.spans)

    @cached_property
    def _steady_zones(self) -> Table:
        return self._settling_within(np.stack([self.zones.low[-1], self.zones.high[-1]]), self.met)

    def _settling_within(self, ends: Table, met: NDArray[np.bool_]) -> Table:
        """The changes (2, goal) that do it, in forecast errors. An integrating goal that is met may keep its drift."""
        drift = 2 * self.horizon * (self.held[-1] - self.held[-2])
        changes = np.where(self.integrating, np.sort([-drift, -drift * ~met], 0), ends - self.held[-1])
        return changes / self.error

    def aiming_at(self, steady: Table) -> Self:
        """With the zones of the goals that these moves change drawn in to where they will settle.

        Inside a zone nothing hurries a plan, so without this a saving would come only at the plan's end.
        """
        change, zones = steady @ (self.gains.gain * self.factors(steady)), self.zones
        aim, changed = (self.held[-1] + change).clip(zones.low[-1], zones.high[-1]), (change != 0) & ~self.integrating
        low, high = (np.where(changed, aim, end) for end in (zones.low, zones.high))
        return replace(self, zones=replace(zones, low=low, high=high))

    def content_with(self, steady: Table) -> Self:
        """With the zones of the goals that these moves leave out of reach widened to where they will settle.

        Otherwise the path would chase such a goal, and come back with nothing gained.
        """
        settled, zones = self._settled(steady), self.zones
        missed = (abs(settled - settled.clip(*zones.bands)) > TARGETS.allowance * self.error) & ~self.integrating
        return replace(self, zones=zones.widened_to(settled, missed), given_up=missed)

    def in_the_way(self, goal: int, moves: Table) -> NDArray[np.bool_]:
        """The other goals for whose sake these moves stop short of one."""
        others, unlimited = np.arange(len(self.met)) != goal, np.array([[-np.inf], [np.inf]])
        zones = self.zones.widened_to(unlimited[0], others).widened_to(unlimited[1], others)
        zones = replace(zones, bands=np.where(others, unlimited, zones.bands))
        alone = replace(self, zones=zones, kept=np.where(others, unlimited, self.kept)).towards_goals()
        there, here = (abs(zones.violation(self._settled(each))[-1, goal]) for each in (alone, moves))
        nearer = here - there > TARGETS.allowance * self.error[goal]
        return np.asarray(others & nearer & ((alone != moves) @ (self.gains.gain != 0)))

    def _settled(self, moves: Table) -> Table:
        """Where the goals come to rest, by the cautious gains that moves are sized with."""
        gain, radius = self.gains.gain, self.gains.radius
        return self.held[-1] + moves @ (gain * self.factors(moves) * caution_factor(gain, radius))

    def corridor(self, steady: Table) -> Table:
        """The least and the most offset (2, mv) on the way to `steady`.

        A strong MV may overshoot, and one for each goal may also answer what the goal does before it settles, unless
        its first effect is the wrong way. An integrating goal is shifted by a pulse.
        """
        needs, gain = np.stack([0 * steady, steady]), self.gains.gain * self.factors(steady)
        violation, steps = self.zones.violation(self.held), self.steps
        sure = (abs(self.gains.gain) - self.gains.radius) * self.spans[:, None] / self.error
        strong = (sure >= TARGETS.strong) | self.gains.integrating
        for goal in np.flatnonzero(violation.any(axis=0) & ~self.given_up).tolist():
            mv = self.leading(goal, steady)
            response = self.gains.responses[mv][goal]
            if not strong[mv, goal] or (response.inverse and not response.integrating):
                continue
            first = int(response.dead_time)
            if response.integrating:
                wanted = steady[mv] - violation[first : first + steps, goal] / (gain[mv, goal] * steps / 2)
            else:
                wanted = -violation[first:, goal] / gain[mv, goal]
            needs[:, mv] = min(needs[0, mv], steady[mv], wanted.min()), max(needs[1, mv], 0, wanted.max())
        needs = np.stack([needs.min(axis=0).clip(max=0), needs.max(axis=0).clip(min=0)])
        needs *= 1 + SETTINGS.overshoot * strong.any(axis=1)
        return needs.clip(self.room[0].clip(max=0), self.room[1].clip(min=0))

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
        offsets = np.zeros((self.steps, len(self.mvs)))
        if (moving := corridor.any(axis=0)).any():
            gains = self.gains
            curves = gains.curves[: len(self.held)] * self.factors(steady) * caution_factor(gains.gain, gains.radius)
            suppression = caution * np.maximum(gains.time_constants.max(axis=1) / SETTINGS.prompt, 1) ** 2
            units = self.max_changes[moving]
            problem = MpcProblem(self.zones, curves[:, moving], units, suppression[moving], self.steps)
            offsets[:, moving] = problem.solve(self.held, steady[moving], corridor[:, moving])
        return offsets
