"""The graphs inside a trained model, as labelled tables. Rows act on columns."""

import pandas as pd
import torch

from stgraph.data.batch import GraphBatch
from stgraph.data.recording import Recording
from stgraph.data.windows import Examples
from stgraph.errors import StgraphError
from stgraph.forecasting.forecaster import Forecaster
from stgraph.models.model import Model
from stgraph.plant.plant import Plant

WINDOWS, FEWEST_WINDOWS = 256, 32
CELLS = 8_000_000  # in all the windows: a dynamic graph has one for each pair of sensors
CELLS_PER_BATCH = 2_000_000


@torch.no_grad()
def adjacency(forecaster: Forecaster, recording: Recording) -> dict[str, pd.DataFrame]:
    """`prior`, then each graph of the model by name, averaged over windows spread evenly.

    Where several members of a blend have graphs, a name starts with its member's, as in `promix static`.
    """
    graph, origins = forecaster.graph, recording.origins()
    if not len(origins):
        raise StgraphError(f"too few rows: a graph needs a known target and {graph.horizon} more rows after it")
    found = {}
    if members := [each for each in forecaster.members if has_graphs(each.model)]:
        windows = forecaster.windows(recording)
        examples = Examples(windows, torch.tensor(origins, device=windows.device))
        batch = examples.thinned(min(WINDOWS, max(FEWEST_WINDOWS, CELLS // graph.nodes**2))).batch(forecaster.lookback)
        found = {each.recipe.name: graphs for each in members if (graphs := _averaged(each.model, batch))}
    matrices = {"prior": graph.prior}
    for member, graphs in found.items():
        matrices |= {f"{member} {name}" if len(found) > 1 else name: matrix for name, matrix in graphs.items()}
    return {name: labelled(matrix, graph.plant) for name, matrix in matrices.items()}


def labelled(matrix: torch.Tensor, plant: Plant) -> pd.DataFrame:
    sources, targets = (pd.Index(plant.sensors, name=axis) for axis in ("source", "target"))
    return pd.DataFrame(matrix.cpu().double().numpy(), sources, targets)


def has_graphs(model: Model) -> bool:
    return type(model).adjacency is not Model.adjacency


def _averaged(model: Model, batch: GraphBatch) -> dict[str, torch.Tensor]:
    total: dict[str, torch.Tensor] = {}
    size = max(1, CELLS_PER_BATCH // model.graph.nodes**2)
    for first in range(0, len(batch), size):
        part = batch[first : first + size].recent(model.lookback)
        for name, matrix in model.adjacency(part).items():
            total[name] = total.get(name, 0) + matrix * (len(part) / len(batch))
    return total
