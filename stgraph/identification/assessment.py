"""From a fitted model to a verdict on each source: identified, no effect, or not identified and why."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stgraph.identification.box_jenkins import BoxJenkins
from stgraph.identification.declared import declared_sign
from stgraph.identification.estimate import Estimate
from stgraph.identification.matched_filter import dead_time_penalty
from stgraph.identification.response import IDENTIFIED, NO_EFFECT, NOT_IDENTIFIED, Response, Z, moves_together
from stgraph.identification.structure import sources_of
from stgraph.identification.term import Term
from stgraph.identification.transfer_function import TransferFunction

LOST, UNSTEADY = "its effect is lost in the noise", "its effect differs from one time to another"
ENDLESS = "where its effect ends is unclear"


@dataclass(frozen=True)
class AssessmentSettings:
    # The z-score that a response, or a ramp, must reach at some time, having been the best of many.
    clear: tuple[float, float] = (4.7, 7)
    declared: float = 3.3  # where the plant file declares the same sign
    pairs: int = 10  # of a control and a target, up to which that is enough
    bounded: float = 3.3  # and that of its gain
    very_slow: float = 100  # steps of lag, beyond which
    levels_off: float = 5  # that must be this large
    steady: float = 2.5  # and both, over blocks of time
    faint: float = 0.1  # a smaller local gain, or one that is reversed within its error, is taken as this share
    least_run: int = 40  # rows; shorter runs cannot show that nothing happens later
    negligible: float = 0.12  # of the target's usual range, for a move across the source's


SETTINGS = AssessmentSettings()


@dataclass(frozen=True, eq=False)
class ResponseAssessment:
    selected: BoxJenkins
    rivals: list[int]  # sources that are allowed for where they move with one in the model

    @cached_property
    def _companions(self) -> dict[int, list[int]]:
        data, present = self.selected.data, sources_of(self.selected)
        return {each: data.moving_with(each, self.rivals) for each in present}

    @cached_property
    def model(self) -> BoxJenkins:
        """With a gain for each rival that selection left out, so that the intervals allow for it."""
        model, present = self.selected, sources_of(self.selected)
        absent = {
            rival: replace(term, source=rival, schedule=None)
            for term in reversed(model.terms)
            for rival in self._companions[term.source]
            if rival not in present
        }
        return model.with_covariates(model.predictions(list(absent.values()))) if absent else model

    def responses(self, sources: list[int]) -> dict[int, Response]:
        present = sources_of(self.model)
        found = {source: self._of_present(source) for source in sources if source in present}
        return found | self._of_absent([source for source in sources if source not in present])

    def _of_present(self, source: int) -> Response:
        estimate, units = Estimate.of(self.model, source), self._units(source)
        response = Response(
            *self._names(source),
            NOT_IDENTIFIED,
            paths=[replace(path.dynamics, gain=units * path.dynamics.gain) for path in estimate.paths],
            errors=[(step, units * error) for step, error in estimate.knots],
        )
        gain, error, size = estimate.gain, estimate.error, abs(estimate.curve).max()
        clear = estimate.reaches(self._clear(estimate), SETTINGS.steady).any()
        if not (clear and estimate.reaches(SETTINGS.bounded, SETTINGS.steady)[-1]):
            if size + Z * error < self._negligible and not estimate.integrating:
                return self._no_effect(source, gain, error, max(size, error))
            if companions := self._companions[source]:
                return response.withdrawn(moves_together(self.model.data.plant.sensors[companions[0]]))
            if clear:
                return replace(response, reason=ENDLESS)
            return response.withdrawn(UNSTEADY if estimate.reaches(self._clear(estimate), 0).any() else LOST)
        if abs(gain) < error:
            return response.withdrawn(UNSTEADY)
        slowest = max(path.dynamics.time_constant for path in estimate.paths)
        if slowest > SETTINGS.very_slow and abs(gain) < SETTINGS.levels_off * error and not estimate.integrating:
            return replace(response, reason=ENDLESS)  # it may be an integrator under a drifting load
        if estimate.may_reverse:
            return replace(response, reason="a slower effect may reverse it")

        # The error of a gain is mostly that of a time constant, which is a factor.
        low, high = sorted((units * gain * np.exp(np.array([-Z, Z]) * error / abs(gain))).tolist())
        response = replace(
            response,
            status=IDENTIFIED,
            gain=units * gain,
            low=low,
            high=high,
            dead_time=estimate.dead_time,
            settling=estimate.settling,
            integrating=estimate.integrating,
            inverse=estimate.inverse,
        )
        return self._scheduled(response, estimate.paths[0])

    def _clear(self, estimate: Estimate) -> float:
        """The more pairs and dead times, the more will seem clear by chance. So will a ramp, beside any drift."""
        plant, names = self.model.data.plant, self._names(estimate.paths[0].source)
        if names[0] in plant.controls and estimate.gain * declared_sign(self.model.data.graph, *names) > 0:
            return SETTINGS.declared
        by_chance = 2 * np.log(max(1, len(plant.controls) * len(plant.targets) / SETTINGS.pairs))
        by_chance += dead_time_penalty(np.min([path.dynamics.dead_time for path in estimate.paths]))
        return float(np.sqrt(SETTINGS.clear[estimate.integrating] ** 2 + by_chance))

    def _scheduled(self, response: Response, path: Term) -> Response:
        if not (schedule := path.schedule):
            return response
        data, factors = path.data, 1 + np.array([schedule.below, 0, schedule.above])
        name = data.plant.sensors[schedule.sensor]
        errors = self.model.covariance.diagonal()[self.model.places(path)][-2:] ** 0.5
        if (factors[[0, 2]] < -errors).any():
            reason = f"its effect changes sign with {'its setting' if schedule.sensor == path.source else name}"
            return response.withdrawn(reason)
        readings = data.scaler.centre[schedule.sensor] + data.scaler.spread[schedule.sensor] * data.usual(
            schedule.sensor
        )
        gains = (response.gain * factors.clip(SETTINGS.faint)).tolist()
        return replace(
            response,
            low=min(response.low, *gains),
            high=max(response.high, *gains),
            varies_with=name,
            local_gains=list(zip(readings.tolist(), gains, strict=True)),
        )

    def _of_absent(self, sources: list[int]) -> dict[int, Response]:
        """Each is tried with a response as slow as the target's slowest."""
        if not sources:
            return {}
        model, data = self.selected, self.selected.data
        lag = max([10.0] + [term.dynamics.time_constant for term in model.terms if not term.dynamics.integrating])
        dynamics = TransferFunction(1, 1, min(lag, data.run_length / 4))
        new = model.unexplained(model.predictions([Term(data, source, dynamics) for source in sources]))
        found = {}
        for source, regressor in zip(sources, new, strict=True):
            gain, error = model.estimate(regressor)
            if source in model.reactions:  # feedback may hide a quick effect better than a slow one
                quick = model.unexplained(model.predictions([Term(data, source, TransferFunction(1, 0, 0.3))]))[0]
                gain, error = max((gain, error), model.estimate(quick), key=lambda each: abs(each[0]) + Z * each[1])
            if abs(gain) + Z * error < self._negligible and abs(gain) < SETTINGS.bounded * error:
                found[source] = self._no_effect(source, gain, error, error)
                continue
            others = [each for each, companions in self._companions.items() if source in companions]
            reason = moves_together(data.plant.sensors[others[0]]) if others else ""
            found[source] = self._not_identified(source, reason or LOST, min(np.hypot(gain, error), 1))
        return found

    @cached_property
    def _negligible(self) -> float:
        """In standard units. A target that wanders far has a wide range, so its change over 100 rows counts if less."""
        if self.model.data.run_length < SETTINGS.least_run:
            return 0.0
        level = self.model.data.levels[self.model.output.sensor]
        rows = min(100, len(level) // 2)
        return SETTINGS.negligible * min(level.std(), np.std(level[rows:] - level[:-rows]))

    def _no_effect(self, source: int, gain: float, error: float, size: float) -> Response:
        units = self._units(source)
        low, high = float(units * min(0, gain - Z * error)), float(units * max(0, gain + Z * error))
        return Response(*self._names(source), NO_EFFECT, 0.0, low, high, errors=[(0, float(units * size))])

    def _not_identified(self, source: int, reason: str, size: float) -> Response:
        errors = [(0.0, float(self._units(source) * size))]
        return Response(*self._names(source), NOT_IDENTIFIED, reason=reason, errors=errors)

    def _names(self, source: int) -> tuple[str, str]:
        sensors = self.model.data.plant.sensors
        return sensors[source], sensors[self.model.output.sensor]

    def _units(self, source: int) -> float:
        spread = self.model.data.scaler.spread
        return float(spread[self.model.output.sensor] / spread[source])
