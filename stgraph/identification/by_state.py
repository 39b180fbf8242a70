"""Identifying a plant that has modes or grades: the effect of each state, and the gains that differ between them.

A category has no gain. Each of its states but the commonest becomes an indicator, which is identified like any control.
A control whose gain seems to change with a category is identified once more, as one control for each state.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from stgraph.arrays import Table, forward_filled
from stgraph.data.categories import codes_in, find_interactions
from stgraph.data.indicators import Indicator, with_indicators
from stgraph.data.recording import Recording
from stgraph.data.scaler import Scaler
from stgraph.errors import some
from stgraph.identification.process_model import ProcessModel, StateResponse
from stgraph.identification.response import IDENTIFIED, NO_EFFECT, NOT_IDENTIFIED, Response
from stgraph.identification.structure import SETTINGS as STRUCTURE
from stgraph.plant.plant import Plant

Identify = Callable[[Recording], ProcessModel]

NO_GAIN = "it is a category, so each of its states has an effect of its own"
NO_NUMBER = "the target is a category"


def identify_by_state(recording: Recording, identify: Identify) -> ProcessModel:
    """A switch that reads 0 or 1 is its own indicator."""
    plant, columns = recording.plant, codes_in(recording)
    codes = {plant.sensors[column]: each for column, each in columns.items()}
    states = {name: each for name, each in codes.items() if not {*each} <= {0, 1} and name not in plant.targets}
    switches = [Indicator(name, code) for name, each in states.items() for code in each[1:]]
    model = _identified(recording, switches, states, identify)

    # Split in several, a control would no longer show the law by which it answers the plant.
    looped = {name for each in model.feedback for name in (each.control, each.setpoint)}
    free, split = {*plant.controls} - looped - {*plant.derived}, dict[str, str]()
    for category, source in find_interactions(recording, Scaler.fit(recording), columns) if columns else ():
        if plant.sensors[source] in free:
            split.setdefault(plant.sensors[source], plant.sensors[category])
    if split:
        centres = {name: float(np.nanmean(recording.values[:, plant.position[name]])) for name in split}
        gains = [Indicator(by, code, name, centres[name]) for name, by in split.items() for code in codes[by]]
        model = _where_gains_differ(model, _identified(recording, switches + gains, states | codes, identify))
    graded = [name for name in plant.targets if len(codes.get(name, ())) > 2]
    others = [*model.responses, *(each.response for each in model.by_state)]
    unknown = {each.source for each in others if each.status == NOT_IDENTIFIED and each.target not in graded}
    return replace(
        model,
        step_tests={name: test for name, test in model.step_tests.items() if name in unknown or not graded},
        responses=[
            Response(r.source, r.target, NOT_IDENTIFIED, reason=NO_NUMBER) if r.target in graded else r
            for r in model.responses
        ],
        disturbances=[each for each in model.disturbances if each.target not in graded],
        by_state=[each for each in model.by_state if each.response.target not in graded],
    )


def _identified(
    recording: Recording, indicators: list[Indicator], codes: dict[str, list[float]], identify: Identify
) -> ProcessModel:
    """With the indicators in place of their parents, and then in the plant's own terms again."""
    plant = recording.plant
    if not (indicators or plant.known):
        return identify(recording)
    parents = {each.name(plant): each.parent for each in indicators}
    model = identify(_with_indicators(recording, indicators))

    def plain(response: Response) -> Response:
        response = replace(response, source=parents.get(response.source, response.source))
        return replace(response, varies_with="", local_gains=[]) if response.varies_with in parents else response

    responses, by_state = [], []
    for target in plant.targets:
        for control in plant.controls:
            if not (own := [each for each in indicators if each.parent == control]):
                responses.append(plain(model.response(control, target)))
                continue
            category, usual = own[0].category, codes[own[0].category][0]
            found = [StateResponse(each, plain(model.response(each.name(plant), target)), usual) for each in own]
            responses.append(_summary(found))
            seldom = Response(control, target, NOT_IDENTIFIED, reason="the training rows have too little of it")
            unseen = (code for code in plant.categories[category] if code not in codes[category])
            by_state += found + [StateResponse(replace(own[0], code=code), seldom, usual) for code in unseen]
    feedback = [
        replace(each, control=parents.get(each.control, each.control), sensor=parents.get(each.sensor, each.sensor))
        for each in model.feedback
    ]
    disturbances = [plain(each) for each in model.disturbances if each.source not in parents]
    tests = {control: test for control, test in model.step_tests.items() if control not in parents}
    return ProcessModel(plant, responses, disturbances, list(dict.fromkeys(feedback)), tests, by_state)


def _with_indicators(recording: Recording, indicators: list[Indicator]) -> Recording:
    """Their parents stand still. What is known ahead cannot answer the plant, so it is external."""
    plant, values = recording.plant, recording.values
    external = {name: plant.details[name].model_copy(update={"external": True}) for name in plant.known}
    wide = with_indicators(replace(plant, details=plant.details | external), plant.links, indicators)
    parents = [each.parent for each in indicators]
    wide = replace(wide, controls=[name for name in wide.controls if name not in parents])
    added = np.transpose([_readings(each, plant, values) for each in indicators]).reshape(len(values), -1)
    inputs, measured = (np.hstack([np.asarray(table), added]) for table in (values, recording.measured))
    inputs[:, plant.indices(parents)] = measured[:, plant.indices(parents)] = 0
    age = np.hstack([recording.age, recording.age[:, plant.indices(parents)]])
    return Recording(
        wide, recording.times, recording.run, inputs, age, measured, recording.stopped, machine=recording.machine
    )


def _readings(indicator: Indicator, plant: Plant, values: Table) -> Table:
    state = values[:, plant.position[indicator.category]]
    size = values[:, plant.position[indicator.source]] - (indicator.centre or 0) if indicator.source else 1
    return np.where(np.isnan(state), np.nan, state == indicator.code) * size


def _summary(states: list[StateResponse]) -> Response:
    """Of one control and target. A gain is that in the commonest state which has one, with an interval for all."""
    first, responses = states[0], [each.response for each in states]
    if all(each.status == NO_EFFECT for each in responses):
        return first.response
    usual = next((each for each in responses if each.status == IDENTIFIED), None)
    if not (first.indicator.source and usual):
        return Response(first.response.source, first.response.target, NOT_IDENTIFIED, reason=NO_GAIN)
    gains = sorted(
        (each.indicator.code, each.response.gain) for each in states if each.response.status != NOT_IDENTIFIED
    )
    low, high = np.nanmin([each.low for each in responses]), np.nanmax([each.high for each in responses])
    return replace(usual, low=float(low), high=float(high), varies_with=first.indicator.category, local_gains=gains)


def _where_gains_differ(pooled: ProcessModel, split: ProcessModel) -> ProcessModel:
    """Each target keeps its pooled model, unless a control's gains in two states lie clearly apart."""
    gains: dict[tuple[str, str], list[Response]] = {}
    for each in split.by_state:
        if each.indicator.source and each.response.status != NOT_IDENTIFIED:
            gains.setdefault((each.response.source, each.response.target), []).append(each.response)
    targets = {
        target
        for (_, target), found in gains.items()
        if any(
            not a.overlaps(b) and abs(a.gain - b.gain) > STRUCTURE.varies * abs(a.gain) for a in found for b in found
        )
    }
    responses = [
        ours if ours.target in targets else own for own, ours in zip(pooled.responses, split.responses, strict=True)
    ]
    unknown = {each.source for each in responses if each.status == NOT_IDENTIFIED}
    models = {False: pooled, True: split}.items()
    return replace(
        pooled,
        responses=responses,
        disturbances=[each for own, model in models for each in model.disturbances if (each.target in targets) == own],
        step_tests={name: test for name, test in (split.step_tests | pooled.step_tests).items() if name in unknown},
        by_state=[each for own, model in models for each in model.by_state if (each.response.target in targets) == own],
    )


def unknown_states(model: ProcessModel, history: Recording, plans: Table) -> list[str]:
    """Names what the plans (plan, horizon, control) do that is not identified for the states which they involve."""
    if not model.by_state:
        return []
    plant, targets = model.plant, dict[tuple[str, str], list[str]]()
    present = forward_filled(history.values[history.run_start[-1] :])[-1]
    future = dict(zip(plant.controls + plant.known, [*plans.T, *history.known_ahead.T], strict=True))

    def readings(sensor: str) -> set[float]:
        return {each for each in np.append(future.get(sensor, []), present[plant.position[sensor]]) if each == each}

    for indicator, response, _ in model.by_state:
        involved = len(readings(response.source)) > 1 and indicator.code in readings(indicator.category)
        if involved and response.status == NOT_IDENTIFIED:
            targets.setdefault((indicator.name(plant), response.reason), []).append(response.target)
    return [
        f"the effect of {state} on {some(names)} is not identified ({reason}). The forecast may leave it out, so do "
        "not act on it"
        for (state, reason), names in targets.items()
    ]
