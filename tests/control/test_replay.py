"""Advice set against history."""

import numpy as np
import pandas as pd
import pytest

from tests.advised import HISTORY, plain, two_valves
from tests.plants import tank_history
from tests.steered import true_level


def test_a_replay_is_the_advice_of_each_row_beside_what_followed():
    unseen = tank_history(200, seed=5).assign(time=lambda rows: rows["time"] + pd.Timedelta(days=9))
    replay = plain().replay_advice(unseen, "level=99..101", every=7)
    table = replay.table.set_index("time")
    for row in (7, 105):
        found, advice = table.loc[unseen["time"][row]], plain().advise(unseen[: row + 1], "level=99..101")
        assert found["reason"] == advice.reason
        assert found["valve_setting"] + found["valve_advised_move"] == pytest.approx(advice.setpoints["valve"])
    rows = np.arange(7, 194, 7)
    assert table["valve_actual_net_move"].to_numpy() == pytest.approx(unseen["valve"].diff(6)[rows + 6])
    true = [
        true_level(unseen[: row + 1], unseen["valve"][row + 1 : row + 7])
        - true_level(unseen[: row + 1], [unseen["valve"][row]] * 6)
        for row in rows
    ]
    assert table["level_predicted_effect"].to_numpy() == pytest.approx(np.array(true)[:, -1], abs=0.3)
    assert table["level_realised_effect"].to_numpy() == pytest.approx(np.array(true)[:, -1], abs=1)
    assert "which bears the gains out" in str(replay)
    assert "flatters" not in str(replay)


def test_a_replay_does_not_credit_the_advice_with_undoing_the_moves_of_other_controls():
    bypass = tank_history(120, seed=6)["valve"]
    rows = HISTORY[:120].assign(valve=50.0, bypass=bypass, level=true_level(HISTORY[:0], bypass))
    replay = two_valves().replay_advice(rows, "level=99..101", "valve", every=7)
    table = replay.table
    assert table["level_others_effect"].to_numpy() == pytest.approx(table["level_predicted_effect"])
    level = table.eval("level_held + level_realised_effect + level_advised_effect")
    assert f"would have made that {abs(level - level.clip(99, 101)).mean():.3g}." in str(replay)
