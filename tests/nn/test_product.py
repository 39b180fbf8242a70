"""oneDNN's products against NumPy's, on any processor."""

import itertools

import numpy as np
import pytest
import torch

from stgraph.nn.kernels.product import multiply, product, repeating_shapes


@pytest.fixture(autouse=True)
def in_a_training_step():
    with repeating_shapes():
        yield


LAYOUTS = {
    "by row": lambda rows, columns: torch.randn(rows, columns),
    "by column": lambda rows, columns: torch.randn(columns, rows).T,
    "with gaps": lambda rows, columns: torch.randn(rows + 1, 2 * columns + 3)[1:, 3::2],
    "repeated": lambda rows, columns: torch.randn(columns).expand(rows, -1),
}


def exact(tensor):
    return tensor.detach().double().numpy()


@pytest.mark.parametrize(("rows", "inner", "columns"), [(33, 70, 45), (40, 1, 50), (1, 9, 1)])
def test_values_and_gradients_keep_single_precision_in_any_layout(onednn, rows, inner, columns):
    torch.manual_seed(0)
    for first, second, third in itertools.product(LAYOUTS.values(), repeat=3):
        left, right = first(rows, inner).requires_grad_(), second(inner, columns).requires_grad_()
        result, gradient = product(left, right), third(rows, columns)
        found = [result, *torch.autograd.grad(result, (left, right), gradient)]
        expected = [exact(left) @ exact(right), exact(gradient) @ exact(right).T, exact(left).T @ exact(gradient)]
        for ours, theirs in zip(found, expected, strict=True):
            np.testing.assert_allclose(exact(ours), theirs, rtol=0, atol=1e-4)
    assert onednn.call_count == 3 * len(LAYOUTS) ** 3


@pytest.mark.parametrize("add", [False, True])
def test_it_writes_into_a_part_of_a_tensor_and_leaves_the_rest(onednn, add):
    torch.manual_seed(0)
    left, right, whole = torch.randn(20, 7), torch.randn(7, 5), torch.randn(20, 9)
    expected = exact(whole)
    expected[:, 2:7] = exact(left) @ exact(right) + add * expected[:, 2:7]
    result = multiply(left, right, whole[:, 2:7], add)
    np.testing.assert_allclose(exact(whole), expected, atol=1e-5)
    assert result.equal(whole[:, 2:7])
    assert onednn.called


def test_other_precisions_and_a_user_who_turns_onednn_off_get_torchs_own(onednn, monkeypatch):
    square = torch.randn(8, 8)
    assert product(square.double(), square.double()).dtype == torch.float64
    with torch.autocast("cpu", torch.bfloat16):
        assert product(square, square).dtype == torch.bfloat16
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    assert product(square, square).equal(square @ square)
    assert not onednn.called
