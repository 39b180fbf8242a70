"""The quantum depth-infused layer: a few qubits read many features, one group after another."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from jaxtyping import Float, Int
from pydantic import Field, PositiveInt
from scipy.linalg import hadamard
from torch import Tensor, nn

from stgraph.nn.phase_chain import probabilities

QUARTER = math.pi / 2
# A gate as turns about Z or X, each by its own weight plus a constant: RY(θ) is RZ(π/2)·RX(θ)·RZ(−π/2).
TURNS = {"rx": [("x", 0.0)], "rot": [("z", -QUARTER), ("x", 0.0), ("z", QUARTER)]}


@dataclass(frozen=True, kw_only=True)
class Circuit:
    """A trainable block, then for each group of features one RZ a qubit and another block."""

    qubits: Annotated[int, Field(ge=3, le=10)] = 6
    groups: PositiveInt = 4
    block_layers: PositiveInt = 1  # each is a gate on every qubit, then a ring of CNOTs
    gate: Literal["rx", "rot"] = "rx"  # `rot` has three angles, and each of its rings reaches a qubit further
    pauli: Literal["z", "y"] = "z"

    @property
    def features(self) -> int:
        return self.groups * self.qubits

    @property
    def weight_shape(self) -> tuple[int, int, int, int]:
        """Block, layer, angle and qubit."""
        return 1 + self.groups, self.block_layers, len(TURNS[self.gate]), self.qubits


@dataclass
class Stage:
    """Every qubit turns about one axis, which is a diagonal phase in that axis's basis."""

    axis: str
    angles: int  # which row, of the weights and then the groups of features; the row after those is zero
    offset: float = 0.0
    ring: int = 0  # the reach of the CNOTs that follow, if any do


def schedule(circuit: Circuit) -> list[Stage]:
    weight_rows, stages = math.prod(circuit.weight_shape[:3]), []
    rows = iter(range(weight_rows))
    for block in range(1 + circuit.groups):
        if block:
            stages.append(Stage("z", weight_rows + block - 1))
        for layer in range(circuit.block_layers):
            stages += [Stage(axis, next(rows), offset) for axis, offset in TURNS[circuit.gate]]
            stages[-1].ring = 1 + layer % (circuit.qubits - 1) if circuit.gate == "rot" else 1
    if circuit.pauli == "y":
        stages.append(Stage("x", weight_rows + circuit.groups, QUARTER))
    return stages


def cnot_ring(qubits: int, reach: int) -> Int[Tensor, " amplitude"]:
    """Where each basis state goes. Qubit k is bit k."""
    states = torch.arange(2**qubits)
    for control in range(qubits if reach else 0):
        states = states ^ (states >> control & 1) << (control + reach) % qubits
    return states


class QDI(nn.Module):
    """Maps the last axis from `circuit.features` angles to a Pauli expectation for each qubit."""

    def __init__(self, circuit: Circuit) -> None:
        super().__init__()
        self.circuit, size, stages = circuit, 2**circuit.qubits, schedule(circuit)
        self.weight = nn.Parameter(2 * math.pi * torch.rand(circuit.weight_shape))
        bases = {"z": torch.eye(size), "x": torch.from_numpy(hadamard(size)).float() / size**0.5}
        following = [stage.axis for stage in stages[1:]] + ["z"]
        matrices = [
            bases[axis][:, cnot_ring(circuit.qubits, stage.ring)] @ bases[stage.axis]
            for stage, axis in zip(stages, following, strict=True)
        ]
        signs = 1.0 - 2 * (torch.arange(size)[:, None] >> torch.arange(circuit.qubits) & 1)
        self.start = nn.Buffer(bases[stages[0].axis][0], persistent=False)
        self.matrices = nn.Buffer(torch.stack(matrices), persistent=False)
        self.signs = nn.Buffer(signs, persistent=False)
        self.rows = nn.Buffer(torch.tensor([stage.angles for stage in stages]), persistent=False)
        self.offsets = nn.Buffer(torch.tensor([[[stage.offset]] for stage in stages]), persistent=False)

    def forward(self, features: Float[Tensor, "*batch feature"]) -> Float[Tensor, "*batch qubit"]:
        qubits = self.circuit.qubits
        groups = features.reshape(-1, self.circuit.groups, qubits).permute(1, 2, 0)
        weights = self.weight.view(-1, qubits, 1).expand(-1, -1, groups.shape[2])
        angles = torch.cat([weights, groups, groups.new_zeros(1, *groups.shape[1:])]).index_select(0, self.rows)
        phases = (-self.signs / 2).expand(len(self.rows), -1, -1).bmm(angles + self.offsets)
        return (probabilities(self.start, phases, self.matrices).T @ self.signs).view(*features.shape[:-1], qubits)
