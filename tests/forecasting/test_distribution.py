import numpy as np
import pandas as pd
import pytest
from scipy import stats

import stgraph
from stgraph.forecasting.distribution import SCORES, Distribution, Questions
from stgraph.forecasting.error_tracker import ErrorTracker
from stgraph.forecasting.intervals import Calibration
from stgraph.report.forecast_text import summary
from tests.plants import TANK, plant_from, tank, tank_history

LEVELS = [0.01, 0.05, 0.25, 0.5, 0.75, 0.95, 0.99]
COLUMNS = [f"q{level}" for level in LEVELS]


def plant_with(**sensors):
    return stgraph.read(tank(sensors=sensors), tank_history(50)).plant


def test_a_normal_distribution_gives_scipys_answers():
    rng = np.random.default_rng(0)
    forecast, scale, more = rng.normal(0, 1, (5, 6, 2)), *rng.uniform(1, 2, (2, 5, 6, 2))
    plant = plant_with(level={"spec": [-1, 2]}, outlet_temp={"spec": [None, 0.5]})
    distribution = Distribution(forecast, scale, SCORES[:, None, None, None] * np.ones(2)).with_error(more)
    answers, truth = (
        distribution.answer(Questions(plant, 0.8, "0.97, 0.33")),
        stats.norm(forecast, np.hypot(scale, more)),
    )
    np.testing.assert_allclose([answers.lower, answers.upper], truth.interval(0.8))
    np.testing.assert_allclose(answers.quantiles, np.stack([truth.ppf(0.33), truth.ppf(0.97)], axis=1))
    np.testing.assert_allclose(answers.p_off_spec, truth.cdf([-1, -np.inf]) + truth.sf([2, 0.5]))


@pytest.fixture(scope="module")
def skewed():
    """The outlet has upsets upwards, and after training, calm and rough spells."""
    history, rng = tank_history(5000), np.random.default_rng(1)
    history["rough"] = (history.index >= 1000) & (history.index // 100 % 2 == 1)
    history["outlet_temp"] += rng.exponential(1, len(history)) * np.where(history.rough, 4, 1)
    sensors = {"outlet_temp": {"spec": [58, 66]}, "level": {"valid": [80, 121]}}
    model = stgraph.train(tank(sensors=sensors), history[:1000], "ridge")
    return history, model, model.backtest(history, history.time[1000], quantiles=LEVELS)


def test_each_tail_holds_its_share_of_skewed_errors(skewed):
    rows = skewed[2].query("sensor == 'outlet_temp'")
    for level in (0.05, 0.25, 0.75, 0.95, 0.99):
        assert (rows.actual < rows[f"q{level}"]).mean() == pytest.approx(level, abs=0.2 * min(level, 1 - level) + 0.003)
    assert (rows.upper - rows.forecast).mean() > 1.5 * (rows.forecast - rows.lower).mean()


def test_the_width_follows_the_volatility(skewed):
    history, _, table = skewed
    rows = table.query("sensor == 'outlet_temp' and step == 1")
    widths = (rows.upper - rows.lower).groupby(history.set_index("time").rough[rows.origin].to_numpy()).median()
    assert widths[True] > 1.8 * widths[False]


def test_quantiles_never_cross_stay_valid_and_match_the_interval(skewed):
    table = skewed[2]
    assert (np.diff(table[COLUMNS]) >= 0).all()
    assert table.query("sensor == 'level'")[COLUMNS].agg(["min", "max"]).stack().between(80, 121).all()
    np.testing.assert_allclose(table[["lower", "forecast", "upper"]], table[["q0.05", "q0.5", "q0.95"]])


def test_the_chance_of_lying_off_spec_comes_true_and_agrees_with_the_quantiles(skewed):
    table = skewed[2]
    assert table.query("sensor == 'level'").p_off_spec.isna().all()
    rows = table.query("sensor == 'outlet_temp'")
    assert rows.p_off_spec.between(0, 1, inclusive="neither").all()
    assert (rows.p_off_spec[rows.upper > 66] > 0.05).all()
    assert (rows.p_off_spec[(rows.lower > 58) & (rows.upper < 66)] < 0.1).all()
    bins = rows.assign(off=~rows.actual.between(58, 66)).groupby(pd.cut(rows.p_off_spec, [0, 0.05, 0.2, 1]))
    np.testing.assert_allclose(bins.off.mean(), bins.p_off_spec.mean(), atol=0.08)


def test_a_plan_that_leaves_the_spec_is_said_to():
    history = tank_history(60)
    model = stgraph.train(tank(sensors={"level": {"spec": ["-inf", 112]}}), tank_history(), "ridge")
    history["valve"], history["level"] = 50.0, 100 + history.index % 2 / 10
    table = model.forecast(history, {name: pd.DataFrame({"valve": [to]}) for name, to in (("up", 59), ("down", 45))})
    chances = table.query("sensor == 'level' and step == 6").set_index("plan").p_off_spec
    assert 0 < chances["down"] < 0.01
    assert 0.95 < chances["up"] < 1
    assert "The chance that level under up is off spec peaks" in summary(model.plant, table, 0.9)


def test_sparse_late_assays_that_err_more_than_in_validation_are_covered():
    history, rng = tank_history(12_000), np.random.default_rng(2)
    truth = rng.normal(0, 3, len(history))
    history["outlet_temp"] = np.where(history.index % 50 == 0, truth, np.nan)
    recording = stgraph.read(tank(sensors={"outlet_temp": {"horizon": 0, "delay": "70min"}}), history)
    origins, zeros = np.arange(len(history)), np.zeros((len(history), 6, 2))
    tracker = ErrorTracker(recording.plant, Calibration.of(rng.normal(size=(50, 6, 2)), zeros[:50], np.ones(2)))
    distribution = tracker.track(recording, slice(0, len(history)), origins, zeros, origins >= 0)
    lower, upper = (each[:, 0, 1] for each in distribution.answer(Questions(recording.plant))[:2])
    assert ((lower < truth) & (truth < upper))[2000:].mean() == pytest.approx(0.9, abs=0.03)


@pytest.mark.parametrize("given", ["10,50,90", "0,1", "median", [0.5, None], float("nan")])
def test_what_is_no_quantile_is_refused(given):
    with pytest.raises(stgraph.StgraphError, match="quantiles are numbers from"):
        Questions(plant_with(), quantiles=given)


@pytest.mark.parametrize("end", ["null", "~", "-inf", "-.inf"])
def test_a_spec_may_have_one_limit(end):
    file = plant_from(f"{TANK}sensors: {{level: {{spec: [{end}, 7.6]}}}}")
    assert stgraph.read(file, tank_history(50)).plant.details["level"].spec == (-np.inf, 7.6)
