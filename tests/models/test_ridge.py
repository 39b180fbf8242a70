import numpy as np
import pandas as pd

import stgraph
from tests.many_controls import tanks, tanks_history
from tests.plants import plant_from


def first_step_error(plant, history, trained):
    scored = stgraph.train(plant, history[:trained], "ridge").backtest(history[trained:]).query("step == 1")
    return (scored["forecast"] - scored["actual"]).std()


def test_it_finds_each_targets_few_sensors_among_many():
    error = first_step_error(tanks(60), tanks_history(60, 700), 500)
    assert error < 0.45  # the noise is 0.3; reading every sensor gives 1.6


def test_a_bank_of_like_sensors_leaves_room_for_another_driver():
    rng = np.random.default_rng(0)
    readings, heat = rng.normal(size=(1200, 110)), rng.normal(size=1200)
    readings[:, :40] = heat[:, None] + 0.1 * readings[:, :40]
    history = pd.DataFrame(readings).add_prefix("s")
    history["out"] = np.roll(heat + 0.7 * readings[:, 100], 1) + rng.normal(0, 0.1, 1200)
    plant = plant_from("{name: bank, step: 1min, window: 2, horizon: 1, stages: {all: ['s*', out]}, targets: [out]}")
    history["time"] = pd.date_range("2024-01-01", periods=1200, freq="1min")
    assert first_step_error(plant, history, 1000) < 0.2  # 0.7 without that driver


def test_a_target_that_is_silent_in_the_validation_rows_is_still_learned():
    history = tanks_history(2, 1200)
    history.loc[750:990, "level01"] = np.nan
    assert first_step_error(tanks(2), history, 990) < 0.4
