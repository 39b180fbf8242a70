"""The dynamic spatio-temporal Stiefel graph network (Zheng et al., 2025)."""

import math
from dataclasses import dataclass

import torch
from einops import rearrange
from jaxtyping import Float
from pydantic import PositiveInt
from torch import Tensor, nn

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.models.neural_baseline import NeuralBaseline
from stgraph.nn.decomposition import decompose
from stgraph.nn.dense import dense
from stgraph.nn.dropout import Rate
from stgraph.nn.indices import indices
from stgraph.nn.stiefel import StiefelConvolution

MIN_PATCHES = 3  # a short window has its patches shrunk to give this many


@dataclass(frozen=True)
class DSTSGNNSettings:
    patch: PositiveInt  # rows
    rank: PositiveInt  # at most the number of patches in a window, over all sensors
    kernels: PositiveInt
    trend_span: PositiveInt
    hidden: PositiveInt
    dropout: Rate


class Branch(nn.Module):
    """Each patch of each sensor is a node of one graph."""

    def __init__(self, settings: DSTSGNNSettings, graph: PlantGraph) -> None:
        super().__init__()
        self.targets, self.rows = indices(graph.targets), min(settings.patch, math.ceil(graph.window / MIN_PATCHES))
        self.patches = math.ceil(graph.window / self.rows)
        nodes = graph.nodes * self.patches
        rank = min(settings.rank, nodes)
        self.embed = nn.Linear(self.rows, rank, bias=False)
        # Short patches alone would span fewer directions than the basis needs.
        self.identity = nn.Parameter(0.5 * torch.randn(nodes, rank))
        self.convolution = StiefelConvolution(nodes, rank, settings.kernels)
        self.readout = dense(self.patches * rank, [settings.hidden], graph.horizon, settings.dropout, nn.LeakyReLU)

    def forward(self, series: Float[Tensor, "batch node time"]) -> Float[Tensor, "batch target horizon"]:
        padded = nn.functional.pad(series, (-series.shape[-1] % self.rows, 0), mode="replicate")
        nodes = self.embed(rearrange(padded, "b n (patch row) -> b (n patch) row", row=self.rows)) + self.identity
        mixed = rearrange(nodes + self.convolution(nodes), "b (n patch) d -> b n (patch d)", patch=self.patches)
        return self.readout(mixed[:, self.targets])


class DSTSGNN(NeuralBaseline):
    Settings = DSTSGNNSettings

    def __init__(self, settings: DSTSGNNSettings, graph: PlantGraph) -> None:
        super().__init__(settings, graph)
        self.trend, self.remainder = Branch(settings, graph), Branch(settings, graph)

    def extrapolate(self, batch: GraphBatch) -> Float[Tensor, "batch horizon target"]:
        trend, remainder = decompose(batch.past.mT, self.settings.trend_span)
        return (self.trend(trend) + self.remainder(remainder)).mT
