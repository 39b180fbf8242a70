import numpy as np
import pytest
from sklearn.linear_model import Ridge

from stgraph.linear.forgetting import FadingGram, FadingMean, ridge_from_gram


def cuts(rng, rows):
    return np.split(np.arange(rows), np.unique(rng.integers(1, rows, 6)))


@pytest.mark.parametrize("seed", range(3))
def test_a_fading_mean_is_the_weighted_mean_however_the_rows_are_cut(seed):
    rng, fading = np.random.default_rng(seed), FadingMean(7)
    terms = np.where(rng.random((60, 2)) < 0.8, rng.normal(size=(60, 2)), np.nan)
    terms[0] = 1
    found = np.concatenate([fading.mean(terms[rows]) for rows in cuts(rng, 60)])
    for row in range(60):
        weights = (6 / 7) ** np.arange(row, -1, -1)[:, None] * np.isfinite(terms[: row + 1])
        np.testing.assert_allclose(found[row], np.average(np.nan_to_num(terms[: row + 1]), 0, weights), atol=1e-7)


@pytest.mark.parametrize("seed", range(3))
def test_the_solutions_are_those_of_weighted_ridge_at_the_start_of_each_period(seed):
    rng, gram = np.random.default_rng(seed), FadingGram(20, period=4)
    samples, ticks = rng.normal(size=(50, 1, 2, 4)), np.arange(50) + 8

    def solve(sums):
        return ridge_from_gram(sums, 0, 0.3)

    found = np.concatenate([gram.fit(samples[rows], ticks[rows], solve) for rows in cuts(rng, 50)])
    for row, regression in ((12, 0), (15, 1), (49, 1)):
        known = samples[: row // 4 * 4 + 1, 0, regression]
        weights = 0.95 ** np.arange(len(known))[::-1]
        expected = Ridge(0.3, fit_intercept=False).fit(known[:, :-1], known[:, -1], weights).coef_
        np.testing.assert_allclose(found[row, regression], expected)
