"""Identifying the process model from history in which an operator or a controller may have steered the plant."""

from dataclasses import dataclass, replace

import numpy as np

from stgraph.data.recording import Recording
from stgraph.data.stoppages import find_stops
from stgraph.identification.assessment import Assessment
from stgraph.identification.between_runs import between_runs
from stgraph.identification.box_jenkins import BoxJenkins
from stgraph.identification.disturbances import Exogeneity
from stgraph.identification.estimation_data import SETTINGS as ESTIMATION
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
    quick: float = 1.5  # steps of dead time
    covariate: float = 3.0  # χ² for each regressor, from which another sensor's past joins a noise model


SETTINGS = IdentificationSettings()
BETWEEN_RUNS = "it moved only between runs"


def identify(recording: Recording) -> ProcessModel:
    return Identification(recording).process_model()


class Identification:
    def __init__(self, recording: Recording) -> None:
        # Everything falls together in a stop, which would pass for gains, so undeclared stops are left out too.
        self.recording = stops.left_out(recording) if (stops := find_stops(recording)) else recording
        self.data = data = EstimationData.of(self.recording)
        self.plant, self.names = data.plant, data.plant.sensors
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
        recipes = [name for name, reason in self.unusable.items() if reason == BETWEEN_RUNS]
        by_run = {(each.source, each.target): each for each in between_runs(self.recording, recipes)}
        # 3. Model each target, and judge what that shows of each source.
        with progress("gains", len(plant.targets)) as update:
            for done, target in enumerate(plant.targets):
                models[target] = model = self._model(plant.position[target], self.inputs)
                found = {each.source: each for each in self._responses(model)} if model else {}
                for control in plant.controls:
                    reason = self.unusable.get(control, f"{target} was measured too seldom, or never changed")
                    unknown = Response(control, target, NOT_IDENTIFIED, reason=reason)
                    responses.append(found.pop(control, by_run.get((control, target), unknown)))
                disturbances += [each for each in found.values() if each.status == IDENTIFIED]
                update(done + 1)
        responses = self._without_unknown_loops(responses)

        # 4. Design the step tests that would tell the rest.
        untested = dict.fromkeys(each.source for each in responses if each.status == NOT_IDENTIFIED)
        feedback = self._feedback()
        tests = {
            name: design_step_test(self.data, name, responses, models, any(each.control == name for each in feedback))
            for name in untested
            if name not in plant.derived
        }
        return ProcessModel(plant, responses, disturbances, feedback, tests)

    def _unusable(self, control: str) -> str:
        if formula := self.plant.derived.get(control):
            return f"it is computed from {', '.join(formula.inputs)}"
        place = self.plant.position[control]
        rows = np.flatnonzero(self.data.moves[place])
        # A step that falls inside a row shows in two. A single one may have coincided with anything.
        if len(rows) and np.ptp(rows) >= 2:
            return ""
        if place in self.data.in_step:
            return self._together(self.data.in_step[place])
        if len(rows):
            return "it moved only once"
        return BETWEEN_RUNS if self.data.scaler.spread[place] else "it never moved"

    def _together(self, other: int) -> str:
        return f"it moves together with {self.names[other]}"

    def _blank_model(self, sensor: int) -> BoxJenkins | None:
        output = self.data.output(sensor)
        if len(output.rows) < SETTINGS.least_measurements or not output.changes.any():
            return None
        reactions = {control: law.reactions for control, law in self.laws.items()}
        return BoxJenkins(self.data, output, reactions=reactions, covariates=(self.data.daily_cycle[:, output.rows],))

    def _first_model(self, sensor: int) -> BoxJenkins | None:
        """With no effect within a row of the controls that follow it."""
        if not (model := self._blank_model(sensor)):
            return None
        search = self._search(sensor, self.inputs)
        if self.names[sensor] not in self.plant.targets:
            search = replace(search, sources=self.inputs)
        delayed = {control for control, law in self.laws.items() if sensor in law.sensors}
        model = search.first_order(replace(model, delayed=delayed))
        # A first-order term may have caught only the quick part of an inverse response.
        return search.refined(model) if any(law.sensors[0] == sensor for law in self.laws.values()) else model

    def _model(self, target: int, controls: list[int]) -> BoxJenkins | None:
        if not (model := self._blank_model(target)):
            return None
        search, first = self._search(target, controls), self.of_followed.get(target)
        model = replace(model, delayed={control for control, law in self.laws.items() if law.hides_same_row})
        if first and controls == self.inputs:
            model = self._with_feedthrough(model.with_terms([replace(term, schedule=None) for term in first.terms]))
        return search.refined(self._with_covariates(search.first_order(model)))

    def _with_feedthrough(self, model: BoxJenkins) -> BoxJenkins:
        """Lets a quick response begin in the row of the move, where setpoint changes or free moves can show that."""
        for place, term in enumerate(model.terms):
            law = self.laws.get(term.source)
            if law and not law.hides_same_row and term.dynamics.dead_time < SETTINGS.quick:
                if any(law.answering):
                    # A quick controller's own moves tell more of the disturbance than its reading does.
                    news = np.vstack([law.expected, autoregressive_basis(len(self.data)).past(law.reactions)])
                    model = model.with_covariates(news[:, model.output.rows])
                sooner = [*model.terms[:place], term.changed(dead_time=0.3), *model.terms[place + 1 :]]
                model = min(model.fitted(), model.with_terms(sooner).fitted(), key=lambda each: each.cost)
        return model

    def _search(self, sensor: int, controls: list[int]) -> StructureSearch:
        return StructureSearch(
            self.matched_filter,
            controls + self.exogeneity.for_target(sensor),
            {*self.laws, *self.followed, *controls * (len(controls) <= SETTINGS.few_controls)},
            [control for control, law in self.laws.items() if law.regulates(sensor)],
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
        responses |= self._with_same_row(model, responses)
        objections = self._confounded(model, responses) | self._under_feedback(model, responses)
        objections |= {
            n: self._together(other) for n, other in self.data.collinear.items() if {n, other} <= {*self.inputs}
        }
        responses |= {source: responses[source].withdrawn(reason) for source, reason in objections.items()}
        if setpoints := [each for each in self.controls if each not in self.inputs]:
            # A setpoint's response is that of the closed loop.
            controls = [n for n in self.controls if n not in self.laws or self.laws[n].setpoint not in setpoints]
            responses |= Assessment(self._model(target, controls) or model, controls).responses(setpoints)
        return list(responses.values())

    def _with_same_row(self, model: BoxJenkins, responses: dict[int, Response]) -> dict[int, Response]:
        """A quick response may begin in the row of the move, where feedback hides it. The interval allows for that."""
        widened = {}
        for control in model.delayed:
            response = responses.get(control)
            if not response or response.status != IDENTIFIED or response.dead_time >= SETTINGS.quick:
                continue
            same_row = model.reactions[control][model.output.rows] @ (model.weights * model.errors)
            if same_row * response.gain > 0:
                reactions = {each: moves for each, moves in model.reactions.items() if each != control}
                terms = [term.changed(dead_time=0.5) if term.source == control else term for term in model.terms]
                free = replace(model.with_terms(terms), reactions=reactions, delayed={*model.delayed} - {control})
                other = Assessment(free.fitted(), []).responses([control])[control]
                if other.status == IDENTIFIED and other.gain * response.gain > 0:
                    widened[control] = replace(
                        response, low=min(response.low, other.low), high=max(response.high, other.high)
                    )
        return widened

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
            if law.found and (not law.excited or (law.holds(target) and control in objections)):
                # The loop makes up for whatever else moves its sensor, by moves whose worth is unknown.
                others = self.exogeneity.leading(control, [source for source in responses if source != control])
                objections = dict.fromkeys(others, f"{self.names[control]} makes up for it") | objections
        for source, response in responses.items():
            at_once = any(path.dead_time < 1 for path in response.paths)
            if at_once and response.inverse and self.data.is_automatic(source):
                objections[source] = f"within a row it may be answering {self.names[target]}"
        return objections

    def _without_unknown_loops(self, responses: list[Response]) -> list[Response]:
        """A controller's moves carry its own target's disturbance, and only a known gain there can take that out."""
        position = self.plant.position
        unknown = {
            each.source: each.target
            for each in responses
            if each.status == NOT_IDENTIFIED and (law := self.laws.get(position[each.source]))
            if law.holds(position[each.target])
        }
        return [
            each.withdrawn(f"it answers {unknown[each.source]}, on which its effect is not identified")
            if each.source in unknown and each.status != NOT_IDENTIFIED
            else each
            for each in responses
        ]

    def _confounded(self, model: BoxJenkins, responses: dict[int, Response]) -> dict[int, str]:
        """A sensor that moves with a control may carry its effect, or be a disturbance that it is set to offset."""
        objections, target = {}, model.output.sensor
        for sensor in self.exogeneity.companions(target):
            controls = [each for each, either in self.exogeneity.movers(sensor).items() if either and each in responses]
            both, name = [sensor, *controls], self.names[sensor]
            trial = StructureSearch(self.matched_filter, both, both).first_order(model)
            others = Assessment(trial, []).responses(controls) if sensor in sources_of(trial) else {}
            for control in controls:
                direct = others.get(control)
                differs = direct and direct.status == IDENTIFIED and not direct.overlaps(responses[control])
                if differs or self.data.own_share(control, [sensor]) < ESTIMATION.collinear:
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
