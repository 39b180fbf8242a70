"""Running the three slowest steps of a fit at once.

LagNet's descent and the identification are long chains of small operations, which gain little from more cores.
LightGBM fills those, since it works without the interpreter's lock.
"""

from collections.abc import Callable
from contextvars import copy_context
from importlib import import_module
from threading import Event

import torch

from stgraph.allocator import reusing_memory
from stgraph.cores import core_pool, lending, limit_to
from stgraph.models.boosting import LightGBM
from stgraph.models.lagnet import LagNet
from stgraph.progress import unseen
from stgraph.training.member import MemberFit


def fit_at_once(fits: list[MemberFit], identification: Callable[[], object]) -> None:
    """Where it saves time, make the fits of LagNet and LightGBM now, and call `identification` meanwhile."""
    threads, pending = torch.get_num_threads(), [fit for fit in fits if fit.outcome is None]
    network = next((fit for fit in pending if fit.recipe.kind is LagNet), None)
    trees = next((fit for fit in pending if fit.recipe.kind is LightGBM and _draws_only_when_built(fit)), None)
    if not (network and trees and threads > 1 and network.split.windows.values.is_cpu):
        return
    import_module("lightgbm")  # now, since two threads that import parts of scipy at once can fail
    network_done, abandoned = Event(), Event()
    with reusing_memory(), core_pool(threads) as cores, core_pool(1) as aside, limit_to(threads // 2):
        try:
            for _ in range(threads // 2):
                cores.submit(network_done.wait)  # keeps a core free for it
            with unseen(abandoned):
                identified = cores.submit(copy_context().run, identification)
                with lending(cores):
                    boosted = aside.submit(copy_context().run, trees.run, trees.build())
            network.result()
            network_done.set()
            trees.accept(boosted.result())
            identified.result()
        finally:
            network_done.set()
            abandoned.set()


def _draws_only_when_built(fit: MemberFit) -> bool:
    """Threads share torch's generator, so a fit repeats only if one alone draws from it."""
    trainer = fit.recipe.trainer
    return not (trainer.noise or trainer.scenario_share or trainer.regimes == "heads")
