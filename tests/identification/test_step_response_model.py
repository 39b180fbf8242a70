"""What-if forecasts against plants whose response is known."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy.signal import lfilter

import stgraph
from stgraph.identification.declared import declared_sign
from stgraph.identification.step_response_model import moves_of, superpose
from tests.plants import QUICK, tank, tank_history
from tests.steered import STEP_RESPONSE, steered_history, true_level


@pytest.fixture(scope="module")
def model():
    return stgraph.train(tank(), steered_history(), "ridge")


def step_response(model, history, control="valve", size=1.0):
    recording, plant = model.read(history), model.plant
    plans = np.full((2, plant.horizon, len(plant.controls)), np.nan)
    plans[1, :, plant.controls.index(control)] = history[control].iloc[-1] + size
    held, moved = model.forecaster.predict(recording, plans)[..., 0]
    return (moved - held) / size


@pytest.mark.parametrize(("name", "seed"), [("ridge", 1), ("ridge", 2), ("auto", 3)])
def test_the_gain_is_the_plants_and_not_the_operators(name, seed):
    history = steered_history(seed=seed)
    model = stgraph.train(tank(), history, name, overrides=QUICK)
    assert step_response(model, history) == pytest.approx(STEP_RESPONSE[:6], abs=0.25)


def test_a_backtest_still_reads_the_recorded_controls_as_news(model):
    history = steered_history(600, seed=9)
    errors = {}
    for controls in ("recorded", "planned", "held"):
        frame = model.backtest(history, controls=controls).query("sensor == 'level' and step == 6")
        errors[controls] = (frame["forecast"] - frame["actual"]).abs().mean()
        assert frame["actual"].between(frame["lower"], frame["upper"]).mean() == pytest.approx(0.9, abs=0.05)
    assert errors["recorded"] < errors["planned"] < errors["held"]


def test_the_forecast_with_controls_held_is_free_of_the_operators_moves(model):
    history = steered_history(400, seed=9)
    recording, origins = model.read(history), np.arange(50, 390, 5)
    truth = np.array([true_level(history[: row + 1], [history["valve"][row]] * 6) for row in origins])
    ours = np.concatenate(
        [model.forecaster.predict(recording[: row + 1], np.full((1, 6, 1), np.nan)) for row in origins]
    )
    members = model.forecaster.predict(recording, "held", origins)
    error, biased = (abs(each[:, -1, 0] - truth[:, -1]).mean() for each in (ours, members))
    assert error < 0.25 < biased


def test_no_plan_is_the_plan_that_moves_nothing_and_a_bold_plan_is_less_certain(model, caplog):
    history = steered_history(300, seed=9)
    now = history["valve"].iloc[-1]
    plans = {"same": pd.DataFrame({"valve": [now]}), "bold": pd.DataFrame({"valve": [now + 20]})}
    table = model.forecast(history, plans).set_index("plan")
    columns = ["forecast", "lower", "upper"]
    assert table.loc["same", columns].to_numpy() == pytest.approx(model.forecast(history)[columns].to_numpy(), abs=1e-4)
    width = table.query("sensor == 'level' and step == 6").eval("upper - lower")
    assert width["bold"] > 1.2 * width["same"]
    assert "the model has seen it from about" in caplog.text


def test_a_saved_model_answers_alike(model, tmp_path):
    history, plan = steered_history(200, seed=9), pd.DataFrame({"valve": [51.0, 49.0]})
    model.save(tmp_path / "model")
    pd.testing.assert_frame_equal(
        stgraph.load(tmp_path / "model").forecast(history, plan), model.forecast(history, plan)
    )


def test_dropouts_do_not_hide_the_operator():
    history = steered_history()
    history.loc[7::100, "level"] = 0
    assert step_response(stgraph.train(tank(), history, "ridge"), history) == pytest.approx(STEP_RESPONSE[:6], abs=0.25)


def test_a_target_that_is_seldom_measured_still_gets_its_gain():
    history = steered_history(6000)
    history["sample"] = history["level"].where(history.index % 5 == 0)
    stages = {"tank": ["sample", "level", "outlet_temp"]}
    model = stgraph.train(tank(stages=stages, targets=["sample"]), history, "ridge")
    assert step_response(model, history) == pytest.approx(STEP_RESPONSE[:6], abs=0.4)


@pytest.mark.parametrize("seed", range(4))
def test_a_plan_does_what_the_gains_say_in_an_open_loop_too(seed):
    history = tank_history(seed=seed)
    model = stgraph.train(tank(), history, "ridge")
    assert not model.process_model.feedback
    assert step_response(model, history) == pytest.approx(STEP_RESPONSE[:6], abs=0.1)
    assert step_response(model, history) == pytest.approx(model.process_model.curve("valve", "level", 6)[0], abs=1e-3)


def test_a_plan_follows_a_gain_that_changes_with_the_setting(tmp_path):
    history = tank_history(1500)
    opening = 10 * np.exp((history["valve"] - 50) / 10)
    history["level"] = 100 + lfilter([0, 0, 0.5], [1, -0.5], opening) + np.random.default_rng(0).normal(0, 0.2, 1500)
    stgraph.train(tank(), history, "ridge", out=tmp_path / "model")
    model = stgraph.load(tmp_path / "model")
    for setting in (44, 55):
        rows = history[: (history["valve"][100:] - setting).abs().idxmin() + 1]
        truth = np.exp((rows["valve"].iloc[-1] + 0.5 - 50) / 10) * STEP_RESPONSE[5] / 2
        assert step_response(model, rows)[-1] == pytest.approx(truth, rel=0.2)


def test_a_move_whose_effect_is_unknown_shows_none_but_widens_the_interval_and_says_so(caplog):
    history = tank_history().assign(bypass=lambda frame: 2 * frame["valve"])
    plant = tank(stages={"feed": ["valve", "bypass", "inlet_temp"]}, controls=["valve", "bypass"])
    model = stgraph.train(plant, history, "ridge")
    plan = pd.DataFrame({"valve": [history["valve"].iloc[-1] + 5]})
    held, moved = (model.forecast(history, each).query("sensor == 'level'").iloc[-1] for each in (None, plan))
    assert moved["forecast"] == pytest.approx(held["forecast"])
    assert moved["upper"] - held["upper"] > 5 * STEP_RESPONSE[5] / 2  # the two may share the effect
    assert "is not identified (it moves together with bypass)" in caplog.text
    assert "step valve up and down by" in caplog.text


def test_the_furnace_answers_coal_as_its_equations_do():
    furnace = stgraph.simulator("blast-furnace")
    history = furnace.history()
    model = stgraph.train("blast-furnace", history, "ridge")
    assert [(each.control, each.sensor) for each in model.process_model.feedback] == [("coal_rate", "hot_metal_temp")]
    held, moved = furnace.rollout({"coal_rate": furnace.controls["coal_rate"] + np.repeat([[0], [10]], 60, axis=1)})
    recording = model.read(history)
    ours = step_response(model, history[: 6 * len(recording) - 5], "coal_rate", 10)
    assert 10 * ours == pytest.approx((moved - held)[3::6], abs=2.5)


def test_moves_add_up_as_in_a_plain_convolution():
    rng = np.random.default_rng(0)
    offsets, steps = rng.normal(size=(4, 2)), rng.normal(size=(9, 2, 1))
    moves = np.diff(offsets, axis=0, prepend=0)
    expected = sum(np.convolve(moves[:, n], steps[:, n, 0])[:9] for n in range(2))
    assert superpose(moves_of(torch.tensor(offsets[None])), torch.tensor(steps))[0, :, 0].numpy() == pytest.approx(
        expected
    )


@pytest.mark.parametrize(
    ("signs", "expected"),
    [(("negative", "negative"), 1), (("positive", "negative"), -1), (("positive", None), 0)],
)
def test_signs_multiply_along_a_route(signs, expected):
    route = [("valve", "level"), ("level", "outlet_temp")]
    edges = [{"from": a, "to": b, "lag": "1min", "sign": sign} for (a, b), sign in zip(route, signs, strict=True)]
    model = stgraph.train(tank(edges=edges), tank_history(200), "last")
    assert declared_sign(model.forecaster.graph, "valve", "outlet_temp") == expected


def test_stops_that_the_plant_file_does_not_mention_teach_no_gain():
    history = tank_history(1500).assign(bypass=tank_history(1500, seed=1)["valve"])
    history.loc[history.index % 700 // 70 == 4, ["valve", "bypass", "level", "outlet_temp"]] = 0
    model = stgraph.train(
        tank(stages={"feed": ["valve", "bypass", "inlet_temp"]}, controls=["valve", "bypass"]), history, "ridge"
    )
    assert step_response(model, history) == pytest.approx(STEP_RESPONSE[:6], abs=0.1)
    assert step_response(model, history, "bypass") == pytest.approx(0, abs=0.05)
