"""Retraining: a model trained on new data, and compared with the one that it replaces."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from stgraph import markup
from stgraph.api.job import Job, PlantLike
from stgraph.api.variants import ModelLike, name_of
from stgraph.errors import StgraphError, WriteError
from stgraph.files.staging import work_folder
from stgraph.isolation import isolated, own_generators
from stgraph.progress import log
from stgraph.settings import Overrides, nest_overrides

if TYPE_CHECKING:
    from stgraph.api.model import TrainedModel
    from stgraph.data.recording import Recording
    from stgraph.evaluation.champion_challenger import Comparison
    from stgraph.io.sources.discovery import Data
    from stgraph.training.curves import Callback


@dataclass(frozen=True, eq=False)
class Retraining:
    model: "TrainedModel"
    changes: list[str]
    comparison: "Comparison | None"
    why_not_compared: str = ""

    def __str__(self) -> str:
        heading = "Sensor changes:" if self.changes else "No sensor changes."
        comparison = self.comparison or f"Old and new were not compared: {self.why_not_compared}"
        return "\n".join([heading, *(f"  {line}" for line in self.changes), str(comparison)])

    def _repr_html_(self) -> str:
        return markup.card(f"Retraining for {self.model.plant.name}", markup.lines(str(self)))


@isolated
@own_generators()
def retrain(
    old: "TrainedModel | str | Path",
    plant: PlantLike,
    data: "Data | Recording | None" = None,
    model: "ModelLike | None" = None,
    *,
    seed: int = 0,
    overrides: Overrides = (),
    callback: "Callback | None" = None,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> Retraining:
    """As `train`, by default with the same kind of model as `old`.

    A first fit leaves out the latest rows, to be compared with `old` there. The model that is kept learns from all.
    """
    overrides = nest_overrides(overrides)
    file = Job.of(plant, {key: overrides[key] for key in overrides.keys() & {"plant"}}).plant  # before torch is loaded
    from stgraph.api.model import TrainedModel, load
    from stgraph.data.recording import Recording
    from stgraph.evaluation.champion_challenger import Holdout, holdout_start
    from stgraph.evaluation.folds import default_test_start
    from stgraph.evaluation.sensor_changes import sensor_changes
    from stgraph.forecasting.caveats import warn_if_no_better
    from stgraph.trained.fit import Workspace, fit
    from stgraph.trained.storage import check_folder
    from stgraph.training.devices import is_main_process
    from stgraph.training.recipe import recipes

    champion = (old if isinstance(old, TrainedModel) else load(old)).forecaster
    name = name_of(model or champion.name)
    job = Job.of(file, overrides, models=[name])
    out = out if is_main_process() else None
    if out is not None:
        check_folder(Path(out), overwrite)
    recording = job.recording(data)
    with work_folder(out) as folder:
        settings = recipes([name], job.overrides)
        trained = TrainedModel(fit(Workspace(recording, folder, callback=callback), name, settings, seed))
        warn_if_no_better(trained.forecaster)
        changes, comparison, why_not = sensor_changes(champion, recording, default_test_start(recording)), None, ""
        try:
            start = holdout_start(champion, recording)
            holdout = Holdout(champion, recording, start, None if isinstance(data, Recording) else data)
            log.info("fitting again without the rows from %s, to compare there", recording.sorted_times[start])
            comparison = holdout.compare(fit(Workspace(holdout.earlier, folder), name, settings, seed))
        except WriteError:
            raise
        except StgraphError as error:
            why_not = str(error)
        if out is not None:
            trained.save(out, overwrite)
    return Retraining(trained, changes, comparison, why_not)
