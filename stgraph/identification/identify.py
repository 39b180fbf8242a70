"""Identifying the process model from history in which an operator or a controller may have steered the plant."""

from dataclasses import replace

import numpy as np

from stgraph.cores import one_blas_thread
from stgraph.data.recording import Recording
from stgraph.data.stoppages import find_stops
from stgraph.identification.assessment import ResponseAssessment
from stgraph.identification.between_runs import between_runs
from stgraph.identification.box_jenkins import BoxJenkins
from stgraph.identification.by_state import identify_by_state
from stgraph.identification.closed_loop import SETTINGS, ClosedLoop
from stgraph.identification.estimation_data import EstimationData
from stgraph.identification.objections import objections, without_unknown_loops
from stgraph.identification.process_model import Feedback, ProcessModel
from stgraph.identification.response import IDENTIFIED, NOT_IDENTIFIED, Response, moves_together
from stgraph.identification.step_test import design_step_test
from stgraph.identification.structure import sources_of
from stgraph.progress import progress

BETWEEN_RUNS = "it moved only between runs"


def identify(recording: Recording) -> ProcessModel:
    """Everything falls together in a stop, which would pass for gains, so stops are left out."""
    running = stops.left_out(recording) if (stops := find_stops(recording)) else recording
    with one_blas_thread():  # its products are small, and on a busy machine threads treble their time
        return identify_by_state(running, _identify)


def _identify(recording: Recording) -> ProcessModel:
    # 1. Choose the rows.
    plant, data = recording.plant, EstimationData.of(recording)
    unusable = {control: reason for control in plant.controls if (reason := _unusable(data, control))}

    # 2. Find the feedback.
    loop = ClosedLoop(data, plant.indices([control for control in plant.controls if control not in unusable]))
    feedback = _feedback(loop)

    # 3. Model each target, and judge what that shows of each source.
    found = between_runs(
        recording, data.graph, [control for control, reason in unusable.items() if reason == BETWEEN_RUNS]
    )
    models = {}
    with progress("gains", len(plant.targets)) as update:
        for done, target in enumerate(plant.targets):
            if model := loop.model(plant.position[target]):
                models[target] = model
                found += _responses(loop, model)
            update(done + 1)
    by_pair, responses = {(each.source, each.target): each for each in found}, []
    for target in plant.targets:
        for control in plant.controls:
            reason = unusable.get(control, f"{target} was measured too seldom, or never changed")
            responses.append(by_pair.pop((control, target), Response(control, target, NOT_IDENTIFIED, reason=reason)))
    responses = without_unknown_loops(loop, responses)

    # 4. Design the step tests that would tell the rest.
    unknown = dict.fromkeys(each.source for each in responses if each.status == NOT_IDENTIFIED)
    follows = {each.control: each.sensor for each in feedback}
    tests = {
        control: design_step_test(data, control, responses, models, follows.get(control))
        for control in unknown
        if control not in plant.derived
    }
    disturbances = [each for each in by_pair.values() if each.status == IDENTIFIED]
    return ProcessModel(plant, responses, disturbances, feedback, tests)


def _unusable(data: EstimationData, control: str) -> str:
    plant, place = data.plant, data.plant.position[control]
    if formula := plant.derived.get(control):
        return f"it is computed from {', '.join(formula.inputs)}"
    rows = np.flatnonzero(data.moves[place])
    # A step that falls inside a row shows in two. A single one may have coincided with anything.
    if len(rows) and np.ptp(rows) >= 2:
        return "" if data.moves[place].std() > abs(data.moves[place].mean()) / 2 else "it only ramped"
    if place in data.in_step:
        return moves_together(plant.sensors[data.in_step[place]])
    if len(rows):
        return "it moved only once"
    return BETWEEN_RUNS if data.scaler.spread[place] else "it never moved"


def _feedback(loop: ClosedLoop) -> list[Feedback]:
    names, found = loop.data.plant.sensors, []
    for control, law in loop.laws.items():
        if law.found:
            setpoint = "" if law.setpoint is None else names[law.setpoint]
            found.append(Feedback(names[control], names[law.sensors[0]], law.declared, law.within_step, setpoint))
    return found


def _responses(loop: ClosedLoop, model: BoxJenkins) -> list[Response]:
    target = model.output.sensor
    feedforward = [sensor for sensor in loop.followed if loop.exogeneity.is_disturbance(sensor, target)]
    sources = list(dict.fromkeys(loop.inputs + sources_of(model)))
    responses = ResponseAssessment(model, loop.inputs + feedforward).responses(sources)
    responses |= {each: _with_same_row(model, each, responses[each]) for each in model.delayed if each in responses}
    responses |= {
        each: responses[each].withdrawn(reason) for each, reason in objections(loop, model, responses).items()
    }
    if loop.setpoints and (closed := loop.model(target, by_setpoints=True)):
        responses |= ResponseAssessment(closed, loop.setpoints).responses(loop.setpoints)
    return list(responses.values())


def _with_same_row(model: BoxJenkins, control: int, response: Response) -> Response:
    """A quick response may begin in the row of the move, where feedback hides it. The interval allows for that."""
    same_row = model.reactions[control][model.output.rows] @ (model.weights * model.errors)
    if not (response.dead_time < SETTINGS.quick and same_row * response.gain > 0):
        return response
    free = replace(
        model.with_terms([term.at_once() if term.source == control else term for term in model.terms]),
        reactions={each: moves for each, moves in model.reactions.items() if each != control},
        delayed={*model.delayed} - {control},
    )
    other = ResponseAssessment(free.fitted(), []).responses([control])[control]
    if not other.gain * response.gain > 0:
        return response
    return replace(response, low=min(response.low, other.low), high=max(response.high, other.high))
