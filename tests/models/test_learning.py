"""Every learned model beats the last value on a small plant that is driven by a known setpoint."""

from dataclasses import fields

import pytest

import stgraph
from stgraph.forecasting.forecasts import backtest
from stgraph.models.registry import MODELS, model_class
from stgraph.training.metrics import relative_mae
from tests.plants import tank, tank_history

TRAINING_ROWS = 900
SMALL = {"units": 16, "channels": 16, "width": 16, "layers": 1, "skip_channels": 16, "end_channels": 16, "rank": 4}
BUDGET = {"max_steps": 100, "learning_rate": 0.02, "final_share": 0, "validation_windows": 64, "averaging": 0.9}
LEARNED = [(name, {}) for name in MODELS if name not in ("last", "ha", "hi", "chronos")]
HEADS = [("lstm-qdi", {"head": "classical"}), ("tggc", {"head": "qdi"})]


@pytest.fixture(scope="module")
def recording():
    return stgraph.read(tank(), tank_history(1400))


@pytest.mark.parametrize(("name", "settings"), LEARNED + HEADS, ids=str)
def test_it_beats_the_last_value_on_rows_that_it_has_not_seen(name, settings, recording):
    small = {field.name: SMALL[field.name] for field in fields(model_class(name).Settings) if field.name in SMALL}
    overrides = {"trainer": BUDGET, "model": small | settings}
    model = stgraph.train(tank(), recording[:TRAINING_ROWS], name, overrides=overrides)
    result = backtest(model.forecaster, recording, TRAINING_ROWS)
    assert relative_mae(result.forecast, result.actual, result.last) < 0.95
