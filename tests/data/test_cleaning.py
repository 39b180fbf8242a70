import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import stgraph
from stgraph.data.cleaning import cleaned_columns, fit_limits
from stgraph.data.scaler import Scaler
from stgraph.data.windows import Windows
from tests.plants import tank, tank_history
from tests.recordings import _, recording_from

NOISE = np.random.default_rng(0).uniform(-1, 1, 400)


def cleaned(values, training=200, run=None, **rules):
    recording = recording_from({"y": np.zeros(len(values)), "x": values}, run=run, sensors={"x": rules})
    ((_, kept),) = cleaned_columns(recording, fit_limits(recording[:training]))
    return kept


@pytest.mark.parametrize(("rule", "lost"), [({"iqr": 1.5}, 4), ({"hampel": 5}, 4), ({"max_rate": 3}, 1)])
def test_spikes_go_and_a_new_regime_stays(rule, lost):
    values = NOISE + 50 * (np.arange(400) >= 300)
    values[[100, 250, 350]] += [40, -40, 40]
    assert_array_equal(np.flatnonzero(np.isnan(cleaned(values, **rule))), [100, 250, *range(300, 300 + lost), 350])


@pytest.mark.parametrize("rule", [{"iqr": 1.5}, {"hampel": 4}])
def test_a_coarse_or_constant_or_empty_sensor_keeps_its_readings(rule):
    for values in (1.0 * (NOISE > 0.9), np.arange(400) // 300, np.full(400, _)):
        assert_array_equal(cleaned(values, **rule), values)


def test_limits_come_from_training_rows_alone():
    values = np.concatenate([NOISE[:200], 100 * NOISE[200:]])
    assert np.isnan(cleaned(values, iqr=3)).sum() > 150
    assert not np.isnan(cleaned(values[::-1], iqr=3)).any()


def test_a_sensor_is_frozen_only_once_it_has_been_for_long_enough():
    values = cleaned([1, 2, 2, 2, _, 2, 3, 3, 3], run=[0] * 8 + [1], frozen="2min")
    assert_array_equal(values, [1, 2, 2, _, _, _, 3, 3, 3])


def test_smoothing_is_a_trailing_mean_within_the_run():
    values = pd.Series(np.where(NOISE > 0.7, _, NOISE))
    values[5] = 1e30
    run = np.arange(400) // 90
    expected = values.groupby(run).transform(lambda part: part.rolling(4, min_periods=1).apply(np.nanmean))
    assert_allclose(cleaned(values, run=run, smooth=4), expected.where(values.notna()))


def test_a_rejected_assay_is_masked_for_as_long_as_it_is_held():
    assays = NOISE[:100].copy()
    assays[60] = 30
    assert_array_equal(np.flatnonzero(np.isnan(cleaned(assays.repeat(4), held=True, iqr=3))), range(240, 244))


def test_rules_change_neither_origins_nor_labels():
    values = NOISE.copy()
    values[100] = 40
    recording = recording_from({"y": values}, sensors={"y": {"hampel": 4}})
    scaler = Scaler.fit(recording)
    examples = Windows(recording, scaler).examples()
    assert scaler.spread[0] < 1
    assert_array_equal(examples.origins, range(398))
    assert examples.labels[99, 0, 0] * scaler.spread[0] + scaler.centre[0] == pytest.approx(40)
    assert examples.last[100] == examples.last[99]


def test_a_saved_model_cleans_and_derives_as_it_did(tmp_path):
    history = tank_history(400)
    history.loc[380, "inlet_temp"] = 500
    sensors = {"*": {"iqr": 3, "hampel": 5}, "rise": {"derived": {"difference": ["outlet_temp", "inlet_temp"]}}}
    model = stgraph.train(tank(sensors=sensors, stages={"sums": "rise"}), history[:300], "ridge", out=tmp_path / "m")
    forecasts = stgraph.load(tmp_path / "m").backtest(history)
    pd.testing.assert_frame_equal(forecasts, model.backtest(history))
    assert (forecasts.forecast - forecasts.actual)[forecasts.sensor == "outlet_temp"].abs().max() < 5


def test_the_furnace_keeps_its_later_blast_pressure(shared):
    pressure = pd.read_csv(shared / "exports/furnace-database.csv").HB_PRESS.to_numpy(float)
    split = len(pressure) * 7 // 10
    kept = np.isfinite(cleaned(pressure, split, iqr=1.5)[split:]).sum() / np.isfinite(pressure[split:]).sum()
    assert kept > 0.95
