"""Running a model live."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING

from stgraph.api.job import Job
from stgraph.errors import StgraphError, nearest, require_extra, some
from stgraph.files.paths import protect_inputs
from stgraph.isolation import torch_defaults
from stgraph.plant.fields import parse_duration
from stgraph.settings import Overrides, build, parse_overrides

if TYPE_CHECKING:
    from stgraph.api.model import TrainedModel
    from stgraph.control.adviser import Adviser
    from stgraph.control.costs import Prices
    from stgraph.control.goals import Goals
    from stgraph.forecasting.forecaster import Forecaster
    from stgraph.io.aligned import Aligned
    from stgraph.io.sources.discovery import Data
    from stgraph.live.reading import Reading
    from stgraph.live.running import Addresses
    from stgraph.live.sources import Source

SHORTEST_FRESHNESS = 60  # seconds


@torch_defaults()
def serve(
    model: "TrainedModel | str | Path",
    *,
    opcua: str | Path | None = None,
    data: "Data | None" = None,
    simulate: str | None = None,
    history: "Data | None" = None,
    machine: str | None = None,
    goals: "Goals | None" = None,
    move: Sequence[str] = (),
    minimise: str | None = None,
    prices: "Prices | None" = None,
    write: Sequence[str] = (),
    fresh_for: str | timedelta | None = None,
    classifier: str | Path | None = None,
    level: float = 0.9,
    record: str | Path = "live.sqlite",
    pace: str | timedelta = "1s",
    steps: int | None = None,
    host: str = "127.0.0.1",
    port: int = 8050,
    opcua_port: int | None = 4850,
    certificate: str | Path | None = None,
    private_key: str | Path | None = None,
    overrides: Overrides = (),
    ready: "Callable[[Addresses], object] | None" = None,
    stop: Event | None = None,
) -> int:
    """Read a plant over `opcua`, replay `data` or `simulate` a plant, until that ends or `steps` rows are done.

    `ready` is called with the addresses once they answer, and another thread may set `stop`. Gives the number of
    rows that were recorded. With a fleet's model, a service follows one `machine`.
    """
    if sum(source is not None for source in (opcua, data, simulate)) != 1:
        raise StgraphError("give one source: --opcua CONNECTION_FILE, --data FILE or --simulate PLANT")
    write, move = ([names] if isinstance(names, str) else list(names) for names in (write, move))
    for wrong, message in (
        (history is not None and opcua is None, "--history gives the rows before a live plant's; it needs --opcua"),
        (write and data is not None, "a replay has no setpoints to write; leave out --write"),
        ((write or move) and not goals, "--write and --move are for advice, which needs a --goal"),
        ((minimise or prices) and not goals, "--minimise and --price are for advice, which needs a --goal"),
        ((certificate is None) != (private_key is None), "give --certificate and --private-key together"),
        (steps is not None and steps < 1, "--steps is at least 1"),
    ):
        if wrong:
            raise StgraphError(message)
    protect_inputs([Path(record)], [data, history, opcua])
    require_extra("live", "serving", "asyncua", "fastapi", "uvicorn")
    from stgraph.live.access import Access
    from stgraph.live.certificates import Identity

    identity = Identity(Path(certificate), Path(private_key)) if certificate and private_key else None
    access = Access(host, port, opcua_port, identity)
    groups = parse_overrides(overrides, ["monitor", *["simulator"] * bool(simulate)])
    pause = _seconds(pace, "--pace")

    from stgraph.api.model import TrainedModel, load
    from stgraph.api.monitoring import unscreened
    from stgraph.api.planning import prepare_to_serve
    from stgraph.control.adviser import Adviser
    from stgraph.forecasting import fleet
    from stgraph.io.reading import align
    from stgraph.live.joining import plant_source
    from stgraph.live.new_machine import NewMachine
    from stgraph.live.pipeline import Pipeline
    from stgraph.live.record import LiveRecord
    from stgraph.live.running import run
    from stgraph.live.service import Service
    from stgraph.live.sources import Replay, Simulation
    from stgraph.monitor.classifier import storage as classifiers
    from stgraph.monitor.monitor import Monitor
    from stgraph.monitor.settings import MonitorSettings

    forecaster = (model if isinstance(model, TrainedModel) else load(model)).forecaster
    machine = fleet.asked_for(forecaster, machine)
    settings = build(MonitorSettings, groups.get("monitor", {}), "monitor")
    aligned = None if data is None else align(forecaster.plant, data, machine)
    if forecaster.machines:
        machine = _followed(machine, aligned, list(forecaster.machines))
        forecaster = _named_for(forecaster, machine)
    new = machine is not None and machine not in forecaster.machines
    own, plant = forecaster if new else fleet.by_name(forecaster, machine), forecaster.plant

    def adviser_of(own: "Forecaster") -> Adviser | None:
        return Adviser(own, goals, move or write, minimise=minimise, prices=prices) if goals else None

    if adviser := adviser_of(own):
        prepare_to_serve(adviser, history if data is None else data)
    _check_writable(write, adviser)
    if classes := None if classifier is None else classifiers.load(Path(classifier)):
        classes.check(plant)

    source: Source
    earlier: list[Reading] = []
    if opcua is not None:
        source, earlier = plant_source(own, Path(opcua), history, machine)
        source.namespaces.keep_in(*(Path(file).with_suffix(".namespaces.json") for file in (opcua, record)))
    elif data is not None and aligned:
        source = Replay(aligned, pause, unscreened(aligned, data, machine))
    else:
        job = Job(Job.of(str(simulate)).plant, groups)
        source = Simulation(plant, job.simulator(), pause, write)

    def pipeline_of(own: "Forecaster", adviser: Adviser | None = None) -> Pipeline:
        return Pipeline(own, level, Monitor(own, settings), adviser or adviser_of(own), classes, source.zone)

    if new_machine := NewMachine(forecaster, pipeline_of, source.zone) if new else None:
        fleet.warn_of_new(forecaster, machine)
    pipeline = new_machine.pipeline() if new_machine else pipeline_of(own, adviser)
    usual = max(plant.step.total_seconds() if opcua else pause, SHORTEST_FRESHNESS)
    freshness = usual if fresh_for is None else _seconds(fresh_for, "--fresh-for")
    with LiveRecord(Path(record), plant, source.kind, source.name) as kept:
        service = Service(pipeline, source, kept, write, freshness, new_machine)
        service.recall(earlier)
        return asyncio.run(run(service, access.encrypted(Path(record)), steps, ready, stop or Event()))


def _followed(asked: str | None, replayed: "Aligned | None", known: list[str]) -> str:
    """A live plant's tags do not say which machine they are of, so that must be given."""
    machines = [] if replayed is None or replayed.machine is None else list(replayed.machine.categories)
    if len(machines) != 1 and not asked:
        raise StgraphError(
            f"a service follows one machine; name it with --machine: {some(machines or known)}, or a new one"
        )
    return machines[0] if machines else str(asked)


def _named_for(fleet: "Forecaster", machine: str) -> "Forecaster":
    """So the dashboard names the machine, and no service goes on with another machine's record."""
    file = fleet.plant.file.model_copy(update={"name": f"{fleet.plant.name}, machine {machine}"})
    return replace(fleet, graph=replace(fleet.graph, plant=replace(fleet.plant, file=file)))


def _seconds(duration: str | timedelta, option: str) -> float:
    try:
        return parse_duration(duration).total_seconds()
    except ValueError as error:
        raise StgraphError(f"{option}: {error}") from None


def _check_writable(write: list[str], adviser: "Adviser | None") -> None:
    for control in write:
        if adviser and control not in adviser.controls:
            raise StgraphError(
                f"--write {control}: the advice moves no such control; {nearest(control, adviser.controls)}"
            )
