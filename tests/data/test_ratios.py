import numpy as np
import pandas as pd
import pytest
import torch

import stgraph
from stgraph.data.split import split_rows
from tests.graded import backtest_error, graded

WELL = graded(stages={"well": ["hours", "y"]}, controls=["hours"])


def well(multiplies=True, rows=700):
    """A rate that falls to a thirtieth, and that is only partly on stream on some days."""
    rng = np.random.default_rng(0)
    hours = np.where(rng.random(rows) < 0.25, rng.uniform(-8, 24, rows).clip(0), 24)
    rate = 30 ** np.linspace(1, 0, rows) * rng.normal(1, 0.01, rows)
    y = rate * hours if multiplies else 24 * rate + 10 * hours
    return pd.DataFrame({"time": pd.date_range("2024-03-01", periods=rows, freq="1min"), "hours": hours, "y": y})


@pytest.mark.parametrize(("multiplies", "pairs"), [(True, [(1, 0)]), (False, [])])
def test_a_ratio_is_found_only_where_a_control_multiplies(multiplies, pairs):
    assert split_rows(stgraph.read(WELL, well(multiplies)), torch.device("cpu")).scaler.encoding.ratios == pairs


def test_trees_follow_it_below_all_levels_that_they_have_seen(tmp_path):
    history = well()
    stgraph.train(WELL, history[:450], "lightgbm", overrides={"model.trees": 30}, out=tmp_path / "m")
    assert backtest_error(stgraph.load(tmp_path / "m"), history, 550) < 0.04 * history.y[550:].mean()
