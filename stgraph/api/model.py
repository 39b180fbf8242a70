"""A trained model as users hold it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import networkx as nx
import numpy as np
import pandas as pd

from stgraph import markup
from stgraph.api import monitoring, planning
from stgraph.api.classifier import TrainedClassifier, load_classifier
from stgraph.api.graphing import learned_graph
from stgraph.control import CAUTION
from stgraph.control.advice import Advice
from stgraph.control.adviser import Adviser
from stgraph.control.costs import Prices
from stgraph.control.goals import Goals
from stgraph.control.replay import AdviceReplay
from stgraph.data.plans import Plan, read_plan
from stgraph.data.reading import read
from stgraph.data.recording import Recording
from stgraph.errors import StgraphError
from stgraph.files.layouts import GRAPH
from stgraph.files.paths import check_output_file, check_output_folder, protect_inputs
from stgraph.forecasting import forecasts
from stgraph.forecasting.caveats import checked, warn_of_unfamiliar
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.scores import BacktestScore
from stgraph.identification.process_model import COLUMNS, ProcessModel
from stgraph.io.sources.discovery import Data
from stgraph.isolation import isolated, own_generators
from stgraph.monitor.normal_operation import NormalOperation
from stgraph.monitor.settings import MonitorSettings
from stgraph.plant.plant import Plant
from stgraph.progress import progress
from stgraph.report.model_card import model_html
from stgraph.settings import build
from stgraph.trained import storage
from stgraph.training.curves import loss_table

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from stgraph.evaluation.champion_challenger import Comparison


@dataclass(frozen=True, eq=False, repr=False)
class Adaptation:
    model: "TrainedModel"  # the new one if it validated better, else the old
    replaced: bool
    method: str
    comparison: "Comparison"

    def __repr__(self) -> str:
        outcome = f"The new model, {self.method}, replaces the old." if self.replaced else "The old model stays."
        return f"{self.comparison}\n{outcome}"

    def _repr_html_(self) -> str:
        return markup.card(f"Adaptation for {self.model.plant.name}", markup.lines(repr(self)))


@isolated
class TrainedModel:
    """Three parts side by side: the `forecaster`, the `process_model` and the model of `normal_operation`.

    `data` is always a Recording, a table or array in memory, or the paths of files or folders.
    """

    def __init__(self, forecaster: Forecaster) -> None:
        self.forecaster = forecaster

    def __repr__(self) -> str:
        return f"<TrainedModel {self.forecaster.name} of {self.plant.name}>"

    def _repr_html_(self) -> str:
        return model_html(self.forecaster)

    @property
    def loss_curves(self) -> pd.DataFrame:
        """`model`, `stage`, `step`, `training_loss` and `validation_loss`, of the members that learn by gradients."""
        return loss_table({member.recipe.name: member.curves for member in self.forecaster.members})

    @property
    def plant(self) -> Plant:
        return self.forecaster.plant

    @property
    def process_model(self) -> ProcessModel | None:
        """None if the plant has no controls, or the model was saved before gains were identified."""
        return self.forecaster.process_model

    @property
    def normal_operation(self) -> NormalOperation:
        return NormalOperation.of(self.forecaster)

    def read(self, data: Data | Recording) -> Recording:
        """Data with the sensors that the model was trained on, whatever else its patterns would match today."""
        return data.under(self.plant) if isinstance(data, Recording) else read(self.plant, data)

    def backtest(
        self,
        data: Data | Recording,
        since: str | pd.Timestamp | None = None,
        controls: str = "recorded",
        level: float = forecasts.LEVEL,
        until: str | pd.Timestamp | None = None,
    ) -> pd.DataFrame:
        """Forecasts from every origin from `since` to `until`, with the controls as `recorded`, or `held`.

        `planned` replays `forecast`, with the recorded controls as its plan.
        """
        recording, start, stop = self._checked_between(data, since, until)
        return forecasts.backtest(self.forecaster, recording, start, controls, level, stop).to_frame()

    def backtest_in_pieces(
        self,
        data: Data | Recording,
        since: str | pd.Timestamp | None = None,
        controls: str = "recorded",
        level: float = forecasts.LEVEL,
        until: str | pd.Timestamp | None = None,
        score: BacktestScore | None = None,
    ) -> Iterator[pd.DataFrame]:
        """`backtest`, about a million rows at a time, for a table too large to hold. Each is added to `score`."""
        recording, start, stop = self._checked_between(data, since, until)
        with progress("backtest", stop - start) as update:
            for piece in forecasts.backtest_pieces(self.forecaster, recording, start, controls, level, stop):
                update(piece.origins[-1] - start)
                if score:
                    score.add(piece)
                yield piece.to_frame()

    def _checked_between(
        self, data: Data | Recording, since: str | pd.Timestamp | None, until: str | pd.Timestamp | None
    ) -> tuple[Recording, int, int]:
        """The validated recording, which the backtest then need not judge again, and the rows asked for."""
        recording = self.read(data)
        start, stop = _rows(recording, since, until)
        return checked(self.forecaster, recording, slice(start, stop)), start, stop

    def forecast(
        self, data: Data | Recording, plan: Plan | Mapping[str, Plan] | None = None, level: float = forecasts.LEVEL
    ) -> pd.DataFrame:
        """The forecast from the last row; controls are held unless a plan moves them.

        Several plans, by name, give one table with the column `plan` first.
        """
        history = checked(self.forecaster, self.read(data))
        named = _named(plan)
        plans = np.stack([read_plan(each, history) for each in named.values()]) if named else None
        if plans is not None and self.forecaster.what_if:
            warn_of_unfamiliar(self.forecaster.what_if, plans)
        frames = [
            each.to_frame().drop(columns="learned")
            for each in forecasts.forecast(self.forecaster, history, plans, level)
        ]
        if not named or not isinstance(plan, Mapping):
            return frames[0]
        return pd.concat(frames, keys=list(named), names=["plan"]).reset_index(level="plan").reset_index(drop=True)

    def gains(self, data: Data | Recording | None = None) -> pd.DataFrame:
        """The table `gains.csv`. Only a model that was saved without gains needs `data`, to identify them from."""
        from stgraph.trained.refit import with_process_model

        forecaster = self.forecaster if data is None else with_process_model(self.forecaster, self.read(data))
        if forecaster.process_model:
            return forecaster.process_model.gains()
        if self.plant.controls:
            raise StgraphError(
                "this model was saved before gains were identified; call gains(data) with its history, or make it "
                "again with `stgraph train`"
            )
        return pd.DataFrame(columns=COLUMNS)

    def regimes(self, data: Data | Recording) -> pd.DataFrame:
        """For each row, the `regime` and its memberships: `stable`, `transitional` and `unstable`."""
        return self.forecaster.regimes.over_time(self.forecaster.windows(self.read(data)))

    def graph(self, data: Data | Recording, out: str | Path | None = None, overwrite: bool = False) -> nx.DiGraph:
        """What drives what, with the columns of `edges.csv` on each edge. `out` gets the tables, pictures and page."""
        if out is not None:
            check_output_folder(Path(out), overwrite, GRAPH, data)
        return learned_graph(self.forecaster, self.read(data), None if out is None else Path(out))

    def plot(
        self,
        data: Data | Recording,
        plan: Plan | Mapping[str, Plan] | None = None,
        level: float = forecasts.LEVEL,
        *,
        goals: Goals | None = None,
        out: str | Path | None = None,
        overwrite: bool = False,
    ) -> "Figure":
        """The forecast for each plan beside that with controls held; saved at `out` as SVG, PNG or PDF."""
        from stgraph.report.figures import save_figure

        if out is not None:
            protect_inputs([Path(out)], [data, *_named(plan).values()])
            check_output_file(Path(out), overwrite, "a picture")
        figure = planning.plot(self.forecaster, self.read(data), _named(plan), level, goals)
        if out is not None:
            save_figure(figure, Path(out))
        return figure

    def advise(
        self,
        data: Data | Recording,
        goals: Goals,
        move: str | Sequence[str] | None = None,
        *,
        plan: Plan | None = None,
        method: str = "optimiser",
        caution: float = CAUTION,
        minimise: str | None = None,
        prices: Prices | None = None,
    ) -> Advice:
        """Setpoints from the last row on that bring targets into their bands: `"moisture=6.5..7"`, or several.

        `plan` is what is already planned for other controls. `minimise="cost"` finds the cheapest settings that keep
        the goals, at the plant file's costs or at `prices`. Raises `Refusal` where no advice can be trusted.
        """
        adviser = Adviser(self.forecaster, goals, move, caution, minimise=minimise, prices=prices)
        return planning.advise(adviser, self.read(data), plan, method)

    def replay_advice(
        self,
        data: Data | Recording,
        goals: Goals,
        move: str | Sequence[str] | None = None,
        *,
        since: str | pd.Timestamp | None = None,
        until: str | pd.Timestamp | None = None,
        every: int | None = None,
        method: str = "optimiser",
        caution: float = CAUTION,
        minimise: str | None = None,
        prices: Prices | None = None,
    ) -> AdviceReplay:
        """`advise` at `every` so many rows, each time from the rows up to it, beside what was done and what followed.

        By default it starts after the training rows, and advises at most 500 times.
        """
        adviser = Adviser(self.forecaster, goals, move, caution, minimise=minimise, prices=prices)
        recording = self.read(data)
        start, stop = _rows(recording, since, until)
        return planning.replay_advice(adviser, recording, (None if since is None else start, stop), every, method)

    def monitor(
        self,
        data: Data | Recording,
        since: str | pd.Timestamp | None = None,
        *,
        false_alarms: float = MonitorSettings.false_alarms,
        correction: str = MonitorSettings.correction,
        classifier: TrainedClassifier | str | Path | None = None,
    ) -> monitoring.Monitoring:
        """Check and repair every reading, raise alarms and name their suspects, each row from the rows up to it."""
        settings = build(MonitorSettings, {"false_alarms": false_alarms, "correction": correction}, "monitor")
        naming = load_classifier(classifier) if isinstance(classifier, str | Path) else classifier
        recording = self.read(data) if isinstance(data, Recording) else monitoring.read_with_raw(self.plant, data)
        return monitoring.monitor(self.forecaster, recording, settings, since, naming.classifier if naming else None)

    def export(self, path: str | Path, overwrite: bool = False) -> None:
        """Write an ONNX model that makes `forecast`'s forecast, from plant units to plant units."""
        check_output_file(Path(path), overwrite, "an ONNX model")
        from stgraph.export.onnx_graph import export

        export(self.forecaster, Path(path))

    @own_generators()
    def adapt(
        self,
        data: Data | Recording | monitoring.Monitoring,
        *,
        trials: int = 4,
        seed: int = 0,
        out: str | Path | None = None,
        overwrite: bool = False,
    ) -> Adaptation:
        """Search and fine-tune on recent history. A new model is given, and saved, only if it validates better."""
        from stgraph.evaluation.adaptation import adapt

        if out is not None:
            storage.check_folder(Path(out), overwrite)
        monitored, rows = (data, data.recording) if isinstance(data, monitoring.Monitoring) else (None, data)
        challenger, method, comparison = adapt(self.forecaster, self.read(rows), monitored, trials, seed)
        if challenger is None:
            return Adaptation(self, False, method, comparison)
        if out is not None:
            storage.save(challenger, Path(out), overwrite)
        return Adaptation(TrainedModel(challenger), True, method, comparison)

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        storage.save(self.forecaster, Path(folder), overwrite)


def _rows(recording: Recording, since: str | pd.Timestamp | None, until: str | pd.Timestamp | None) -> tuple[int, int]:
    """The first row at or after `since`, and the first after `until`."""
    start = 0 if since is None else recording.row_at(since)
    if until is None:
        return start, len(recording)
    recording.row_at(until)  # refuses what is not a time
    return start, recording.row_at(pd.Timestamp(until) + pd.Timedelta(1, recording.times.unit))


def _named(plan: Plan | Mapping[str, Plan] | None) -> Mapping[str, Plan]:
    return plan if isinstance(plan, Mapping) else {} if plan is None else {"plan": plan}


@isolated
def load(folder: str | Path, device: str = "auto") -> TrainedModel:
    """Open a saved model."""
    return TrainedModel(storage.load(Path(folder), device))
