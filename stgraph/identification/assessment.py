"""From a fitted model to a verdict on each source: identified, no effect, or not identified and why."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from stgraph.arrays import Table
from stgraph.identification.box_jenkins import BoxJenkins
from stgraph.identification.response import IDENTIFIED, NO_EFFECT, NOT_IDENTIFIED, Response, Z
from stgraph.identification.structure import paths_of, sources_of
from stgraph.identification.term import NUDGE, Term
from stgraph.identification.transfer_function import TransferFunction

LONGEST = 10_000  # steps of a response; twice the longest horizon


@dataclass(frozen=True)
class AssessmentSettings:
    clear: float = 4.8  # the z-score that a response must reach at some time, having been the best of many
    bounded: float = 3.3  # and that of its gain
    tails: tuple[float, ...] = (3, 10)  # slower lags, as multiples of its own, that might yet reverse it
    negligible: float = 0.2  # of the target's usual range, for a move across the source's
    together: float = 0.4  # the correlation of moves from which a source that is left out may be the true cause
    settled: float = 0.05
    begun: float = 0.02  # of the gain: the end of the dead time


SETTINGS = AssessmentSettings()


@dataclass(frozen=True, eq=False)
class Assessment:
    selected: BoxJenkins
    rivals: list[int]  # sources that are allowed for where they move with one in the model

    @cached_property
    def _companions(self) -> dict[int, list[int]]:
        data, present = self.selected.data, sources_of(self.selected)
        return {each: data.moving_with(each, self.rivals, SETTINGS.together) for each in present}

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
        if not absent:
            return model
        covariates = (*model.covariates, model.predictions(list(absent.values())))
        return replace(model, covariates=covariates, start_weights=model.weights).fitted()

    def responses(self, sources: list[int]) -> dict[int, Response]:
        present = sources_of(self.model)
        found = {source: self._of_present(source) for source in sources if source in present}
        return found | self._of_absent([source for source in sources if source not in present])

    def _of_present(self, source: int) -> Response:
        model, paths, units = self.model, paths_of(self.model, source), self._units(source)
        integrating = any(path.dynamics.integrating for path in paths)
        length = int(min(LONGEST, 3 + max(map(_duration, paths))))
        times = np.unique(np.geomspace(1, length, 24).round().astype(int) - 1)
        curve = sum(path.dynamics.step_response(length) for path in paths)

        def summary(path: Term) -> Table:
            lasting = path.dynamics.gain * (path.dynamics.integrating == integrating)
            return np.append(path.dynamics.step_response(length)[times], lasting)

        values, gradients = np.zeros(len(times) + 1), np.zeros((len(times) + 1, len(model.parameters)))
        for path in paths:
            values += (own := summary(path))
            gradients[:, model.places(path)] = (
                np.transpose([summary(each) for each in path.nudged]) - own[:, None]
            ) / NUDGE
        errors = model.standard_errors(gradients) + 1e-12
        gain, error = values[-1], errors[-1]
        if reason := self._doubt(source, gain, error, abs(values / errors).max(), gradients[-1], integrating):
            if abs(gain) + Z * error < self._negligible and not integrating and not model.data.is_automatic(source):
                return self._no_effect(source, gain, error, max(abs(curve).max(), error))
            return self._not_identified(source, reason, max(abs(curve).max(), min(error, 1)))

        shape = (np.diff(curve, prepend=0) if integrating else curve) / gain
        first = min(paths, key=lambda path: path.dynamics.dead_time).dynamics
        begun = np.argmax(abs(shape) > SETTINGS.begun) if first.inertia or len(paths) > 1 else 0
        # The error of a gain is mostly that of a time constant, which is a factor.
        low, high = sorted(gain * np.exp(np.array([-Z, Z]) * error / abs(gain)))
        knots = [*zip(times.tolist(), errors[:-1], strict=True), (LONGEST, errors[-2] + integrating * error * LONGEST)]
        response = Response(
            *self._names(source),
            IDENTIFIED,
            *(units * np.array([gain, low, high])).tolist(),
            dead_time=float(max(first.dead_time, begun)),
            settling=float(np.flatnonzero(np.append(True, abs(shape - 1) > SETTINGS.settled))[-1]),
            integrating=integrating,
            inverse=bool(shape.min() < -SETTINGS.settled),
            paths=[replace(path.dynamics, gain=units * path.dynamics.gain) for path in paths],
            errors=[(step, float(units * each)) for step, each in knots],
        )
        return self._scheduled(response, paths[0])

    def _doubt(
        self, source: int, gain: float, error: float, clearest: float, gradient: Table, integrating: bool
    ) -> str:
        if clearest < SETTINGS.clear or abs(gain) < SETTINGS.bounded * error:
            if companions := self._companions[source]:
                return f"it moves together with {self.model.data.plant.sensors[companions[0]]}"
            return (
                "its effect is lost in the noise" if clearest < SETTINGS.clear else "where its effect ends is unclear"
            )
        return "" if integrating or self._survives_a_tail(source, gain, gradient) else "a slower effect may reverse it"

    def _survives_a_tail(self, source: int, gain: float, gradient: Table) -> bool:
        """The quick part of an inverse response can be clear where the slow part is not."""
        model, last = self.model, max(paths_of(self.model, source), key=_duration)
        lags = [times * (last.dynamics.time_constant + 1) for times in SETTINGS.tails]
        tails = [Term(model.data, source, TransferFunction(1, last.dynamics.dead_time, lag)) for lag in lags]
        predictions = model.predictions(tails)
        weights, scores = model.scores(predictions)
        # How far the present gain would yield to each unit of the tail's.
        yields = (
            (predictions * model.weights) @ model.jacobian.T / model.variance @ model.covariance[:, : len(gradient)]
        )
        net = 1 - yields @ gradient
        return bool(((gain + net * weights) * np.sign(gain) > abs(net * weights) / np.sqrt(scores + 1e-30) / 2).all())

    def _scheduled(self, response: Response, path: Term) -> Response:
        if not (schedule := path.schedule):
            return response
        data, factors = path.data, 1 + np.array([schedule.below, 0, schedule.above])
        name = data.plant.sensors[schedule.sensor]
        if factors.min() <= 0:
            reason = (
                f"its effect fades or changes sign with {'its setting' if schedule.sensor == path.source else name}"
            )
            return self._not_identified(path.source, reason, abs(path.dynamics.gain) * abs(factors).max())
        readings = data.scaler.centre[schedule.sensor] + data.scaler.spread[schedule.sensor] * data.usual(
            schedule.sensor
        )
        gains = (response.gain * factors).tolist()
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
        gains, scores = model.scores(model.predictions([Term(data, source, dynamics) for source in sources]))
        found = {}
        for source, gain, error in zip(sources, gains, abs(gains) / np.sqrt(scores + 1e-300), strict=True):
            if abs(gain) + Z * error < self._negligible and abs(gain) < SETTINGS.clear * error:
                found[source] = self._no_effect(source, gain, error, error)
                continue
            others = [each for each, companions in self._companions.items() if source in companions]
            reason = f"it moves together with {data.plant.sensors[others[0]]}" if others else ""
            found[source] = self._not_identified(
                source, reason or "its effect is lost in the noise", min(np.hypot(gain, error), 1)
            )
        return found

    @cached_property
    def _negligible(self) -> float:
        """In standard units. A target that wanders far has a wide range, so its change over 100 rows counts if less."""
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


def _duration(path: Term) -> float:
    dynamics = path.dynamics
    return dynamics.dead_time + 6 * dynamics.time_constant * max(1, 2 * dynamics.inertia)
