import os
import shutil
import signal
import subprocess
import sys

import pandas as pd
import pytest
import torch

import stgraph
from stgraph.evaluation import workers
from stgraph.trained.fit import Workspace, member_fits
from stgraph.training.recipe import recipes
from tests.plants import tank, tank_history
from tests.witness import ROOT, WITNESS, steps_taken, tank_files

WORDS = ["trainer.max_steps=30", "trainer.validate_every=10", "trainer.final_share=0", "model.dropout=0.2"]
TIMES = ["train_seconds", "backtest_seconds"]
ISOLATED = ["unshare", "--user", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]

ON_RAY = """
import subprocess, sys, ray
cluster = ray.init("local", num_cpus=2, include_dashboard=False, _node_ip_address="127.0.0.1",
                   object_store_memory=10**8)
command = ["env", f"RAY_ADDRESS={cluster.address_info['gcs_address']}", *sys.argv[1:]]
sys.exit(subprocess.run(command).returncode)
"""


def command(folder, workers):
    options = ["--models", f"{WITNESS},ridge", "--seeds", "3", "--workers", workers, "--out", folder / "out"]
    return [sys.executable, "-m", "stgraph", "benchmark", *tank_files(folder), *options, *watched(folder)]


def watched(folder):
    return [*WORDS, f"model.folder='{folder}'"]


def benchmark(folder, **options):
    return stgraph.benchmark(folder / "plant.yaml", folder / "data.csv", [WITNESS, "ridge"], seeds=3, **options)


def assert_same_as_serial(folder):
    benchmark(folder, overrides=WORDS).leaderboard.to_csv(folder / "serial.csv", index=False)
    spread, serial = (pd.read_csv(folder / name).drop(columns=TIMES) for name in ("out/leaderboard.csv", "serial.csv"))
    pd.testing.assert_frame_equal(spread, serial, rtol=1e-8)


def test_a_killed_worker_and_then_a_killed_driver_lose_no_finished_work(tmp_path):
    (tmp_path / "kill-self-1-16").touch()
    (tmp_path / "kill-parent-2-26").touch()
    # Reading the output to its end also waits until the orphaned workers have gone.
    killed = subprocess.run(command(tmp_path, "2"), cwd=ROOT, capture_output=True, timeout=600)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    (tmp_path / "kill-self-1-16").unlink(missing_ok=True)
    benchmark(tmp_path, overrides=watched(tmp_path), workers=2, out=tmp_path / "out")
    assert_same_as_serial(tmp_path)
    steps = steps_taken(tmp_path)
    assert (steps[0], steps[2]) == (30, 35)
    assert steps[1] < 50  # it may have been cut off twice, and each time goes back to its last validation


def job(name):
    if name == "dies":
        os.kill(os.getpid(), signal.SIGKILL)
    return 1 / 0 if name == "raises" else torch.get_num_threads()


def test_a_job_that_fails_or_kills_its_worker_spares_the_others(monkeypatch):
    monkeypatch.setattr(workers, "ATTEMPTS", 1)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 6)
    outcomes = dict(workers.map_unordered(job, ["raises", "works", "dies"], 2))
    assert isinstance(outcomes["raises"], ZeroDivisionError)
    assert "its worker died" in str(outcomes["dies"])
    assert outcomes["works"] == 3


def test_a_ray_cluster_gives_the_same_results_and_outlives_a_killed_worker(tmp_path):
    """The cluster gets a network of its own, with loopback alone."""
    pytest.importorskip("ray")
    if not shutil.which("unshare") or subprocess.run([*ISOLATED, "true"]).returncode:
        pytest.skip("there is no private network namespace here to start Ray in")
    # Without this file a head node asks the cloud metadata addresses where it runs, even with usage statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    quiet = {
        "HOME": str(tmp_path),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on Linux too: use loopback, and seek no outward address
        "RAY_worker_niceness": "0",  # or workers never start on a busy machine
        "RAY_worker_register_timeout_seconds": "300",
        "PYTHONPATH": str(ROOT),
    }
    (tmp_path / "kill-self-1-16").touch()
    driver = [*ISOLATED, sys.executable, "-c", ON_RAY, *command(tmp_path, "ray")]
    subprocess.run(driver, env=os.environ | quiet, check=True, timeout=600)
    assert_same_as_serial(tmp_path)
    assert steps_taken(tmp_path) == {0: 30, 1: 35, 2: 30}


def test_a_fit_that_was_made_on_the_way_is_not_sent_to_a_worker(monkeypatch):
    work, sent = Workspace(stgraph.read(tank(), tank_history(400))), []
    made, new = (member_fits(work, name, recipes([name], {}))[0] for name in ("ridge", "last"))
    member = made.finished  # as the test for harmful stops does
    monkeypatch.setattr(workers, "map_unordered", lambda _, jobs, *__: sent.extend(jobs) or [])
    workers.fit_on_workers([made, new], 2)
    assert sent == [new]
    assert made.result().member is member
