import torch

from stgraph.nn.revin import RevIN


def test_restoring_undoes_normalising_even_for_a_flat_window():
    torch.manual_seed(0)
    layer, past = RevIN(3, targets=[2, 0]), 7 + 5 * torch.randn(4, 12, 3)
    past[..., 0] = 3.3
    torch.nn.init.uniform_(layer.gain, 0.5, 2)
    torch.nn.init.normal_(layer.shift)
    normalised, scale = layer(past)
    torch.testing.assert_close(normalised.mean(dim=1), layer.shift.expand(4, -1), rtol=0, atol=1e-4)
    torch.testing.assert_close(layer.restore(normalised[..., [2, 0]], scale), past[..., [2, 0]])
