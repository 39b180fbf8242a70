import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics

from stgraph.evaluation.error_sums import ErrorSums
from stgraph.forecasting.forecasts import Forecasts


@given(st.integers(0, 10_000), st.integers(1, 30))
def test_scores_summed_in_pieces_agree_with_scikit_learn(seed, size):
    rng = np.random.default_rng(seed)
    actual = rng.normal([5, -3e8, 0], [1, 40, 0.1], (30, 4, 3))
    forecast = actual + rng.normal(0, [1, 9, 0.1], actual.shape)
    actual[rng.random(actual.shape) < 0.3] = np.nan
    answers = forecast - 1, forecast + 1, np.empty((30, 0, 4, 3)), np.empty((30, 4, 0))
    whole = Forecasts(None, np.arange(30), forecast, actual, np.zeros((30, 1, 3)), actual > np.inf, *answers)
    pieces = [whole[first : first + size] for first in range(0, 30, size)]
    sums = ErrorSums.pooled([ErrorSums.of(piece, {}) for piece in pieces])

    known = np.isfinite(actual)
    truth, ours = actual[known], forecast[known]
    each = [[values[..., n][known[..., n]] for values in (actual, forecast)] for n in range(3)]
    assert sums.accuracy() == pytest.approx(
        {
            "mae": metrics.mean_absolute_error(truth, ours),
            "rmse": metrics.root_mean_squared_error(truth, ours),
            "mape": 100 * metrics.mean_absolute_percentage_error(truth, ours),
            "wape": 100 * metrics.mean_absolute_percentage_error(truth, ours, sample_weight=abs(truth)),
            "r2": np.mean([metrics.r2_score(*pair) for pair in each]),
        }
    )
    assert sums.average("covered") == pytest.approx(np.mean(abs(ours - truth) <= 1))
