"""PyG Temporal's recurrent cells as models: the cell reads the window, and a linear layer maps each node's state."""

from dataclasses import dataclass
from typing import Annotated, ClassVar

from einops import rearrange
from jaxtyping import Float
from pydantic import Field, PositiveInt
from torch import Tensor, nn

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.data.temporal import package
from stgraph.models.neural_baseline import NeuralBaseline, value_and_clock

FEATURES = 2


class TemporalCell(NeuralBaseline):
    """The cells with Chebyshev convolutions. The others change what differs."""

    uses_graph = True
    cell_name: ClassVar[str]
    memories: ClassVar[int] = 1

    @dataclass(frozen=True)
    class Settings:
        units: PositiveInt
        order: Annotated[int, Field(ge=2)]  # terms of the convolution; the first is the node itself

    def __init__(self, settings: "Settings | TGCN.Settings", graph: PlantGraph) -> None:
        super().__init__(settings, graph)
        weights = self.weigh(graph.adjacency)
        self.edge_index = nn.Buffer(weights.nonzero().T.contiguous(), persistent=False)
        self.edge_weight = nn.Buffer(weights[weights > 0], persistent=False)
        self.cell = getattr(package(), self.cell_name)(FEATURES, settings.units, self.third_argument())
        self.readout = nn.Linear(settings.units, graph.horizon)

    def third_argument(self) -> int:
        return self.settings.order

    def weigh(self, prior: Float[Tensor, "node node"]) -> Float[Tensor, "node node"]:
        """Undirected: normalised by its degree, a node with no edge out of it would hear nothing."""
        return prior.maximum(prior.T)

    def encode(self, window: Float[Tensor, "batch time node feature"]) -> Float[Tensor, "batch node unit"]:
        state = (window.new_zeros(len(window), self.graph.nodes, self.settings.units),) * self.memories
        for row in window.unbind(1):
            result = self.cell(row, self.edge_index, self.edge_weight, *state)
            state = result if isinstance(result, tuple) else (result,)
        return state[0]

    def extrapolate(self, batch: GraphBatch) -> Float[Tensor, "batch horizon target"]:
        state = self.encode(rearrange(value_and_clock(batch), "f b t n -> b t n f"))
        return self.readout(state[:, self.target_nodes]).mT


class GConvGRU(TemporalCell):
    cell_name = "GConvGRU"


class GConvLSTM(TemporalCell):
    cell_name, memories = "GConvLSTM", 2


class GCLSTM(TemporalCell):
    cell_name, memories = "GCLSTM", 2


class TGCN(TemporalCell):
    cell_name = "TGCN2"

    @dataclass(frozen=True)
    class Settings:
        units: PositiveInt

    def third_argument(self) -> int:
        return 1  # a batch size, which the cell does not use


class DCRNN(TemporalCell):
    cell_name = "BatchedDCRNN"

    def weigh(self, prior: Float[Tensor, "node node"]) -> Float[Tensor, "node node"]:
        """Unweighted: this cell divides by each node's total weight, but does not multiply by the edge's."""
        return (prior > 0).float()

    def encode(self, window: Float[Tensor, "batch time node feature"]) -> Float[Tensor, "batch node unit"]:
        # The cell keeps its arguments, and would take a buffer for one of its own.
        return self.cell(window, self.edge_index.detach(), self.edge_weight.detach())[:, -1]
