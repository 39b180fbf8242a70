import pytest
import torch

from stgraph.nn.dropout import Dropout


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.9])
def test_drops_at_its_rate_in_each_quarter_of_a_draw_and_keeps_the_mean(rate):
    torch.manual_seed(0)
    dropped = Dropout(rate)(torch.ones(100_000, 4))
    assert (dropped == 0).float().mean(dim=0).tolist() == pytest.approx([rate] * 4, abs=0.005)
    assert dropped.mean().item() == pytest.approx(1, abs=0.02)


def test_follows_the_seed_and_rests_in_evaluation():
    layer, signal = Dropout(0.5), torch.ones(3, 33)
    torch.manual_seed(1)
    first, second = layer(signal), layer(signal)
    torch.manual_seed(1)
    assert torch.equal(layer(signal), first)
    assert not torch.equal(first, second)
    assert torch.equal(layer.eval()(signal), signal)
