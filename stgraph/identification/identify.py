"""Identifying the process model from history in which an operator or a controller may have steered the plant."""

from dataclasses import dataclass, replace

import numpy as np

from stgraph.data.recording import Recording
from stgraph.identification.assessment import Assessment
from stgraph.identification.box_jenkins import BoxJenkins
from stgraph.identification.disturbances import Exogeneity
from stgraph.identification.estimation_data import EstimationData
from stgraph.identification.feedback import control_laws
from stgraph.identification.matched_filter import MatchedFilter
from stgraph.identification.noise_model import autoregressive_basis
from stgraph.identification.process_model import Feedback, ProcessModel
from stgraph.identification.response import IDENTIFIED, NO_EFFECT, NOT_IDENTIFIED, Response
from stgraph.identification.step_test import design_step_test
from stgraph.identification.structure import StructureSearch, paths_of, sources_of
from stgraph.progress import progress


@dataclass(frozen=True)
class IdentificationSettings:
    least_measurements: int = 30
    few_controls: int = 8  # each of so few is tested exactly for every target
    covariate: float = 3.0  # χ² for each regressor, from which another sensor's past joins a noise model


SETTINGS = IdentificationSettings()


def identify(recording: Recording) -> ProcessModel:
    return Identification(EstimationData.of(recording)).process_model()


class Identification:
    def __init__(self, data: EstimationData) -> None:
        self.data, self.plant, self.names = data, data.plant, data.plant.sensors
        self.unusable = {name: reason for name in self.plant.controls if (reason := self._unusable(name))}
        self.controls = self.plant.indices([name for name in self.plant.controls if name not in self.unusable])

        # 1. Find the feedback. A setpoint acts only through its loop's output, so it is no input beside that.
        self.laws = control_laws(data, self.controls)
        self.followed = list(dict.fromkeys(sensor for law in self.laws.values() for sensor in law.sensors))
        setpoints = [law.setpoint for law in self.laws.values() if law.setpoint is not None]
        self.inputs = [control for control in self.controls if control not in setpoints]
        self.matched_filter = MatchedFilter(data)
        self.exogeneity = Exogeneity(self.matched_filter, self.controls, setpoints)

        # 2. Model the sensors that are followed, which shows whether the feedback is quicker than a step.
        self.of_followed = {sensor: model for sensor in self.followed if (model := self._first_model(sensor))}
        self.laws = {control: law.judged(self.of_followed) for control, law in self.laws.items()}

    def process_model(self) -> ProcessModel:
        plant, responses, disturbances, models = self.plant, list[Response](), list[Response](), {}
        # 3. Model each target, and judge what that shows of each source.
        with progress("gains", len(plant.targets)) as update:
            for done, target in enumerate(plant.targets):
                models[target] = model = self._model(plant.position[target], self.inputs)
                found = {each.source: each for each in self._responses(model)} if model else {}
                for control in plant.controls:
                    reason = self.unusable.get(control, f"{target} was measured too seldom, or never changed")
                    responses.append(found.pop(control, Response(control, target, NOT_IDENTIFIED, reason=reason)))
                disturbances += [each for each in found.values() if each.status == IDENTIFIED]
                update(done + 1)

        # 4. Design the step tests that would tell the rest.
        unknown = dict.fromkeys(each.source for each in responses if each.status == NOT_IDENTIFIED)
        feedback = self._feedback()
        tests = {
            name: design_step_test(self.data, name, responses, models, any(each.control == name for each in feedback))
            for name in unknown
            if name not in plant.derived
        }
        return ProcessModel(plant, responses, disturbances, feedback, tests)

    def _unusable(self, control: str) -> str:
        if formula := self.plant.derived.get(control):
            return f"it is computed from {', '.join(formula.inputs)}"
        rows = np.flatnonzero(self.data.moves[self.plant.position[control]])
        if not len(rows):
            return "it never moved"
        # A step that falls inside a row shows in two. A single one may have coincided with anything.
        return "it moved only once" if np.ptp(rows) < 2 else ""

    def _blank_model(self, sensor: int) -> BoxJenkins | None:
        output = self.data.output(sensor)
        if len(output.rows) < SETTINGS.least_measurements or not output.changes.any():
            return None
        return BoxJenkins(self.data, output, reactions={control: law.reactions for control, law in self.laws.items()})

    def _first_model(self, sensor: int) -> BoxJenkins | None:
        """With no effect within a row of the controls that follow it, and no more detail than a target needs."""
        if not (model := self._blank_model(sensor)):
            return None
        search = self._search(sensor, self.inputs)
        if self.names[sensor] not in self.plant.targets:
            search = replace(search, sources=self.inputs, refined=False)
        return search(replace(model, delayed={control for control, law in self.laws.items() if sensor in law.sensors}))

    def _model(self, target: int, controls: list[int]) -> BoxJenkins | None:
        if not (model := self._blank_model(target)):
            return None
        search, first = self._search(target, controls), self.of_followed.get(target)
        model = replace(model, delayed={control for control, law in self.laws.items() if law.hides_same_row})
        model = search(model.with_terms(first.terms) if first and controls == self.inputs else model)
        informed = self._with_covariates(model)
        return search.scheduled(model if informed is model else search(informed))

    def _search(self, sensor: int, controls: list[int]) -> StructureSearch:
        return StructureSearch(
            self.matched_filter,
            controls + self.exogeneity.for_target(sensor),
            {*self.laws, *self.followed, *controls * (len(controls) <= SETTINGS.few_controls)},
            lambda source: source in controls or self.exogeneity.is_disturbance(source, sensor),
        )

    def _with_covariates(self, model: BoxJenkins) -> BoxJenkins:
        """A control that follows another sensor carries news of that sensor's disturbance, which this one may share."""
        data, rows, target, informed = self.data, model.output.rows, model.output.sensor, model
        for sensor in dict.fromkeys(
            each for law in map(self.laws.get, sources_of(model)) if law for each in law.sensors
        ):
            other = self.of_followed.get(sensor)
            if other and sensor != target and not self.exogeneity.is_disturbance(sensor, target):
                changes = np.bincount(other.output.rows, other.disturbance, len(data))
                past = autoregressive_basis(len(data)).past(changes)[:, rows]
                if 10 * len(past) < len(rows) and informed.joint_score(past) > SETTINGS.covariate * len(past):
                    informed = informed.with_covariates(past)
        return informed

    def _responses(self, model: BoxJenkins) -> list[Response]:
        target = model.output.sensor
        feedforward = [each for each in self.followed if self.exogeneity.is_disturbance(each, target)]
        assessment = Assessment(model, self.inputs + feedforward)
        responses = assessment.responses(list(dict.fromkeys(self.inputs + sources_of(model))))
        objections = self._confounded(model, responses) | self._under_feedback(model, responses)
        responses |= {source: responses[source].withdrawn(reason) for source, reason in objections.items()}
        if setpoints := [each for each in self.controls if each not in self.inputs]:
            # A setpoint's response is that of the closed loop.
            controls = [n for n in self.controls if n not in self.laws or self.laws[n].setpoint not in setpoints]
            responses |= Assessment(self._model(target, controls) or model, controls).responses(setpoints)
        return list(responses.values())

    def _under_feedback(self, model: BoxJenkins, responses: dict[int, Response]) -> dict[int, str]:
        """Why each verdict that feedback may have falsified cannot stand."""
        objections, target = dict[int, str](), model.output.sensor
        for control, law in self.laws.items():
            if not (response := responses.get(control)):
                continue
            regulates, name = law.found and law.sensors[0] == target, self.names[law.sensors[0]]
            if law.found and not law.excited:
                objections[control] = f"it only answered {name}, and nothing else moved it"
            elif regulates and response.status == NO_EFFECT:
                objections[control] = f"it answers {name}, which hides its effect"
            elif regulates and response.gain * law.actions[target] > 0 and (law.pid.action or not law.within_step):
                objections[control] = f"its effect cannot be told from its answer to {name}"
            elif response.status == NOT_IDENTIFIED:
                objections[control] = response.reason
            if regulates and law.pid.action and control in objections:
                # The loop makes up for every other source too, by moves whose worth is unknown.
                others = (source for source in responses if source != control)
                objections = dict.fromkeys(others, f"{self.names[control]} makes up for it") | objections
        for source, response in responses.items():
            at_once = any(path.dead_time < 1 for path in response.paths)
            if at_once and response.inverse and self.data.is_automatic(source):
                objections[source] = f"within a row it may be answering {self.names[target]}"
        return objections

    def _confounded(self, model: BoxJenkins, responses: dict[int, Response]) -> dict[int, str]:
        """A sensor that moves with a control may carry its effect, or be a disturbance that it is set to offset."""
        objections, target = {}, model.output.sensor
        for sensor in self.exogeneity.companions(target):
            controls = [each for each in self.exogeneity.movers(sensor) if each in responses]
            both = replace(self._search(target, [sensor, *controls]), sources=[sensor, *controls], refined=False)
            if sensor not in sources_of(trial := both(model)):
                continue
            for control, other in Assessment(trial, []).responses(controls).items():
                response = responses[control]
                if paths_of(trial, control) and other.status == IDENTIFIED and not response.overlaps(other):
                    name = self.names[sensor]
                    objections[control] = f"it moves with {name}; declare an edge between them, or {name} `external`"
        return objections

    def _feedback(self) -> list[Feedback]:
        names = self.names
        return [
            Feedback(
                names[control],
                names[law.sensors[0]],
                law.declared,
                law.within_step,
                "" if law.setpoint is None else names[law.setpoint],
            )
            for control, law in self.laws.items()
            if law.found
        ]
