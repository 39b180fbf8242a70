import numpy as np
import pytest

import stgraph
from tests.plants import tank, tank_history


def norms_of(history):
    return stgraph.train(tank(), history, "last").forecaster.norms


def test_the_residuals_come_down_to_the_true_noise():
    norms = norms_of(tank_history(3000))
    _, _, level, outlet = norms.noise[0] * norms.spread
    assert outlet == pytest.approx(0.1, rel=0.1)
    assert 0.2 < level < 0.3


def test_an_estimate_is_the_sum_of_its_terms_and_peers_leave_out_the_sensor_itself():
    peers, past = norms_of(tank_history()).peers, np.random.default_rng(0).normal(size=(40, 4))
    for sensor, estimate in enumerate(peers(past)):
        terms = list(zip(peers.weights[sensor], peers.lags[sensor], peers.sources[sensor], strict=True))
        assert estimate == pytest.approx(
            peers.constant[sensor] + sum(w * past[lag, source] for w, lag, source in terms)
        )
        assert sensor not in [source for weight, _, source in terms if weight]


def test_spikes_in_the_training_rows_do_not_widen_the_tolerance():
    history = tank_history(2000)
    clean = norms_of(history)
    history.loc[::80, "outlet_temp"] += 25
    dirty = norms_of(history)
    assert (dirty.tolerance * dirty.spread)[3] < 1.5 * (clean.tolerance * clean.spread)[3]
