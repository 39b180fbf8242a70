"""The quantum depth-infused layer: a few qubits read many features, one group after another."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from jaxtyping import Float, Int
from pydantic import Field, PositiveInt
from scipy.linalg import hadamard
from torch import Tensor, nn

from stgraph.nn.phase_chain import PhaseChain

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
    offset: float | None  # added to its weights; None if its angles are features
    ring: int = 0  # the reach of the CNOTs that follow, if any do


def schedule(circuit: Circuit) -> list[Stage]:
    stages = []
    for block in range(1 + circuit.groups):
        if block:
            stages.append(Stage("z", None))
        for layer in range(circuit.block_layers):
            stages += [Stage(*turn) for turn in TURNS[circuit.gate]]
            stages[-1].ring = 1 + layer % (circuit.qubits - 1) if circuit.gate == "rot" else 1
    # A last quarter turn about X, with no weights, brings Y onto Z.
    return [*stages, Stage("x", QUARTER)] if circuit.pauli == "y" else stages


def cnot_ring(qubits: int, reach: int) -> Int[Tensor, " amplitude"]:
    """Where each basis state goes."""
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
        offsets = torch.tensor([[stage.offset] for stage in stages if stage.offset is not None])
        self.offsets = nn.Buffer(offsets, persistent=False) if offsets.any() else None
        # Between two stages: out of the first one's basis, through the CNOTs, and into the next one's.
        bases = {"z": torch.eye(size), "x": torch.from_numpy(hadamard(size)).float() / size**0.5}
        following = [stage.axis for stage in stages[1:]] + ["z"]
        matrices = [
            bases[axis][:, cnot_ring(circuit.qubits, stage.ring)] @ bases[stage.axis]
            for stage, axis in zip(stages, following, strict=True)
        ]
        reads = [stage.offset is None for stage in stages]
        self.chain = PhaseChain(bases[stages[0].axis][0], torch.stack(matrices), reads)

    def forward(self, features: Float[Tensor, "*batch feature"]) -> Float[Tensor, "*batch qubit"]:
        if features.ndim != 2:
            return self(features.reshape(-1, features.shape[-1])).view(*features.shape[:-1], self.circuit.qubits)
        if self.offsets is None:
            return self.chain(self.weight, features)
        rows = self.weight.flatten(0, 2)
        return self.chain(nn.functional.pad(rows, (0, 0, 0, len(self.offsets) - len(rows))) + self.offsets, features)
