"""Progress bars and notes, on standard error."""

import logging
import random
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from threading import Event
from typing import TYPE_CHECKING

from stgraph.errors import StgraphError, WriteError

if TYPE_CHECKING:
    from rich.console import Console

log = logging.getLogger("stgraph")
_machine: ContextVar[str | None] = ContextVar("machine", default=None)
_abandoned: ContextVar[Event | None] = ContextVar("abandoned", default=None)


@contextmanager
def about(machine: str | None) -> Iterator[None]:
    """Notes and errors of the block start with the name of this machine of a fleet."""
    named, token = _machine.get(), _machine.set(machine or _machine.get())
    try:
        yield
    except StgraphError as error:
        if machine and not named and not isinstance(error, WriteError):
            error.args = (f"machine {machine}: {error}",)
        raise
    finally:
        _machine.reset(token)


@contextmanager
def quiet() -> Iterator[None]:
    """For a command: no notes from the block."""
    log.disabled = True
    try:
        yield
    finally:
        log.disabled = False


@contextmanager
def unseen(abandoned: Event) -> Iterator[None]:
    """For work in the background: it shows no bar, and ends at its next step once it is `abandoned`."""
    token = _abandoned.set(abandoned)
    try:
        yield
    finally:
        _abandoned.reset(token)


def _name_machine(record: logging.LogRecord) -> bool:
    if machine := _machine.get():
        record.msg, record.args = "machine %s: %s", (machine, record.getMessage())
    return True


log.addFilter(_name_machine)


@cache
def console() -> "Console":
    """Made when first needed, so that help and mistakes do not wait for Rich."""
    state = random.getstate()
    from rich.console import Console

    random.setstate(state)  # importing Rich draws a number
    return Console(stderr=True)


@contextmanager
def progress(label: str, total: int | None = None) -> Iterator[Callable[..., None]]:
    """Show a bar while the block runs. Yields `update(completed, note="")`."""
    if abandoned := _abandoned.get():
        yield lambda *_: _end_if(abandoned)
        return
    shown = console().is_terminal or console().is_jupyter
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        *([MofNCompleteColumn()] if total else []),
        TimeElapsedColumn(),
        TextColumn("{task.fields[note]}", markup=False),
    )
    with Progress(*columns, console=console(), transient=True, disable=not shown, refresh_per_second=4) as bar:
        task = bar.add_task(label, total=total, note="")
        yield lambda completed, note="": bar.update(task, completed=completed, note=note)


def _end_if(abandoned: Event) -> None:
    if abandoned.is_set():
        raise CancelledError


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        console().print(self.format(record), markup=False, highlight=False, emoji=False, soft_wrap=True)


def show_notes() -> None:
    """Print what the library logs, above any progress bar."""
    log.handlers, log.level = [_Notes()], logging.INFO
