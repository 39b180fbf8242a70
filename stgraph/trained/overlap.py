"""Running the three slowest steps of a fit at once.

LagNet's descent and the identification are long chains of small operations, which gain little from more cores.
LightGBM fills those, since it works without the interpreter's lock.
"""

import time
from collections.abc import Callable
from concurrent.futures import Future
from contextvars import copy_context
from dataclasses import replace
from importlib import import_module
from threading import Event

import torch

from stgraph.allocator import release_memory, reusing_memory
from stgraph.cores import core_pool, lending, limit_to
from stgraph.forecasting.blending import is_large
from stgraph.models.boosting import LightGBM
from stgraph.models.lagnet import LagNet
from stgraph.models.model import Model
from stgraph.progress import progress, unseen
from stgraph.training.devices import rank_and_world_size
from stgraph.training.member import MemberFit


def fit_at_once(fits: list[MemberFit], identification: Callable[[], object]) -> None:
    """Where it saves time, make the fits of LagNet and LightGBM now, and call `identification` meanwhile."""
    threads, pending = torch.get_num_threads(), [fit for fit in fits if fit.pending]
    network = next((fit for fit in pending if fit.recipe.kind is LagNet), None)
    trees = next((fit for fit in pending if fit.recipe.kind is LightGBM and _draws_only_when_built(fit)), None)
    alone = rank_and_world_size()[1] == 1  # under `torchrun`, all processes must take their steps in one order
    if not (network and trees and alone and threads > 1 and network.split.windows.values.is_cpu):
        return
    import_module("lightgbm")  # now, since two threads that import parts of scipy at once can fail
    network_done, abandoned, started = Event(), Event(), time.perf_counter()
    with reusing_memory(), core_pool(threads) as cores, core_pool(1) as aside, limit_to(threads // 2):
        try:
            for _ in range(threads // 2):
                cores.submit(network_done.wait)  # keeps a core free for it
            with unseen(abandoned):
                identified = cores.submit(copy_context().run, identification)
                with lending(cores):
                    boosted = aside.submit(copy_context().run, _boost, trees, trees.build(), identified)
            network.result()
            network_done.set()
            with progress("lightgbm and gains"):
                boosted.result()
                identified.result()
        finally:
            abandoned.set()
            network_done.set()
    _share_time([network, trees], time.perf_counter() - started)


def _boost(trees: MemberFit, built: Model, identified: Future) -> None:
    """On a large plant it follows the identification, or its features would come on top of the others' peaks."""
    if is_large(trees.split):
        identified.result()
        release_memory()
    trees.accept(trees.run(built))


def _share_time(fits: list[MemberFit], passed: float) -> None:
    """So that the members' times add up to no more than has passed. A resumed fit has some from before."""
    seconds = [fit.result().member.seconds for fit in fits]
    share = min(1, max(passed, *seconds) / sum(seconds))
    for fit, own in zip(fits, seconds, strict=True):
        member = replace(fit.result().member, seconds=own * share)
        fit.outcome = fit.result()._replace(member=member)


def _draws_only_when_built(fit: MemberFit) -> bool:
    """Threads share torch's generator, so a fit repeats only if one alone draws from it."""
    trainer = fit.recipe.trainer
    return not (trainer.noise or trainer.scenario_share or trainer.regimes == "heads")
