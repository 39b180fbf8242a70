import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from stgraph.nn import transitions as module
from stgraph.nn.diffusion import propagate
from stgraph.nn.transitions import Transitions
from tests.chains import chain_graph


def test_a_pulse_travels_downstream_on_one_step_and_upstream_on_the_other():
    pulse = torch.tensor([0.0, 0, 1, 0, 0]).view(1, 1, 1, 5)
    downstream, upstream = (propagate(pulse, step).flatten() > 0 for step in Transitions(chain_graph(5).prior).steps)
    assert downstream.tolist() == [False, False, True, True, True]
    assert upstream.tolist() == [True, True, True, False, False]


@given(st.integers(20, 40), st.lists(st.tuples(st.integers(0, 19), st.integers(0, 19)), max_size=6))
def test_a_walk_by_bands_is_the_whole_product(nodes, edges):
    prior, rows = torch.eye(nodes), torch.randn(5, nodes, generator=torch.Generator().manual_seed(0))
    for edge in edges:
        prior[edge] = 0.5
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "BAND", 2)
        walks = Transitions(prior)
    assert walks.bands
    for step in (*walks.steps, *walks.steps.mT):
        result = torch.full_like(rows, torch.nan)
        walks.walk(rows, step, result, add=False)
        torch.testing.assert_close(result, rows @ step)
        walks.walk(rows, step, result, add=True)
        torch.testing.assert_close(result, 2 * rows @ step)


def test_only_a_large_sparse_prior_has_bands():
    assert Transitions(chain_graph(200).prior).bands
    assert not Transitions(chain_graph(24).prior).bands
    assert not Transitions(torch.ones(200, 200)).bands
