"""The Transformer's encoder (Vaswani et al., 2017)."""

from dataclasses import dataclass

from pydantic import PositiveInt
from torch import nn

from stgraph.nn.dropout import Dropout, Rate


@dataclass(frozen=True)
class AttentionSettings:
    layers: PositiveInt
    heads: PositiveInt
    width: PositiveInt  # rounded up to a multiple of the heads
    feedforward: PositiveInt
    dropout: Rate

    @property
    def channels(self) -> int:
        return self.width + -self.width % self.heads


def self_attention(settings: AttentionSettings) -> nn.Sequential:
    """Layers that map (batch, token, channel) to the same."""
    layers = nn.Sequential()
    for _ in range(settings.layers):
        layer = nn.TransformerEncoderLayer(
            settings.channels, settings.heads, settings.feedforward, dropout=0, activation="gelu", batch_first=True
        )
        layer.dropout = layer.dropout1 = layer.dropout2 = Dropout(settings.dropout)
        layers.append(layer)
    return layers
