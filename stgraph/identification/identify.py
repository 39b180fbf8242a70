"""Identifying the process model from history in which an operator or a controller may have steered the plant."""

from dataclasses import dataclass, replace

import numpy as np

from stgraph.data.recording import Recording
from stgraph.identification.assessment import Assessment
from stgraph.identification.box_jenkins import BoxJenkins
from stgraph.identification.disturbances import Exogeneity
from stgraph.identification.estimation_data import EstimationData
from stgraph.identification.feedback import ControlLaw, control_laws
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
    least_moves: int = 2  # a single one may have coincided with anything
    same_row: float = 2.5  # the z-score that shows a control and a reading to be linked within a row
    covariate: float = 3.0  # χ² for each regressor, from which another sensor's past joins a noise model
    regulated: float = 0.9  # if a control law explains more of the moves, too few are left to learn from


SETTINGS = IdentificationSettings()


def identify(recording: Recording) -> ProcessModel:
    return Identification(EstimationData.of(recording)).process_model()


class Identification:
    def __init__(self, data: EstimationData) -> None:
        self.data, self.plant = data, data.plant
        self.unusable = {name: reason for name in self.plant.controls if (reason := self._unusable(name))}
        self.controls = self.plant.indices([name for name in self.plant.controls if name not in self.unusable])
        self.laws = control_laws(data, self.controls)
        self.setpoints = {each: law.setpoint for each, law in self.laws.items() if law.setpoint is not None}
        self.matched_filter = MatchedFilter(data)
        self.exogeneity = Exogeneity(self.matched_filter, self.controls, list(self.setpoints.values()))
        # A setpoint acts only through its loop's output.
        self.inputs = [control for control in self.controls if control not in self.setpoints.values()]
        # Until shown otherwise, whatever the past did not predict of a move may answer the row that it is in.
        self.same_row = {control: list(law.innovations) for control, law in self.laws.items()}
        self.within_step: set[int] = set()
        self.excited: set[int] = set()

    def process_model(self) -> ProcessModel:
        plant, followed = self.plant, self._fit_followed_sensors()
        responses: list[Response] = []
        disturbances: list[Response] = []
        models = {}
        with progress("gains", len(plant.targets)) as update:
            for done, target in enumerate(plant.indices(plant.targets)):
                found, models[target] = self._responses(target, followed)
                responses += [found.pop(control) for control in plant.indices(plant.controls)]
                disturbances += [each for each in found.values() if each.status == IDENTIFIED]
                update(done + 1)
        tests = {
            name: design_step_test(self.data, name, responses, models, plant.position[name] in self.laws)
            for name in dict.fromkeys(each.source for each in responses if each.status == NOT_IDENTIFIED)
            if name not in plant.derived
        }
        return ProcessModel(plant, responses, disturbances, self._feedback(), tests)

    def _unusable(self, control: str) -> str:
        if formula := self.plant.derived.get(control):
            return f"it is computed from {', '.join(formula.inputs)}"
        moved = self.data.moves[self.plant.position[control]] != 0
        if not moved.any():
            return "it never moved"
        # A step that falls inside a row shows in two.
        once = moved.sum() <= 2 and np.count_nonzero(moved[1:] > moved[:-1]) < SETTINGS.least_moves
        return "it moved only once" if once else ""

    def _fit_followed_sensors(self) -> dict[int, BoxJenkins]:
        """Those that the controls follow come first, since their models show what happens within a row."""
        sensors = dict.fromkeys(each.sensor for law in self.laws.values() for each in law.reactions)
        models = {sensor: model for sensor in sensors if (model := self._fit(sensor, self.inputs))}
        for law in self.laws.values():
            if model := models.get(law.reactions[0].sensor):
                self._judge_same_row(law, model)
        return models

    def _judge_same_row(self, law: ControlLaw, model: BoxJenkins) -> None:
        """Within a row, a plant takes the reading the way of its gain, and negative feedback does the opposite."""
        control, reaction = law.control, law.reactions[0]
        gain = sum(path.dynamics.gain for path in paths_of(model, control))
        way = np.sign(-reaction.score if reaction.law or not gain else gain)
        errors = model.errors
        kept = []
        for size, news in enumerate(law.innovations):
            sampled = news[model.output.rows] * model.weights
            score = way * (sampled @ errors) / np.sqrt(np.square(sampled * errors).sum() + 1e-300)
            if score < -SETTINGS.same_row:
                self.within_step.add(control)
            if score < -SETTINGS.same_row or (reaction.law and not size and score < SETTINGS.same_row):
                kept.append(news)
            elif size and np.count_nonzero(news) >= SETTINGS.least_moves:
                self.excited.add(control)
        self.same_row[control] = kept
        if reaction.law < SETTINGS.regulated or (law.setpoint is not None and self.data.moves[law.setpoint].any()):
            self.excited.add(control)

    def _fit(
        self, sensor: int, controls: list[int], start: BoxJenkins | None = None, also: int | None = None
    ) -> BoxJenkins | None:
        output = start.output if start else self.data.output(sensor)
        if len(output.rows) < SETTINGS.least_measurements or not output.changes.any():
            return None
        reactions = {control: sum(news, np.zeros(len(self.data))) for control, news in self.same_row.items()}
        followed = {each.sensor for law in self.laws.values() for each in law.reactions}
        search = StructureSearch(
            self.matched_filter,
            controls + self.exogeneity.for_target(sensor),
            {*self.laws, *followed, also} if len(controls) > 8 else {*controls, *followed, also},
            lambda source: source in controls or source == also or self.exogeneity.holds(source, sensor),
        )
        return search(replace(start or BoxJenkins(self.data, output), reactions=reactions))

    def _responses(self, target: int, followed: dict[int, BoxJenkins]) -> tuple[dict[int, Response], BoxJenkins | None]:
        plant, name = self.plant, self.plant.sensors[target]
        found = {plant.position[c]: Response(c, name, NOT_IDENTIFIED, reason=why) for c, why in self.unusable.items()}
        if not (model := self._fit(target, self.inputs, followed.get(target))):
            reason = f"{name} was measured too seldom, or never changed"
            return found | {
                c: Response(plant.sensors[c], name, NOT_IDENTIFIED, reason=reason) for c in self.controls
            }, None
        if (informed := self._with_covariates(model, followed)) is not model:
            model = self._fit(target, self.inputs, informed) or model
        exogenous = [
            each
            for each in followed
            if each in self.exogeneity.for_target(target) and self.exogeneity.holds(each, target)
        ]
        assessment = Assessment(model, self.inputs + exogenous)
        for source, response in assessment.responses(list(dict.fromkeys(self.inputs + sources_of(model)))).items():
            reason = self._objection(source, response, assessment.model)
            found[source] = _withdrawn(response, reason) if reason else response
        if steered := [each for each in self.controls if each not in self.inputs]:
            closed = [each for each in self.controls if self.setpoints.get(each) not in steered]
            found |= Assessment(self._fit(target, closed) or model, closed).responses(steered)
        return found, model

    def _with_covariates(self, model: BoxJenkins, followed: dict[int, BoxJenkins]) -> BoxJenkins:
        """A control that follows another sensor carries news of that sensor's disturbance, which this one may share."""
        data, rows = self.data, model.output.rows
        for sensor, other in followed.items():
            if sensor == model.output.sensor or sensor in sources_of(model):
                continue
            changes = np.zeros(len(data))
            changes[other.output.rows] = other.disturbance
            past = autoregressive_basis(len(data)).past(changes)[:, rows]
            trial = replace(model, covariates=(*model.covariates, past), start_weights=model.weights)
            if 10 * len(past) < len(rows) and (trial := trial.fitted()).cost < model.cost - SETTINGS.covariate * len(
                past
            ):
                model = trial
        return model

    def _objection(self, source: int, response: Response, model: BoxJenkins) -> str:
        """What speaks against a verdict on a control under feedback."""
        if response.status == NOT_IDENTIFIED and source not in self.laws:
            return ""
        if not (law := self.laws.get(source)):
            return ""
        reaction, name = law.reactions[0], self.plant.sensors[law.reactions[0].sensor]
        regulates = reaction.sensor == model.output.sensor
        if source not in self.excited and reaction.law:
            return f"it only answered {name}, and nothing else moved it"
        if regulates and law.found and response.status == NO_EFFECT:
            return f"it only answered {name}, which hides its effect"
        if regulates and response.gain * reaction.score > 0 and (reaction.law or source not in self.within_step):
            return f"its effect cannot be told from its answer to {name}"
        return ""

    def _feedback(self) -> list[Feedback]:
        names = self.plant.sensors
        return [
            Feedback(
                names[control],
                names[each.sensor],
                each.declared,
                control in self.within_step and not place,
                "" if law.setpoint is None or place else names[law.setpoint],
            )
            for control, law in self.laws.items()
            for place, each in enumerate(law.reactions[:1])
            if law.found
        ]


def _withdrawn(response: Response, reason: str) -> Response:
    size = max([abs(np.nan_to_num(response.gain)), *(error for _, error in response.errors[:1])])
    return Response(response.source, response.target, NOT_IDENTIFIED, reason=reason, errors=[(0, size)])
