import os
import signal
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch

import stgraph
from stgraph.errors import StgraphError
from stgraph.training.objective import Objective
from tests.plants import tank, tank_history
from tests.witness import ROOT, WITNESS, steps_taken, tank_files, weights

HISTORY = stgraph.read(tank(), tank_history(300))


def train(*words, seed=0, data=HISTORY):
    return stgraph.train(tank(), data, WITNESS, seed=seed, overrides=["trainer.validate_every=10", *words])


def member(trained):
    return trained.forecaster.members[0]


def test_a_seed_repeats_and_another_differs():
    first, again, other = (weights(train("trainer.max_steps=20", "model.dropout=0.3", seed=s)) for s in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_a_fit_that_still_improves_is_marked_as_cut_short():
    fitted = member(train("trainer.max_steps=35"))
    assert (fitted.steps, fitted.hit_budget) == (35, True)


def test_it_stops_early_and_keeps_the_weights_that_validated_best():
    """The level rises in the training rows and falls in the validation rows, so all that is learned is wrong."""
    history = tank_history(320)
    history["level"] = history["outlet_temp"] = 280.0 - abs(np.arange(320) - 280)
    words = ("trainer.max_steps=500", "trainer.patience=3", "trainer.final_share=0", "trainer.learning_rate=0.02")
    trained = train(*words, data=history)
    best = member(trained).steps - 30
    assert not member(trained).hit_budget
    assert best < 200
    patient = train(*words, "trainer.patience=4", data=history)
    assert member(patient).steps == best + 40
    assert torch.equal(weights(patient), weights(trained))


def test_only_the_final_fit_learns_from_validation_rows():
    changed = tank_history(300)
    changed.loc[280:, "level"] += np.tile([1, -1], 10)
    one_round = ("trainer.max_steps=30", "trainer.validate_every=30", "trainer.learning_rate=0.01")
    for share, same in ((0, True), (1, False)):
        pair = (weights(train(*one_round, f"trainer.final_share={share}", data=data)) for data in (HISTORY, changed))
        assert torch.equal(*pair) == same


def test_a_penalty_joins_the_loss():
    idle = [member(train("trainer.max_steps=30", f"model.pull={pull}")).model.idle.item() for pull in (0, 1)]
    assert idle[0] == 0 < idle[1]


def test_mse_finds_the_mean_and_mae_the_median():
    """The level climbs by 5 in a fifth of the rows, at random, so the next change has median 0 and mean 1."""
    history = tank_history(1500)
    history["level"] = 5.0 * (np.random.default_rng(0).random(1500) < 0.2)
    plant = tank(horizon=1, targets=["level"])
    for loss, expected in (("mae", 0), ("mse", 1)):
        words = [f"trainer.loss={loss}", "trainer.max_steps=250", "trainer.learning_rate=0.02"]
        forecasts = stgraph.train(plant, history, WITNESS, overrides=words).backtest(history)
        assert forecasts["forecast"].mean() == pytest.approx(expected, abs=0.3)


def test_divergence_is_an_error():
    with pytest.raises(StgraphError, match=r"diverged; try a lower trainer\.learning_rate"):
        train("trainer.max_steps=30", "trainer.learning_rate=1e30")


@pytest.mark.parametrize("device", ["cuda:99", "abacus"])
def test_a_device_that_is_not_there(device):
    with pytest.raises(StgraphError, match=f"no device '{device}'"):
        train(f"trainer.device='{device}'")


def test_a_killed_command_resumes_to_the_same_weights(tmp_path):
    plant, _, data = files = tank_files(tmp_path)
    words = ["trainer.max_steps=40", "trainer.validate_every=10", "trainer.noise=0.1", "model.dropout=0.2"]
    watched, out = [*words, f"model.folder='{tmp_path}'"], tmp_path / "model"
    (tmp_path / "kill-self-0-26").touch()
    command = [sys.executable, "-m", "stgraph", "train", *files, "--model", WITNESS, "--out", out, *watched]
    assert subprocess.run(command, cwd=ROOT).returncode == -signal.SIGKILL
    assert not out.exists()

    stgraph.train(plant, data, WITNESS, overrides=watched, out=out)
    assert torch.equal(weights(stgraph.load(out)), weights(stgraph.train(plant, data, WITNESS, overrides=words)))
    assert steps_taken(tmp_path) == {0: 25 + 20 + 8}  # to the kill, from the last validation, and the final fit
    assert not list(tmp_path.glob(".*"))


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_two_processes_under_torchrun_learn_what_one_does(tmp_path):
    plant, _, data = files = tank_files(tmp_path)
    words = ["trainer.max_steps=30", "trainer.validate_every=10", "trainer.loss=mse"]
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", "--local-addr=127.0.0.1"]
    train = ["stgraph", "train", *files, "--model", WITNESS, "--out", tmp_path / "model", f"model.folder='{tmp_path}'"]
    command = [sys.executable, "-m", *launch, f"--master-port={port}", "-m", *train, *words]
    printed = subprocess.check_output(command, cwd=ROOT, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, timeout=600)
    assert printed.count(b"Saved") == 1
    alone = stgraph.train(plant, data, WITNESS, overrides=words)
    torch.testing.assert_close(weights(stgraph.load(tmp_path / "model")), weights(alone), atol=1e-5, rtol=0)
    assert steps_taken(tmp_path) == {0: 2 * 36}


def test_the_callback_is_told_the_curves_that_the_model_keeps():
    told, words = [], {"trainer": {"max_steps": 25, "validate_every": 10}}
    curves = stgraph.train(tank(), HISTORY, WITNESS, overrides=words, callback=told.append).loss_curves
    assert [(each.stage, each.step) for each in told] == [*(("first", step) for step in (0, 10, 20, 25)), ("final", 5)]
    np.testing.assert_array_equal(curves.iloc[:, 2:], np.array([each[2:] for each in told], float))
    assert curves["validation_loss"][3] < curves["validation_loss"][0]


def test_the_training_loss_is_the_mean_over_the_batches(monkeypatch):
    losses, forward = [], Objective.forward
    monkeypatch.setattr(Objective, "forward", lambda *given: losses.append(forward(*given)) or losses[-1])
    curves = train("trainer.max_steps=20", "trainer.final_share=0").loss_curves
    assert list(curves["training_loss"][1:]) == pytest.approx(torch.stack(losses).view(2, 10).mean(dim=1).tolist())


def test_a_callback_can_stop_the_fit():
    trained = stgraph.train(tank(), HISTORY, WITNESS, callback=lambda point: point.step >= 50)
    assert (member(trained).steps, member(trained).hit_budget) == (50, False)
