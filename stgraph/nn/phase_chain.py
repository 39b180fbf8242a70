"""State-vector simulation of a circuit in which diagonal phases alternate with fixed real matrices."""

from typing import Any

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from stgraph.nn.product import eager_cpu

MAX_ADJOINT_WORK = 500_000  # amplitudes² × batch; above it the arithmetic outweighs the calls, and BLAS starts threads


class PhaseChain(nn.Module):
    """Each stage gives every qubit an RZ, then applies its matrix. The result is each qubit's Pauli-Z expectation.

    A stage for which `reads` is true takes the next group of features as its angles; any other takes the next row of
    `shared`. Qubit k is bit k of an amplitude's index.
    """

    def __init__(
        self,
        start: Float[Tensor, " amplitude"],
        matrices: Float[Tensor, "stage amplitude amplitude"],
        reads: list[bool],
    ) -> None:
        super().__init__()
        self.reads, self.qubits = reads, len(start).bit_length() - 1
        bits = torch.arange(len(start))[:, None] >> torch.arange(self.qubits) & 1
        self.start = nn.Buffer(start[:, None], persistent=False)
        self.matrices = nn.Buffer(matrices, persistent=False)
        self.signs = nn.Buffer(1.0 - 2 * bits, persistent=False)

    def forward(
        self, shared: Float[Tensor, "*row qubit"], features: Float[Tensor, "batch feature"]
    ) -> Float[Tensor, "batch qubit"]:
        if eager_cpu(features) and 4**self.qubits * len(features) <= MAX_ADJOINT_WORK:
            return _Adjoint.apply(self, shared, features)
        return self.plain(shared, features)

    def plain(
        self, shared: Float[Tensor, "*row qubit"], features: Float[Tensor, "batch feature"]
    ) -> Float[Tensor, "batch qubit"]:
        """In real arithmetic, so that it runs on any device and exports."""
        rows, groups = iter(shared.reshape(-1, 1, self.qubits).unbind()), iter(features.split(self.qubits, dim=1))
        real, imaginary = self.start.T, torch.zeros_like(self.start.T)
        for reads, matrix in zip(self.reads, self.matrices.unbind(), strict=True):
            phase = (next(groups if reads else rows) / -2) @ self.signs.T
            cos, sin = phase.cos(), phase.sin()
            real, imaginary = (real * cos - imaginary * sin) @ matrix.T, (real * sin + imaginary * cos) @ matrix.T
        return (real.square() + imaginary.square()) @ self.signs


def _phasors(phases: np.ndarray) -> np.ndarray:
    """`exp(i·phases)`, which NumPy would not vectorise."""
    result = np.empty(phases.shape, np.promote_types(phases.dtype, np.complex64))
    result.real, result.imag = np.cos(phases), np.sin(phases)
    return result


class _Adjoint(torch.autograd.Function):
    """The gradient by running the circuit backwards. A small circuit costs only its calls, and NumPy's are cheaper.

    A complex state (amplitude, batch), viewed as real numbers, meets each matrix in one real product.
    """

    @staticmethod
    def forward(ctx: Any, chain: PhaseChain, shared: Tensor, features: Tensor) -> Tensor:
        state, matrices, signs = chain.start.numpy(), chain.matrices.numpy(), chain.signs.numpy()
        rows, groups = (
            iter(_phasors(signs @ (angles.reshape(-1, chain.qubits, angles.shape[1]) / -2)))
            for angles in (shared.numpy(force=True).reshape(-1, 1), features.numpy(force=True).T)
        )
        stages = []
        for reads, matrix in zip(chain.reads, matrices, strict=True):
            phasor = next(groups if reads else rows)
            turned = state * phasor
            state = matrix.dot(turned.view(matrix.dtype)).view(turned.dtype)
            stages.append((reads, matrix, phasor, turned))
        ctx.stages, ctx.conjugate, ctx.signs, ctx.shape = stages, state.conj(), signs, shared.shape
        return torch.from_numpy((state * ctx.conjugate).real.T.dot(signs))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor]:
        signs = ctx.signs
        rows: list[np.ndarray] = []
        groups: list[np.ndarray] = []
        adjoint = ctx.conjugate * signs.dot(gradient.numpy().T)
        for reads, matrix, phasor, turned in reversed(ctx.stages):
            adjoint = matrix.T.dot(adjoint.view(matrix.dtype)).view(turned.dtype)
            (groups if reads else rows).append(signs.T.dot((adjoint * turned).view(signs.dtype)))
            adjoint *= phasor
        of_shared = np.concatenate(rows[::-1])[:, 1::2].sum(axis=1).reshape(ctx.shape)
        return None, torch.from_numpy(of_shared), torch.from_numpy(np.concatenate(groups[::-1])[:, 1::2].T.copy())
