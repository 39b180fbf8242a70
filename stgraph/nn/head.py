"""The last layers of any encoder: linear, a QDI circuit, or a classical network of the circuit's size."""

import math
from dataclasses import dataclass
from typing import Literal

from torch import nn

from stgraph.nn.dense import dense
from stgraph.nn.qdi import QDI, Circuit


@dataclass(frozen=True, kw_only=True)
class HeadSettings(Circuit):
    head: Literal["linear", "qdi", "classical"] = "linear"


def head(settings: HeadSettings, inputs: int, outputs: int) -> nn.Module:
    """Maps the last axis."""
    if settings.head == "linear":
        return nn.Linear(inputs, outputs)
    if settings.head == "qdi":
        return nn.Sequential(nn.Linear(inputs, settings.features), QDI(settings), nn.Linear(settings.qubits, outputs))
    weights = (inputs + 1) * settings.features + math.prod(settings.weight_shape) + settings.qubits * outputs
    return dense(inputs, [round(weights / (inputs + 1 + outputs))], outputs, activation=nn.Tanh)
