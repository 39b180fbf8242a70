"""Matrix products by oneDNN, where torch's own choice is slow.

Torch calls MKL, which leaves the AVX-512 units of AMD processors idle. oneDNN uses them, and is about twice as fast.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from stgraph.nn.kernels import eager_cpu

_CPU = torch.cpu.get_capabilities()
_AMD = _CPU.get("sse4a", False)  # no other maker has it
PREFER_ONEDNN = _AMD and _CPU.get("avx512_f", False) and hasattr(torch.ops.mkldnn, "_linear_pointwise")
FEWEST = 2_000_000  # multiplications; with fewer, oneDNN's cost for each call outweighs its speed
NARROWEST = 32  # it copies its operands, which a narrower result does not repay

_repeating = ContextVar("repeating", default=False)


@contextmanager
def repeating_shapes() -> Iterator[None]:
    """For a training step. oneDNN keeps code for each shape: gigabytes, over the many batch sizes of forecasts."""
    token = _repeating.set(True)
    try:
        yield
    finally:
        _repeating.reset(token)


def product(left: Float[Tensor, "row inner"], right: Float[Tensor, "inner column"]) -> Float[Tensor, "row column"]:
    return _Product.apply(left, right) if _suits_onednn(left, right) else left @ right


def multiply(left: Tensor, right: Tensor, into: Tensor, add: bool = False) -> Tensor:
    """`left @ right`, written over `into` or added to it. Not for use under autograd."""
    if _suits_onednn(left, right):
        result = _by_onednn(left, right)
    elif into.ndim == 2:
        return into.addmm_(left, right, beta=add)
    elif into.is_contiguous():
        return into.baddbmm_(left, right, beta=add)
    else:
        result = left @ right  # a batched product cannot write with gaps
    if add:
        return into.add_(result)
    into.copy_(result)
    return result


def _suits_onednn(left: Tensor, right: Tensor) -> bool:
    return bool(
        PREFER_ONEDNN
        and eager_cpu(left)  # before the context variable, which torch.compile cannot read
        and _repeating.get()
        and torch.backends.mkldnn.enabled
        and left.ndim == right.ndim == 2
        and left.dtype == right.dtype == torch.float32
        and left.numel() * right.shape[1] >= FEWEST
        and min(len(left), right.shape[1]) >= NARROWEST
    )


def _by_onednn(left: Tensor, right: Tensor) -> Tensor:
    """The operator that torch.compile uses. `@` reaches oneDNN only by a precision flag, which all threads share."""
    weight = right.T if right.T.is_contiguous() else right.contiguous().T
    return torch.ops.mkldnn._linear_pointwise(left, weight, None, "none", [], "")


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor) -> Tensor:
        ctx.save_for_backward(left, right)
        return _by_onednn(left, right)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (left, right), (for_left, for_right) = ctx.saved_tensors, ctx.needs_input_grad
        return product(gradient, right.T) if for_left else None, product(left.T, gradient) if for_right else None
