"""Which sensors are measured disturbances: they move a target, and neither it nor any control moves them.

One that a control moves must not be an input beside that control, or it would take the control's effect for its own.
"""

from dataclasses import dataclass
from functools import cache, cached_property

import networkx as nx
import numpy as np

from stgraph.identification.box_jenkins import BoxJenkins
from stgraph.identification.matched_filter import MatchedFilter


@dataclass(frozen=True)
class ExogeneitySettings:
    least_measurements: int = 20  # with fewer, nothing shows what moves a sensor
    moved: float = 22  # the matched filter's χ² from which one sensor is taken to move another
    answered: float = 8  # and the lower one that casts doubt on a gain
    lead: int = 20  # rows, within which a move may answer a reading
    one_way: float = 4  # times the χ² of the other direction
    largest: float = 0.01  # the share of a control's moves that show whether a sensor follows it, or it the sensor


SETTINGS = ExogeneitySettings()


class Exogeneity:
    def __init__(self, matched_filter: MatchedFilter, controls: list[int], setpoints: list[int]) -> None:
        self.matched_filter, self.data, self.controls = matched_filter, matched_filter.data, controls
        self.plant, self.setpoints = self.data.plant, setpoints
        self.declared = nx.relabel_nodes(self.plant.graph(), self.plant.position)
        self.own_past = cache(lambda sensor: BoxJenkins(self.data, self.data.output(sensor)))
        self.for_target = cache(self._for_target)
        self.answered_by = cache(self._answered_by)
        self.movers, self.is_disturbance = cache(self._movers), cache(self._is_disturbance)

    @cached_property
    def candidates(self) -> list[int]:
        plant = self.plant
        moved = set().union(*(nx.descendants(self.declared, control) for control in plant.indices(plant.controls)))
        free = (n for n, name in enumerate(plant.sensors) if name not in plant.roles and name not in plant.derived)
        return [
            n
            for n in free
            if n not in self.setpoints and self.data.moves[n].any() and (n not in moved or self.is_external(n))
        ]

    def is_external(self, sensor: int) -> bool:
        return self.plant.details[self.plant.sensors[sensor]].external

    def _is_testable(self, sensor: int) -> bool:
        return len(self.own_past(sensor).output.rows) >= SETTINGS.least_measurements

    def _for_target(self, target: int) -> list[int]:
        """The candidates but for parts of its formula, and for mere signs of one that is declared to move it."""
        formula = self.plant.indices(self.plant.tags_for([self.plant.sensors[target]]))
        causes = {*self.declared.predecessors(target)}.intersection(self.candidates)
        signs = {each for cause in causes for each in self.declared.successors(cause)} - causes
        return sorted({*self.candidates} - {target, *formula, *signs})

    def _is_disturbance(self, sensor: int, target: int) -> bool:
        if sensor not in self.for_target(target):
            return False
        return self.is_external(sensor) or not (self.movers(sensor) or self._follows(sensor, target))

    def companions(self, target: int) -> list[int]:
        """The candidates that move in the same rows as a control, with no telling which follows which."""
        near = {each for control in self.controls for each in self.data.moving_with(control, self.for_target(target))}
        ambiguous = (each for each in sorted(near) if not self.is_external(each) and any(self.movers(each).values()))
        return [sensor for sensor in ambiguous if not self._follows(sensor, target)]

    def leading(self, control: int, sources: list[int]) -> list[int]:
        """Those that the control seems to answer."""
        matches = self.matched_filter.best(self.own_past(control), sources)
        return [peak.source for score, peak in matches if score > SETTINGS.answered]

    def _answered_by(self, control: int) -> dict[int, float]:
        """The sensors that the control follows and does not move, as in feedforward, each with the rows between.

        Granger's test misses them where the moves are few, since its z-score cannot exceed the root of their number.
        """
        plant, found = self.plant, {}
        sensors = [n for n, name in enumerate(plant.sensors) if name not in plant.controls and n not in self.setpoints]
        if not self._is_testable(control):
            return {}
        sensors = [n for n in sensors if self.data.moves[n].any()]
        for score, peak in self.matched_filter.best(self.own_past(control), sensors, SETTINGS.lead):
            sensor, delay = peak.source, peak.dynamics.dead_time
            if score > SETTINGS.moved and self._is_testable(sensor):
                ((back, _),) = self.matched_filter.best(self.own_past(sensor), [control], 3 * SETTINGS.lead)
                if self.is_external(sensor) or (delay and score > SETTINGS.one_way * back):
                    found[sensor] = delay
        return found

    def _movers(self, sensor: int) -> dict[int, bool]:
        """The controls that seem to move it, and whether it might as well be the other way round."""
        if not self._is_testable(sensor):
            return dict.fromkeys(self.controls, False)
        movers = {}
        for score, peak in self.matched_filter.best(self.own_past(sensor), self.controls):
            control, dynamics = peak.source, peak.dynamics
            if score > SETTINGS.moved and not self.declared.has_edge(sensor, control):
                at_once = not dynamics.dead_time and dynamics.time_constant < 1
                if not at_once or self._answers_large_moves(sensor, control):
                    movers[control] = at_once and self.data.is_automatic(control) == self.data.is_automatic(sensor)
        return movers

    def _answers_large_moves(self, sensor: int, control: int) -> bool:
        """As much as the others. Under feedforward, the largest are those that somebody made for other reasons."""
        moves, answers = self.data.moves[control], self.data.moves[sensor]
        large = abs(moves) >= np.quantile(abs(moves[moves != 0]), 1 - SETTINGS.largest)
        slopes = [moves[rows] @ answers[rows] / (moves[rows] @ moves[rows] + 1e-30) for rows in (large, ~large)]
        return bool(abs(slopes[0]) > 0.3 * abs(slopes[1]))

    def _follows(self, sensor: int, target: int) -> bool:
        if nx.has_path(self.declared, target, sensor):
            return True
        ((score, peak),) = self.matched_filter.best(self.own_past(sensor), [target])
        return score > SETTINGS.moved and bool(
            peak.dynamics.dead_time or not nx.has_path(self.declared, sensor, target)
        )
