"""Spreading jobs over local processes or a Ray cluster."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import contextmanager
from typing import Any, Protocol, TypeVar

import torch

from stgraph.errors import StgraphError
from stgraph.progress import console, log, progress
from stgraph.training.devices import team
from stgraph.training.fitting import Fit, Fitted

Workers = int | str  # a number of local processes, or "ray"
RAY = "ray"
ATTEMPTS = 3  # of a job whose worker dies
THREAD_LIMITS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")

Job, Result = TypeVar("Job"), TypeVar("Result")


def check_workers(workers: Workers) -> Workers:
    if team()[1] > 1:
        raise StgraphError("torchrun serves `train` alone; spread this command's jobs with --workers")
    if workers == RAY:
        return RAY
    if not str(workers).isdecimal() or not int(workers):
        raise StgraphError(f"workers is a number of processes or {RAY!r}, not {workers!r}")
    return int(workers)


def fit_ahead(fits: Sequence[Fit], workers: Workers) -> None:
    """Have the workers make the unfinished fits. With one worker, each is left until it is needed."""
    wanted = [fit for fit in dict.fromkeys(fits) if fit.outcome is None and not fit.checkpoint.exists()]
    if workers == 1 or not wanted:
        return
    for fit in wanted:
        fit.split.regimes  # noqa: B018 - estimated once here, with the graph, and not in every worker
        if fit.folder:
            fit.folder.mkdir(parents=True, exist_ok=True)
    with progress("Fitting", len(wanted)) as update:
        gpu = wanted[0].split.windows.device.type == "cuda"
        for done, (fit, outcome) in enumerate(spread(_run_fit, wanted, workers, gpu), 1):
            fit.accept(outcome)
            update(done)


def _run_fit(fit: Fit) -> Fitted:
    if fit.folder and not fit.folder.is_dir():  # a machine that does not share the driver's disk
        fit.folder = None
    return fit.run()


class Worker(Protocol):
    def start(self, function: Callable, job: Any) -> Future: ...

    def lost(self, error: BaseException) -> bool:
        """Whether this error is the worker's death, and no fault of the job's. If so, replace the worker."""


def spread(
    function: Callable[[Job], Result], jobs: Sequence[Job], workers: Workers, gpu: bool = False
) -> Iterator[tuple[Job, Result | Exception]]:
    """Each job with its result or its error, as it finishes."""
    waiting = deque((job, 1) for job in jobs)
    running: dict[Future, tuple[Worker, Job, int]] = {}
    with _on_ray(len(jobs), gpu) if workers == RAY else _in_processes(min(int(workers), len(jobs))) as hired:
        idle = list(hired)
        while waiting or running:
            while waiting and idle:
                worker, (job, attempt) = idle.pop(), waiting.popleft()
                running[worker.start(function, job)] = worker, job, attempt
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                worker, job, attempt = running.pop(future)
                idle.append(worker)
                if (error := future.exception()) is None:
                    yield job, future.result()
                elif not worker.lost(error):
                    yield job, getattr(error, "cause", error)  # Ray wraps what a task raises
                elif attempt < ATTEMPTS:
                    log.warning("a worker died; its job goes to another")
                    waiting.appendleft((job, attempt + 1))
                else:
                    yield job, StgraphError(f"its worker died {ATTEMPTS} times; memory may be short, so try fewer")


def _work(function: Callable[[Job], Result], job: Job, threads: int) -> Result:
    console.quiet = True
    torch.set_num_threads(threads)
    return function(job)


class _Process:
    """A pool of one, so that a death breaks no other job."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._spawn()

    def _spawn(self) -> None:
        from loky import ProcessPoolExecutor

        limits = dict.fromkeys(THREAD_LIMITS, str(self.threads))
        self.pool = ProcessPoolExecutor(1, initializer=_die_with, initargs=(os.getpid(),), env=limits)

    def start(self, function: Callable, job: Any) -> Future:
        return self.pool.submit(_work, function, job, self.threads)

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
def _in_processes(count: int) -> Iterator[Sequence[Worker]]:
    processes = [_Process(max(1, torch.get_num_threads() // count)) for _ in range(count)]
    try:
        yield processes
    finally:
        for process in processes:
            process.pool.shutdown(kill_workers=True)


class _RaySlot:
    def __init__(self, threads: int, gpu: bool) -> None:
        import ray

        self.threads, self.task = threads, ray.remote(num_cpus=threads, num_gpus=int(gpu), max_retries=0)(_work)
        self.reference: Any = None

    def start(self, function: Callable, job: Any) -> Future:
        self.reference = self.task.remote(function, job, self.threads)
        return self.reference.future()

    def lost(self, error: BaseException) -> bool:
        from ray.exceptions import RayTaskError

        return not isinstance(error, RayTaskError)


@contextmanager
def _on_ray(jobs: int, gpu: bool) -> Iterator[Sequence[Worker]]:
    """Join the running cluster, which RAY_ADDRESS may name. None is ever started here."""
    try:
        import ray
    except ImportError:
        raise StgraphError("--workers ray needs Ray: pip install 'stgraph[ray]'") from None
    if not ray.is_initialized():
        try:
            ray.init(os.environ.get("RAY_ADDRESS", "auto"), log_to_driver=False)
        except ConnectionError:
            raise StgraphError("found no Ray cluster; start one with `ray start --head`, or set RAY_ADDRESS") from None
    cores = [int(node["Resources"]["CPU"]) for node in ray.nodes() if node["Alive"] and "CPU" in node["Resources"]]
    if not cores:
        raise StgraphError("the Ray cluster has no node with CPUs yet")
    threads = min(max(1, sum(cores) // jobs), *cores)
    slots = [_RaySlot(threads, gpu) for _ in range(min(jobs, sum(count // threads for count in cores)))]
    try:
        yield slots
    finally:
        for slot in slots:
            if slot.reference:
                ray.cancel(slot.reference, force=True)
