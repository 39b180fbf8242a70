"""Independent jobs on a core each. That is nearly twice as fast as spreading each one's algebra over two."""

import ctypes
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from importlib import import_module
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")

_lent: ContextVar[ThreadPoolExecutor | None] = ContextVar("lent", default=None)
_limit_mkl = getattr(ctypes.CDLL(torch._C.__file__), "MKL_Set_Num_Threads_Local", None)


def map_on_cores(work: Callable[[Item], Result], items: Iterable[Item], on_gpu: bool = False) -> Iterator[Result]:
    """`map`, on as many threads as torch may use. `work` must draw nothing from torch's generator.

    A GPU takes the jobs in turn, since torch's first use of its solvers there is not safe in threads.
    """
    items, lent = list(items), _lent.get()
    if lent:
        yield from lent.map(work, items)
    elif on_gpu or min(len(items), torch.get_num_threads()) < 2:
        yield from map(work, items)
    else:
        with core_pool(torch.get_num_threads()) as pool:
            yield from pool.map(work, items)


def run_on_cores(work: Callable[[Item], None], items: Iterable[Item], on_gpu: bool = False) -> None:
    """For `work` that fills in its own part of a result."""
    list(map_on_cores(work, items, on_gpu))


@contextmanager
def core_pool(cores: int) -> Iterator[ThreadPoolExecutor]:
    """Its threads use one core each: those of one operation spin while they wait, which is ruinous on busy cores."""
    with one_blas_thread(), ThreadPoolExecutor(cores, initializer=limit_to, initargs=(1,)) as pool:
        yield pool


def one_blas_thread() -> AbstractContextManager:
    """The limit is the whole process's, so one that another thread has set is left for it to lift."""
    import_module("scipy.linalg")  # beside NumPy's it has a BLAS of its own, which must be loaded to be limited
    blas = ThreadpoolController().select(user_api="blas")
    return blas.limit(limits=1) if any(each["num_threads"] > 1 for each in blas.info()) else nullcontext()


@contextmanager
def lending(pool: ThreadPoolExecutor) -> Iterator[None]:
    """`map_on_cores` shares this pool, so that work in the background does not outnumber the cores."""
    token = _lent.set(pool)
    try:
        yield
    finally:
        _lent.reset(token)


def limit_to(cores: int) -> ExitStack:
    """For torch's operations in this thread, until the result is closed.

    Not by `torch.set_num_threads`, after which MKL's batched LU solver fails in the whole process, for good.
    """
    torch.get_num_threads()  # or torch would set this thread up later, and undo the limit
    undo = ExitStack()
    undo.enter_context(_openmp().limit(limits=cores))
    if _limit_mkl:  # it follows OpenMP only while it has no setting of its own
        undo.callback(_limit_mkl, _limit_mkl(cores))
    return undo


@cache
def _openmp() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")
