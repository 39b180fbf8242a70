"""Matrix products at the speed of the processor.

PyTorch calls MKL, which leaves the widest vector units of AMD processors idle; oneDNN uses them. It is handed a product
only when it is allowed to round to bfloat16, but it rounds only on matrix units. Without them the result is float32's.
"""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

MIN_MULTIPLICATIONS = 1_000_000  # below this, oneDNN's cost per call outweighs its speed
_CPU = torch.cpu.get_capabilities()
PREFER_ONEDNN = _CPU.get("avx512_bf16", False) and not (_CPU.get("amx_tile") or _CPU.get("avx10_2"))


def eager() -> bool:
    """Whether shortcuts apply. Exported and compiled graphs get the standard operators."""
    return not (torch.compiler.is_compiling() or torch.jit.is_tracing())


def eager_cpu(tensor: Tensor) -> bool:
    return tensor.is_cpu and eager() and not torch.is_autocast_enabled("cpu")


def product(
    left: Float[Tensor, "*stack row inner"], right: Float[Tensor, "*stack inner column"]
) -> Float[Tensor, "*stack row column"]:
    """`left @ right` for two matrices, or two stacks of as many matrices."""
    if not eager_cpu(left):
        return left @ right
    if right.ndim == 3 and right.shape[2] == 1:  # MKL is six times faster on a stack of rows than of columns
        return (right.mT @ left.mT).mT
    if not _suits_onednn(left, right):
        return left @ right
    return _Product.apply(left, right) if torch.is_grad_enabled() else multiply(left, right)


def along_nodes(
    signal: Float[Tensor, "*lead source"], matrix: Float[Tensor, "source target"], bias: Float[Tensor, " target"]
) -> Float[Tensor, "*lead target"]:
    return product(signal.flatten(0, -2), matrix).add_(bias).unflatten(0, signal.shape[:-1])


def multiply(left: Tensor, right: Tensor, into: Tensor | None = None, add: bool = False) -> Tensor:
    """`product` without a gradient, for layers that take their own. It may overwrite `into`, or add to it."""
    setting = torch.backends.mkldnn.matmul  # type: ignore[attr-defined]
    if not _suits_onednn(left, right) or (before := setting.fp32_precision) == "bf16":  # by another thread, say
        return _multiply(left, right, into, add)
    setting.fp32_precision = "bf16"
    try:
        return _multiply(left, right, into, add)
    finally:
        setting.fp32_precision = before


def _suits_onednn(left: Tensor, right: Tensor) -> bool:
    return PREFER_ONEDNN and left.numel() * right.shape[-1] >= MIN_MULTIPLICATIONS


def _multiply(left: Tensor, right: Tensor, into: Tensor | None, add: bool) -> Tensor:
    if into is None:
        return left @ right
    if into.ndim == 2:
        return into.addmm_(left, right, beta=add)
    if into.is_contiguous():
        return into.baddbmm_(left, right, beta=add)
    result = left @ right  # a batched product cannot write with gaps
    if add:
        return into.add_(result)
    into.copy_(result)
    return result


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        ctx.save_for_backward(left, right)
        return multiply(left, right)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        left, right = ctx.saved_tensors
        return (
            multiply(gradient, right.mT) if ctx.needs_input_grad[0] else None,
            multiply(left.mT, gradient) if ctx.needs_input_grad[1] else None,
        )
