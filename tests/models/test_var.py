import numpy as np
import pandas as pd
import pytest
import torch

import stgraph
from stgraph.errors import StgraphError
from stgraph.forecasting.blending import member_names
from stgraph.linear.relevance import relevant_weights
from stgraph.models.var import VAR
from tests.chains import chain_graph
from tests.plants import plant_from

ROWS, ORIGINS = 1500, np.arange(1500, 1980)


def loop(gain, sensors="{}"):
    """A first-order level, with a valve that is moved at random and by `gain` against the level of the row before."""
    rng = np.random.default_rng(0)
    valve, level = np.zeros((2, 2000))
    for row in range(1, len(level)):
        valve[row] = -gain * level[row - 1] + 0.3 * rng.normal()
        level[row] = 0.8 * level[row - 1] + 0.5 * valve[row] + 0.3 * rng.normal()
    plant = plant_from(
        f"""
        name: loop
        step: 1min
        window: 6
        horizon: 4
        stages: {{all: [valve, level, idle]}}
        targets: [level]
        controls: [valve]
        sensors: {sensors}
        """
    )
    time = pd.date_range("2024-01-01", periods=len(level), freq="min")
    history = pd.DataFrame({"time": time, "valve": valve, "level": level, "idle": rng.normal(size=len(level))})
    recording = stgraph.read(plant, history)
    forecaster = stgraph.train(plant, recording[:ROWS], "var").forecaster
    return forecaster.predict(recording, "recorded", ORIGINS)[..., 0], valve, level


def true_forecast(valve, level, known_rows_ago=0):
    state, path = level[ORIGINS - known_rows_ago], []
    for step in range(1 - known_rows_ago, 5):
        state = 0.8 * state + 0.5 * valve[ORIGINS + step]
        path.append(state)
    return np.stack(path[known_rows_ago:], axis=1)


def test_in_open_loop_it_gives_the_true_models_forecast():
    forecast, valve, level = loop(gain=0)
    assert abs(forecast - true_forecast(valve, level)).mean() < 0.05


def test_a_late_target_is_forecast_for_when_it_is_measured_and_not_for_when_it_is_reported():
    forecast, valve, level = loop(gain=0, sensors="{level: {delay: 2min}}")
    assert abs(forecast - true_forecast(valve, level, known_rows_ago=2)).mean() < 0.06


def test_under_feedback_the_recorded_moves_tell_of_the_disturbances_behind_them():
    forecast, valve, level = loop(gain=1)
    actual = level[ORIGINS[:, None] + np.arange(1, 5)]
    assert abs(forecast - actual).mean() < 0.85 * abs(true_forecast(valve, level) - actual).mean()


def test_a_large_plant_is_refused_and_left_to_the_other_members():
    graph = chain_graph(101)
    with pytest.raises(StgraphError, match="at most 100 sensors"):
        VAR(VAR.Settings(), graph)
    assert "var" not in member_names("auto", graph)


def test_relevance_finds_the_one_group_that_matters_and_one_round_is_ridge():
    columns = torch.randn(200, 61, generator=torch.Generator().manual_seed(0)).double()
    truth = torch.cat([torch.ones(3), torch.zeros(57)]).double()
    columns[:, -1] += columns[:, :-1] @ truth
    moments, penalty, groups = columns.T @ columns / 200, torch.full_like(truth, 0.01), [torch.arange(60) // 3]
    ridge = torch.linalg.solve(moments[:-1, :-1] + penalty.diag(), moments[:-1, -1])
    torch.testing.assert_close(relevant_weights(moments, 200, penalty, groups, 1)[0], ridge)
    sparse = relevant_weights(moments, 200, penalty, groups, 5)[0]
    assert (sparse - truth).norm() < 0.35 * (ridge - truth).norm()
