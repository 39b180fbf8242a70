"""Running the three slow steps of a small plant's fit at once.

LagNet's descent and the identification are long chains of small operations, which keep only one core busy. LightGBM
fills the others, since it works without the interpreter's lock.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from threading import Event

import torch
from threadpoolctl import threadpool_limits

from stgraph.allocator import reusing_memory
from stgraph.forecasting.blending import is_large
from stgraph.models.boosting import LightGBM
from stgraph.models.lagnet import LagNet
from stgraph.progress import unseen
from stgraph.threads import shared_pool
from stgraph.training.member import MemberFit


def fit_at_once(fits: list[MemberFit], identification: Callable[[], object]) -> None:
    """Where it saves time, make the fits of LagNet and LightGBM now, and call `identification` meanwhile."""
    threads, pending = torch.get_num_threads(), [fit for fit in fits if fit.outcome is None]
    network = next((fit for fit in pending if fit.recipe.kind is LagNet), None)
    if not network or threads == 1 or is_large(network.split) or network.split.windows.values.is_cuda:
        return
    trees = [fit for fit in pending if fit.recipe.kind is LightGBM and _draws_only_when_built(fit)]
    network_done, abandoned = Event(), Event()
    with shared_pool(threads) as cores, _one_thread_each(), reusing_memory(), ThreadPoolExecutor() as aside:
        try:
            cores.submit(network_done.wait)  # keeps a core free for it
            with unseen(abandoned):
                identified = cores.submit(copy_context().run, identification)
                results = [aside.submit(copy_context().run, fit.run, fit.build()) for fit in trees]
            network.result()
            network_done.set()
            for fit, result in zip(trees, results, strict=True):
                fit.accept(result.result())
            identified.result()
        finally:
            network_done.set()
            abandoned.set()


def _draws_only_when_built(fit: MemberFit) -> bool:
    """Threads share torch's generator, so a fit repeats only if one alone draws from it."""
    trainer = fit.recipe.trainer
    return not (trainer.noise or trainer.scenario_share or trainer.regimes == "heads")


@contextmanager
def _one_thread_each() -> Iterator[None]:
    """The threads of one operation spin while they wait for each other, which is ruinous on busy cores."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1, "blas"):
            yield
    finally:
        torch.set_num_threads(threads)
