"""Influence, against a model whose dependence is written down."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch

import stgraph
from stgraph.interpret.influence import INFLUENCE, Influence, separable_groups
from stgraph.interpret.learned_adjacency import strongest_links
from stgraph.interpret.permutation_importance import PERMUTATION
from stgraph.models.naive import Last
from stgraph.plant.description import PlantFile

SENSORS, TARGETS = 60, 20
GAINS = np.linspace(0.3, 1, TARGETS)


class Written(Last):
    """Target k changes by its gain times sensor 20 + k, as it was k % 7 rows ago. The last reads the valve's plan."""

    def forward(self, batch):
        column = torch.arange(TARGETS)
        change = batch.past[:, -1 - column % 7, TARGETS + column] * torch.tensor(GAINS).float()
        change[:, -1] = batch.controls[:, 0, 0] - batch.past[:, -1, -1]
        return (self.last(batch) + change[:, None]).expand(-1, self.graph.horizon, -1)


@pytest.fixture(scope="module")
def written():
    names, rows = [f"s{n}" for n in range(SENSORS)], 600
    history = pd.DataFrame(np.random.default_rng(0).normal(size=(rows, SENSORS)), columns=names)
    history[names[-1]] = np.arange(rows) // 40 % 2  # it moves in one plan of forty
    history["time"] = pd.date_range("2024-01-01", periods=rows, freq="1min")
    content = {"name": "written", "step": "1min", "window": 8, "horizon": 2, "stages": {"all": names}}
    recording = stgraph.read(PlantFile.parse(content | {"targets": names[:TARGETS], "controls": names[-1:]}), history)
    forecaster = stgraph.train(recording.plant.file, recording, "last").forecaster
    member = replace(forecaster.members[0], model=Written(None, forecaster.graph))
    return replace(forecaster, members=[member], weights=np.ones((1, TARGETS))), recording


def test_a_small_budget_gives_the_true_sizes_lags_and_zeros(written):
    influence = Influence(*written, forecasts=SENSORS * 12)
    square, column = influence.square(), np.arange(TARGETS - 1)
    # Two independent normal readings differ as much as a target's two successive ones do.
    np.testing.assert_allclose(square.influence[TARGETS + column, column], GAINS[:-1], rtol=0.2)
    assert np.count_nonzero(square.influence[:-1]) == TARGETS - 1
    assert np.isnan(square.loss[:, TARGETS:]).all()
    links = strongest_links(influence, by_lag := influence.by_lag(), None).set_index("target")
    lags = 60 * (1 + column % 7)
    np.testing.assert_equal(links.lag_seconds[[f"s{k}" for k in column]].to_numpy(), np.where(lags > 60, lags, np.nan))
    assert by_lag.query("target == 's0' and influence > 0").lag_seconds.tolist() == [60]


def test_the_loss_is_that_of_shuffling_the_source_in_the_data(written):
    forecaster, recording = written
    origins = recording.origins()[8:]

    def error(readings):
        forecasts = forecaster.predict(replace(recording, values=readings), "recorded", origins)
        return abs(forecasts[..., 18] - recording.values[origins[:, None] + [1, 2], 18]).mean()

    shuffled = recording.values.copy()
    shuffled[:, 38] = np.roll(shuffled[:, 38], 300)
    measured = Influence(*written).importance
    expected = error(shuffled) / error(recording.values) - 1
    assert measured.loss[38, 18] == pytest.approx(expected, abs=3 * measured.loss_error[38, 18])
    assert 0 < measured.loss_error[38, 18] < 0.1


def test_a_setpoint_that_seldom_moves_is_not_missed(written):
    permutations = Influence(*written, forecasts=1).permutations
    found = [permutations.importance([[SENSORS - 1]], 24).influence[0, -1] for _ in range(100)]
    assert np.mean(np.array(found) > 0) > 0.9  # even draws would find it in seven of ten
    # Either window moves it by two deviations, one time in forty; a target usually changes by 2/√π.
    assert np.mean(found) == pytest.approx(2 * 2 / 40 / 1.13, rel=0.35)


class Cancelling(Last):
    """It reads the feed, and the difference of two gauges of one slow pressure, with large weights."""

    def forward(self, batch):
        _, feed, gauge, spare = batch.past[:, -1].T
        return self.last(batch) + (feed + 10 * (gauge - spare))[:, None, None]


def test_weights_that_cancel_are_no_strong_links():
    target, feed, *errors = np.random.default_rng(0).normal(size=(4, 600))
    gauges = np.sin(np.arange(600) / 70) + 0.005 * np.array(errors)
    history = pd.DataFrame({"target": target, "feed": feed, "gauge": gauges[0], "spare": gauges[1]})
    content = {"step": "1min", "window": 4, "horizon": 1, "stages": {"all": list(history)}, "targets": ["target"]}
    model = stgraph.train(content, history, "last")
    member = replace(model.forecaster.members[0], model=Cancelling(None, model.forecaster.graph))
    forecaster = replace(model.forecaster, members=[member], weights=np.ones((1, 1)))
    _, of_feed, *of_gauges = Influence(forecaster, model.read(history)).importance.influence[:, 0]
    assert of_feed == pytest.approx(1, abs=0.15)
    assert 0 < min(of_gauges) <= max(of_gauges) < 0.3  # swapped without regard to the other, each would have 10


def test_a_costly_model_is_asked_for_fewer_forecasts(written, monkeypatch):
    monkeypatch.setattr("stgraph.interpret.influence.INFLUENCE", replace(INFLUENCE, operations=2 * 8 * 60 * 60 * 300))
    monkeypatch.setattr("stgraph.interpret.permutation_importance.PERMUTATION", replace(PERMUTATION, large=10))
    forward, asked, weights = Written.forward, [], torch.nn.Parameter(torch.eye(SENSORS))

    def costly(self, batch):
        asked.append(len(batch.past @ torch.nn.Identity()(weights[:])))
        return forward(self, batch)

    monkeypatch.setattr(Written, "forward", costly)
    assert Influence(*written).strong[TARGETS : 2 * TARGETS - 1].diagonal().all()
    assert sum(asked) <= 200 + 2 * 300  # the intact windows, and two rounds


@pytest.mark.parametrize("seed", range(5))
def test_no_source_in_a_group_disturbs_the_strong_links_of_another(seed):
    rng = np.random.default_rng(seed)
    strong = rng.random((80, 50)) < 0.03
    influence = np.where(strong, rng.uniform(0.2, 1, strong.shape), rng.uniform(0, 0.01, strong.shape))
    groups = separable_groups(influence, strong)
    assert sorted(np.concatenate(groups)) == list(np.flatnonzero(strong.any(axis=1)))
    assert len(groups) < 12
    for group in groups:
        together = np.linalg.norm(influence[group], axis=0)
        assert ((together < 1.03 * influence[group]) | ~strong[group]).all()
