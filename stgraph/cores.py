"""Independent jobs on a core each. That is nearly twice as fast as spreading each one's algebra over two."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

import torch
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")

_lent: ContextVar[ThreadPoolExecutor | None] = ContextVar("lent", default=None)


def map_on_cores(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map`, on as many threads as torch may use. `work` must draw nothing from torch's generator."""
    items, lent = list(items), _lent.get()
    if lent:
        yield from lent.map(work, items)
    elif min(len(items), torch.get_num_threads()) < 2:
        yield from map(work, items)
    else:
        with core_pool(torch.get_num_threads()) as pool:
            yield from pool.map(work, items)


def run_on_cores(work: Callable[[Item], None], items: Iterable[Item]) -> None:
    """For `work` that fills in its own part of a result."""
    list(map_on_cores(work, items))


@contextmanager
def core_pool(cores: int) -> Iterator[ThreadPoolExecutor]:
    """Its threads use one core each: those of one operation spin while they wait, which is ruinous on busy cores."""
    threads = torch.get_num_threads()
    try:
        with threadpool_limits(1, "blas"), ThreadPoolExecutor(cores, initializer=_use_one_core) as pool:
            yield pool
    finally:
        torch.set_num_threads(threads)  # the pool's threads have changed the default of all later ones


@contextmanager
def lending(pool: ThreadPoolExecutor) -> Iterator[None]:
    """`map_on_cores` shares this pool, so that work in the background does not outnumber the cores."""
    token = _lent.set(pool)
    try:
        yield
    finally:
        _lent.reset(token)


def _use_one_core() -> None:
    torch.get_num_threads()  # or torch would set this thread up later, from whatever the default is by then
    torch.set_num_threads(1)
