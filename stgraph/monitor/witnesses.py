"""Telling a sensor that is off for good from a plant that has moved.

A witness is a sensor whose estimate leans on the one in doubt, and which is not upstream of it. If the reading is
true, the witnesses have followed it. If they sit where they would had it not moved, the sensor is wrong. A bad gauge
also explains all that is odd around it: while a related sensor stays far off, the plant itself is in a new state.
"""

import numpy as np

from stgraph.data.batch import PlantGraph
from stgraph.data.recording import Rows, Table
from stgraph.forecasting.deviations import PEERS
from stgraph.forecasting.norms import Norms
from stgraph.monitor.rules import Flags

DOUBT = 3.0  # in deviations of a sensor's error from its peers' estimate
MIN_ERROR = 0.3  # in standard units; less is not worth a correction
TESTIMONY, CASE = 2.0, 10.0  # the misfit that a correction must remove among the witnesses, and in all
OWN_MOVE = 0.5  # the weight of a sensor's having itself moved by its error, which tells two twins apart
LOYALTY, INCUMBENCY = 0.5, 2.0  # an isolated sensor stays so on this share of the evidence, and with this head start
RELIANCE = 0.35  # the least that the witnesses' estimates together must lean on a sensor
UNEXPLAINED, UNSETTLED = 4.0, 5  # an error of so many deviations that no correction removes counts for so many rows
RELATED = 0.1  # the least that one of two related sensors' estimates leans on the other
TAILS = 4
MOST_ISOLATED = 16
TREND = 40  # rows against which a sensor's own move is measured
MEMORY, SETTLING = 250, 20  # rows over which a sensor's usual error is learned, and before that is relied on
BOUND = 2.0  # in deviations; a drift must not teach the monitor to expect it
LOCKOUT = 240  # rows after which a sensor's new offset is accepted


class Witnesses:
    def __init__(self, graph: PlantGraph, norms: Norms, judged: Flags, depth: int) -> None:
        self.peers, self.judged, count = norms.sturdy_peers, judged, len(judged)
        leaning, term = np.nonzero(self.peers.weights)
        self.weights = self.peers.weights[leaning, term]
        self.lags, self.sources = self.peers.lags[leaning, term], self.peers.sources[leaning, term]
        pairs, self.pair_of_term = np.unique(leaning * count + self.sources, return_inverse=True)
        self.witness, self.accused = np.divmod(pairs, count)
        reliance = np.abs(np.bincount(self.pair_of_term, self.weights, len(pairs)), dtype=float)
        self.leverage, self.related = reliance**2, reliance > RELATED
        standing = _standing(graph, self.witness, self.accused, reliance) * judged[self.witness]
        self.admissible = (standing > 0) & (np.bincount(self.accused, standing, count) > RELIANCE)[self.accused]
        self.least_variance = norms.sturdy_noise[PEERS] ** 2
        self.variance, self.move_variance = self.least_variance.copy(), np.ones(count)
        self.offset, self.level, self.seen = np.zeros((3, count))
        self.history = np.zeros((depth, count))  # (lag, sensor): the errors of the rows before
        self.isolated_for, self.unsettled_for = np.zeros((2, count), int)
        self.excused = np.zeros(count, bool)  # found wrong in the last row, but too near an upset to be sure

    def start_run(self) -> None:
        self.isolated_for[:] = self.unsettled_for[:] = 0

    @property
    def isolated(self) -> Flags:
        return self.isolated_for > 0

    def estimate(self, past: Table) -> Table:
        return self.peers(past) + self.offset

    def judge(self, past: Table, usable: Flags) -> Flags:
        """The sensors that are wrong. `past` (lag, sensor) holds what was read, and estimates where nothing usable was.

        The case is heard afresh at every row, so a sensor that was blamed in error is soon released.
        """
        usable = usable & self.judged
        errors, moves = usable * (past[0] - self.estimate(past)), past[0] - self.level
        variance = np.maximum(self.variance, self.least_variance)
        guessed = variance * (self.judged & ~usable)
        variance += np.bincount(self.witness, self.leverage * guessed[self.accused], len(errors))
        isolated, expired = self.isolated, self.isolated_for >= LOCKOUT
        bar = np.where(isolated, LOYALTY, 1)
        expired[self.witness[expired[self.accused]]] = True  # its new offset throws out their estimates too
        waiting, wrong = usable & (self.seen >= SETTLING) & ~expired, np.zeros(len(errors), bool)
        self.history[1:] = self.history[:-1]
        for _ in range(MOST_ISOLATED):
            self.history[0, ~wrong] = errors[~wrong]
            doubted = waiting & (abs(errors) > bar * np.maximum(DOUBT * np.sqrt(variance), MIN_ERROR))
            if not doubted.any():
                break
            shift, relief = self._if_replaced(errors, variance)
            relief *= (usable & ~wrong)[self.witness]
            case = _misfit(errors, variance) + np.bincount(self.accused, relief, len(errors))
            case += OWN_MOVE * errors * (2 * moves - errors) / self.move_variance
            sensor = int(np.where(doubted, case + INCUMBENCY * isolated, -np.inf).argmax())
            if case[sensor] < CASE * bar[sensor]:
                break
            waiting[sensor], against = False, self.accused == sensor
            if relief[against & self.admissible].sum() > TESTIMONY * (not isolated[sensor]):
                wrong[sensor] = True
                errors[self.witness[against]] += (usable[self.witness] * shift)[against]
            else:  # it moved for a reason of its own, and those that lean on it are not to blame either
                waiting[self.witness[against & (relief > 0)]] = False
        self.excused = wrong & self._near_upset(usable & (errors**2 > UNEXPLAINED**2 * variance), wrong)
        self.offset += expired * errors
        self._learn(errors, moves, np.sqrt(variance), usable & ~wrong & ~expired)
        self.isolated_for = wrong * (self.isolated_for + 1)
        return wrong

    def _near_upset(self, far_off: Flags, wrong: Flags) -> Flags:
        """The sensors related to one that is far off, or just was, with no bad gauge to account for it."""
        self.unsettled_for = ~wrong * np.where(far_off, UNSETTLED, (self.unsettled_for - 1).clip(0))
        near = np.zeros(len(wrong), bool)
        for one, other in ((self.witness, self.accused), (self.accused, self.witness)):
            near[one[self.related & (self.unsettled_for[other] > 0)]] = True
        return near

    def _if_replaced(self, errors: Table, variance: Table) -> tuple[Table, Table]:
        """For each pair: the shift of the witness's error and the fall of its misfit, were the accused replaced."""
        shift = np.bincount(self.pair_of_term, self.weights * self.history[self.lags, self.sources], len(self.witness))
        before, after = (_misfit(errors[self.witness] + each, variance[self.witness]) for each in (0, shift))
        return np.asarray(shift, float), before - after

    def _learn(self, errors: Table, moves: Table, noise: Table, trusted: Flags) -> None:
        self.seen += trusted
        bounded = errors.clip(-BOUND * noise, BOUND * noise)
        self.offset += trusted * np.where(self.seen < SETTLING, errors, bounded) / self.seen.clip(1, MEMORY)
        self.variance += trusted * (bounded**2 - self.variance) / MEMORY
        self.level += trusted * moves / self.seen.clip(1, TREND)
        self.move_variance += (
            trusted * (moves**2 + MIN_ERROR**2 / 4 - self.move_variance) / (1 + self.seen).clip(max=MEMORY)
        )


def _standing(graph: PlantGraph, witnesses: Rows, accused: Rows, reliance: Table) -> Table:
    """How far each witness should follow a true move of the accused.

    One just downstream should by as much as its estimate leans on it; one in the same stage, if the leaning is mutual.
    """
    plant = graph.plant
    stage = [place for place, members in enumerate(plant.stages.values()) for _ in members]
    declared = {(plant.position[link.source], plant.position[link.target]): link.declared for link in graph.links}
    leans = dict(zip(zip(witnesses.tolist(), accused.tolist(), strict=True), reliance, strict=True))

    def standing(witness: int, sensor: int) -> float:
        if declared.get((witness, sensor)) and not declared.get((sensor, witness)):
            return 0.0
        if (sensor, witness) in declared:
            return leans[witness, sensor]
        return min(leans[witness, sensor], 2 * leans.get((sensor, witness), 0.0)) * (stage[witness] == stage[sensor])

    return np.array([standing(*pair) for pair in leans])


def _misfit(errors: Table, variance: Table) -> Table:
    """Like a chi-square, but with Student's tails, so that no single large error decides a case."""
    return (TAILS + 1) * np.log1p(errors**2 / variance / TAILS)
