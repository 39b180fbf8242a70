"""Fitting each sensor's Box-Jenkins model so that the feedback in the plant cannot bias it."""

from dataclasses import dataclass, replace

import numpy as np

from stgraph.identification.box_jenkins import BoxJenkins
from stgraph.identification.disturbances import Exogeneity
from stgraph.identification.estimation_data import EstimationData
from stgraph.identification.feedback import control_laws
from stgraph.identification.matched_filter import MatchedFilter
from stgraph.identification.noise_model import autoregressive_basis
from stgraph.identification.structure import StructureSearch, sources_of


@dataclass(frozen=True)
class ClosedLoopSettings:
    least_measurements: int = 30
    few_controls: int = 8  # each of so few is tested exactly for every sensor
    quick: float = 1.5  # steps; a response with less dead time may begin in the row of the move
    covariate: float = 3.0  # χ² for each regressor, from which another sensor's past joins a noise model
    rows_each: int = 10  # measurements for each such regressor


SETTINGS = ClosedLoopSettings()


class ClosedLoop:
    """Finds the feedback, and models the sensors that are followed, which shows whether it is quicker than a step."""

    def __init__(self, data: EstimationData, controls: list[int]) -> None:
        self.data, self.laws = data, control_laws(data, controls)
        self.followed = list(dict.fromkeys(sensor for law in self.laws.values() for sensor in law.sensors))
        setpoints = [law.setpoint for law in self.laws.values() if law.setpoint is not None]
        # A setpoint acts only through its loop's output, so it is no input beside that.
        self.inputs = [control for control in controls if control not in setpoints]
        self.setpoints = [control for control in controls if control in setpoints]
        self.matched_filter = MatchedFilter(data)
        self.exogeneity = Exogeneity(self.matched_filter, controls, setpoints)
        self.informed: set[int] = set()  # the targets whose noise models read other sensors
        self.of_followed = {sensor: model for sensor in self.followed if (model := self._first_model(sensor))}
        self.laws = {control: law.judged(self.of_followed) for control, law in self.laws.items()}

    def model(self, target: int, by_setpoints: bool = False) -> BoxJenkins | None:
        """None if it has too few measurements. `by_setpoints`, those stand in for their loops' outputs."""
        if not (model := self._blank_model(target)):
            return None
        model = replace(model, delayed={control for control in model.reactions if self.laws[control].hides_same_row})
        controls = self.inputs
        if by_setpoints:
            outputs = [control for control, law in self.laws.items() if law.setpoint in self.setpoints]
            controls = [control for control in controls if control not in outputs] + self.setpoints
        elif first := self.of_followed.get(target):
            model = self._with_feedthrough(model.with_terms([replace(term, schedule=None) for term in first.terms]))
        search = self._search(target, controls)
        return search.refined(self._with_covariates(search.first_order(model)))

    def _blank_model(self, sensor: int) -> BoxJenkins | None:
        output = self.data.output(sensor)
        if len(output.rows) < SETTINGS.least_measurements or not output.changes.any():
            return None
        # A mere suspicion of feedback is not held against the control's other targets.
        reactions = {each: law.reactions for each, law in self.laws.items() if law.found or sensor in law.sensors}
        covariates = self.data.daily_cycle[:, output.rows], output.start_ups(self.data.position)
        return BoxJenkins(self.data, output, reactions=reactions, covariates=covariates)

    def _first_model(self, sensor: int) -> BoxJenkins | None:
        """With no effect within a row of the controls that follow it."""
        if not (model := self._blank_model(sensor)):
            return None
        search, plant = self._search(sensor, self.inputs), self.data.plant
        if not (is_target := plant.sensors[sensor] in plant.targets):
            search = replace(search, sources=self.inputs)
        delayed = {control for control, law in self.laws.items() if sensor in law.sensors}
        model = search.first_order(replace(model, delayed=delayed))
        # A first-order term may have caught only the quick part of an inverse response.
        laws = [law for law in self.laws.values() if law.sensors[0] == sensor]
        return search.refined(model) if any(is_target or law.holds(sensor) for law in laws) else model

    def _search(self, sensor: int, controls: list[int]) -> StructureSearch:
        return StructureSearch(
            self.matched_filter,
            controls + self.exogeneity.for_target(sensor),
            suspects={*self.laws, *self.followed, *controls * (len(controls) <= SETTINGS.few_controls)},
            regulators=[control for control, law in self.laws.items() if law.regulates(sensor)],
            feedforward=[
                (control, each)
                for control, law in self.laws.items()
                for each in law.sensors
                if control in controls and self.exogeneity.is_disturbance(each, sensor)
            ],
            admits=lambda source: source in controls or self.exogeneity.is_disturbance(source, sensor),
        )

    def _with_feedthrough(self, model: BoxJenkins) -> BoxJenkins:
        """Lets a quick response begin in the row of the move, where setpoint changes or free moves can show that."""
        free = {*model.reactions} - {*model.delayed}
        for place, term in enumerate(model.terms):
            if term.source in free and term.dynamics.dead_time < SETTINGS.quick:
                law = self.laws[term.source]
                if any(law.answering):
                    # A quick controller's own moves tell more of the disturbance than its reading does.
                    news = np.vstack([law.expected, autoregressive_basis(len(self.data)).past(law.reactions)])
                    model = model.with_covariates(news[:, model.output.rows])
                sooner = [*model.terms[:place], term.at_once(), *model.terms[place + 1 :]]
                model = min(model.fitted(), model.with_terms(sooner).fitted(), key=lambda each: each.cost)
        return model

    def _with_covariates(self, model: BoxJenkins) -> BoxJenkins:
        """A control that follows another sensor carries news of that sensor's disturbance, which this one may share."""
        rows, target = model.output.rows, model.output.sensor
        laws = [self.laws[source] for source in sources_of(model) if source in self.laws]
        for sensor in dict.fromkeys(each for law in laws for each in law.sensors):
            other = self.of_followed.get(sensor)
            if other and sensor != target and not self.exogeneity.is_disturbance(sensor, target):
                changes = np.zeros(len(self.data))
                changes[other.output.rows] = other.disturbance
                past = autoregressive_basis(len(self.data)).past(changes)[:, rows]
                enough = len(rows) > SETTINGS.rows_each * len(past)
                if enough and model.joint_score(past) > SETTINGS.covariate * len(past):
                    model = model.with_covariates(past)
                    self.informed.add(target)
        return model
