import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from stgraph.nn import product as module
from stgraph.nn.product import product

LAYOUTS = {
    "dense": lambda matrix: matrix,
    "transposed": lambda matrix: matrix.mT.contiguous().mT,
    "gapped": lambda matrix: torch.cat([matrix, matrix], dim=-1)[..., : matrix.shape[-1]],
}
sizes, layouts = st.integers(1, 40), st.sampled_from(list(LAYOUTS))


@given(st.sampled_from([(), (3,)]), sizes, sizes, sizes, layouts, layouts)
def test_agrees_with_matmul_in_any_layout(stack, rows, inner, columns, left_layout, right_layout):
    torch.manual_seed(0)
    left, right = (torch.randn(*stack, *shape, requires_grad=True) for shape in ((rows, inner), (inner, columns)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "MIN_MULTIPLICATIONS", 0)
        fast = product(LAYOUTS[left_layout](left), LAYOUTS[right_layout](right))
        gradients = torch.autograd.grad(fast.sin().sum(), (left, right))
    torch.testing.assert_close(fast, left @ right, rtol=0, atol=1e-4)
    expected = torch.autograd.grad((left @ right).sin().sum(), (left, right))
    torch.testing.assert_close(gradients, expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize("stack", [(), (4,)])
def test_a_large_product_keeps_single_precision_and_leaves_torchs_setting_alone(stack):
    torch.manual_seed(0)
    left, right = torch.randn(2, *stack, 200, 200)
    setting = torch.backends.mkldnn.matmul.fp32_precision
    error = product(left, right) - left.double() @ right.double()
    assert error.abs().max() < 1e-4  # bfloat16 would err by 0.1
    assert torch.backends.mkldnn.matmul.fp32_precision == setting
