"""Argument parsing only. Commands import what they need when they run, so that help and errors come at once."""

import atexit
import ctypes
import gc
import platform
import sys

import typer

from stgraph.cli import advice, benchmark, checking, classify, models, monitoring, serving, simulate, studies
from stgraph.errors import StgraphError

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
    benchmark.benchmark,
    models.train,
    models.backtest,
    models.forecast,
    monitoring.monitor,
    classify.classify,
    advice.advise,
    models.graph,
    models.export,
    studies.tune,
    studies.run,
    serving.serve,
):
    app.command()(command)


def main(arguments: list[str] | None = None) -> None:
    from stgraph.progress import show_notes

    show_notes()
    atexit.register(gc.freeze)  # or Python would spend a fifth of a short command on collecting its modules
    _reuse_freed_memory()
    try:
        app(arguments, prog_name="stgraph")
    except (StgraphError, OSError) as error:
        sys.exit(f"stgraph: {' '.join(str(error).split())}")


def _reuse_freed_memory() -> None:
    """glibc hands each training step's tensors back to the system, and faulting them in again takes a fifth of it."""
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        ctypes.CDLL(None).mallopt(trim_threshold, 2**30)
        ctypes.CDLL(None).mallopt(mmap_threshold, 2**25)
