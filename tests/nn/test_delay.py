import numpy as np
import torch

from stgraph.nn.delay import Delay, interpolate


def test_interpolation_matches_numpy_and_has_the_slope_as_gradient():
    torch.manual_seed(0)
    series, nodes = torch.randn(2, 9, 3).double(), torch.tensor([2, 0, 2, 1])
    at = (torch.rand(2, 4, 5).double() * 12 - 2).requires_grad_()
    values = interpolate(series, nodes, at)
    for sample, edge in np.ndindex(2, 4):
        expected = np.interp(at[sample, edge].detach(), np.arange(9), series[sample, :, nodes[edge]])
        np.testing.assert_allclose(values[sample, edge].detach(), expected)
    assert torch.autograd.gradcheck(lambda at: interpolate(series, nodes, at), at)


def test_a_carried_lag_is_the_time_taken_to_cover_the_distance():
    speed = 1 + 0.4 * np.sin(np.arange(46) / 6)
    delay = Delay(torch.tensor([-1, 0]), lookback=40, horizon=6)
    departures = delay(torch.tensor([10.0, 10.0]), torch.tensor(speed).float()[None, :, None])[0]
    position = speed.cumsum()
    np.testing.assert_allclose(departures[0], np.arange(39, 46) - 10)
    np.testing.assert_allclose(departures[1], np.interp(position[39:] - 10, position, np.arange(46)), atol=0.1)
