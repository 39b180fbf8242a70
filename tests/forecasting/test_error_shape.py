import numpy as np
from scipy import stats

from stgraph.forecasting.distribution import KNOTS, SCORES
from stgraph.forecasting.error_shape import CORE, EDGES, HEAVY_TAILED


def test_the_assumed_shape_is_students_t_and_the_scores_are_the_normal_ones():
    expected = np.diff(stats.t(3).cdf(0.866 * CORE * np.sinh(EDGES)))
    np.testing.assert_allclose(HEAVY_TAILED[:, 0], expected, rtol=1e-6)
    np.testing.assert_allclose(SCORES, stats.norm.ppf(KNOTS), atol=1e-12)
