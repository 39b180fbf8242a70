import torch

from stgraph.nn.tanh import tanh


def test_agrees_with_torch_from_zero_to_saturation():
    signal = torch.cat([torch.linspace(-10, 10, 1001), torch.tensor([0, -1e30, 1e30])]).requires_grad_()
    fast, plain = tanh(signal), signal.tanh()
    torch.testing.assert_close(fast, plain, rtol=0, atol=3e-7)
    torch.testing.assert_close(*(torch.autograd.grad(each.sum(), signal) for each in (fast, plain)), rtol=0, atol=1e-6)
