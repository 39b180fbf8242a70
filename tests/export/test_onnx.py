import json

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import stgraph
from stgraph.cli import main
from tests.plants import QUICK, tank, tank_history

HISTORY = tank_history(500)


def run(path, history, plan):
    """As docs/guides/forecasts.md does it, with onnxruntime alone."""
    session = onnxruntime.InferenceSession(path)
    sensors = json.loads(session.get_modelmeta().custom_metadata_map["sensors"])
    rows, now = session.get_inputs()[0].shape[0], history.time.iloc[-1]
    window = history[sensors].reindex(range(len(history) - rows, len(history))).to_numpy()
    day = np.array([(now - now.normalize()) / pd.Timedelta(days=1)])
    return session.run(None, {"history": window, "time_of_day": day, "controls": np.array(plan)[:, None]})[0]


@pytest.mark.parametrize("name", ["auto", "promix", "lstm"])
def test_onnxruntime_gives_the_same_forecast_in_plant_units(name, tmp_path):
    plant = tank(sensors={"inlet_temp": {"valid": [0, 200]}})
    small = {"lightgbm.trees": 15} if name == "auto" else {}
    stgraph.train(plant, HISTORY, name, overrides=QUICK | small, out=tmp_path / "model")
    model = stgraph.load(tmp_path / "model", online=False)
    with pytest.raises(SystemExit, match="0"):
        main(["export", str(tmp_path / "model"), "--out", str(tmp_path / "m.onnx")])
    spoiled = HISTORY.copy()
    spoiled.loc[[0, 1, 3, 296, 299], "level"], spoiled.loc[298, "inlet_temp"] = np.nan, -9999
    spoiled.loc[[290, 297], "outlet_temp"] = -99999
    dead = HISTORY.assign(inlet_temp=0.0, outlet_temp=1.8 * HISTORY.outlet_temp + 32)
    stopped = HISTORY.assign(valve=0.0, level=0.0, outlet_temp=20.0)
    plan = [np.nan, 45, np.nan, np.nan, 58, np.nan]
    for history in (HISTORY, spoiled[:300], spoiled[:5], dead, stopped):
        expected = model.forecast(
            history, pd.DataFrame({"time": history.time.iloc[-1] + pd.to_timedelta([2, 5], "min"), "valve": [45, 58]})
        )
        error = run(tmp_path / "m.onnx", history, plan) - expected.forecast.to_numpy().reshape(6, 2)
        assert (abs(error) < 1e-4 * HISTORY[["level", "outlet_temp"]].std().to_numpy()).all()


def test_what_cannot_be_exported_says_why(tmp_path):
    with pytest.raises(stgraph.StgraphError, match="dst-sgnn cannot be exported: it takes eigenvectors"):
        stgraph.train(tank(), HISTORY, "dst-sgnn", overrides={"trainer.max_steps": 1}).export(tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_the_forecast_stays_inside_valid(tmp_path):
    history = HISTORY.assign(level=HISTORY["level"].clip(85, 115))
    stgraph.train(tank(sensors={"level": {"valid": [85, 115]}}), history, "ridge").export(tmp_path / "m.onnx")
    assert [run(tmp_path / "m.onnx", history, [valve] * 6)[-1, 0] for valve in (10.0, 90.0)] == [85, 115]
