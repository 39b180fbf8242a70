"""Resolving a plant file against the columns that the data has."""

from collections.abc import Iterable
from datetime import timedelta

from stgraph.plant.balance import Balance
from stgraph.plant.description import PlantFile
from stgraph.plant.details import resolve_details
from stgraph.plant.links import resolve_links
from stgraph.plant.loop import Loop
from stgraph.plant.plant import ELAPSED, Plant
from stgraph.plant.sensor import Sensor
from stgraph.plant.stages import Stages

MAX_STEPS = 5_000
LONGEST_STEP = timedelta(days=3650)  # stands in for that of `step: event` until it is known, and makes no span too long


def bind(file: PlantFile, columns: Iterable[str], step: timedelta | None = None) -> Plant:
    """The plant that `file` describes among `columns`. `step` is the usual spacing, needed with `step: event`.

    Binding again to the plant's own sensors gives the same plant.
    """
    step = file.step if isinstance(file.step, timedelta) else step
    assert step is not None
    stages = Stages(file, columns)
    targets, controls, known, broadcast = (
        stages.resolve_all((key,), getattr(file, key)) for key in ("targets", "controls", "known", "broadcast")
    )
    if both := [sensor for sensor in controls if sensor in targets]:
        raise file.error(("controls",), f"{both[0]!r} is a target too; a control's future is given, not forecast")
    members = {stage: sensors for stage, sensors in stages.members.items() if sensors}
    details = resolve_details(stages, targets, controls, known)
    if file.step == "event":
        members, details = members | {ELAPSED: [ELAPSED]}, details | {ELAPSED: Sensor(unit="s")}
    stoppages = [
        stoppage.model_copy(update={"when": stages.resolve_one(("stopped", n, "when"), stoppage.when)})
        for n, stoppage in enumerate(file.stopped)
    ]
    balances = [_resolve_balance(stages, n, balance) for n, balance in enumerate(file.balances)]
    loops = [_resolve_loop(stages, n, loop, details) for n, loop in enumerate(file.loops)]
    links = resolve_links(stages, details, step)
    plant = Plant(file, step, members, targets, controls, broadcast, details, links, stoppages, balances, loops, known)
    _check_spans(plant)
    _check_known(plant)
    return plant


def _resolve_balance(stages: Stages, n: int, balance: Balance) -> Balance:
    """A sensor that both sides match, as `total` and `*` do, counts as flowing in."""
    inflow = stages.resolve_all(("balances", n, "in"), balance.inflow)
    outflow = [name for name in stages.resolve_all(("balances", n, "out"), balance.outflow) if name not in inflow]
    if not outflow:
        raise stages.file.error(("balances", n, "out"), "every sensor of `out` is under `in` too")
    return balance.model_copy(update={"inflow": inflow, "outflow": outflow})


def _resolve_loop(stages: Stages, n: int, loop: Loop, details: dict[str, Sensor]) -> Loop:
    named = loop.model_dump(exclude_none=True)
    sensors = {key: stages.resolve_one(("loops", n, key), name) for key, name in named.items()}
    for key, sensor in sensors.items():
        if list(sensors.values()).count(sensor) > 1:
            raise stages.file.error(("loops", n, key), f"{sensor!r} stands twice in this loop")
        if key != "setpoint" and details[sensor].external:
            raise stages.file.error(("loops", n, key), f"{sensor!r} is `external`, so no loop can move it")
    return loop.model_copy(update=sensors)


def _check_known(plant: Plant) -> None:
    for sensor in plant.known:
        if role := plant.roles.get(sensor):
            raise plant.file.error(("known",), f"{sensor!r} is a {role} too; list it under one of the two")
        if sensor in plant.late:
            raise plant.file.error(("known",), f"{sensor!r} is reported late, so its future cannot be known")
        if sensor in plant.derived:
            inputs = ", ".join(plant.derived[sensor].inputs)
            raise plant.file.error(("known",), f"{sensor!r} is computed; list what is known of {inputs} instead")


def _check_spans(plant: Plant) -> None:
    for key in ("window", "horizon"):
        if getattr(plant, key) > MAX_STEPS:
            raise plant.file.error((key,), f"the {key} may be {MAX_STEPS:,} steps at most; use a longer step")
    for target, horizon in plant.horizons.items():
        if horizon == 0 and target not in plant.late:
            at = ("horizon",) if plant.details[target].horizon is None else ("sensors", target, "horizon")
            message = f"horizon 0 is for values that are known late; give {target!r} a `delay` or a `reported` column"
            raise plant.file.error(at, message)
