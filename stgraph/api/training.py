"""Training one model."""

from pathlib import Path
from typing import TYPE_CHECKING

from stgraph.api.job import Job, PlantLike
from stgraph.api.variants import ModelLike, name_of
from stgraph.files.staging import work_folder
from stgraph.isolation import isolated, own_generators
from stgraph.settings import Overrides

if TYPE_CHECKING:
    from stgraph.api.model import TrainedModel
    from stgraph.data.recording import Recording
    from stgraph.io.sources.discovery import Data
    from stgraph.training.curves import Callback


@isolated
@own_generators()
def train(
    plant: PlantLike,
    data: "Data | Recording | None" = None,
    model: ModelLike = "auto",
    *,
    seed: int = 0,
    overrides: Overrides = (),
    callback: "Callback | None" = None,
    out: str | Path | None = None,
    overwrite: bool = False,
) -> "TrainedModel":
    """Fit a model. The last eighth of the rows validates, and the final fit then learns from those rows too.

    `callback` is given each point of the loss curves as it is reached, and may return True to stop early.
    With `out` the model is saved there, and a call that was killed goes on where it stopped.
    """
    name = name_of(model)
    job = Job.of(plant, overrides, models=[name])
    from stgraph.api.model import TrainedModel
    from stgraph.forecasting.caveats import warn_if_no_better
    from stgraph.trained.fit import Workspace, fit
    from stgraph.trained.storage import check_folder
    from stgraph.training.devices import is_main_process
    from stgraph.training.recipe import recipes

    out = out if is_main_process() else None
    if out is not None:
        check_folder(Path(out), overwrite)
    with work_folder(out) as folder:
        work = Workspace(job.recording(data), folder, callback=callback)
        trained = TrainedModel(fit(work, name, recipes([name], job.overrides), seed))
        if out is not None:
            trained.save(out, overwrite)
    warn_if_no_better(trained.forecaster)
    return trained
