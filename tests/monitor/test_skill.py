"""Skill over time, on a plant whose delay changes at a known row."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import stgraph
from stgraph.forecasting.fleet import stretches
from stgraph.forecasting.training_summary import mean_skill
from stgraph.live.skill_stream import SkillStream
from stgraph.monitor.skill import retraining_pays
from stgraph.monitor.skill_history import skill_lines, skill_over_time
from tests.learning import TRAINING_ROWS, drifted, learning_model

PLANT = {
    "name": "belt",
    "step": "1min",
    "window": 8,
    "horizon": 2,
    "stages": {"belt": ["inlet", "outlet"], "other": ["walk"]},
    "targets": ["outlet", "walk"],
}
TRAINING, CHANGE = 1500, 2700


def belt(change=None, rows=3900):
    """The outlet repeats the inlet three rows later. `walk` cannot be forecast."""
    rng, later = np.random.default_rng(0), np.arange(rows) >= CHANGE
    inlet = lfilter([1], [1, -0.8], rng.normal(size=rows)) * np.where(later & (change == "calm"), 0.02, 1)
    outlet = np.where(later & (change == "delay"), np.roll(inlet, 7), np.roll(inlet, 3))
    table = {"inlet": 50 + inlet, "outlet": 50 + outlet + 0.1 * rng.normal(size=rows)}
    table["outlet"] *= np.where(later & (change == "unit"), 1000, 1)
    table["walk"] = 500 + rng.normal(size=rows).cumsum()
    return pd.DataFrame(table).assign(time=pd.date_range("2024-01-01", periods=rows, freq="min"))


@pytest.fixture(scope="module")
def model():
    return stgraph.train(stgraph.load_plant(PLANT), belt()[:TRAINING], "ridge")


def skill(model, data, start=0):
    return skill_over_time(list(stretches(model.forecaster, model.read(data), start)))


def test_the_monitor_writes_the_table_and_says_so(model, tmp_path):
    watched = model.monitor(belt("delay")[CHANGE : CHANGE + 600])
    watched.save(tmp_path / "m.csv")
    assert pd.read_csv(tmp_path / "m.skill.csv")["retrain"].tolist()[-2:] == [1, 0]
    assert "has grown for outlet" in repr(watched)


def test_it_agrees_with_a_backtest_and_calls_soon_after_the_plant_changes(model):
    data = belt("delay")
    table = skill(model, data)
    assert table["start"].min() >= data["time"][TRAINING - 1]
    (called,) = set(table["sensor"][table["retrain"] == 1])
    first = table["end"][table["retrain"] == 1].min()
    assert called == "outlet"
    assert data["time"][CHANGE] < first < data["time"][CHANGE + 700]
    assert "likely to pay" in skill_lines(table)[-1]

    period = table[table["sensor"] == "outlet"].iloc[3]
    rows = model.backtest(data, period["start"], "held", until=period["end"]).query("sensor == 'outlet'")
    rows = rows[(rows["origin"] - period["start"]) % pd.Timedelta("3min") == pd.Timedelta(0)]
    last = data.set_index("time")["outlet"][rows["origin"]].to_numpy()
    expected = abs(rows["forecast"] - rows["actual"]).sum() / abs(last - rows["actual"]).sum()
    assert (period["forecasts"], period["relative_mae"]) == (len(rows), pytest.approx(expected))


@pytest.mark.parametrize("change", [None, "calm", "unit"])
def test_no_call_on_a_steady_plant_a_calm_one_or_a_failed_instrument(model, change):
    table = skill(model, belt(change))
    assert len(table) > 24
    assert not table["retrain"].any()


def test_a_stream_a_restart_and_a_later_start_give_the_same_and_it_is_logged_once(model, caplog):
    data = belt("delay")
    recording, table = model.read(data), skill(model, data)
    pd.testing.assert_frame_equal(
        skill(model, data, 3700)[-2:].reset_index(drop=True), table[-2:].reset_index(drop=True)
    )
    stream = SkillStream(model.forecaster, 130)
    rows = np.arange(len(data) - stream.memory, len(data))
    for row, forecast in zip(rows, model.forecaster.predict(recording, "held", rows), strict=True):
        stream.take(recording[row - 130 : row + 1], forecast, False)
        latest = stream.tell()
    for column in ("relative_mae", "recent", "retrain"):
        np.testing.assert_allclose(getattr(latest, column), table[column][-2:], rtol=1e-5)
    assert caplog.text.count("likely to pay") == 1


def test_noisy_periods_of_an_unchanged_target_seldom_call():
    rng = np.random.default_rng(0)
    for usual in (0.3, 0.9, 1.0):
        draws = (usual * rng.lognormal(0, 0.15, (8, 1)) for _ in range(600))
        figures = np.array([mean_skill(each, np.ones((8, 1))) for each in draws])
        assert np.mean([retraining_pays(now, then, 8) for now, then in figures.reshape(300, 2, 3, 1)]) < 0.01


def test_a_call_is_checked_with_learning_online_which_scores_as_a_backtest_does():
    model, data = learning_model(), drifted(1400)
    fixed = skill(stgraph.TrainedModel(replace(model.forecaster, online=None)), data)
    table, sensor = skill(model, data), fixed["sensor"][fixed["retrain"] == 1].iloc[0]
    period, unlearned = (each[each["sensor"] == sensor].iloc[-2] for each in (table, fixed))
    rows = model.backtest(data, data["time"][TRAINING_ROWS], "held").query("sensor == @sensor")
    rows = rows[rows["origin"].between(period["start"], period["end"])]
    rows = rows[(rows["origin"] - period["start"]) % pd.Timedelta("3min") == pd.Timedelta(0)]
    assert period["mae"] == pytest.approx(abs(rows["forecast"] - rows["actual"]).mean(), rel=0.01)
    assert period["mae"] < unlearned["mae"]
