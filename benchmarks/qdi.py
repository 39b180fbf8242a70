"""The QDI layer beside the same circuit and weights on PennyLane's `default.qubit`, batched and backpropagated."""

import copy

import torch

from benchmarks.cases import BATCH, Side
from stgraph.nn.qdi import QDI, Circuit
from stgraph.nn.qdi_pennylane import PennyLaneQDI


def qdi(qubits: int = 6, **_: float) -> tuple[Side, Side]:
    """Four groups of features. They need a gradient too, as they do behind an encoder."""
    torch.manual_seed(0)
    ours = QDI(Circuit(qubits=qubits))
    peer = PennyLaneQDI(copy.deepcopy(ours))
    features = torch.randn(BATCH, ours.circuit.features, requires_grad=True)
    return Side(ours, lambda: ours(features)), Side(peer, lambda: peer(features))
