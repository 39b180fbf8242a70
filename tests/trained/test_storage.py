from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import stgraph
from stgraph.errors import StgraphError
from tests.many_controls import tanks_history
from tests.plants import tank, tank_history

FORMAT_1, FORMAT_2 = (Path(__file__).with_name(f"format-{number}") for number in (1, 2))


def assert_as_released(forecast, expected):
    """The intervals start alike, but have followed the unseen rows' errors by another method."""
    same = expected.columns.drop(["lower", "upper"])
    pd.testing.assert_frame_equal(forecast[same], expected[same], atol=1e-3, rtol=0)
    assert ((forecast.upper - forecast.lower) / (expected.upper - expected.lower)).between(0.6, 1.6).all()


def test_a_model_in_format_1_forecasts_as_it_did_and_can_be_saved_again(tmp_path):
    stgraph.load(FORMAT_1 / "model").save(tmp_path / "model")
    assert len({file.stat().st_mode for file in (tmp_path / "model").iterdir()}) == 1
    expected = pd.read_csv(FORMAT_1 / "forecast.csv")
    forecast = stgraph.load(tmp_path / "model").forecast(tanks_history(13, 700), pd.DataFrame({"valve12b": [1.0]}))
    assert_as_released(forecast, expected)


def test_a_benchmark_or_a_plant_file_in_place_of_a_model_gets_a_hint(tmp_path):
    (tmp_path / "models/auto").mkdir(parents=True)
    for name in ("models/auto/model.json", "plant.yaml"):
        (tmp_path / name).touch()
    with pytest.raises(StgraphError, match=r"such as .*models.auto"):
        stgraph.load(tmp_path)
    with pytest.raises(StgraphError, match="stgraph train"):
        stgraph.load(tmp_path / "plant.yaml")


def test_a_model_in_format_2_forecasts_as_it_did_and_leaves_out_bad_readings(tmp_path):
    stgraph.load(FORMAT_2 / "model").save(tmp_path / "model")
    model, history = stgraph.load(tmp_path / "model"), tank_history(500)
    expected = pd.read_csv(FORMAT_2 / "forecast.csv")
    forecast = model.forecast(history, pd.DataFrame({"valve": [55.0]}))
    assert_as_released(forecast, expected)
    for bad in (0, -9999, 80_000):
        history.loc[450:, "inlet_temp"] = bad
        assert model.forecast(history).forecast.equals(model.forecast(history.replace(bad, np.nan)).forecast)


def test_a_model_that_is_worse_than_the_last_value_says_so_then_and_later(tmp_path, caplog):
    stgraph.train(tank(), tank_history(), "ridge").forecast(tank_history())
    stgraph.train(tank(), tank_history(), "last").forecast(tank_history())
    assert "worse" not in caplog.text
    stgraph.train(tank(), tank_history(), "ha", out=tmp_path / "model")
    assert caplog.text.count("worse than repeating the last value") == 1
    stgraph.load(tmp_path / "model").forecast(tank_history())
    assert caplog.text.count("worse than repeating the last value") == 2
