"""Spreading jobs over local processes or a Ray cluster."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractContextManager
from typing import Any, Protocol, TypeVar, cast

import torch

from stgraph.errors import StgraphError, WriteError, require_extra
from stgraph.progress import console, log, progress
from stgraph.training.devices import rank_and_world_size
from stgraph.training.member import MemberFit, MemberResult

Workers = int | str  # a number of local processes, or "ray"
RAY = "ray"
ATTEMPTS = 3  # of a job whose worker dies

Job = TypeVar("Job")
Result = TypeVar("Result")


def check_workers(workers: Workers) -> Workers:
    if rank_and_world_size()[1] > 1:
        raise StgraphError("torchrun serves `train` alone; spread this command's jobs with --workers")
    if workers == RAY:
        require_extra("ray", "--workers ray", "ray")
        return RAY
    if not str(workers).isdecimal() or not int(workers):
        raise StgraphError(f"workers is a number of processes or {RAY!r}, not {workers!r}")
    return int(workers)


def fit_on_workers(fits: Sequence[MemberFit], workers: Workers) -> None:
    """Have the workers make the unfinished fits. With one worker, each is left until it is needed."""
    wanted = [fit for fit in dict.fromkeys(fits) if fit.pending and not fit.checkpoint.exists()]
    if workers == 1 or not wanted:
        return
    for fit in wanted:
        if fit.folder:
            fit.folder.mkdir(parents=True, exist_ok=True)
    with progress("Fitting", len(wanted)) as update:
        gpu = wanted[0].split.windows.device.type == "cuda"
        for done, (fit, outcome) in enumerate(map_unordered(_run_fit, wanted, workers, gpu), 1):
            if isinstance(outcome, WriteError):
                raise outcome
            fit.accept(outcome)
            update(done)


def _run_fit(fit: MemberFit) -> MemberResult:
    if fit.folder and not fit.folder.is_dir():  # a machine that does not share the driver's disk
        fit.folder = None
    return fit.run()


class Worker(Protocol):
    threads: int

    def start(self, function: Callable, *arguments: Any) -> Future: ...

    def lost(self, error: BaseException) -> bool:
        """Whether this error is the worker's death, and no fault of the job's. If so, replace the worker."""


def map_unordered(
    function: Callable[[Job], Result], jobs: Sequence[Job], workers: Workers, gpu: bool = False
) -> Iterator[tuple[Job, Result | Exception]]:
    """Each job with its result or its error, as it finishes."""
    waiting = deque((job, 1) for job in jobs)
    running: dict[Future, tuple[Worker, Job, int]] = {}
    with _start_workers(workers, len(jobs), gpu) as started:
        idle = list(started)
        while waiting or running:
            while waiting and idle:
                worker, (job, attempt) = idle.pop(), waiting.popleft()
                running[worker.start(_work, function, job, worker.threads)] = worker, job, attempt
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                worker, job, attempt = running.pop(future)
                idle.append(worker)
                if (error := future.exception()) is None:
                    yield job, future.result()
                elif not worker.lost(error):
                    yield job, cast(Exception, getattr(error, "cause", error))  # Ray wraps what a task raises
                elif attempt < ATTEMPTS:
                    log.warning("a worker died; its job goes to another")
                    waiting.appendleft((job, attempt + 1))
                else:
                    yield job, StgraphError(f"its worker died {ATTEMPTS} times; memory may be short, so try fewer")


def _start_workers(workers: Workers, jobs: int, gpu: bool) -> AbstractContextManager[Sequence[Worker]]:
    if workers == RAY:
        from stgraph.evaluation.ray_workers import on_ray

        return on_ray(jobs, gpu)
    from stgraph.evaluation.local_workers import in_processes

    return in_processes(min(int(workers), jobs))


def _work(function: Callable[[Job], Result], job: Job, threads: int) -> Result:
    console().quiet = True
    torch.set_num_threads(threads)
    return function(job)
