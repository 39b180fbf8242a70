"""Running the slowest steps of a fit at once.

LagNet's descent, the identification and normal operation are long chains of small operations, which gain little
from more cores. LightGBM fills those, since it works without the interpreter's lock.
"""

from collections.abc import Callable
from contextvars import copy_context
from dataclasses import replace
from importlib import import_module
from threading import Event

import torch

from stgraph.allocator import reusing_memory
from stgraph.cores import core_pool, lending, limit_to
from stgraph.models.boosting import LightGBM
from stgraph.models.lagnet import LagNet
from stgraph.progress import progress, unseen
from stgraph.training.devices import rank_and_world_size
from stgraph.training.member import MemberFit


def fit_at_once(fits: list[MemberFit], *meanwhile: Callable[[], object]) -> None:
    """Where it saves time, make the fits of LagNet and LightGBM now, and take the other steps `meanwhile`."""
    threads, pending = torch.get_num_threads(), [fit for fit in fits if fit.pending]
    network = next((fit for fit in pending if fit.recipe.kind is LagNet), None)
    trees = next((fit for fit in pending if fit.recipe.kind is LightGBM and _draws_only_when_built(fit)), None)
    alone = rank_and_world_size()[1] == 1  # under `torchrun`, all processes must take their steps in one order
    if not (network and trees and alone and threads > 1 and network.split.windows.values.is_cpu):
        return
    import_module("lightgbm")  # now, since two threads that import parts of scipy at once can fail
    network_done, abandoned = Event(), Event()
    with reusing_memory(), core_pool(threads) as cores, core_pool(1) as aside, limit_to(threads // 2):
        try:
            for _ in range(threads // 2):
                cores.submit(network_done.wait)  # keeps a core free for it
            with unseen(abandoned):
                others = [cores.submit(copy_context().run, step) for step in meanwhile]
                with lending(cores):
                    built = trees.build()
                    boosted = aside.submit(copy_context().run, lambda: trees.accept(trees.run(built)))
            network.result()
            network_done.set()
            with progress("lightgbm and gains"):
                for job in (boosted, *others):
                    job.result()
        finally:
            network_done.set()
            abandoned.set()
    _share_time([network, trees])


def _share_time(fits: list[MemberFit]) -> None:
    """So that the members' times add up to that which has passed."""
    seconds = [fit.result().member.seconds for fit in fits]
    for fit, own in zip(fits, seconds, strict=True):
        member = replace(fit.result().member, seconds=own * max(seconds) / sum(seconds))
        fit.outcome = fit.result()._replace(member=member)


def _draws_only_when_built(fit: MemberFit) -> bool:
    """Threads share torch's generator, so a fit repeats only if one alone draws from it."""
    trainer = fit.recipe.trainer
    return not (trainer.noise or trainer.scenario_share or trainer.regimes == "heads")
