import torch

from stgraph.nn.diffusion import propagate
from stgraph.nn.transitions import Transitions
from tests.chains import chain_graph


def test_a_pulse_travels_downstream_on_one_transition_and_upstream_on_the_other():
    pulse = torch.tensor([0.0, 0, 1, 0, 0]).view(1, 1, 1, 5)
    downstream, upstream = (propagate(pulse, graph).flatten() > 0 for graph in Transitions(chain_graph(5).prior).steps)
    assert downstream.tolist() == [False, False, True, True, True]
    assert upstream.tolist() == [True, True, True, False, False]
