"""Searching for a model's best settings."""

import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from stgraph import catalog, markup
from stgraph.api.job import Job, PlantLike
from stgraph.api.variants import ModelLike, name_of
from stgraph.errors import StgraphError
from stgraph.files.layouts import TUNING
from stgraph.files.paths import Sourced, check_output_folder, write_table
from stgraph.files.staging import atomic, work_folder
from stgraph.isolation import isolated, own_generators
from stgraph.settings import Overrides, as_words, parse_override, spell

if TYPE_CHECKING:
    import pandas as pd

    from stgraph.data.recording import Recording
    from stgraph.evaluation.folds import Time
    from stgraph.io.sources.discovery import Data

TRIALS, BEST = TUNING
MAX_TRIALS = 10_000


@dataclass(frozen=True, eq=False, repr=False)
class Tuning(Sourced):
    trials: "pd.DataFrame"  # the best first; trial 0 has the settings that the search started from
    overrides: list[str]  # for `train`: those that were fixed, and the best trial's

    def __repr__(self) -> str:
        shown = self.trials[["trial", "relative_mae", "overrides"]].head(5)
        lines = [f"{trial:5}  {score:12.3f}  {words or '(untuned)'}" for trial, score, words in shown.itertuples(False)]
        return "\n".join(["trial  relative_mae  overrides", *lines, "", self._verdict()])

    def _repr_html_(self) -> str:
        return markup.card("Search", markup.frame(self.trials[["trial", "relative_mae", "overrides"]]), self._verdict())

    def _verdict(self) -> str:
        best, untuned = self.trials["relative_mae"].iloc[0], self.trials.set_index("trial")["relative_mae"][0]
        return f"The best of {len(self.trials)} scores {best:.3f} on validation rows, against {untuned:.3f} untuned."

    @isolated
    def save(self, folder: str | Path, overwrite: bool = False) -> None:
        check_output_folder(Path(folder), overwrite, TUNING, self.sources)
        with atomic(Path(folder)) as draft:
            write_table(self.trials, draft / TRIALS)
            (draft / BEST).write_text(f"{shlex.join(self.overrides)}\n", encoding="utf-8")


@isolated
@own_generators()
def tune(
    plant: PlantLike,
    data: "Data | Recording | None" = None,
    model: ModelLike = "lagnet",
    *,
    trials: int = 16,
    sampler: str = "sobol",
    space: Iterable[str] | Mapping[str, str | Sequence[Any]] = (),
    seed: int = 0,
    validate_from: "Time" = None,
    test_from: "Time" = None,
    workers: int | str = 1,
    overrides: Overrides = (),
    out: str | Path | None = None,
    overwrite: bool = False,
) -> Tuning:
    """Try the model untuned and at `trials` points of a space, on the benchmark's training and validation rows.

    `space` holds sweeps such as `gru.units=32,64`, and so may `overrides`; without any, the model's default space is
    searched. With `out` the result is saved there, and a call that was killed goes on where it stopped.
    """
    model = name_of(model)
    if catalog.is_blend(model):
        raise StgraphError(f"{model} is a blend; tune one of its members: {', '.join(catalog.members([model]))}")
    if not 0 < trials <= MAX_TRIALS:
        raise StgraphError(f"ask for 1 to {MAX_TRIALS:,} trials, not {trials:,}")
    words = as_words(overrides)
    fixed = [word for word in words if not parse_override(word).is_sweep_override()]
    job = Job.of(plant, fixed, [model])
    from stgraph.evaluation.folds import rolling_folds
    from stgraph.evaluation.space import draw, parse_space, setting_of
    from stgraph.evaluation.tuning import Search, default_space, with_overrides
    from stgraph.evaluation.workers import check_workers, fit_on_workers
    from stgraph.trained.fit import Workspace
    from stgraph.training.recipe import recipes

    workers = check_workers(workers)
    own = parse_space([*_sweeps(space), *(word for word in words if word not in fixed)])
    if twice := [key for key in own if setting_of(key) in map(setting_of, fixed)]:
        raise StgraphError(f"{twice[0]} is both fixed and searched; leave one out")
    for point in draw(own, sampler, trials, seed):  # a wrong name or value need not wait for the data
        recipes([model], with_overrides(job.overrides, point, model))
    if out is not None:
        check_output_folder(Path(out), overwrite, TUNING, data)
    recording = job.recording(data)
    (fold,) = rolling_folds(recording, 1, validate_from, test_from)
    with work_folder(out) as folder:
        work = Workspace(recording.before(fold.start), folder, fold.validation)
        axes = own or default_space(work, model, recipes([model], job.overrides), fixed)
        search = Search(work, model, [model], job.overrides, [[], *draw(axes, sampler, trials, seed)], seed)
        fit_on_workers(search.fits, workers)
        table = search.table.sort_values("relative_mae", kind="stable", ignore_index=True)
        result = Tuning(table, fixed + search.best(), sources=recording.sources)
        if out is not None:
            result.save(out, overwrite)
    return result


def _sweeps(space: Iterable[str] | Mapping[str, str | Sequence[Any]]) -> list[str]:
    if not isinstance(space, Mapping):
        return as_words(space)
    return [
        f"{key}={axis if isinstance(axis, str) else 'choice(' + ','.join(map(spell, axis)) + ')'}"
        for key, axis in space.items()
    ]
