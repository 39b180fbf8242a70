"""A trained model as users hold it."""

from collections.abc import Mapping
from pathlib import Path

import networkx as nx
import numpy as np
import pandas as pd

from stgraph.api.graphing import learned_graph
from stgraph.data.reading import Data, read
from stgraph.data.recording import Recording
from stgraph.forecasting import forecasts, storage
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.plans import Plan, read_plan
from stgraph.plant.plant import Plant


class TrainedModel:
    """`data` is always a Recording, a DataFrame, or the paths of files or folders."""

    def __init__(self, forecaster: Forecaster) -> None:
        self.forecaster = forecaster

    def __repr__(self) -> str:
        return f"<TrainedModel {self.forecaster.name} of {self.plant.name}>"

    @property
    def plant(self) -> Plant:
        return self.forecaster.plant

    def read(self, data: Data | Recording) -> Recording:
        """Data with the sensors that the model was trained on, whatever else its patterns would match today."""
        if not isinstance(data, Recording):
            return read(self.plant, data)
        return data

    def backtest(
        self,
        data: Data | Recording,
        since: str | pd.Timestamp | None = None,
        controls: str = "recorded",
        level: float = forecasts.LEVEL,
    ) -> pd.DataFrame:
        """Forecasts from every origin at or after `since`, with the controls as `recorded`, or `held`."""
        recording = self.read(data)
        start = 0 if since is None else recording.row_at(since)
        return forecasts.backtest(self.forecaster, recording, start, controls, level).to_frame()

    def forecast(
        self, data: Data | Recording, plan: Plan | Mapping[str, Plan] | None = None, level: float = forecasts.LEVEL
    ) -> pd.DataFrame:
        """The forecast from the last row; controls are held unless a plan moves them.

        Several plans, by name, give one table with the column `plan` first.
        """
        history = self.read(data)
        named = plan if isinstance(plan, Mapping) else {} if plan is None else {"plan": plan}
        plans = np.stack([read_plan(each, history) for each in named.values()]) if named else None
        frames = [each.to_frame() for each in forecasts.forecast(self.forecaster, history, plans, level)]
        if not isinstance(plan, Mapping):
            return frames[0]
        return pd.concat(frames, keys=list(named), names=["plan"]).reset_index(level="plan").reset_index(drop=True)

    def regimes(self, data: Data | Recording) -> pd.DataFrame:
        """For each row, the `regime` and its memberships: `stable`, `transitional` and `unstable`."""
        return self.forecaster.regimes.over_time(self.forecaster.windows(self.read(data)))

    def graph(self, data: Data | Recording, out: str | Path | None = None, overwrite: bool = False) -> nx.DiGraph:
        """What drives what, with the columns of `edges.csv` on each edge. `out` gets the tables, pictures and page."""
        return learned_graph(self.forecaster, self.read(data), None if out is None else Path(out), overwrite)

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        storage.save(self.forecaster, Path(folder), overwrite)


def load(folder: str | Path, device: str = "auto") -> TrainedModel:
    """Open a saved model."""
    return TrainedModel(storage.load(Path(folder), device))
