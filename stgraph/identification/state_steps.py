"""The part of a plan's effect that depends on a mode or a grade."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.data.batch import PlantGraph
from stgraph.data.encoder import Indicators
from stgraph.identification.process_model import StateResponse
from stgraph.identification.response import NOT_IDENTIFIED


class StateSteps(nn.Module):
    """Step responses to the process model's indicators, in standard units. They are made from it, and not saved."""

    def __init__(self, graph: PlantGraph, responses: list[StateResponse], reach: int, unknown: float) -> None:
        """`unknown` is the size of an effect of which nothing is known."""
        super().__init__()
        plant, spread = graph.plant, graph.scaler.spread
        places = {indicator: n for n, indicator in enumerate(dict.fromkeys(each.indicator for each in responses))}
        tables = np.zeros((2, reach, len(places), len(graph.targets)))
        for indicator, response, _ in responses:
            if plant.horizons[response.target] and (unit := spread[plant.position[response.target]]):
                size = (spread[plant.position[indicator.source]] if indicator.source else 1) / unit
                least = unknown * (response.status == NOT_IDENTIFIED and not response.errors)
                doubt = np.maximum(size * response.standard_error(reach), least)
                tables[:, :, places[indicator], plant.targets.index(response.target)] = (
                    size * response.curve(reach),
                    doubt,
                )
        self.steps, self.doubt = (nn.Buffer(each, persistent=False) for each in torch.tensor(tables).float())
        self.indicators = Indicators(graph, list(places))
        nodes = torch.eye(graph.nodes)
        self.controls, self.known = (nn.Buffer(nodes[each], persistent=False) for each in (graph.controls, graph.known))

    def forward(
        self,
        offsets: Float[Tensor, "batch step control"],
        past: Float[Tensor, "#batch row node"],
        known: Float[Tensor, "#batch step known"] | None = None,
    ) -> Float[Tensor, "batch step indicator"]:
        """How far the controls' offsets move the indicators."""
        held = past[:, -1:] if known is None else past[:, -1:] * (1 - self.known.sum(dim=0)) + known @ self.known
        return self.indicators(held + offsets @ self.controls) - self.indicators(held)
