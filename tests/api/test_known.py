import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import stgraph
from stgraph.data.scaler import Scaler
from stgraph.data.seasonal import fit_profiles
from tests.graded import NOISE, OFFSETS, backtest_error, graded, graded_history

PLANT = graded(controls=["valve"], known=["grade"])
HISTORY = graded_history(700)
NOW = 1 + int(np.flatnonzero(HISTORY.grade[:-4] != HISTORY.grade.shift(-1)[:-4])[-1])  # the grade changes next
COMING = HISTORY[NOW : NOW + 3]


@pytest.fixture(scope="module")
def model():
    return stgraph.train(PLANT, HISTORY[:550], "ridge")


def test_a_known_input_is_seen_whatever_the_controls_do(model):
    steady = HISTORY.assign(y=HISTORY.y - (HISTORY.valve.shift() - 50), valve=50.0)
    for controls in ("recorded", "held", "planned"):
        assert backtest_error(model, steady, 550, controls=controls) < NOISE


def test_its_future_comes_from_the_plan_or_the_data_or_is_held(model, caplog):
    backtest = model.backtest(HISTORY, controls="held", since=HISTORY.time[NOW - 1]).forecast[:3].to_numpy()
    running_on = pd.concat([HISTORY[:NOW], COMING[["time", "grade"]]])
    plans = {"schedule": COMING[["time", "grade"]], "none": pd.DataFrame({"grade": [HISTORY.grade[NOW - 1]]})}
    planned = model.forecast(HISTORY[:NOW], plans).groupby("plan").forecast
    assert planned.get_group("schedule").to_numpy() == pytest.approx(backtest, abs=1e-4)
    assert model.forecast(running_on).forecast.to_numpy() == pytest.approx(backtest, abs=1e-4)
    assert "is not given" not in caplog.text
    held = model.forecast(HISTORY[:NOW]).forecast.to_numpy()
    assert "the future of grade is not given, so it is held" in caplog.text
    assert held == pytest.approx(planned.get_group("none").to_numpy(), abs=1e-4)
    assert abs(held - backtest).max() > 0.5


def test_advice_allows_for_it_and_never_moves_it(model):
    advice = model.advise(HISTORY[:NOW], "y=0..1", plan=COMING[["time", "grade"]])
    assert advice.held.y.to_numpy() == pytest.approx(model.forecast(HISTORY[:NOW], COMING[["time", "grade"]]).forecast)
    with pytest.raises(stgraph.StgraphError, match="not ours to move"):
        model.advise(HISTORY, "y=0..1", move="grade")


@pytest.mark.parametrize(
    ("changes", "message"),
    [({"known": ["valve"]}, "is a control too"), ({"sensors": {"grade": {"delay": "1h"}}}, "is reported late")],
)
def test_what_cannot_be_known_is_refused(changes, message):
    with pytest.raises(stgraph.StgraphError, match=message):
        stgraph.read(PLANT | changes, HISTORY)


def weeks(count, step="1h", seed=0, size=1.0):
    """A level that is lower on night shifts and at weekends in Berlin, whose clocks change on 31 March."""
    rng = np.random.default_rng(seed)
    time = pd.date_range(
        "2024-02-26", periods=count * pd.Timedelta("7D") // pd.Timedelta(step), freq=step, tz="Europe/Berlin"
    )
    level = 10 - size * (2 * (time.day_of_week >= 5) + ((time.hour < 6) | (time.hour >= 22)))
    return pd.DataFrame({"time": time, "x": rng.normal(size=len(time)), "y": level + rng.normal(0, NOISE, len(time))})


def weekly(step="1h", **changes):
    return graded(stages={"line": ["x", "y"]}, controls=[], step=step, **changes)


def test_shifts_and_weekends_are_foreseen_in_local_time_and_onnx_takes_every_kind_of_input(tmp_path):
    history, since = weeks(6), 4 * 168 + 100
    history["grade"] = graded_history(len(history)).grade
    history["y"] += history.grade.map(OFFSETS) / 4
    plant = weekly(horizon=8, known=["x"]) | {"stages": {"line": ["x", "y", "grade"]}, "controls": ["grade"]}
    stgraph.train(plant, history[:since], "ridge", out=tmp_path / "m")
    model = stgraph.load(tmp_path / "m")
    table = model.backtest(history, since=history.time[since])
    assert (table.forecast - table.actual).abs().mean() < NOISE
    assert (table.forecast - table.actual).abs().max() < 0.6

    model.export(tmp_path / "m.onnx")
    session, friday = onnxruntime.InferenceSession(tmp_path / "m.onnx"), history[: 168 + 4 * 24 + 19]
    states = json.loads(session.get_modelmeta().custom_metadata_map["states"])["grade"]
    window = friday.assign(grade=friday.grade.map(states))[model.plant.sensors][-session.get_inputs()[0].shape[0] :]
    inputs = {"history": window.to_numpy(), "known": np.full((8, 1), 2.0), "controls": np.full((8, 1), states["grey"])}
    (found,) = session.run(None, inputs | {"time_of_day": np.array([18 / 24]), "weekday": np.array([4.0])})
    expected = model.forecast(friday, pd.DataFrame({"x": [2], "grade": ["grey"]}))
    assert found[:, 0] == pytest.approx(expected.forecast, abs=1e-3)


def profiles(history, step="1h"):
    recording = stgraph.read(weekly(step), history)
    return fit_profiles(recording, Scaler.fit(recording), {})


def test_daily_steps_have_weekdays():
    assert (profiles(weeks(12, "1D"), "1d")[:, 0] < 0).tolist() == [False] * 5 + [True] * 2


def test_what_a_control_explains_is_no_profile():
    history = weeks(6)
    recording = stgraph.read(weekly() | {"controls": ["x"]}, history.assign(x=history.y.round()))
    assert not fit_profiles(recording, Scaler.fit(recording), {}).size


@pytest.mark.parametrize("count", [1, 3, 8])
def test_noise_and_drift_give_no_profile(count):
    for seed in range(5):
        history = weeks(count, seed=seed, size=0)
        assert not profiles(history).size
        assert not profiles(history.assign(y=history.y + history.x.cumsum())).size
