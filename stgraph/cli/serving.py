"""The command that runs a model live."""

import signal
from pathlib import Path
from threading import Event
from typing import Annotated

from typer import Option

import stgraph
from stgraph.cli import options
from stgraph.cli.advice import Minimise, Price


def serve(
    model: options.ModelArgument,
    overrides: options.OverrideWords = None,
    opcua: Annotated[Path | None, Option(help="Read the plant that this connection file describes.")] = None,
    data: Annotated[list[Path] | None, Option(help="Replay this file or folder; may repeat.")] = None,
    simulate: Annotated[str | None, Option(metavar="PLANT", help="Run this built-in plant.")] = None,
    history: Annotated[list[Path] | None, Option(help="With --opcua: an export up to now, to start from.")] = None,
    machine: Annotated[str | None, Option(metavar="NAME", help="Of a fleet: the machine to follow.")] = None,
    goal: Annotated[list[str] | None, Option(metavar="SENSOR=LOW..HIGH", help="Advise on this; may repeat.")] = None,
    move: Annotated[
        list[str] | None, Option(metavar="CONTROL", help="Advice moves only this (by default, as --write); may repeat.")
    ] = None,
    minimise: Minimise = None,
    price: Price = None,
    write: Annotated[
        list[str] | None, Option(metavar="CONTROL", help="Write this setpoint when advice is confirmed; may repeat.")
    ] = None,
    fresh_for: Annotated[
        str | None, Option(metavar="TIME", help="How long advice may wait.", show_default="a step, at least 1min")
    ] = None,
    classifier: Annotated[Path | None, Option(help="A saved anomaly classifier.")] = None,
    level: options.Level = 0.9,
    record: Annotated[Path, Option(help="The SQLite record; an existing one is continued.")] = Path("live.sqlite"),
    pace: Annotated[str, Option(metavar="TIME", help="The pause between replayed or simulated rows.")] = "1s",
    steps: Annotated[int | None, Option(help="Stop after this many rows.")] = None,
    host: Annotated[str, Option(help="Any address but loopback needs STGRAPH_TOKEN to be set.")] = "127.0.0.1",
    port: Annotated[int, Option(help="Of the dashboard and the JSON API; 0 takes a free one.")] = 8050,
    opcua_port: Annotated[int, Option(help="Of the OPC UA server that publishes the results.")] = 4850,
    publish: Annotated[bool, Option(help="Whether to run that OPC UA server.")] = True,
    certificate: Annotated[Path | None, Option(help="A PEM certificate, for HTTPS and the OPC UA server.")] = None,
    private_key: Annotated[Path | None, Option(help="That certificate's key.")] = None,
) -> None:
    """Forecast, monitor and advise at every step, with a dashboard. Ctrl-C stops it."""
    arguments, stop = options.given(locals()), Event()
    arguments["goals"], arguments["prices"] = arguments.pop("goal", None), arguments.pop("price", None)
    if not arguments.pop("publish"):
        arguments["opcua_port"] = None
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    try:
        rows = stgraph.serve(**arguments, stop=stop)
    except KeyboardInterrupt:
        print("Stopped")
    else:
        print(f"Recorded {rows:,} rows in {record}")
