"""State-vector simulation of a circuit in which diagonal phases alternate with fixed real matrices.

A state is real numbers (amplitude, part, batch), its parts real and imaginary. A matrix then acts on the whole batch
in one real product, and the simulation exports with standard operators.
"""

from typing import Any

import torch
from jaxtyping import Float
from torch import Tensor

from stgraph.nn.product import eager


def probabilities(
    start: Float[Tensor, " amplitude"],
    phases: Float[Tensor, "stage amplitude batch"],
    matrices: Float[Tensor, "stage amplitude amplitude"],
) -> Float[Tensor, "amplitude batch"]:
    """Each stage multiplies the state by `exp(i·phase)`, then by its orthogonal matrix."""
    if eager():
        return _Adjoint.apply(start, phases, matrices)
    return _evolve(start, *_turns(phases), matrices)[0].square().sum(dim=1)


def _turns(phases: Tensor) -> tuple[tuple[Tensor, ...], tuple[Tensor, ...]]:
    """For each stage, the factors on a state and on the same with its two parts swapped."""
    sine = phases.sin()
    return phases.cos()[:, :, None].unbind(), torch.stack([-sine, sine], dim=2).unbind()


def _evolve(
    start: Tensor, cosines: tuple[Tensor, ...], sines: tuple[Tensor, ...], matrices: Tensor
) -> tuple[Tensor, list[Tensor]]:
    """The last state, and each stage's state after its phase."""
    state, turned = torch.stack([start, torch.zeros_like(start)], dim=1)[..., None], []
    for cosine, sine, matrix in zip(cosines, sines, matrices.unbind(), strict=True):
        turned.append(torch.addcmul(state * cosine, state.flip(1), sine))
        state = matrix.mm(turned[-1].flatten(1)).view_as(sine)
    return state, turned


class _Adjoint(torch.autograd.Function):
    """The gradient by running the circuit backwards. At these sizes, recording each operation would cost more."""

    @staticmethod
    def forward(ctx: Any, start: Tensor, phases: Tensor, matrices: Tensor) -> Tensor:
        ctx.turns = _turns(phases)
        state, ctx.turned = _evolve(start, *ctx.turns, matrices)
        ctx.save_for_backward(state, matrices)
        return state.square().sum(dim=1)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, None]:
        state, matrices = ctx.saved_tensors
        adjoint, products = state * (2 * gradient)[:, None], []
        for cosine, sine, inverse, turned in reversed(
            [*zip(*ctx.turns, matrices.mT.unbind(), ctx.turned, strict=True)]
        ):
            adjoint = inverse.mm(adjoint.flatten(1)).view_as(sine)
            swapped = adjoint.flip(1)
            products.append(swapped * turned)
            adjoint = torch.addcmul(adjoint * cosine, swapped, sine, value=-1)
        return None, torch.sub(*torch.stack(products[::-1]).unbind(2)), None
