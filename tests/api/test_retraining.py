import pandas as pd
import pytest

import stgraph
from tests.plants import tank, tank_history


@pytest.fixture(scope="module")
def old():
    return stgraph.train(tank(), tank_history(1600)[:600], "ridge")


def drifted():
    """From row 600 the valve acts the other way."""
    history = tank_history(1600)
    history.loc[600:, "level"] = 200 - history["level"]
    return history[600:]


def test_the_comparison_is_on_rows_that_neither_has_seen(old):
    history = drifted()
    retraining = stgraph.retrain(old, tank(), history)
    rival = stgraph.train(tank(), history[:800], "ridge")
    for column, model in (("old_mae", old), ("new_mae", rival)):
        rows = model.backtest(history, history["time"].iloc[800])
        mae = (rows["forecast"] - rows["actual"]).abs().groupby(rows["sensor"]).mean()
        assert list(retraining.comparison.table[column]) == pytest.approx(list(mae))
    assert retraining.comparison.table["new_over_old"][0] < 0.3
    assert retraining.comparison.difference.significant
    assert retraining.changes == []
    assert retraining.model.forecaster.trained_on[1] == history["time"].iloc[-1]


def test_rows_that_the_old_model_learned_from_are_left_out(old):
    history = tank_history(1600)
    assert stgraph.retrain(old, tank(), history[:660]).comparison.origins[0] == history["time"][600]
    same = stgraph.retrain(old, tank(), history[:600])
    assert same.comparison is None
    assert "too few come after" in str(same)


def test_a_changed_step_is_not_compared(old):
    assert "step has changed" in stgraph.retrain(old, tank(step="2min"), drifted()).why_not_compared


@pytest.mark.parametrize("as_recording", [False, True])
def test_changes_are_listed_and_the_old_model_follows_a_renamed_tag(old, as_recording):
    plant = tank(
        stages={"feed": ["valve", "T_in", "pump"], "tank": ["level", "T_out"]},
        targets=["level", "T_out"],
        edges=[],
        sensors={"T_in": {"aliases": ["inlet_temp"]}, "T_out": {"aliases": ["outlet_temp"]}},
    )
    history = drifted().rename(columns={"inlet_temp": "T_in", "outlet_temp": "T_out"})
    history["pump"] = history["valve"][:500]
    retraining = stgraph.retrain(old, plant, stgraph.read(plant, history) if as_recording else history)
    assert retraining.changes == [
        "added: pump (context)",
        "renamed: inlet_temp is now T_in",
        "renamed: outlet_temp is now T_out",
        "dead: pump has no reading since 2024-03-01 23:20:00",
    ]
    unchanged = stgraph.retrain(old, tank(), drifted()).comparison.table
    pd.testing.assert_series_equal(retraining.comparison.table["old_mae"], unchanged["old_mae"])


def test_removed_sensors_and_new_roles(old):
    plant = tank(stages={"feed": ["valve"]}, targets=["level"], edges=[], horizon=3)
    retraining = stgraph.retrain(old, plant, drifted().drop(columns="inlet_temp"))
    assert retraining.changes == ["removed: inlet_temp (context)", "new role: outlet_temp was target and is context"]
    assert list(retraining.comparison.table["sensor"]) == ["level"]
