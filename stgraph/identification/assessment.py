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
    steady: float = 2.0  # and the same with its changes from time to time
    model_error: float = 0.005  # of a gain, however clear the data: no plant has just these dynamics
    tails: tuple[float, ...] = (3, 10)  # slower lags, as multiples of its own, that might yet reverse it
    seen: float = 0.05  # of a run: the slowest of them of which the data can say anything
    reversed: float = 0.25  # if one would leave less of the gain
    hint: float = 2.5  # and has this χ²
    negligible: float = 0.12  # of the target's usual range, for a move across the source's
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
        errors, varying = model.standard_errors(gradients)
        clear = abs(values / (errors + 1e-12)).max() > SETTINGS.clear
        # A move is made at one time, so the interval covers the gain's changes with time as well.
        bounded, errors = (
            abs(values[-1]) > SETTINGS.bounded * errors[-1],
            np.linalg.norm([errors, varying, SETTINGS.model_error * values], axis=0),
        )
        gain, error, size = values[-1], errors[-1], abs(curve).max()
        knots = [*zip(times.tolist(), errors[:-1], strict=True), (LONGEST, errors[-2] + integrating * error * LONGEST)]
        response = Response(
            *self._names(source),
            NOT_IDENTIFIED,
            paths=[replace(path.dynamics, gain=units * path.dynamics.gain) for path in paths],
            errors=[(step, float(units * each)) for step, each in knots],
        )
        if not (clear and bounded):
            if size + Z * error < self._negligible and not integrating:
                return self._no_effect(source, gain, error, max(size, error))
            if companions := self._companions[source]:
                return response.withdrawn(f"it moves together with {model.data.plant.sensors[companions[0]]}")
            if not clear:
                return response.withdrawn("its effect is lost in the noise")
            return replace(response, reason="where its effect ends is unclear")
        if abs(gain) < SETTINGS.steady * error:
            return response.withdrawn("its effect differs from one time to another")
        if not integrating and self._may_reverse(source, gain, gradients[-1]):
            return replace(response, reason="a slower effect may reverse it")

        shape = (np.diff(curve, prepend=0) if integrating else curve) / gain
        first = min(paths, key=lambda path: path.dynamics.dead_time).dynamics
        begun = np.argmax(abs(shape) > SETTINGS.begun) if first.inertia or len(paths) > 1 else 0
        # The error of a gain is mostly that of a time constant, which is a factor.
        low, high = sorted((units * gain * np.exp(np.array([-Z, Z]) * error / abs(gain))).tolist())
        response = replace(
            response,
            status=IDENTIFIED,
            gain=float(units * gain),
            low=low,
            high=high,
            dead_time=float(max(first.dead_time, begun)),
            settling=float(np.flatnonzero(np.append(True, abs(shape - 1) > SETTINGS.settled))[-1]),
            integrating=integrating,
            inverse=bool(shape.min() < -SETTINGS.settled),
        )
        return self._scheduled(response, paths[0])

    def _may_reverse(self, source: int, gain: float, gradient: Table) -> bool:
        """The quick part of an inverse response can be clear where the slow part is not."""
        model, last = self.model, max(paths_of(self.model, source), key=_duration).dynamics
        lags = [times * (last.time_constant + 1) for times in SETTINGS.tails]
        lags = [lag for lag in lags if lag < SETTINGS.seen * model.data.run_length]
        if not lags:
            return False
        tails = model.predictions([Term(model.data, source, TransferFunction(1, last.dead_time, lag)) for lag in lags])
        weights, scores = model.scores(tails)
        change = weights * (1 - model.displaced(tails)[:, : len(gradient)] @ gradient) / gain
        hinted = (1 + change < SETTINGS.reversed) & (scores > SETTINGS.hint)
        unknown = change**2 > scores  # its standard error exceeds the gain
        return bool((hinted | unknown).any())

    def _scheduled(self, response: Response, path: Term) -> Response:
        if not (schedule := path.schedule):
            return response
        data, factors = path.data, 1 + np.array([schedule.below, 0, schedule.above])
        name = data.plant.sensors[schedule.sensor]
        if factors.min() <= 0:
            reason = (
                f"its effect fades or changes sign with {'its setting' if schedule.sensor == path.source else name}"
            )
            return response.withdrawn(reason)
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
        new = model.unexplained(model.predictions([Term(data, source, dynamics) for source in sources]))
        found = {}
        for source, regressor in zip(sources, new, strict=True):
            gain, error = model.estimate(regressor)
            if abs(gain) + Z * error < self._negligible and abs(gain) < SETTINGS.bounded * error:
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
