import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.signal import lfilter

from stgraph.evaluation.significance import diebold_mariano, independent_comparisons, origin_losses, paired_t_test
from stgraph.training.metrics import relative_mae


def series(memory, horizon, count=1000, repeats=400):
    noise = np.random.default_rng(0).normal(size=(repeats, count + 300))
    return lfilter(np.ones(horizon), [1, -memory], noise)[:, 300:]


@pytest.mark.parametrize(("memory", "horizon"), [(0, 1), (0, 12), (0.9, 1), (0.97, 12)])
def test_equal_forecasts_seldom_look_different(memory, horizon):
    assert 0.02 < np.mean([diebold_mariano(each, horizon).significant for each in series(memory, horizon)]) < 0.09


def test_a_plain_t_test_would_be_fooled():
    assert (stats.ttest_1samp(series(0, 12), 0, axis=1).pvalue < 0.05).mean() > 0.4


def test_a_real_difference_is_found_and_its_interval_covers_it():
    truth = -4 * 12 / np.sqrt(1000)  # four standard errors
    found = [diebold_mariano(each + truth, 12) for each in series(0, 12)]
    assert np.mean([each.significant for each in found]) > 0.9
    assert 0.92 < np.mean([each.low < truth < each.high for each in found]) < 0.98


@pytest.mark.parametrize("shared", [0, 1, 3])
def test_equal_models_seldom_give_a_finding_however_many_are_tried(shared):
    contests = series(0, 6, 500, 11 * 300).reshape(300, 11, -1)
    findings = []
    for models in contests[:, 1:] + shared * contests[:, :1]:
        extreme = models[abs(models.mean(axis=1)).argmax()]
        findings.append(diebold_mariano(extreme, 6, independent_comparisons(models)).significant)
    assert 0.015 < np.mean(findings) < 0.08


@pytest.mark.parametrize("differences", [np.zeros(100), np.array([-1.0]), -np.linspace(1, 1.1, 6)])
def test_no_difference_or_no_evidence_is_not_significant(differences):
    assert diebold_mariano(differences, 6).p == 1


@given(st.integers(0, 10**6))
def test_losses_average_to_the_relative_mae(seed):
    rng = np.random.default_rng(seed)
    forecast, actual, last = rng.normal(size=(3, 30, 4, 3)) * [1, 1000, 0]
    actual[rng.random(actual.shape) < 0.4] = np.nan
    losses = origin_losses(*(np.nansum(abs(each - actual), axis=1) for each in (forecast, last)))
    assert losses.mean() == pytest.approx(relative_mae(forecast, actual, last))


def test_paired_t_test():
    first, second = np.random.default_rng(0).normal(size=(2, 5))
    assert paired_t_test(first - second) == pytest.approx(stats.ttest_rel(first, second).pvalue)
    assert np.isnan([paired_t_test(np.full(3, 0.2)), paired_t_test(np.array([0.2]))]).all()
