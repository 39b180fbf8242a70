"""Workers that are processes on this machine."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from typing import Any

import torch
from loky import ProcessPoolExecutor

THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")


class Process:
    """A pool of one, so that a death breaks no other job."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._spawn()

    def _spawn(self) -> None:
        limits = dict.fromkeys(THREAD_LIMITS, str(self.threads))
        self.pool = ProcessPoolExecutor(1, initializer=_die_with, initargs=(os.getpid(),), env=limits)

    def start(self, function: Callable, *arguments: Any) -> Future:
        return self.pool.submit(function, *arguments)

    def lost(self, error: BaseException) -> bool:
        if broken := isinstance(error, BrokenExecutor):
            self.pool.shutdown(kill_workers=True)
            self._spawn()
        return broken


def _die_with(driver: int) -> None:
    """A killed driver cannot stop its workers, which would go on writing to the folder that its successor uses."""

    def watch() -> None:
        while os.getppid() == driver:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


@contextmanager
def in_processes(count: int) -> Iterator[list[Process]]:
    processes = [Process(max(1, torch.get_num_threads() // count)) for _ in range(count)]
    try:
        yield processes
    finally:
        for process in processes:
            process.pool.shutdown(kill_workers=True)
