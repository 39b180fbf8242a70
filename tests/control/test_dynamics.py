"""Plants that are hard to steer: each plan is smooth, and advice at every row brings the true plant to its goal."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import stgraph
from stgraph.control.mpc import turning_once
from tests.plants import plant_from

PLANT = "{name: rig, step: 1min, window: 12, horizon: 8, stages: {all: [u, y]}, targets: [y], controls: [u]}"
ROWS = 1500


def lag(signal, steps, dead=1):
    pole = np.exp(-1 / steps)
    return lfilter([0] * dead + [1 - pole], [1, -pole], signal)


# How y answers u - 50, and the u - 50 that holds it at 3.
PLANTS = {
    "slow": (lambda u: lag(u, 30), 3),
    "late": (lambda u: lag(u, 3, dead=12), 3),
    "inverse": (lambda u: 2 * lag(u, 12) - 1.4 * lag(u, 2), 5),
    "curved": (lambda u: lag(0.5 * u + 0.018 * u**2, 3), 5.07),
    "integrating": (lambda u: 0.05 * lag(u, 2).cumsum(), 0),
}


def table(**columns):
    return pd.DataFrame({"time": pd.date_range("2024-03-01", periods=len(columns["y"]), freq="1min")} | columns)


def steps(rng, balanced):
    held = rng.uniform(-10, 10, ROWS)
    if balanced:
        return np.stack([held, -held], axis=1).repeat(15)[:ROWS]
    return held[np.cumsum(rng.random(ROWS) < 0.04)]


def turns(plan, present):
    moves = np.diff(plan, prepend=present)
    return np.count_nonzero(np.diff(np.sign(moves[moves != 0])))


@pytest.mark.parametrize("kind", PLANTS)
def test_the_plant_comes_to_rest_at_its_goal(kind):
    (respond, needed), rng = PLANTS[kind], np.random.default_rng(0)
    u, noise = steps(rng, kind == "integrating"), rng.normal(0, 0.05, ROWS)
    model = stgraph.train(plant_from(PLANT), table(u=50 + u, y=respond(u) + noise), "ridge")
    adviser, u = stgraph.Adviser(model.forecaster, "y=2.8..3.2"), np.zeros(40)
    for turn in range(12):
        plan = adviser.advise(model.read(table(u=50 + u, y=respond(u) + noise[: len(u)]))).plan["u"].to_numpy() - 50
        assert turns(plan, u[-1]) <= 1
        assert plan[-3] == plan[-2] == plan[-1]
        if not turn:
            assert plan[0] > 0
            assert plan[-1] == pytest.approx(needed, abs=0.5)
            assert not needed or plan.max() < 1.6 * plan[-1]
        u = np.append(u, plan)
    assert respond(u)[-20:] == pytest.approx(3, abs=0.3)
    assert u[-20:] == pytest.approx(needed, abs=0.7)


def test_a_target_that_takes_hundreds_of_steps_to_settle_is_steered_like_a_level():
    rng = np.random.default_rng(0)
    u, noise = steps(rng, False), rng.normal(0, 0.02, ROWS)
    drift = lag(rng.normal(0, 3, ROWS), 100)
    model = stgraph.train(plant_from(PLANT), table(u=50 + u, y=15 * lag(u + drift, 300) + noise), "ridge")
    assert not model.process_model.response("u", "y").integrating
    adviser, u = stgraph.Adviser(model.forecaster, "y=2.8..3.2"), np.zeros(40)
    for _ in range(30):
        y = 15 * lag(u + 2 * (np.arange(len(u)) > 80), 300)
        u = np.append(u, adviser.advise(model.read(table(u=50 + u, y=y + noise[: len(u)]))).plan["u"][:3] - 50)
    assert y[70:80] == pytest.approx(3, abs=0.3)
    assert y[-10:] == pytest.approx(3, abs=0.5)


def test_the_shortest_plans_rest_and_one_step_cannot_shift_a_level():
    rng = np.random.default_rng(0)
    u, noise = steps(rng, True)[:600], rng.normal(0, 0.05, 600)
    model = stgraph.train(plant_from(PLANT).changed({"horizon": 2}), table(u=50 + u, y=lag(u, 2) + noise), "ridge")
    plan = model.advise(table(u=np.full(40, 50.0), y=noise[:40]), "y=2.8..3.2").plan["u"]
    assert plan[0] == plan[1] == pytest.approx(53, abs=0.2)
    level = table(u=50 + u, y=PLANTS["integrating"][0](u) + noise)
    with pytest.raises(stgraph.Refusal, match="train with a longer horizon"):
        stgraph.train(plant_from(PLANT).changed({"horizon": 1}), level, "ridge").advise(level, "y=2.8..3.2")


def test_the_setpoint_of_a_loop_is_moved_and_not_its_output():
    rng = np.random.default_rng(0)
    setpoint, load, u, y = steps(rng, False), lag(rng.normal(0, 1, ROWS), 30), np.zeros(ROWS), np.zeros(ROWS)
    setpoint[-60:], noise, state = 0, rng.normal(0, 0.05, ROWS), 0.0
    for row in range(2, ROWS):
        error, before = setpoint[row] - y[row - 1], setpoint[row - 1] - y[row - 2]
        u[row] = u[row - 1] + 0.4 * (error - before) + 0.08 * error
        state += 0.2 * (2 * u[row - 1] - state)
        y[row] = state + load[row] + noise[row]
    loop = {"measured": "y", "output": "u", "setpoint": "sp"}
    plant = plant_from(PLANT).changed({"stages": {"all": ["sp", "u", "y"]}, "controls": ["u", "sp"], "loops": [loop]})
    history = table(sp=setpoint, u=50 + u, y=y)
    model = stgraph.train(plant, history, "ridge")
    advice = model.advise(history, "y=2.8..3.2")
    assert list(advice.setpoints) == ["sp"]
    assert advice.plan["sp"].iloc[-1] == pytest.approx(3, abs=0.3)
    with pytest.raises(stgraph.Refusal, match="move sp instead"):
        model.advise(history, "y=2.8..3.2", "u")


def test_any_path_is_made_to_turn_at_most_once_and_keeps_its_ends():
    for path in np.random.default_rng(0).normal(size=(200, 7)):
        smooth = turning_once(path)
        assert turns(smooth, 0) <= 1
        assert smooth[[0, -1]].tolist() == path[[0, -1]].tolist()
