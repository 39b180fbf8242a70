"""Elman's recurrent network, which has no gates."""

from torch import nn

from stgraph.models.recurrent import Recurrent


class RNN(Recurrent):
    Layers = nn.RNN
