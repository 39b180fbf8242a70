"""Root-cause ranking of the sensors behind an alarm."""

from collections import Counter
from dataclasses import dataclass

import numpy as np

from stgraph.arrays import Table
from stgraph.data.batch import PlantGraph
from stgraph.identification.process_model import ProcessModel
from stgraph.identification.response import IDENTIFIED, NO_EFFECT


@dataclass(frozen=True)
class RootCauseSettings:
    onset: float = 3.0  # the deviation at which a sensor becomes abnormal
    recovery: float = 2.0  # and the lower one at which it is normal again, so that noise does not reset its onset
    propagated: float = 0.7  # the share of a sensor's contribution that passes upstream
    weak_cause: float = 0.1  # a cause with this share of its effect's contribution takes half of what is passed
    slack: int = 3  # rows by which a cause may be detected later than its lag allows
    candidates: int = 30  # the largest contributions; it bounds the cost in a large plant
    reported: int = 5


SETTINGS = RootCauseSettings()


class RootCauseRanking:
    """Contribution analysis, with fault propagation traced back along the lagged graph.

    A sensor's contribution is its squared deviation, summed over the event. Most of it passes to the upstream sensors
    that became abnormal early enough to have caused it. This assumes that a fault travels along the graph's edges
    and the process model's responses. A control is blamed only for what it explains, and one that follows a reading
    passes that blame on to it.
    """

    def __init__(self, graph: PlantGraph, process: ProcessModel | None) -> None:
        plant = graph.plant
        self.names = plant.sensors
        self.lags = np.full((graph.nodes,) * 2, np.inf, np.float32)  # (source, target), in rows
        described = {link.target for link in graph.links if link.declared}
        for link in graph.links:
            # A found edge often points against the flow, and within one row it shows no direction at all.
            if link.declared or (link.lag and link.target not in described):
                place = plant.position[link.source], plant.position[link.target]
                self.lags[place] = (link.lag or 0) / plant.step.total_seconds()
        loops = {loop.output: loop.measured for loop in plant.loops}
        if process:
            loops |= {loop.control: loop.sensor for loop in process.feedback}
            for each in (*process.responses, *process.disturbances):
                if each.status in (IDENTIFIED, NO_EFFECT):
                    place = plant.position[each.source], plant.position[each.target]
                    self.lags[place] = each.dead_time if each.status == IDENTIFIED else np.inf
        self.follows = {plant.position[output]: plant.position[measured] for output, measured in loops.items()}
        for output, measured in self.follows.items():
            self.lags[output, measured], self.lags[measured, output] = np.inf, 0
        self.controls = np.isin(plant.sensors, plant.controls) & ~np.isin(plant.sensors, list(plant.derived))
        self.controls &= process is not None
        self.abnormal_for = np.zeros(graph.nodes)
        self.start_event()

    def update(self, deviations: Table, excursions: Table) -> None:
        """Call it once a row. A control is not charted, so its excursion stands in for its deviation."""
        self.deviations = deviations = np.where(self.controls, excursions, deviations)
        abnormal = deviations > np.where(self.abnormal_for > 0, SETTINGS.recovery, SETTINGS.onset)
        self.abnormal_for = np.where(abnormal, self.abnormal_for + 1, 0.0)

    def start_event(self) -> None:
        self.rows, self.departed = 0, np.zeros(len(self.names), bool)
        self.contributions, self.onset = np.zeros(len(self.names)), np.full(len(self.names), np.inf)

    def rank(self, unexplained: Table) -> list[str]:
        """Count the last row into the event. The likeliest sources come first.

        `unexplained` is each sensor's deviation from its estimates. They allow for the controls, so a sensor that
        departs from them has a cause that no control accounts for.
        """
        self.rows += 1
        abnormal, deviations = self.abnormal_for > 0, self.deviations
        self.onset = np.where(abnormal & np.isinf(self.onset), self.rows - self.abnormal_for, self.onset)
        self.contributions += abnormal * deviations**2 / self.rows  # the start of an event says most about its source
        self.departed |= unexplained > SETTINGS.onset
        nodes = np.argsort(-self.contributions, kind="stable")[: SETTINGS.candidates]
        nodes = nodes[self.contributions[nodes] > 0]
        if self.controls[nodes].all():
            return [self.names[(deviations * ~self.controls).argmax()]]
        own, onset, lags = self.contributions[nodes], self.onset[nodes], self.lags[np.ix_(nodes, nodes)]
        explains = (onset[:, None] + lags / 2 <= onset + SETTINGS.slack) * own[:, None]
        explains[np.ix_(self.controls[nodes], self.departed[nodes])] = 0
        passed = SETTINGS.propagated * explains / (explains.sum(axis=0) + SETTINGS.weak_cause * own)
        received = np.linalg.solve(np.eye(len(nodes)) - passed, own * ~self.controls[nodes])
        blame: Counter[int] = Counter()
        for node, kept in zip(nodes.tolist(), received * (1 - passed.sum(axis=0)), strict=True):
            blame[self.follows.get(node, node)] += kept
        return [self.names[node] for node, _ in (+blame).most_common(SETTINGS.reported)]
