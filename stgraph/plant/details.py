"""Resolving the plant file's `sensors` section for each sensor."""

from graphlib import CycleError, TopologicalSorter

from stgraph.plant.derived import Derived
from stgraph.plant.sensor import INPUT_RULES, Sensor
from stgraph.plant.stages import Stages

INPUT_COUNTS = {"difference": (2, 2), "ratio": (2, 2), "peak": (3, None)}
TAP_HOLE = {"held": True, "missing": [0.0]}  # what the inputs of `latest` are, unless the file says otherwise


def resolve_details(stages: Stages, targets: list[str], controls: list[str], known: list[str]) -> dict[str, Sensor]:
    """Detail for every sensor; a derived one comes after its inputs.

    What is said of one sensor overrules what is said of a stage or pattern.
    """
    file = stages.file
    details = dict.fromkeys(stages.sensors, Sensor())
    written_as: dict[str, str] = {}
    for name in sorted(file.sensors, key=lambda name: not stages.is_group(name)):
        at, group = ("sensors", name), stages.is_group(name)
        given = {key: getattr(file.sensors[name], key) for key in file.sensors[name].model_fields_set}
        for key in ("aliases", "derived"):
            if group and key in given:
                raise file.error((*at, key), f"`{key}` is for one sensor, and {name!r} stands for a group")
        for sensor in stages.resolve(at, name):
            if not group and written_as.setdefault(sensor, name) != name:
                raise file.error(at, f"{name!r} is repeated; it first stands as {written_as[sensor]!r}")
            if not group and "smooth" in given and (sensor in targets or sensor in controls):
                raise file.error((*at, "smooth"), f"{name!r} is a target or a control; only other inputs are smoothed")
            # A setpoint is flat and then jumps, which is just what the rules take for a fault.
            spared = (
                () if not group else INPUT_RULES if sensor in (*controls, *known) else ("smooth",) * (sensor in targets)
            )
            details[sensor] = details[sensor].model_copy(update={k: v for k, v in given.items() if k not in spared})
            detail = details[sensor]
            if detail.category and (detail.derived or detail.aggregate in ("mean", "sum")):
                raise file.error(at, f"{sensor!r} is a category, so it cannot be computed, averaged or summed")

    derived = {sensor: formula for sensor, detail in details.items() if (formula := detail.derived)}
    formulas = {
        sensor: _resolve_formula(stages, written_as[sensor], formula, set(derived))
        for sensor, formula in derived.items()
    }
    try:
        order = list(TopologicalSorter({sensor: each.inputs for sensor, each in formulas.items()}).static_order())
    except CycleError as error:
        loop = error.args[1]
        raise file.error(("sensors", written_as[loop[0]]), f"derived from itself: {' -> '.join(loop)}") from None
    for sensor in filter(formulas.__contains__, order):
        formula = formulas[sensor]
        details[sensor] = details.pop(sensor).model_copy(update={"derived": formula})
        if sensor in controls and (formula.latest or not set(formula.inputs) <= set(controls)):
            message = (
                f"{sensor!r} is a control, so it must follow from a plan: derive it from controls, without `latest`"
            )
            raise file.error(("sensors", written_as[sensor], "derived"), message)
        for tap in formula.latest:
            usual = {key: value for key, value in TAP_HOLE.items() if key not in details[tap].model_fields_set}
            details[tap] = details[tap].model_copy(update=usual)
    return details


def _resolve_formula(stages: Stages, name: str, formula: Derived, derived: set[str]) -> Derived:
    """Stages and patterns stand for their measured sensors only, so that `wb*` can feed `wb_mean`."""
    at = ("sensors", name, "derived", formula.operation)
    inputs = [
        sensor
        for place, pattern in enumerate(formula.inputs)
        for sensor in stages.resolve((*at, place), pattern)
        if sensor not in derived or not stages.is_group(pattern)
    ]
    inputs = list(dict.fromkeys(inputs))
    least, most = INPUT_COUNTS.get(formula.operation, (1, None))
    if not least <= len(inputs) <= (most or len(inputs)):
        wanted = f"{least}{'' if most else ' or more'}"
        raise stages.file.error(at, f"`{formula.operation}` takes {wanted} sensors, not {len(inputs)}")
    if formula.positions and len(formula.positions) != len(inputs):
        raise stages.file.error(
            (*at[:-1], "positions"), f"{len(formula.positions)} positions for {len(inputs)} sensors"
        )
    return formula.model_copy(update={formula.operation: inputs})
