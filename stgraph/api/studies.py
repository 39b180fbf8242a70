"""Running a study from `experiments/`."""

from pathlib import Path
from typing import TYPE_CHECKING

from stgraph import catalog
from stgraph.api.job import Job, PlantLike
from stgraph.errors import StgraphError
from stgraph.evaluation.experiment import load_experiment
from stgraph.files.layouts import STUDY
from stgraph.files.paths import check_output_folder
from stgraph.files.staging import work_folder
from stgraph.isolation import isolated, own_generators
from stgraph.settings import Overrides, as_words

if TYPE_CHECKING:
    from stgraph.api.results import StudyResult
    from stgraph.data.recording import Recording
    from stgraph.evaluation.folds import Time
    from stgraph.io.sources.discovery import Data


@isolated
@own_generators()
def run(
    experiment: str | Path,
    plant: "PlantLike | None" = None,
    data: "Data | Recording | None" = None,
    *,
    test_from: "Time" = None,
    workers: int | str = 1,
    overrides: Overrides = (),
    out: str | Path | None = None,
    overwrite: bool = False,
) -> "StudyResult":
    """Run a built-in experiment, or a file like one, on its simulated plant or on `plant` and `data`.

    With `out` the result is saved there, and a call that was killed goes on where it stopped.
    """
    study, given = load_experiment(experiment, as_words(overrides))
    own_simulation = plant is None and data is None
    if (plant := study.plant if plant is None else plant) is None:
        raise StgraphError(f"{experiment} names no plant; give one with --plant")
    # Studies share their sizes, which may therefore name models that this one leaves out.
    groups = {"plant", "trainer", "model", *catalog.members(study.models)}
    absent = catalog.files("baselines").keys() - groups
    shared = [word for word in study.overrides if word.partition(".")[0] not in absent]
    words = [*shared, *(study.simulation if own_simulation else []), *given]
    job = Job.of(plant, words, study.models)
    from stgraph.api.results import StudyResult
    from stgraph.evaluation.benchmark import Benchmark
    from stgraph.evaluation.folds import rolling_folds
    from stgraph.evaluation.study import run_study
    from stgraph.evaluation.tuning import with_overrides
    from stgraph.evaluation.workers import check_workers
    from stgraph.training.recipe import recipes

    workers = check_workers(workers)
    for variant in study.variants.values():  # a wrong name or setting need not wait for the data
        recipes(study.models, with_overrides(job.overrides, variant.overrides, variant.model))
    if out is not None:
        check_output_folder(Path(out), overwrite, STUDY, data)
    recording = job.recording(data)
    folds = rolling_folds(recording, test_from=test_from)
    with work_folder(out) as folder:
        benchmark = Benchmark(recording, folds, study.stress, folder, workers)
        result = StudyResult(study, words, *run_study(study, benchmark, job.overrides, words))
        if out is not None:
            result.save(out, overwrite)
    return result
