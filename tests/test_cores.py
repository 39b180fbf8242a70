import subprocess
import sys
import threading

import pytest
import torch

from stgraph.cores import limit_to, map_on_cores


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
    subprocess.run([sys.executable, "-c", start + program], check=True, timeout=120)
