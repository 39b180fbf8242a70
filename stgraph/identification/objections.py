"""Reasons to withdraw a verdict that its own statistics support. Each function gives them by source."""

from dataclasses import replace

from stgraph.identification.assessment import ResponseAssessment
from stgraph.identification.box_jenkins import BoxJenkins
from stgraph.identification.closed_loop import ClosedLoop
from stgraph.identification.estimation_data import SETTINGS as ESTIMATION
from stgraph.identification.pid_law import may_be_controller
from stgraph.identification.response import IDENTIFIED, NO_EFFECT, NOT_IDENTIFIED, Response, moves_together
from stgraph.identification.structure import StructureSearch, paths_of, sources_of
from stgraph.identification.term import Term

AT_ONCE = 0.7  # of the gain, in the row of the move


def objections(loop: ClosedLoop, model: BoxJenkins, responses: dict[int, Response]) -> dict[int, str]:
    names, pairs = loop.data.plant.sensors, loop.data.collinear.items()
    collinear = {
        control: moves_together(names[other]) for control, other in pairs if {control, other} <= {*loop.inputs}
    }
    # Of several reasons the last is kept, since it says best what to do.
    found = _within_a_row(loop, model, responses) | _under_feedforward(loop, model, responses)
    return found | _confounded(loop, model, responses) | _under_feedback(loop, model, responses) | collinear


def _under_feedback(loop: ClosedLoop, model: BoxJenkins, responses: dict[int, Response]) -> dict[int, str]:
    """Where nothing else moves a control, a fit can find the inverse of its controller, with the wrong sign."""
    found, target, names = dict[int, str](), model.output.sensor, loop.data.plant.sensors
    for control, law in loop.laws.items():
        if not (response := responses.get(control)):
            continue
        follows, name = law.found and law.sensors[0] == target, names[law.sensors[0]]
        if law.found and not law.excited:
            found[control] = f"it only answered {name}, and nothing else moved it"
        elif response.status == NO_EFFECT and (follows or (law.found and target in loop.informed)):
            found[control] = f"it answers {name}, which hides its effect"
        elif follows and response.gain * law.actions[target] > 0:
            found[control] = f"its effect cannot be told from its answer to {name}"  # the feedback would be positive
        elif response.status == NOT_IDENTIFIED:
            found[control] = response.reason  # not even the first part of its response can be trusted
        if law.found and (not law.excited or (law.holds(target) and control in found)):
            # The loop makes up for whatever else moves its sensor, by moves whose worth is unknown.
            others = loop.exogeneity.leading(control, [source for source in responses if source != control])
            found = dict.fromkeys(others, f"{names[control]} makes up for it") | found
    for source, response in responses.items():
        at_once = any(path.dead_time < 1 for path in response.paths)
        if at_once and response.inverse and loop.data.is_automatic(source):
            found[source] = f"within a row it may be answering {names[target]}"
    return found


def _within_a_row(loop: ClosedLoop, model: BoxJenkins, responses: dict[int, Response]) -> dict[int, str]:
    """A level's controller is nearly proportional, so turned round it passes for a plant that answers at once."""
    found, data, target = {}, loop.data, model.output.sensor
    for control in loop.inputs:
        response, law = responses[control], loop.laws.get(control)
        if law and law.action_is_known:
            continue
        if response.status != IDENTIFIED or abs(response.curve(1)[0]) < AT_ONCE * abs(response.gain):
            continue
        if (law and law.regulates(target)) or may_be_controller(data, control, target, response.gain):
            found[control] = f"within a row it may be answering {data.plant.sensors[target]}"
    return found


def _under_feedforward(loop: ClosedLoop, model: BoxJenkins, responses: dict[int, Response]) -> dict[int, str]:
    """A control that offsets a reading which is no source of the model would get that reading's effect too."""
    found, data, target = dict[int, str](), loop.data, model.output.sensor
    for control in (each for each in loop.inputs if responses[each].status != NOT_IDENTIFIED):
        law, response = loop.laws.get(control), responses[control]
        for sensor, delay in loop.exogeneity.answered_by(control).items():
            if sensor in sources_of(model) or (law and law.found and sensor in law.sensors):
                continue
            if response.status == NO_EFFECT and not data.moving_with(control, [sensor]):
                continue
            if sensor != target and response.status == IDENTIFIED:
                dynamics = [path.dynamics for path in paths_of(model, control)]
                rivals = [Term(data, sensor, replace(each, dead_time=each.dead_time + delay)) for each in dynamics]
                beside = ResponseAssessment(model.with_covariates(model.predictions(rivals)), []).responses([control])[
                    control
                ]
                own = data.own_share(control, [sensor]) > ESTIMATION.collinear
                if own and beside.status == IDENTIFIED and beside.overlaps(response):
                    continue
            others = [each for each in loop.inputs if each in loop.exogeneity.movers(sensor)]
            found = dict.fromkeys(others, f"{response.source} makes up for it") | found
            found[control] = f"its effect cannot be told from its answer to {data.plant.sensors[sensor]}"
    return found


def _confounded(loop: ClosedLoop, model: BoxJenkins, responses: dict[int, Response]) -> dict[int, str]:
    """A sensor that moves with a control may carry its effect, or be a disturbance that it is set to offset."""
    found = {}
    for sensor in loop.exogeneity.companions(model.output.sensor):
        controls = [each for each, either in loop.exogeneity.movers(sensor).items() if either and each in responses]
        both, name = [sensor, *controls], loop.data.plant.sensors[sensor]
        trial = StructureSearch(loop.matched_filter, both, both).first_order(model)
        beside = ResponseAssessment(trial, []).responses(controls) if sensor in sources_of(trial) else {}
        for control in controls:
            direct = beside.get(control)
            differs = direct and direct.status == IDENTIFIED and not direct.overlaps(responses[control])
            if differs or loop.data.own_share(control, [sensor]) < ESTIMATION.collinear:
                found[control] = f"it moves with {name}; declare an edge between them, or {name} `external`"
    return found


def without_unknown_loops(loop: ClosedLoop, responses: list[Response]) -> list[Response]:
    """A controller's moves carry its own target's disturbance, and only a known gain there can take that out."""
    position, reasons = loop.data.plant.position, {}
    for each in responses:
        law = loop.laws.get(position[each.source])
        if law and each.status == NOT_IDENTIFIED and law.holds(position[each.target]):
            reasons[each.source] = f"it answers {each.target}, on which its effect is not identified"
    return [
        each.withdrawn(reasons[each.source]) if each.source in reasons and each.status != NOT_IDENTIFIED else each
        for each in responses
    ]
