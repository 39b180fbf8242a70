"""Argument parsing only. Commands import what they need when they run, so that help and errors come at once."""

import atexit
import gc
import io
import sys
from typing import Annotated

import typer

from stgraph.cli import advice, checking, evaluation, models, monitoring, serving, simulate, soft_sensors
from stgraph.errors import StgraphError
from stgraph.files.staging import holding_locks

app = typer.Typer(
    help="Forecast industrial plants as sensor graphs.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    checking.init,
    checking.check,
    checking.schema,
    simulate.simulate,
    evaluation.benchmark,
    models.train,
    models.backtest,
    models.forecast,
    soft_sensors.soft_sensor,
    monitoring.monitor,
    monitoring.accept,
    monitoring.classify,
    advice.advise,
    models.graph,
    models.export,
    evaluation.tune,
    evaluation.run,
    serving.serve,
):
    app.command()(command)


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(f"stgraph {version('stgraph')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[bool, typer.Option("--version", help="Show the version.", callback=_show_version)] = False,
) -> None:
    pass


def main(arguments: list[str] | None = None) -> None:
    from stgraph.progress import show_notes

    show_notes()
    atexit.register(gc.freeze)  # or Python would spend a fifth of a short command on collecting its modules
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Windows redirects in a code page that lacks most scripts
    try:
        with holding_locks():
            app(arguments, prog_name="stgraph")
    except (StgraphError, OSError) as error:
        sys.exit(f"stgraph: {' '.join(str(error).split())}")
