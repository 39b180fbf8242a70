"""Overlapping work that runs without the interpreter's lock, as Arrow's and NumPy's does."""

import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import pyarrow as pa

THREADS = min(pa.cpu_count(), 4)
Item = TypeVar("Item")
Result = TypeVar("Result")


def map_ahead(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """`map` on threads. Unlike an executor's, it holds only a few items at a time."""
    with ThreadPoolExecutor(THREADS) as pool:
        coming: deque[Future[Result]] = deque()
        for item in items:
            coming.append(pool.submit(work, item))
            if len(coming) > THREADS:
                yield coming.popleft().result()
        yield from (each.result() for each in coming)


def limit_lightgbm() -> None:
    """On macOS, LightGBM and torch load an OpenMP runtime each, and the second crashes when it starts threads.

    `num_threads` is not enough, since it does not reach the loading of a saved model.
    """
    if sys.platform == "darwin":
        from lightgbm.basic import _LIB

        _LIB.LGBM_SetMaxThreads(1)
