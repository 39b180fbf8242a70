import os
import subprocess
import sys
import threading
from contextlib import ExitStack
from dataclasses import replace

import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

import stgraph
from stgraph.cores import core_pool, lending, limit_to, map_on_cores, one_blas_thread
from stgraph.evaluation.local_workers import THREAD_LIMITS
from stgraph.identification import sections
from stgraph.models import ridge
from tests.many_controls import tanks, tanks_history


def test_jobs_run_at_once_on_one_core_each_and_come_back_in_order():
    both = threading.Barrier(2, timeout=30)

    def work(item):
        both.wait()
        return item, torch.get_num_threads()

    with limit_to(2):
        assert list(map_on_cores(work, range(6))) == [(item, 1) for item in range(6)]
        assert torch.get_num_threads() == 2
    assert torch.get_num_threads() == 1


def test_an_error_reaches_the_caller_and_no_thread_is_left():
    before = threading.active_count()
    with limit_to(2), pytest.raises(ZeroDivisionError):
        list(map_on_cores(lambda item: 1 / item, [1, 0, 2]))
    assert threading.active_count() == before


def test_blas_gets_its_threads_back_though_two_limits_overlap():
    with threadpool_limits(2, "blas"), ExitStack() as second:
        with one_blas_thread():
            second.enter_context(one_blas_thread())
        second.close()
        assert {each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"} == {2}


def test_regressions_that_share_the_cores_give_exactly_the_model_of_one_core(monkeypatch):
    monkeypatch.setattr(ridge, "LIMITS", replace(ridge.LIMITS, sensors=1))
    monkeypatch.setattr(sections, "SETTINGS", replace(sections.SETTINGS, targets=1))
    history, small = tanks_history(3, 400), ["ridge.sensors=3", "trainer.max_steps=2", "lightgbm.trees=5"]
    alone = stgraph.train(tanks(3), history, overrides=small).forecaster
    with core_pool(3) as pool, lending(pool):
        shared = stgraph.train(tanks(3), history, overrides=small).forecaster
    assert len(alone.what_if.shown) > 1
    assert shared.graph.links == alone.graph.links
    models = ([each.what_if, *(member.model for member in each.members)] for each in (shared, alone))
    for one, other in zip(*models, strict=True):
        torch.testing.assert_close(one.state_dict(), other.state_dict(), atol=0, rtol=0, equal_nan=True)


@pytest.mark.parametrize(
    "program",
    [
        # A user's own batched solve, after ours has used the cores.
        "list(map_on_cores(torch.ones, [1, 2])); torch.linalg.solve(grams, grams)",
        # Ours, after the user has set torch's threads.
        "torch.set_num_threads(2); shared = torch.ones(4, 199, dtype=bool); "
        "pooled_ridge(grams, torch.tensor([0, 0, 1, 2]), shared, shared.float(), 1.0)",
    ],
)
def test_mkls_batched_solver_is_never_broken_or_relied_on(program):
    start = (
        "import torch; from stgraph.cores import map_on_cores; from stgraph.linear.pooled_ridge import pooled_ridge; "
        "rows = torch.randn(4, 200, 400); grams = rows @ rows.mT; "
    )
    subprocess.run(
        [sys.executable, "-c", start + program],
        check=True,
        timeout=120,
        env=os.environ | dict.fromkeys(THREAD_LIMITS, "2"),
    )
