"""The reliability loop: which readings to believe, and what to put in place of the rest."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stgraph.data.batch import PlantGraph
from stgraph.data.derived import evaluate
from stgraph.data.recording import Table
from stgraph.forecasting.deviations import AHEAD, LEVEL, PEERS
from stgraph.forecasting.norms import TOLERANCE, Norms
from stgraph.forecasting.one_step import KINDS
from stgraph.monitor.corrections import Corrections
from stgraph.monitor.neighbours import Neighbours
from stgraph.monitor.rows import Row, Status
from stgraph.monitor.rules import Flags, Rules
from stgraph.monitor.witnesses import LOCKOUT, Witnesses
from stgraph.plant.sensor import Correction

PATIENCE = 2  # rows for which a lone jump is taken for a spike
RECENT, RESTLESS = 6, 1.5  # a jump is believed if it is under this many times the largest of those rows' steps
MOST_SPIKES = 32  # in one row
SWEEPS = 2
OVERSHOOT = 1  # in standard units: how far an estimate may lie outside the training rows' range


class Checked(NamedTuple):
    value: Table
    status: NDArray[np.int8]
    residuals: Table  # for Deviations: of the readings from their estimates; NaN for gaps, spikes and broken rules


class Reliability:
    """It keeps two pasts (lag, sensor) in standard units: the repaired one, and one with lasting errors left in.

    Estimates come from the first. Lasting errors are judged on the second, so a correction cannot feed on itself.
    """

    def __init__(self, graph: PlantGraph, norms: Norms, correction: Correction) -> None:
        plant = self.plant = graph.plant
        details = [plant.details[sensor] for sensor in plant.sensors]
        self.norms, self.controls = norms, np.isin(plant.sensors, plant.controls)
        self.computed = ~np.isin(plant.sensors, plant.tags)
        self.stands = np.isin(plant.sensors, list(plant.late)) | [each.held or bool(each.derived) for each in details]
        gauges = ~self.controls & ~self.stands & ~self.computed & [not detail.states for detail in details]
        stated = np.array([each.tolerance or np.nan for each in details]) / np.where(norms.spread, norms.spread, np.nan)
        self.tolerance = np.where(np.isnan(stated), norms.tolerance, stated)
        self.strict = np.isfinite(stated)
        self.spiky = (gauges | self.strict) & ~self.controls
        self.pull = (norms.sturdy_noise[AHEAD] / norms.sturdy_noise[PEERS]).clip(max=1) ** 2
        self.rules, self.neighbours = Rules(plant, norms, gauges), Neighbours(graph, norms)
        self.corrections = Corrections(plant, correction)
        self.depth = max(self.neighbours.reach, RECENT, *(int(getattr(norms, name).lags.max()) + 1 for name in KINDS))
        balanced = self.rules.sides.any(axis=0)
        self.witnesses = Witnesses(graph, norms, gauges & np.isfinite(norms.tolerance) & ~balanced, self.depth)
        self.repaired, self.read, self.doubts = np.zeros((3, self.depth, graph.nodes))
        self.start_run()

    def start_run(self) -> None:
        count = len(self.controls)
        self.started, self.age = np.zeros(count, bool), np.full(count, np.inf)
        self.last_error = np.zeros(count)
        self.refused = [np.zeros(count)] * PATIENCE
        self.untrusted_for, self.spiking_for = np.zeros((2, count), int)
        self.witnesses.start_run()
        self.rules.start_run()
        self.corrections.start_run()

    def step(self, row: Row) -> Checked:
        norms, outside = self.norms, self.rules.out_of_range(row.raw)
        known = np.isfinite(row.values)
        fresh = known & (row.age <= self.age)
        self.age = np.where(known, row.age, self.age + 1)
        readings = norms.standardise(row.values)
        settled = self._advance(readings, known)

        broken = self.rules.broken(np.where(fresh, row.values, np.nan))
        usable = known & ~broken
        self._doubt(~usable)
        spikes, believed = self._find_spikes(readings, fresh & settled, usable & ~self.witnesses.isolated)
        usable &= ~spikes
        self.read[0] = np.where(usable, readings, self.repaired[0])
        withheld = self._reconsider(readings, spikes, believed)
        pardoned = self.witnesses.isolated_for >= LOCKOUT
        biased = self.witnesses.judge(self.read, usable & fresh & settled)
        trusted = usable & ~biased
        restored = trusted & (believed | pardoned)
        self.repaired[1:, restored] = self.read[1:, restored]
        self._fill(readings, ~trusted)
        closing = self._close_balances(row, readings, trusted)
        trusted &= np.isnan(closing)

        self._doubt(~trusted)
        residuals = np.where(fresh & usable & settled, self._residuals(readings), np.nan)
        residuals[AHEAD] = np.where(withheld, withheld, residuals[AHEAD])
        self.untrusted_for = ~trusted * (self.untrusted_for + 1)
        # The two pasts keep both accounts of an excused sensor, but what is reported is its reading.
        trusted, believed = trusted | self.witnesses.excused, believed | self.witnesses.excused
        value = self._values(row, trusted, closing)

        status = np.full(len(value), Status.OK, np.int8)
        unlike_training = (norms.spread == 0) & (row.values != norms.centre)
        status[believed | unlike_training & ~self.controls] = Status.PROCESS
        status[~trusted] = Status.CORRECTED
        status[(~known | ~fresh & ~self.stands) & ~outside] = Status.MISSING
        self._recompute_derived(value, status)
        return Checked(value, status, residuals)

    def _advance(self, readings: Table, known: Flags) -> Flags:
        """Make room for a row. A sensor's first reading stands for its whole past; gives the sensors that have one."""
        settled, first = self.started.copy(), known & ~self.started
        for past in (self.repaired, self.read):
            past[1:] = past[:-1]
            past[:, first] = readings[first]
        self.doubts[1:] = self.doubts[:-1]
        if first.any():
            self.doubts[:, first] = (np.arange(self.depth)[:, None] * self.norms.usual_step[first]) ** 2
        self.started |= known
        return settled

    def _fill(self, readings: Table, untrusted: Flags) -> None:
        """Put the readings in the repaired row, and estimates for the untrusted, which lean on each other."""
        past, norms = self.repaired, self.norms
        past[0] = np.where(untrusted, past[1], readings)
        if not (estimated := untrusted & ~self.controls).any():
            return
        # The longer a sensor is out, the less its own past is worth beside its peers.
        pull = self.pull * (self.untrusted_for > 0)
        pull[self.witnesses.isolated] = 1
        low = np.minimum(norms.extremes[0] - OVERSHOOT, past[1])
        high = np.maximum(norms.extremes[1] + OVERSHOOT, past[1])
        for _ in range(SWEEPS):
            estimates = (1 - pull) * norms.sturdy_ahead(past) + pull * self.witnesses.estimate(past)
            past[0, estimated] = estimates.clip(low, high)[estimated]

    def _find_spikes(self, readings: Table, judged: Flags, heard: Flags) -> tuple[Flags, Flags]:
        """Of the readings further than ε from their estimate, the spikes and those that are believed.

        The worst is settled first, since it also throws out the estimates of its peers.
        """
        self._fill(readings, ~heard)
        past, waiting = self.repaired, judged & heard & self.spiky
        spikes, believed = np.zeros((2, len(readings)), bool)
        ahead = self.norms.sturdy_ahead
        tolerance = np.sqrt(self.tolerance**2 + TOLERANCE**2 * ahead.variance(self.doubts))
        jumped = abs(readings - past[1]) > tolerance / 2
        restless = abs(readings - past[1]) < RESTLESS * abs(np.diff(past[1:RECENT], axis=0)).max(axis=0)
        for _ in range(MOST_SPIKES):
            expected = ahead(past)
            # Far from the training rows an estimate is always off; only what is new in its error counts.
            surprise = np.minimum(abs(readings - expected), abs(readings - expected - self.last_error))
            if not (doubted := waiting & jumped & (surprise > tolerance)).any():
                break
            sensor = int(np.where(doubted, surprise / self.norms.sturdy_noise[AHEAD], 0).argmax())
            waiting[sensor] = False
            peers = self.witnesses.estimate(past)[sensor]
            returning = abs(past[1, sensor] - peers) > max(tolerance[sensor], 2 * abs(readings[sensor] - peers))
            lasting = self.spiking_for[sensor] >= PATIENCE
            excused = (returning or restless[sensor]) and not self.strict[sensor]
            if lasting or excused or self.neighbours.agree(sensor, past, heard & ~spikes):
                believed[sensor] = True
            else:
                spikes[sensor] = True
                self._fill(readings, ~heard | spikes)
        self.last_error = np.where(waiting, readings - expected, 0)
        return spikes, believed

    def _reconsider(self, readings: Table, spikes: Flags, believed: Flags) -> Table:
        """What looked like a spike and has lasted goes back into the past that was read. Gives its surprise."""
        withheld = (
            np.where(believed & (self.spiking_for > 0), self.refused[0] - self.read[1], 0)
            / self.norms.sturdy_noise[AHEAD]
        )
        for lag, refused in enumerate(self.refused, start=1):
            lasted = believed & (self.spiking_for >= lag)
            self.witnesses.history[lag - 1, lasted] = (refused - self.read[lag])[lasted]  # it has yet to move on a row
            self.read[lag, lasted] = refused[lasted]
        self.spiking_for, self.refused = spikes * (self.spiking_for + 1), [readings, *self.refused[:-1]]
        return withheld

    def _close_balances(self, row: Row, readings: Table, trusted: Flags) -> Table:
        if not self.plant.balances:
            return np.full(len(readings), np.nan)
        past, norms = self.repaired, self.norms
        surprise = (2 * readings - norms.sturdy_ahead(past) - past[1:].mean(axis=0)) * norms.spread * ~self.controls
        closing = self.rules.close_balances(np.where(trusted, row.values, np.nan), surprise)
        past[0] = np.where(np.isnan(closing), past[0], norms.standardise(closing))
        return closing

    def _doubt(self, guessed: Flags) -> None:
        """Note the variance of each guess in this row."""
        one_step, long_run = self.norms.sturdy_noise**2
        self.doubts[0] = guessed * np.minimum(one_step * (1 + self.untrusted_for), one_step + long_run)

    def _residuals(self, readings: Table) -> Table:
        """In deviations, which are wider for an estimate that leans on guesses.

        A reading that fits either past is no surprise, so neither a bad sensor nor a wrong correction shifts the blame.
        """
        norms = self.norms
        residuals = np.tile(readings / norms.noise[LEVEL], (len(norms.noise), 1))
        for kind, regression in ((AHEAD, norms.ahead), (PEERS, norms.peers)):
            noise = np.sqrt(norms.noise[kind] ** 2 + regression.variance(self.doubts))
            read, repaired = (readings - regression(past) for past in (self.read, self.repaired))
            residuals[kind] = np.where(abs(read) < abs(repaired), read, repaired) / noise
        return residuals

    def _values(self, row: Row, trusted: Flags, closing: Table) -> Table:
        estimates = self.norms.centre + self.norms.spread * self.repaired[0]
        values = self.corrections.apply(row.values, estimates, trusted)
        values = np.where(trusted, values, values.clip(self.rules.low, self.rules.high))
        values[~self.started | np.isnan(row.values) & (self.untrusted_for > LOCKOUT)] = np.nan
        return np.where(np.isnan(closing), values, closing)

    def _recompute_derived(self, value: Table, status: NDArray[np.int8]) -> None:
        for sensor, formula in self.plant.derived.items():
            place, inputs = self.plant.position[sensor], self.plant.indices(formula.inputs)
            if (status[inputs] == Status.CORRECTED).any() and not formula.latest and sensor not in self.plant.late:
                value[place], status[place] = evaluate(formula, value[None, inputs])[0], Status.CORRECTED
