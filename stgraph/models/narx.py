"""The nonlinear autoregressive network with exogenous inputs (Lin et al., 1996), in closed loop."""

from dataclasses import dataclass

import torch
from jaxtyping import Float
from pydantic import PositiveInt
from torch import Tensor, nn

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.models.neural_baseline import NeuralBaseline
from stgraph.nn.dense import dense
from stgraph.nn.indices import indices


class NARX(NeuralBaseline):
    """`y(t+1) = f(y(t), …, y(t−d+1), u(t), …, u(t−d+1))`. Each forecast is fed back, and the other sensors are held."""

    @dataclass(frozen=True)
    class Settings:
        delays: PositiveInt  # at most the window
        units: PositiveInt

    def __init__(self, settings: Settings, graph: PlantGraph) -> None:
        super().__init__(settings, graph)
        self.taps = min(settings.delays, graph.window)
        self.order = indices([*graph.targets, *sorted(set(range(graph.nodes)) - set(graph.targets))])
        self.step = dense(self.taps * graph.nodes, [settings.units], len(graph.targets), activation=nn.Tanh)

    def extrapolate(self, batch: GraphBatch) -> Float[Tensor, "batch horizon target"]:
        line, targets = batch.past[:, -self.taps :, self.order], len(self.graph.targets)
        held, forecasts = line[:, -1:, targets:], []
        for _ in range(self.graph.horizon):
            forecasts.append(self.step(line.flatten(1))[:, None])
            line = torch.cat([line[:, 1:], torch.cat([forecasts[-1], held], dim=2)], dim=1)
        return torch.cat(forecasts, dim=1)
