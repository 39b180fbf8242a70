"""Each part against a plain implementation."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter

from stgraph.soft_sensors import posterior as posterior_module
from stgraph.soft_sensors.filters import Terms
from stgraph.soft_sensors.inputs import InputHistory, Inputs
from stgraph.soft_sensors.kernel import Kernel
from stgraph.soft_sensors.posterior import Assays, Posterior
from stgraph.soft_sensors.track_record import quantile, widening_after

KERNEL = Kernel(0.5, 0.1, 0.3, 0.2, 0.1, 0.4, noise=0.05, length=2.0, fast_time=3.0, slow_time=50.0)


def history_of(table, window=10):
    inputs = Inputs.fit(np.arange(table.shape[1]), np.full(table.shape[1], np.nan), table, table)
    return InputHistory(inputs, table, np.zeros(len(table), np.int64), window)


def test_a_term_is_a_first_order_lag_after_a_dead_time():
    table, rows = np.random.default_rng(0).normal(size=(200, 2)), np.arange(100, 200)
    found, kept = history_of(table).terms(Terms.of_each(2, [(0, 0), (3, 2.0)], reach=80), rows), np.exp(-1 / 2)
    assert_allclose(found[:, [0, 2]], table[rows])
    assert_allclose(found[:, [1, 3]], lfilter([0, 0, 0, 1 - kept], [1, -kept], table, axis=0)[rows], atol=1e-12)


def test_a_missing_input_goes_from_its_last_reading_to_its_regression_on_the_others():
    rng = np.random.default_rng(0)
    whole = rng.normal(size=(2000, 1)) + 0.3 * rng.normal(size=(2000, 3))
    table = whole.copy()
    table[1900:, 0] = np.nan
    history, weights = history_of(table), np.linalg.lstsq(whole[:, 1:], whole[:, 0])[0]
    found, regression = history.terms(Terms.of_each(3, [(0, 0)], 1), np.arange(2000))[:, 0], whole[:, 1:] @ weights
    assert abs(found - regression)[1910:].mean() < 0.1
    assert found[1900] - regression[1900] == pytest.approx(0.9 * (whole[1899, 0] - regression[1899]), abs=0.15)
    assert (history.doubt(np.array([1899, 1950])) > 0).tolist() == [[False] * 3, [True, False, False]]


def plain_covariance(a, b, apart):
    slow, near = np.exp(-apart / 50), np.exp(-np.linalg.norm(a[:, None] - b, axis=2) / 2)
    return 1 + (0.5 + 0.1 * slow) * (a @ b.T) + (0.3 + 0.2 * slow) * near + 0.1 * np.exp(-apart / 3) + 0.4 * slow


@pytest.mark.parametrize("most", [800, 24])
def test_assays_taken_one_by_one_give_the_posterior_of_those_that_are_kept(most, monkeypatch):
    monkeypatch.setattr(posterior_module, "MOST_ASSAYS", most)
    rng, times, none = np.random.default_rng(0), np.arange(40.0), np.zeros(40)
    assays = Assays(rng.normal(size=(40, 4)), rng.normal(size=40), times, times + 1, none.astype(int), none, none)
    posterior = Posterior(KERNEL, assays.take(slice(10)), machine=0)
    for place in range(10, 40):
        posterior.add(assays.take(slice(place, place + 1)))
    kept, points, later = posterior.assays, rng.normal(size=(5, 4)), np.arange(41.0, 46)
    assert len(kept.value) == 40 or len(kept.value) <= most
    assert kept.sampled[-9:].tolist() == times[-9:].tolist()
    among = plain_covariance(kept.terms, kept.terms, abs(kept.sampled[:, None] - kept.sampled))
    across = plain_covariance(points, kept.terms, later[:, None] - kept.sampled)
    gain = across @ np.linalg.inv(among + 0.05 * np.eye(len(among)))
    variance = (plain_covariance(points, points, 0) - gain @ across.T).diagonal() + 0.05
    assert_allclose(posterior.predict(points, later), [gain @ kept.value, variance], atol=1e-5)


@pytest.mark.parametrize("size", [0.7, 1.5])
def test_intervals_of_the_wrong_width_come_to_cover_nine_in_ten(size):
    widening, covered = 0.0, []
    for error in np.random.default_rng(0).normal(0, size, 400):
        covered.append(abs(error) <= np.exp(widening) * quantile(0.95))
        widening = widening_after(widening, error)
    assert np.mean(covered) == pytest.approx(0.9, abs=0.015)
