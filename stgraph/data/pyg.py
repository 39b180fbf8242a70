"""A plant and its windows as PyTorch Geometric data."""

from collections.abc import Sequence

import torch
from torch_geometric.data import Data, Dataset

from stgraph.data.recording import Recording
from stgraph.data.scaler import Scaler
from stgraph.data.windows import Windows
from stgraph.errors import StgraphError
from stgraph.isolation import isolated
from stgraph.plant.plant import Plant
from stgraph.plant.prior import path_lags, physical_prior


def plant_data(plant: Plant) -> Data:
    """The physical prior as a graph: an edge leads from the sensor that acts to the one that follows."""
    prior = torch.from_numpy(physical_prior(plant))
    source, target = edge_index = prior.nonzero().T.contiguous()
    lags = torch.from_numpy(path_lags(plant, plant.links))[source, target]
    stage = [number for number, members in enumerate(plant.stages.values()) for _ in members]
    return Data(
        edge_index=edge_index,
        edge_weight=prior[source, target],
        edge_lag=lags.nan_to_num(posinf=0).float(),  # seconds; 0 between stage mates that no path joins
        stage=torch.tensor(stage),
        is_target=torch.tensor([sensor in plant.targets for sensor in plant.sensors]),
        is_control=torch.tensor([sensor in plant.controls for sensor in plant.sensors]),
        sensor=plant.sensors,
        num_nodes=len(plant.sensors),
    )


class WindowDataset(Dataset):
    """One `Data` for each origin with something to score, on the plant's graph and in standard units.

    `x` and `mask` are (node, window); `controls`, `y` and `y_mask` are (node, horizon), zero at other nodes.
    """

    def __init__(self, recording: Recording, scaler: Scaler, start: int = 0, stop: int | None = None) -> None:
        super().__init__()
        self.graph, self.scaler = plant_data(recording.plant), scaler
        self.examples = Windows(recording, scaler).examples(start, stop)

    def len(self) -> int:
        return len(self.examples)

    def get(self, idx: int) -> Data:
        example, windows = self.examples[torch.tensor([idx])], self.examples.windows
        plant = windows.recording.plant
        batch = example.batch(plant.window)
        controls = torch.zeros(len(plant.sensors), plant.horizon, dtype=torch.float32)
        y = torch.full_like(controls, torch.nan)
        controls[windows.controls], y[windows.targets] = batch.controls[0].T, example.labels[0].T
        controls[windows.known] = batch.known[0].T
        window = {"x": batch.past[0].T, "mask": batch.mask[0].T, "controls": controls, "origin": example.origins}
        return Data(**self.graph.to_dict(), **window, y=y.nan_to_num(), y_mask=y.isfinite())


@isolated
def to_pyg(recording: Recording, split: Sequence[float] = (7, 1, 2)) -> list[WindowDataset]:
    """Datasets for consecutive shares of the rows. All are scaled and cleaned by the first; no label is in two."""
    if not split or min(split) <= 0:
        raise StgraphError("split the rows into positive shares, such as (7, 1, 2)")
    ends = [round(len(recording) * sum(split[: n + 1]) / sum(split)) for n in range(len(split))]
    scaler = Scaler.fit(recording.before(ends[0]))
    return [WindowDataset(recording, scaler, start, stop) for start, stop in zip([0, *ends], ends, strict=False)]
