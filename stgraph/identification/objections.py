"""Reasons to withdraw a verdict that its own statistics support. Each function gives them by source."""

from stgraph.identification.assessment import Assessment
from stgraph.identification.box_jenkins import BoxJenkins
from stgraph.identification.closed_loop import ClosedLoop
from stgraph.identification.estimation_data import SETTINGS as ESTIMATION
from stgraph.identification.response import IDENTIFIED, NO_EFFECT, NOT_IDENTIFIED, Response, moves_together
from stgraph.identification.structure import StructureSearch, sources_of


def objections(loop: ClosedLoop, model: BoxJenkins, responses: dict[int, Response]) -> dict[int, str]:
    names, pairs = loop.data.plant.sensors, loop.data.collinear.items()
    collinear = {
        control: moves_together(names[other]) for control, other in pairs if {control, other} <= {*loop.inputs}
    }
    return _confounded(loop, model, responses) | _under_feedback(loop, model, responses) | collinear


def _under_feedback(loop: ClosedLoop, model: BoxJenkins, responses: dict[int, Response]) -> dict[int, str]:
    """Where nothing else moves a control, a fit can find the inverse of its controller, with the wrong sign."""
    found, target, names = dict[int, str](), model.output.sensor, loop.data.plant.sensors
    for control, law in loop.laws.items():
        if not (response := responses.get(control)):
            continue
        follows, name = law.found and law.sensors[0] == target, names[law.sensors[0]]
        if law.found and not law.excited:
            found[control] = f"it only answered {name}, and nothing else moved it"
        elif follows and response.status == NO_EFFECT:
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


def _confounded(loop: ClosedLoop, model: BoxJenkins, responses: dict[int, Response]) -> dict[int, str]:
    """A sensor that moves with a control may carry its effect, or be a disturbance that it is set to offset."""
    found = {}
    for sensor in loop.exogeneity.companions(model.output.sensor):
        controls = [each for each, either in loop.exogeneity.movers(sensor).items() if either and each in responses]
        both, name = [sensor, *controls], loop.data.plant.sensors[sensor]
        trial = StructureSearch(loop.matched_filter, both, both).first_order(model)
        beside = Assessment(trial, []).responses(controls) if sensor in sources_of(trial) else {}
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
