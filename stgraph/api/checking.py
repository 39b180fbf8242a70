"""Drafting a plant file from data, and checking data against one."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from stgraph.api.job import Job, PlantLike
from stgraph.errors import StgraphError
from stgraph.files.paths import check_output_file, paths_in, protect_inputs
from stgraph.files.staging import atomic
from stgraph.isolation import isolated
from stgraph.plant.description import PlantFile
from stgraph.plant.document import parse_document
from stgraph.settings import Overrides, merge, parse_overrides

if TYPE_CHECKING:
    from stgraph.api.check_result import CheckResult
    from stgraph.api.model import TrainedModel
    from stgraph.io.sources.discovery import Data

OUTLINE = {"name": "", "step": "1s", "window": 1, "horizon": 1, "stages": {"all": "*"}, "targets": "*"}


@isolated
def check(
    plant: "PlantLike | None" = None,
    data: "Data | None" = None,
    *,
    against: "TrainedModel | str | Path | None" = None,
    overrides: Overrides = (),
    out: str | Path | None = None,
    overwrite: bool = False,
) -> "CheckResult":
    """Read data as training would, and account for what was read, masked and dropped.

    `against` a model, it also says what has changed since that was trained. The plant is then the model's by default.
    """
    if plant is None and (against is None or data is None):
        raise StgraphError("give a plant file, or a model with --against and the data with --data")
    job = None if plant is None else Job.of(plant, overrides)
    if job is None and overrides:
        raise StgraphError("overrides change a plant file; give one, or the data is read as the model's own says")
    history = job.data(data) if job else data
    assert history is not None
    from stgraph.api.check_result import CheckResult, free_paths
    from stgraph.io.reading import align

    sources = (*filter(Path.is_file, paths_in(plant)), *paths_in(history))  # a built-in plant's name is no file
    if out is not None:
        free_paths(out, overwrite, sources, against is not None)
    if against is None:
        assert job
        result = CheckResult(align(job.plant, history), sources)
    else:
        from stgraph.api.comparing import check_against

        result = check_against(against, job.plant if job else None, history, sources)
    if out is not None:
        result.save(out, overwrite)
    return result


@isolated
def init(
    data: "Data",
    out: str | Path | None = None,
    *,
    targets: Sequence[str] | str = (),
    overrides: Overrides = (),
    overwrite: bool = False,
) -> PlantFile:
    """Draft a plant file that runs as it is; with `out`, write it there with comments.

    Overrides such as `data.dates=day-first` settle what the files leave ambiguous, and go into the draft.
    """
    groups = parse_overrides(overrides, ("data", "plant"))
    given = merge(groups.pop("plant", {}), groups)
    if others := given.keys() - {"data"}:
        raise StgraphError(f"only data settings can be given here; set {min(others)!r} in the file afterwards")
    outline = PlantFile.parse(OUTLINE | given)
    if out is not None:
        protect_inputs([Path(out)], data)
        check_output_file(Path(out), overwrite, "a plant file")
    from stgraph.data.reading import record
    from stgraph.data.stoppages import find_stops
    from stgraph.io.draft import Draft
    from stgraph.io.draft_text import draft_text
    from stgraph.io.survey import survey

    found = survey(data, outline.data)
    found = replace(found, settings=merge(found.settings, outline.content().get("data", {})))
    name = next((path.stem for path in paths_in(data)), "plant")
    guesses = Draft(found, [targets] if isinstance(targets, str) else list(targets))
    stops = find_stops(record(guesses.aligned(), in_place=True))
    text = draft_text(guesses, name, stops.rule if stops else None)
    plant = PlantFile.parse(*parse_document(text, str(out or "draft")))
    if out is not None:
        with atomic(Path(out)) as draft:
            draft.write_text(text, "utf-8")
    return plant
