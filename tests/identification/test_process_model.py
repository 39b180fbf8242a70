"""Gains, against plants whose truth is known."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import stgraph
from stgraph.identification.identify import identify
from stgraph.identification.process_model import COLUMNS, ProcessModel
from tests.plants import tank, tank_history
from tests.random_loops import EXCITED, random_loop, steps
from tests.steered import steered_history

ROWS = 2500


def lag(signal, time_constant=8, dead_time=2):
    pole = np.exp(-1 / time_constant)
    return lfilter([0] * dead_time + [1 - pole], [1, -pole], signal)


def identified(columns, controls=("u",), step="1min", **more):
    file = {"name": "loop", "step": step, "window": 8, "horizon": 8, "stages": {"all": [*columns.keys() - {"run"}]}}
    file["stages"]["all"].sort()
    history = pd.DataFrame({"time": pd.date_range("2024", periods=len(columns["y"]), freq=step), **columns})
    return identify(stgraph.read(file | {"targets": ["y"], "controls": list(controls)} | more, history))


@pytest.fixture
def rng():
    return np.random.default_rng(7)


@pytest.fixture
def u(rng):
    return steps(rng, ROWS, 50, 1)


@pytest.fixture
def wander(rng):
    return lambda size=1.0: size * lfilter([0.14], [1, -0.99], rng.normal(size=ROWS))


@pytest.fixture
def noise(rng, wander):
    return wander(0.25) + rng.normal(0, 0.05, ROWS)


def test_random_plants_get_right_gains_and_honest_intervals():
    rows = []
    for regime, seed in ((regime, seed) for regime in EXCITED for seed in range(5)):
        loop = random_loop(seed, regime, rows=1500)
        responses = identify(stgraph.read(loop.plant, loop.history)).responses
        rows += [
            (loop.gains[each.source, each.target], each.gain, each.low, each.high, each.status) for each in responses
        ]
    table = pd.DataFrame(rows, columns=["truth", "gain", "low", "high", "status"])
    found = table[table.status == "identified"]
    assert (found.gain * found.truth > 0).all()
    assert len(found) > 0.8 * (table.truth != 0).sum()
    assert (found.gain / found.truth - 1).abs().median() < 0.1
    assert found.truth.between(found.low, found.high).mean() > 0.75


@pytest.mark.parametrize("seed", range(4))
def test_a_loop_that_only_regulates_gives_no_number_but_a_step_test(seed):
    loop = random_loop(seed + 2, "regulating", rows=1500)
    model = identify(stgraph.read(loop.plant, loop.history))
    row = model.gains().set_index(["control", "target"]).loc["u0", "y0"]
    assert row.status == "not identified"
    assert row[["gain", "low", "high", "dead_time_seconds", "settling_seconds"]].isna().all()
    assert not model.response("u0", "y0").curve(50).any()
    assert ("u0", "y0") in [(each.control, each.sensor) for each in model.feedback]
    assert "with its loop in manual" in str(model.step_tests["u0"])


def test_the_step_test_that_is_asked_for_does_tell(rng, noise):
    test = identified({"u": np.full(ROWS, 20.0), "y": noise}).step_tests["u"]
    settings = np.repeat(np.arange(test.steps + 1) % 2 * test.size, round(test.hold_seconds / 60))
    response = identified({"u": 20 + settings, "y": 0.7 * lag(settings) + noise[: len(settings)]}).response("u", "y")
    assert response.low < 0.7 < response.high


@pytest.mark.parametrize("logged", [False, True])
def test_a_loop_that_settles_within_a_step(rng, u, wander, logged):
    """Twenty scans a row. The valve then mirrors the load, and the reading the setpoint."""
    load = np.interp(np.arange(20 * ROWS) / 20, np.arange(ROWS), wander(2))
    level, valve, total, scans = 0.0, 0.0, 0.0, []
    for felt, setpoint, error in zip(
        load.tolist(), u.repeat(20).tolist(), rng.normal(0, 0.1, 20 * ROWS).tolist(), strict=True
    ):
        level += 0.15 * (valve + felt - level)
        total += 0.15 * (setpoint - level - error)
        valve = setpoint - level - error + total
        scans.append((valve, level + error))
    columns = dict(zip("uy", np.reshape(scans, (ROWS, 20, 2)).mean(axis=1).T, strict=True))
    model = identified(columns | {"sp": u}, ["u", "sp"]) if logged else identified(columns)
    assert [each.gain for each in model.responses] == pytest.approx([1] * (1 + logged), rel=0.1)
    assert [(each.within_step, each.setpoint) for each in model.feedback] == [(True, "sp" * logged)]


def test_dead_time_settling_and_units(u, noise):
    sensors = {"u": {"unit": "%"}, "y": {"unit": "°C"}}
    table = identified({"u": 10 * u, "y": -4 * lag(u, 10, 35) + noise}, sensors=sensors).gains()
    assert list(table) == COLUMNS
    assert table.unit[0] == "°C per %"
    assert table.loc[0, ["gain", "dead_time_seconds", "settling_seconds"]].tolist() == pytest.approx(
        [-0.4, 35 * 60, 64 * 60], rel=0.06
    )


def test_an_integrating_target_has_a_rate(u, noise):
    row = identified({"u": u, "y": 0.06 * lag(u - u.mean(), 1).cumsum() + noise}).gains().iloc[0]
    assert row.gain == pytest.approx(0.001, rel=0.05)
    assert row.unit.endswith("per second")


def test_an_inverse_response_gets_the_sign_of_its_end(u, noise):
    response = identified({"u": u, "y": 2 * lag(u, 15) - lag(u, 2) + noise}).response("u", "y")
    assert response.inverse
    assert response.gain == pytest.approx(1, rel=0.15)


@pytest.mark.parametrize("slow", [1.0, 1.5])
def test_a_quick_effect_that_a_far_slower_one_undoes_is_not_taken_for_the_gain(u, noise, slow):
    y = slow * lag(u, 90) - lag(u, 2) + noise / 2
    for rows in (1200, ROWS):
        assert not identified({"u": u[:rows], "y": y[:rows]}).response("u", "y").gain < 0


def test_a_level_controller_turned_round_is_not_taken_for_the_plant(rng, wander):
    """It is nearly proportional, and its limits and a filter spoil an exact law."""
    level, seen, total, rows = 0.0, 0.0, 0.0, []
    for load, error in zip(wander().tolist(), rng.normal(0, 0.01, ROWS).tolist(), strict=True):
        seen += 0.7 * (level + error - seen)
        total += seen / 80
        rows.append((valve := min(2, max(-2, -2 * (seen + total))), level + error))
        level += 0.05 * (valve + load)
    columns = dict(zip("uy", np.transpose(rows), strict=True))
    for loops in ([], [{"measured": "y", "output": "u"}]):
        assert not identified(columns, loops=loops).response("u", "y").gain < 0


def test_offsetting_another_target_is_not_taken_for_an_effect(rng, u, noise):
    feed = steps(rng, ROWS, 150, 1)
    valve = 0.05 * u - 0.6 * np.roll(feed, 2)
    columns = {"u": valve, "feed": feed + rng.normal(0, 0.05, ROWS), "y": lag(valve) + lag(feed, 8, 4) + noise / 2}
    model = identified(columns, targets=["y", "feed"])
    assert not model.response("u", "y").gain < 0
    assert model.response("u", "feed").status != "identified"


def test_a_dead_time_of_hundreds_of_steps(u, noise):
    assert identified({"u": u, "y": lag(u, 5, 400) + noise}).response("u", "y").dead_time == pytest.approx(400, abs=1)


def test_one_odd_event_does_not_stall_the_fit():
    history = tank_history()
    history.loc[780:, ["valve", "level"]] = 50, 100
    assert identify(stgraph.read(tank(), history)).response("valve", "level").gain == pytest.approx(2, rel=0.02)


def test_controls_that_move_together_are_told_apart_only_if_they_also_move_apart(rng, u, noise):
    apart = steps(rng, ROWS, 50, 1)
    for share, expected in ((0.6, [2, -1]), (0.03, [np.nan] * 2), (0, [np.nan] * 2)):
        v = u + share * apart
        table = identified({"u": u, "v": v, "y": 2 * lag(u) - lag(v, 12, 4) + noise}, "uv").gains()
        assert table.gain.tolist() == pytest.approx(expected, rel=0.15, nan_ok=True)


def test_effects_that_cancel_are_not_taken_for_none(u, noise):
    assert set(identified({"u": u, "v": 3 * u, "y": noise}, "uv").gains().status) == {"not identified"}


def test_start_ups_in_which_controls_ramp_together_do_not_drown_their_own_moves(rng, u, noise):
    ramp = 100 * (np.arange(ROWS) % 500).clip(max=20) / 20
    columns = {"u": ramp + u, "v": ramp, "y": lag(u) + 3 * np.sin(ramp / 30) + noise}
    assert identified(columns, "uv").gains().gain.tolist() == pytest.approx([1, np.nan], rel=0.15, nan_ok=True)


def test_a_gain_that_changes_sign_gives_no_number(u, noise):
    assert identified({"u": u, "y": lag(0.3 * u - u**2) + noise}).response("u", "y").status == "not identified"


def test_a_gain_that_varies_with_another_control(rng, u, noise):
    feed = steps(rng, ROWS, 150, 1).clip(-2, 2)
    response = identified(
        {"u": u, "v": feed, "y": lag(feed) + lag((1 + 0.3 * feed) * (u - np.median(u))) + noise}, "uv"
    )
    readings, gains = np.transpose(response.response("u", "y").local_gains)
    assert response.response("u", "y").varies_with == "v"
    assert gains == pytest.approx(1 + 0.3 * readings, abs=0.25)


def test_a_control_without_effect_and_one_that_hardly_moved(rng, u, noise):
    once = 1.0 * (np.arange(ROWS) > 900)
    table = identified({"u": u, "v": steps(rng, ROWS, 30, 1), "w": once, "y": 2 * lag(u) + noise}, "uvw").gains()
    assert table.status.tolist() == ["identified", "no effect", "not identified"]


def test_feedforward_from_a_measured_disturbance(u, wander, noise):
    load = wander()
    valve = 0.5 * u - 0.7 * load
    model = identified({"u": valve, "load": load, "y": lag(valve + load) + noise})
    assert [model.response(name, "y").gain for name in ("u", "load")] == pytest.approx([1, 1], rel=0.15)
    pure = {"u": -0.7 * load, "load": load, "y": lag(0.3 * load) + noise}
    for sensors in ({}, {"load": {"external": True}}):
        assert identified(pure, sensors=sensors).response("u", "y").status == "not identified"


def test_a_sensor_on_the_way_does_not_take_the_controls_effect(u, wander, noise):
    flow = u + wander(0.5)
    model = identified({"u": u, "flow": flow, "y": lag(flow) + noise})
    assert model.response("u", "y").gain == pytest.approx(1, rel=0.15)
    assert not model.disturbances


@pytest.mark.parametrize("kept", ["rounded", "held", "sampled", "spiked"])
def test_readings_as_historians_keep_them(u, noise, kept):
    y, row = lag(u) + noise, np.arange(ROWS)
    y = {
        "rounded": y.round(),
        "held": y[row // 10 * 10],
        "sampled": np.where(row % 12, np.nan, y),
        "spiked": np.where(row % 97, y, -40),
    }[kept]
    assert identified({"u": u, "y": y}).response("u", "y").gain == pytest.approx(1, rel=0.15)


def test_following_the_same_day_is_no_effect(u, noise):
    day = np.sin(2 * np.pi * np.arange(ROWS) / 144)
    model = identified({"u": day + 0.2 * u, "y": 2 * np.roll(day, 10) + noise}, step="10min")
    assert model.response("u", "y").status != "identified"


def test_a_setting_for_each_run_counts_only_with_a_declared_sign(rng, noise):
    run = np.arange(ROWS) // 100
    columns = {"run": run, "u": (recipe := rng.normal(size=25)[run]), "y": 3 * recipe + noise}
    for sign, gain in (("positive", 3), ("negative", np.nan), (None, np.nan)):
        edges = [{"from": "u", "to": "y", "lag": "2min", "sign": sign}]
        row = identified(columns, edges=edges, data={"runs": "run"}).gains().iloc[0]
        assert row.gain == pytest.approx(gain, rel=0.05, nan_ok=True)
        assert np.isnan(row.dead_time_seconds)


def test_gains_depend_on_neither_the_horizon_nor_the_forecaster():
    history = steered_history(1200)
    tables = [stgraph.train(tank(horizon=steps), history, name).gains() for steps, name in ((3, "last"), (20, "ridge"))]
    pd.testing.assert_frame_equal(*tables)
    assert tables[0].gain[0] == pytest.approx(2, rel=0.15)


def test_it_is_saved_as_plain_json():
    model = identify(stgraph.read(tank(), tank_history()))
    opened = ProcessModel.parse(model.plant, json.loads(json.dumps(model.content(), allow_nan=False)))
    pd.testing.assert_frame_equal(opened.gains(), model.gains())
    for source, target in (("valve", "level"), ("inlet_temp", "outlet_temp")):
        assert np.array_equal(opened.curve(source, target, 30), model.curve(source, target, 30))


@pytest.mark.parametrize("name", ["step-tests", "setpoint-changes", "regulating"])
def test_the_real_rig(shared, name):
    model = identify(stgraph.read(shared / "known-gains/plant.yaml", shared / f"known-gains/{name}.csv"))
    gains = [model.response(f"heater{n}", f"temp{n}").gain for n in (1, 2)]
    assert not (model.gains().gain < 0).any()
    for gain, (low, high) in zip(gains, [(0.49, 0.55), (0.30, 0.37)], strict=True):  # from fits to the step tests
        assert name == "regulating" or 0.75 * low < gain < 1.25 * high
