"""Checking data against a trained model."""

from dataclasses import replace
from pathlib import Path

from stgraph.api.check_result import CheckResult
from stgraph.api.model import TrainedModel, load
from stgraph.errors import StgraphError
from stgraph.evaluation.sensor_changes import current_names, with_old_sensors
from stgraph.io.reading import align
from stgraph.io.sources.discovery import Data
from stgraph.monitor.changes.report import Changes
from stgraph.plant.binding import bind
from stgraph.plant.description import PlantFile
from stgraph.plant.fields import spelled


def check_against(
    against: TrainedModel | str | Path, file: PlantFile | None, data: Data, sources: tuple[Path, ...]
) -> CheckResult:
    """With a plant `file`, that reads the data, so it can name renamed tags. Without one, the model's own does."""
    model = against if isinstance(against, TrainedModel) else load(against, "cpu")
    old = model.plant
    if file and file.step != old.file.step:
        ours, theirs = (spelled(each.step) for each in (file, old.file))
        raise StgraphError(f"the plant file has a step of {ours} and the model one of {theirs}; leave the file out")
    if file:
        result = CheckResult(align(file, data), sources)
        now = result.recording.plant
    else:
        # A lost target or control is then a finding, and no error. But targets give the clock of `step: event`.
        lenient = replace(old, targets=old.targets if old.file.step == "event" else [], controls=[])
        result = CheckResult(replace(align(lenient, data), plant=old), sources)
        now = bind(old.file, [*old.sensors, *result.read_log.ignored], old.step)
    recording, kept = result.recording, current_names(old, now).values()
    if len(recording.machines) > 1 and not model.machines:
        raise StgraphError("the data holds several machines, and the model is of one; give that one's data")
    new_tags = [tag for tag in now.tags if tag not in kept]
    result.compared = Changes.of(model.forecaster, with_old_sensors(old, recording), new_tags)
    return result
