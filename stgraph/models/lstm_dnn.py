"""An LSTM whose last state passes through dense layers."""

from dataclasses import dataclass

from pydantic import PositiveInt

from stgraph.data.batch import PlantGraph
from stgraph.models.recurrent import LSTM
from stgraph.nn.dense import dense


class LSTMDNN(LSTM):
    @dataclass(frozen=True)
    class Settings(LSTM.Settings):
        dense: tuple[PositiveInt, ...]

    def __init__(self, settings: Settings, graph: PlantGraph) -> None:
        super().__init__(settings, graph)
        self.readout = dense(settings.units, settings.dense, graph.horizon * len(graph.targets))
