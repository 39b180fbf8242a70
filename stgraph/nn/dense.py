"""A stack of fully connected layers."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from torch import nn

from stgraph.nn.dropout import Dropout


def dense(
    inputs: int,
    hidden: Sequence[int],
    outputs: int,
    dropout: float = 0.0,
    activation: Callable[[], nn.Module] = nn.ReLU,
) -> nn.Sequential:
    """Maps the last axis. The output is linear."""
    widths = [inputs, *hidden]
    layers = (part for pair in pairwise(widths) for part in (nn.Linear(*pair), activation(), Dropout(dropout)))
    return nn.Sequential(*layers, nn.Linear(widths[-1], outputs))
