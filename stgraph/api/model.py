"""A trained model as users hold it.

Only forecasting is imported here. The other methods import their part when called, which halves a short command's time.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from stgraph import markup
from stgraph.api.forecasting import Explanation, explained, forecast_table, named_plans
from stgraph.api.model_data import ranks, read_for
from stgraph.api.soft_sensors import SoftSensors, soft_sensors
from stgraph.control import CAUTION
from stgraph.control.costs import Prices
from stgraph.control.goals import Goals
from stgraph.data.plans import Plan
from stgraph.data.recording import Recording
from stgraph.errors import StgraphError, some
from stgraph.files.layouts import GRAPH
from stgraph.files.paths import check_output_file, check_output_folder, protect_inputs
from stgraph.forecasting import fleet, forecasts
from stgraph.forecasting.distribution import Levels
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.scores import BacktestScore
from stgraph.identification.process_model import COLUMNS, ProcessModel
from stgraph.io.sources.discovery import Data
from stgraph.isolation import isolated, own_generators
from stgraph.monitor.normal_operation import NormalOperation
from stgraph.monitor.settings import MonitorSettings
from stgraph.plant.names import printable
from stgraph.plant.plant import MACHINE, Plant
from stgraph.progress import about, log, progress
from stgraph.report.model_card import model_html
from stgraph.settings import build
from stgraph.trained import storage
from stgraph.training.curves import loss_table

if TYPE_CHECKING:
    import networkx as nx
    from matplotlib.figure import Figure

    from stgraph.api.classifier import TrainedClassifier
    from stgraph.api.monitoring import Monitoring
    from stgraph.control.advice import Advice
    from stgraph.control.replay import AdviceReplay
    from stgraph.evaluation.champion_challenger import Comparison
    from stgraph.monitor.rows import Row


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

    `data` is always a Recording, a table or array in memory, or the paths of files or folders. Of a fleet's data,
    `machine` picks one; it also names data that does not say whose it is.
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

    @property
    def machines(self) -> list[str]:
        """Those of a fleet that it learned from."""
        return list(self.forecaster.machines)

    def read(self, data: Data | Recording, machine: str | None = None) -> Recording:
        """Data with the sensors that the model was trained on, whatever else its patterns would match today."""
        return read_for(self.forecaster, data, machine)

    def backtest(
        self,
        data: Data | Recording,
        since: str | pd.Timestamp | None = None,
        controls: str = "recorded",
        level: float = forecasts.LEVEL,
        until: str | pd.Timestamp | None = None,
        *,
        quantiles: Levels | None = None,
        machine: str | None = None,
    ) -> pd.DataFrame:
        """Forecasts from every origin from `since` to `until`, with the controls as `recorded`, or `held`.

        `planned` replays `forecast`, with the recorded controls as its plan.
        """
        start, stop = ranks(recording := self.read(data, machine), since, until)
        made = forecasts.backtest(
            self.forecaster, recording, start, controls, level, stop, warn=True, quantiles=quantiles
        )
        return made.to_frame()

    def backtest_in_pieces(
        self,
        data: Data | Recording,
        since: str | pd.Timestamp | None = None,
        controls: str = "recorded",
        level: float = forecasts.LEVEL,
        until: str | pd.Timestamp | None = None,
        score: BacktestScore | None = None,
        *,
        quantiles: Levels | None = None,
        machine: str | None = None,
    ) -> Iterator[pd.DataFrame]:
        """`backtest`, about a million rows at a time, for a table too large to hold. Each is added to `score`."""
        (start, stop), done = ranks(recording := self.read(data, machine), since, until), 0
        with progress("backtest", stop - start) as update:
            for piece in forecasts.backtest_pieces(
                self.forecaster, recording, start, controls, level, stop, warn=True, quantiles=quantiles
            ):
                update(done := done + len(piece.origins))
                if score:
                    score.add(piece)
                yield piece.to_frame()

    def forecast(
        self,
        data: Data | Recording,
        plan: Plan | Mapping[str, Plan] | None = None,
        level: float = forecasts.LEVEL,
        *,
        quantiles: Levels | None = None,
        machine: str | None = None,
    ) -> pd.DataFrame:
        """The forecast from the last row, of each machine in a fleet; controls are held unless a plan moves them.

        Several plans, by name, give one table with the column `plan`. `quantiles=[0.1, 0.9]` adds `q0.1` and `q0.9`.
        """
        return forecast_table(self.forecaster, self.read(data, machine), plan, level, quantiles)

    def explain(
        self,
        data: Data | Recording,
        plan: Plan | Mapping[str, Plan] | None = None,
        level: float = forecasts.LEVEL,
        *,
        quantiles: Levels | None = None,
        machine: str | None = None,
    ) -> Explanation:
        """`forecast`, with what each sensor and planned move adds to it, and the most alike episodes in `data`."""
        return explained(self.forecaster, self.read(data, machine), plan, level, quantiles)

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

    def soft_sensors(self, data: Data | Recording | None = None, *, machine: str | None = None) -> SoftSensors:
        """Their `coefficients`, and the `assays` with a verdict on each: those of training, then those in `data`."""
        return soft_sensors(self.forecaster, None if data is None else self.read(data, machine), machine)

    def regimes(self, data: Data | Recording) -> pd.DataFrame:
        """For each row, the `regime` and its memberships: `stable`, `transitional` and `unstable`."""
        tables = []
        for _, own, rows, start, stop in fleet.stretches(self.forecaster, self.read(data)):
            tables.append(rows.named(own.regimes.over_time(own.windows(rows[:stop])), slice(stop))[start:])
        return pd.concat(tables, ignore_index=True)

    def graph(
        self,
        data: Data | Recording,
        out: str | Path | None = None,
        overwrite: bool = False,
        *,
        refit: bool | None = None,
    ) -> "nx.DiGraph":
        """What drives what, with the columns of `edges.csv` on each edge. `out` gets the tables, pictures and page.

        The text that the command prints is `graph.graph["summary"]`.
        `refit` checks the adjacency in `out` by training a copy on each half of the rows; by default, to 100 sensors.
        """
        from stgraph.api.graphing import learned_graph

        if out is not None:
            check_output_folder(Path(out), overwrite, GRAPH, data)
        recording = fleet.at_one_level(self.forecaster, self.read(data))
        return learned_graph(self.forecaster, recording, None if out is None else Path(out), refit)

    def plot(
        self,
        data: Data | Recording,
        plan: Plan | Mapping[str, Plan] | None = None,
        level: float = forecasts.LEVEL,
        *,
        goals: Goals | None = None,
        machine: str | None = None,
        out: str | Path | None = None,
        overwrite: bool = False,
    ) -> "Figure":
        """The forecast for each plan beside that with controls held; saved at `out` as SVG, PNG or PDF."""
        from stgraph.api import planning
        from stgraph.report.figures import save_figure
        from stgraph.report.fleet_plot import fleet_plot
        from stgraph.report.labels import shorten

        if out is not None:
            protect_inputs([Path(out)], [data, *named_plans(plan).values()])
            check_output_file(Path(out), overwrite, "a picture")
        if len((history := self.read(data, machine)).machines) > 1:
            table = forecast_table(self.forecaster, history, {planning.HELD: None, **named_plans(plan)}, level)
            figure = fleet_plot(history, table, level)
        else:
            name, own, *_ = fleet.only(self.forecaster, history, "a plot")
            with about(name):
                figure = planning.plot(own, history, named_plans(plan), level, goals)
            if name:
                figure.suptitle(f"Machine {shorten(name)}", x=0.01, ha="left", parse_math=False)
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
        machine: str | None = None,
    ) -> "Advice":
        """Setpoints from the last row on that bring targets into their bands: `"moisture=6.5..7"`, or several.

        `plan` is what is already planned for other controls. `minimise="cost"` finds the cheapest settings that keep
        the goals, at the plant file's costs or at `prices`. Raises `Refusal` where no advice can be trusted.
        """
        from stgraph.api import planning
        from stgraph.control.adviser import Adviser

        name, own, history, *_ = fleet.only(self.forecaster, self.read(data, machine), "advice")
        with about(name):
            adviser = Adviser(own, goals, move, caution, minimise=minimise, prices=prices)
            advice = planning.advise(adviser, history, plan, method)
        if name:
            advice.plan.insert(0, MACHINE, name)
            advice.caveats.append(printable(f"This is for machine {name}, with the gains of the fleet as a whole."))
        return advice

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
        machine: str | None = None,
    ) -> "AdviceReplay":
        """`advise` at `every` so many rows, each time from the rows up to it, beside what was done and what followed.

        By default it starts after the training rows, and advises at most 500 times.
        """
        from stgraph.api import planning
        from stgraph.control.adviser import Adviser

        name, _, recording, *_ = fleet.only(self.forecaster, self.read(data, machine), "a replay")
        # A new machine's level would come from rows that the replay has not reached.
        adviser = Adviser(fleet.by_name(self.forecaster, name), goals, move, caution, minimise=minimise, prices=prices)
        start, stop = ranks(recording, since, until)
        replay = planning.replay_advice(adviser, recording, (None if since is None else start, stop), every, method)
        recording.named(replay.table, slice(1), len(replay.table))
        return replay

    def monitor(
        self,
        data: Data | Recording,
        since: str | pd.Timestamp | None = None,
        *,
        false_alarms: float = MonitorSettings.false_alarms,
        correction: str = MonitorSettings.correction,
        classifier: "TrainedClassifier | str | Path | None" = None,
        machine: str | None = None,
    ) -> "Monitoring":
        """Check and repair every reading, raise alarms and name their suspects, each row from the rows up to it."""
        from stgraph.api import monitoring

        settings = build(MonitorSettings, {"false_alarms": false_alarms, "correction": correction}, "monitor")
        if isinstance(classifier, str | Path):
            from stgraph.api.classifier import load_classifier

            classifier = load_classifier(classifier)
        recording = read_for(self.forecaster, data, machine, monitoring.read_with_raw)
        naming = classifier.classifier if classifier else None
        return monitoring.monitor(self.forecaster, recording, settings, since, naming)

    def rows(self, data: Data | Recording, machine: str | None = None) -> "Iterator[Row]":
        """Row by row, for `Monitor.step`. Unlike `read`, it keeps the readings that lie outside a `valid` range."""
        from stgraph.api.monitoring import read_with_raw
        from stgraph.monitor.rows import rows_of

        return rows_of(read_for(self.forecaster, data, machine, read_with_raw))

    def accept(
        self,
        data: Data | Recording,
        since: str | pd.Timestamp | None = None,
        until: str | pd.Timestamp | None = None,
        *,
        machine: str | None = None,
    ) -> "TrainedModel":
        """A model for which these rows are normal operation too. Nothing is retrained, and this one stays as it is."""
        from stgraph.api import monitoring

        recording = self.read(data, machine)
        start, stop = ranks(recording, since, until)
        rows = recording[((recording.rank >= start) & (recording.rank < stop)).nonzero()[0]]
        return TrainedModel(monitoring.accept(self.forecaster, rows))

    def export(self, path: str | Path, overwrite: bool = False, *, machine: str | None = None) -> None:
        """Write an ONNX model that makes `forecast`'s forecast, from plant units to plant units, for one machine."""
        forecaster = fleet.by_name(self.forecaster, machine)
        check_output_file(Path(path), overwrite, "an ONNX model")
        from stgraph.export.onnx_graph import export

        export(forecaster, Path(path))

    @own_generators()
    def adapt(
        self,
        data: "Data | Recording | Monitoring",
        *,
        trials: int = 4,
        seed: int = 0,
        out: str | Path | None = None,
        overwrite: bool = False,
    ) -> Adaptation:
        """Search and fine-tune on recent history. A new model is given, and saved, only if it validates better."""
        from stgraph.api.monitoring import Monitoring
        from stgraph.evaluation.adaptation import adapt

        if out is not None:
            storage.check_folder(Path(out), overwrite)
        monitored, rows = (data, data.recording) if isinstance(data, Monitoring) else (None, data)
        recording = self.read(rows)
        if absent := [name for name in self.machines if name not in recording.machines]:
            log.warning("the data lacks these machines, so a new model would not know them: %s", some(absent))
        challenger, method, comparison = adapt(self.forecaster, recording, monitored, trials, seed)
        if challenger is None:
            return Adaptation(self, False, method, comparison)
        if out is not None:
            storage.save(challenger, Path(out), overwrite)
        return Adaptation(TrainedModel(challenger), True, method, comparison)

    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        storage.save(self.forecaster, Path(folder), overwrite)


@isolated
def load(folder: str | Path, device: str = "auto", *, online: bool = True) -> TrainedModel:
    """Open a saved model. Without `online`, its blend learns nothing from later rows, as in its ONNX file."""
    forecaster = storage.load(Path(folder), device)
    return TrainedModel(forecaster if online else replace(forecaster, online=None))
