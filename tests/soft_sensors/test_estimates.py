from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import stgraph
from stgraph.cli import main
from tests.labs import (
    DELAY,
    EVERY,
    FEED_DEAD_TIME,
    FEED_GAIN,
    HISTORY,
    NOISE,
    REFLUX_GAIN,
    TRAINED,
    TRUTH,
    column,
    column_history,
    column_model,
    error,
    estimates,
)
from tests.plants import QUICK, tank, tank_history


def verdicts(history, model=None):
    assays = (model or column_model()).soft_sensors(history).assays
    return assays.set_index((assays.sampled - HISTORY.time[0]) // pd.Timedelta("1min")).verdict


def with_added(rows, amount, name="purity"):
    history = HISTORY.copy()
    history.loc[rows, name] += amount
    return history


def test_every_row_is_estimated_better_than_an_assay_measures_it_and_the_intervals_cover():
    found = estimates(HISTORY)
    assert found.index.tolist() == list(range(TRAINED, len(HISTORY)))
    assert error(found).abs().mean() < 0.6 * NOISE
    assayed = TRUTH[TRAINED:] + np.random.default_rng(1).normal(0, NOISE, len(found))
    assert 0.84 < ((found.lower < assayed) & (assayed < found.upper)).mean() < 0.96
    growth = error(found).abs().diff()
    assert growth[found.index % EVERY == DELAY % EVERY].mean() < NOISE / 10  # as an assay arrives


def test_the_coefficients_are_the_true_gains_with_their_lags():
    table = column_model().soft_sensors().coefficients.set_index("input")
    assert table.index[:2].tolist() == ["reflux", "feed"]
    assert table.coefficient[:2].tolist() == pytest.approx([REFLUX_GAIN, FEED_GAIN], rel=0.12)
    assert table.unit["reflux"] == "% per t/h"
    assert (table.dead_time_seconds["reflux"], table.lag_seconds["reflux"]) == pytest.approx((0, 4.5 * 60), abs=60)
    assert table.lag_seconds["feed"] == FEED_DEAD_TIME * 60
    assert table.low["pressure"] < 0 < table.high["pressure"]
    assert np.isnan(table.lag_seconds["pressure"])


@pytest.mark.parametrize(("offset", "assays"), [(0.3, 10), (2, 2), (-20, 2)])
def test_a_lasting_offset_is_absorbed_in_full(offset, assays):
    history = with_added(slice(1100, None), offset)
    absorbed = (estimates(history).forecast - estimates(HISTORY).forecast) / offset
    assert absorbed.loc[: 1100 + DELAY - 1].abs().max() < 1e-9
    assert absorbed.loc[1100 + DELAY + (assays - 1) * EVERY :].between(0.8, 1.15).all()
    assert absorbed.loc[1400:].mean() == pytest.approx(1, abs=0.07)
    if assays == 2:
        assert verdicts(history)[[1100, 1110, 1120]].tolist() == ["confirmed", "confirmed", "accepted"]
        assert column_model().soft_sensors(history).assays.bias.iloc[-1] == pytest.approx(offset, rel=0.1)


@pytest.mark.parametrize(("amount", "verdict"), [(1.5, "suspect"), (-30, "suspect"), (90_000, "rejected")])
def test_one_wild_assay_is_named_and_not_learned_from(amount, verdict, caplog):
    history = with_added([1100], amount)
    found = estimates(history)
    assert "the assay of purity sampled at 2024-03-01 18:20:00" in caplog.text
    assert (found.forecast - estimates(with_added([1100], np.nan)).forecast).abs().max() < NOISE / 10
    assert verdicts(history)[[1100, 1110]].tolist() == [verdict, "accepted"]


def test_wild_assays_in_training_are_named_and_do_no_harm(caplog):
    history = with_added([200, 510], np.array([4, -9]))
    model = stgraph.train(column(), history[:TRAINED])
    assert "sampled at 2024-03-01 03:20:00" in caplog.text
    assert verdicts(None, model).loc[lambda each: each == "suspect"].index.tolist() == [200, 510]
    assert error(estimates(history, model)).abs().mean() < 0.6 * NOISE


def test_a_failed_input_is_reconstructed_from_its_twin_with_a_wider_interval():
    history = HISTORY.copy()
    history.loc[1100:1300, "feed"] = -9999
    found, clean = (estimates(each).loc[1150:1300] for each in (history, HISTORY))
    assert error(found).abs().mean() < 0.6 * abs(FEED_GAIN * (HISTORY.feed[1150:1300] - 100)).mean()
    assert ((found.upper - found.lower) > 1.3 * (clean.upper - clean.lower)).all()
    assert error(estimates(history).loc[1360:]).abs().mean() < 0.7 * NOISE


def test_a_forecast_is_the_backtests_with_or_without_the_training_rows(tmp_path):
    column_model().save(tmp_path / "model")
    model, found = stgraph.load(tmp_path / "model"), estimates(HISTORY)[["forecast", "lower", "upper"]]
    for first, origin in [(0, 1234), (TRAINED, 1234), (TRAINED - 7, 906), (TRAINED, 901)]:
        assert_allclose(model.forecast(HISTORY[first : origin + 1])[found.columns], found.loc[[origin]], atol=1e-6)


def test_assays_of_long_ago_are_forgotten_alike_wherever_the_work_begins():
    forecaster = column_model().forecaster
    model = stgraph.TrainedModel(replace(forecaster, soft_sensors=(replace(*forecaster.soft_sensors, era=100),)))
    history = with_added(slice(950, None), 2)
    found = estimates(history, model)
    assert error(found, TRUTH + 2).loc[1000:].abs().mean() < 0.7 * NOISE
    assert len(verdicts(history, model)) == len(verdicts(history))
    for first, origin in [(0, 1102), (0, 1105), (1100, 1450)]:
        assert model.forecast(history[first : origin + 1]).forecast.item() == pytest.approx(found.forecast[origin])


def test_an_assay_that_is_still_in_the_lab_when_training_ends_is_not_used_early():
    model = column_model()
    (sensor,) = model.forecaster.soft_sensors
    before = estimates(HISTORY).forecast
    sensor.assays.value[-1] += 0.2
    try:
        changed = (estimates(HISTORY).forecast - before).abs() > 1e-9
    finally:
        sensor.assays.value[-1] -= 0.2
    assert changed.idxmax() == TRAINED - EVERY + DELAY


def test_other_rows_at_the_training_rows_times_are_learned_from():
    history, truth = column_history(400, seed=1)
    found = column_model().backtest(history.assign(purity=history.purity + 1))
    assert error(found, truth + 1)[100:].abs().mean() < NOISE


def test_assays_reported_together_and_out_of_order_all_count_once_they_are_known():
    waits = np.random.default_rng(0).integers(1, 60, len(HISTORY))
    history = HISTORY.assign(reported=(HISTORY.time + pd.to_timedelta(waits, "min")).dt.ceil("30min"))
    model = stgraph.train(column(sensors={"purity": {"delay": "0s", "reported": "reported"}}), history[:TRAINED])
    assays = model.soft_sensors(history).assays.query("~learned").sort_values("sampled")
    due = history[TRAINED:].dropna().query("reported <= time.max()")
    assert assays.known.tolist()[: len(due)] == due.reported.tolist()
    assert error(estimates(history, model)).abs().mean() < 0.6 * NOISE


def test_held_lab_values_beside_an_ordinary_target():
    """Two analyses of one sample: the quick one is fresh at each assay, and so no input for the other."""
    history = HISTORY.assign(purity=HISTORY.purity.ffill(), density=(2 * HISTORY.purity).ffill())
    plant = column(
        stages={"lab": ["purity", "density"]},
        targets=["purity", "pressure", "density"],
        sensors={"purity": {"held": True}, "density": {"held": True, "delay": "1min", "horizon": 0}},
    )
    model = stgraph.train(plant, history[:TRAINED], overrides=QUICK | {"lightgbm.trees": 5})
    found = dict(list(estimates(history, model).groupby("sensor", observed=True)))
    assert error(found["purity"]).abs().mean() < 0.6 * NOISE
    assert error(found["density"], 2 * TRUTH).abs().mean() < 1.2 * NOISE
    assert set(found["pressure"].step) == {1, 2, 3}
    assert len(model.soft_sensors(history).assays.query("sensor == 'purity'")) == len(HISTORY) // EVERY - 2


def test_a_fleet_shares_its_coefficients_and_each_machine_has_its_own_bias():
    tables, truths = {}, {}
    for seed, name in enumerate(["a", "b", "c", "new"]):
        table, truth = column_history(600, seed)
        truths[name] = truth + seed + (name == "b") * (np.arange(600) >= 400)
        tables[name] = table.assign(purity=table.purity - truth + truths[name], machine=name)
    model = stgraph.train(column(data={"fleet": "machine"}), pd.concat(tables[name][:300] for name in "abc"))
    found = model.backtest(pd.concat(tables.values()), since=HISTORY.time[450])
    for name, own in found.groupby("machine", observed=True):
        assert abs(own.forecast - truths[name][450:]).mean() < NOISE, name
    assays = model.soft_sensors(pd.concat(tables.values())).assays
    assert set(assays.query("verdict == 'confirmed' and machine != 'new'").machine) == {"b"}


def test_a_grade_has_a_coefficient_for_each_word():
    grade = np.random.default_rng(0).integers(0, 3, 30).repeat(50)
    shift = np.array([0, 2, 0.5])[grade]
    history = HISTORY.assign(grade=np.array(["A", "B", "C"])[grade], purity=HISTORY.purity + shift)
    plant = column(stages={"order": ["grade"]}, sensors={"grade": {"states": {"A": 0, "B": 1, "C": 2}}})
    model = stgraph.train(plant, history[:TRAINED])
    assert error(estimates(history, model), TRUTH + shift).abs().mean() < NOISE
    found = model.soft_sensors().coefficients.set_index("input").coefficient
    assert found["grade = B"] - found["grade = A"] == pytest.approx(2, abs=0.2)


def test_without_an_input_that_moves_the_estimate_follows_the_assays():
    history = HISTORY.assign(reflux=1.0, purity=HISTORY.purity - TRUTH + np.linspace(5, 8, len(TRUTH)))
    model = stgraph.train(column(stages={"column": ["reflux"]}), history[:TRAINED])
    assert error(estimates(history, model), np.linspace(5, 8, len(TRUTH))).abs().mean() < 1.2 * NOISE
    assert "rests on the assays alone" in repr(model.soft_sensors())


def test_advice_starts_from_the_estimate_with_its_bias():
    history = tank_history(900)
    history["level"] = (history.level + 8 * (history.index > 700)).where(history.index % 10 == 0)
    plant = tank(targets=["level"], sensors={"level": {"delay": "15min", "horizon": 0}})
    model = stgraph.train(plant, history[:600])
    estimate = model.forecast(history).forecast.item()
    assert estimate == pytest.approx(tank_history(900).level.iloc[-1] + 8, abs=0.7)
    assert model.advise(history, f"level={estimate - 6}..{estimate - 4}").effects.held.item() == estimate


def test_the_command_shows_and_writes_both_tables(tmp_path, capsys):
    column_model().save(tmp_path / "model")
    with_added([1100], 2).to_csv(tmp_path / "data.csv", index=False)
    files = [f"--{name}={tmp_path / name}.csv" for name in ("data", "assays", "coefficients")]
    with pytest.raises(SystemExit, match="0"):
        main(["soft-sensor", str(tmp_path / "model"), *files])
    assert "1 suspect" in capsys.readouterr().out
    assert pd.read_csv(tmp_path / "assays.csv").query("verdict == 'suspect'").sampled.item() == "2024-03-01T18:20:00"
    assert len(pd.read_csv(tmp_path / "coefficients.csv")) == 4
    with pytest.raises(stgraph.StgraphError, match="has no soft sensor"):
        stgraph.train(column(), HISTORY[:TRAINED], "last").soft_sensors()
