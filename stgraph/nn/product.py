"""Matrix products at the speed of the processor.

`torch.matmul` calls MKL, which leaves the widest vector units of AMD processors idle; oneDNN uses them. It reads its
right operand in either order but copies a transposed left one, which is why the layers here put channels first:
`weights @ signal` and both of its gradients then need no large copy.
"""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

MIN_MULTIPLICATIONS = 4_000_000  # below this, oneDNN's cost per call outweighs its speed
MIN_COLUMNS_TO_TRANSPOSE = 128
HAS_ONEDNN = torch.backends.mkldnn.is_available() and torch.backends.mkl.is_available()


def eager() -> bool:
    """Whether shortcuts apply. Exported and compiled graphs get the standard operators."""
    return not (torch.compiler.is_compiling() or torch.jit.is_tracing())


def eager_cpu(tensor: Tensor) -> bool:
    return tensor.is_cpu and eager() and not torch.is_autocast_enabled("cpu")


def product(
    left: Float[Tensor, "*stack row inner"], right: Float[Tensor, "*stack inner column"]
) -> Float[Tensor, "*stack row column"]:
    """`left @ right` for two matrices, or two stacks of as many matrices."""
    return _Product.apply(left, right) if _suits_onednn(left, right) else left @ right


def along_nodes(
    signal: Float[Tensor, "*lead source"], matrix: Float[Tensor, "source target"], bias: Float[Tensor, " target"]
) -> Float[Tensor, "*lead target"]:
    return product(signal.flatten(0, -2), matrix).add_(bias).unflatten(0, signal.shape[:-1])


def _suits_onednn(left: Tensor, right: Tensor) -> bool:
    return (
        HAS_ONEDNN
        and eager_cpu(left)
        and left.dtype == torch.float32
        and left.shape[-2] * left.shape[-1] * right.shape[-1] >= MIN_MULTIPLICATIONS
        and (left.stride(-1) == 1 or right.shape[-1] >= MIN_COLUMNS_TO_TRANSPOSE)
    )


def _onednn(left: Tensor, right: Tensor) -> Tensor:
    if left.ndim == 3:
        result = left.new_empty(*left.shape[:2], right.shape[2])
        for part, *pair in zip(result, left, right, strict=True):
            part.copy_(_onednn(*pair))
        return result
    # With gaps between its rows, the right operand would fall to a reference kernel that is a thousand times slower.
    weight = right.T if right.T.is_contiguous() else right.contiguous().T
    return torch.ops.mkldnn._linear_pointwise.default(left, weight, None, "none", [], "")


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        ctx.save_for_backward(left, right)
        return _onednn(left, right)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        left, right = ctx.saved_tensors
        return (
            product(gradient, right.mT) if ctx.needs_input_grad[0] else None,
            product(left.mT, gradient) if ctx.needs_input_grad[1] else None,
        )
