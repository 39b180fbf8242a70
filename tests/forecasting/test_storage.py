from pathlib import Path

import pandas as pd
import pytest

import stgraph
from stgraph.errors import StgraphError
from tests.many_controls import tanks_history

FORMAT_1 = Path(__file__).with_name("format-1")


def test_a_model_in_format_1_forecasts_as_it_did_and_can_be_saved_again(tmp_path):
    stgraph.load(FORMAT_1 / "model").save(tmp_path / "model")
    assert len({file.stat().st_mode for file in (tmp_path / "model").iterdir()}) == 1
    expected = pd.read_csv(FORMAT_1 / "forecast.csv")
    forecast = stgraph.load(tmp_path / "model").forecast(tanks_history(13, 700), pd.DataFrame({"valve12b": [1.0]}))
    pd.testing.assert_frame_equal(forecast[expected.columns], expected, atol=1e-3, rtol=0)


def test_a_benchmark_or_a_plant_file_in_place_of_a_model_gets_a_hint(tmp_path):
    (tmp_path / "models/auto").mkdir(parents=True)
    for name in ("models/auto/model.json", "plant.yaml"):
        (tmp_path / name).touch()
    with pytest.raises(StgraphError, match=r"such as .*models.auto"):
        stgraph.load(tmp_path)
    with pytest.raises(StgraphError, match="stgraph train"):
        stgraph.load(tmp_path / "plant.yaml")
