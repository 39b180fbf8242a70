"""Training the anomaly classifier."""

from pathlib import Path
from typing import TYPE_CHECKING

from stgraph.api.job import Job, PlantLike
from stgraph.errors import StgraphError, nearest
from stgraph.files.layouts import CLASSIFIER
from stgraph.files.paths import check_output_folder, paths_in
from stgraph.files.staging import work_folder
from stgraph.isolation import isolated, own_generators
from stgraph.monitor.classifier.settings import NETWORK_KEYS, TRAINER, TRAINER_KEYS, ClassifierSettings
from stgraph.progress import log
from stgraph.settings import Overrides, build, parse_overrides

if TYPE_CHECKING:
    from stgraph.api.classifier import ClassifyResult
    from stgraph.data.recording import Recording
    from stgraph.io.sources.discovery import Data, Source


@isolated
@own_generators()
def classify(
    plant: PlantLike,
    data: "Data | Recording | None" = None,
    labels: "Source | None" = None,
    *,
    seed: int = 0,
    overrides: Overrides = (),
    out: str | Path | None = None,
    overwrite: bool = False,
) -> "ClassifyResult":
    """Learn to name the anomaly that a plant is in, and test that on runs that were held out.

    `labels` is a file or DataFrame with `start,end,label` or `run,label`. With only pass or fail results, or no labels,
    the classes are found by clustering. With `out` all is saved there, and a call that was killed goes on.
    """
    groups = parse_overrides(overrides, ("plant", "simulator", "classifier", "trainer"))
    own, changes = groups.pop("classifier", {}), groups.pop("trainer", {})
    of_network = sorted(NETWORK_KEYS & {*own, *changes})
    settings = build(ClassifierSettings, ({"model": "hybrid-lstm"} if of_network else {}) | own, "classifier")
    if of_network and not settings.is_network:
        raise StgraphError(f"{of_network[0]} is a setting of classifier.model=hybrid-lstm; leave it out")
    if unknown := [key for key in changes if key not in TRAINER_KEYS]:
        raise StgraphError(f"the classifier has no setting trainer.{unknown[0]}; {nearest(unknown[0], TRAINER_KEYS)}")
    job = Job.of(plant, groups)
    from stgraph.api.classifier import ClassifyResult
    from stgraph.data.recording import Recording
    from stgraph.monitor.classifier.dataset import ClassifierDataset
    from stgraph.monitor.classifier.fitting import fit
    from stgraph.monitor.classifier.label_file import read_labels
    from stgraph.monitor.classifier.row_labels import label_rows
    from stgraph.monitor.classifier.runs import Runs, read_runs
    from stgraph.simulate.registry import simulated
    from stgraph.training.devices import is_main_process
    from stgraph.training.settings import TrainerSettings

    trainer, out = build(TrainerSettings, TRAINER | changes, "trainer"), out if is_main_process() else None
    sources = paths_in([data, labels])
    if out is not None:
        check_output_folder(Path(out), overwrite, CLASSIFIER, sources)
    given = None if labels is None else read_labels(labels, settings.normal)
    if isinstance(data, Recording):
        recording, runs = job.recording(data), Runs.of(data)
    elif data is None and given is None and job.plant.dataset in simulated():
        simulator = job.simulator()
        history = simulator.history()
        if (results := simulator.answers().get("results")) is not None:
            log.info("No labels were given, so the simulated runs' pass or fail results are used")
            given = read_labels(results)
        recording, runs = read_runs(job.plant, history, given)
    else:
        recording, runs = read_runs(job.plant, job.data(data), given)
    dataset = ClassifierDataset(recording, runs, label_rows(given, recording, runs), settings, seed)
    with work_folder(out) as folder:
        result = ClassifyResult(fit(dataset, trainer, folder), sources)
        if out is not None:
            result.save(out, overwrite)
    return result
