"""An LSTM with the QDI head."""

from dataclasses import dataclass

from stgraph.data.batch import PlantGraph
from stgraph.models.recurrent import LSTM
from stgraph.nn.head import HeadSettings, head


class LSTMQDI(LSTM):
    @dataclass(frozen=True)
    class Settings(LSTM.Settings, HeadSettings):
        pass

    def __init__(self, settings: Settings, graph: PlantGraph) -> None:
        super().__init__(settings, graph)
        self.readout = head(settings, settings.units, graph.horizon * len(graph.targets))
