"""Running a benchmark: each model is fitted with each seed on each fold, and scored on the test rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stgraph import catalog
from stgraph.arrays import Table
from stgraph.data.recording import Recording
from stgraph.errors import StgraphError, WriteError
from stgraph.evaluation.folds import Fold
from stgraph.evaluation.results import one_line
from stgraph.evaluation.scorecard import Scorecard, score
from stgraph.evaluation.workers import Workers, fit_on_workers
from stgraph.progress import log
from stgraph.trained.fit import Workspace, fit, member_fits
from stgraph.training.recipe import Recipes


class Entry(NamedTuple):
    model: str
    by_seed: list[Recipes]  # its settings, which a search may have chosen anew for each seed


@dataclass(frozen=True, eq=False)
class Benchmark:
    """What the entries have in common. A fit that several of them need is made once."""

    recording: Recording
    folds: list[Fold]
    stress: bool
    folder: Path | None
    workers: Workers
    last_errors: Table | None = None  # of another benchmark on these rows, whose scale this one takes
    label: str = ""  # follows each name in the log

    @cached_property
    def workspaces(self) -> list[Workspace]:
        return [Workspace(self.recording.before(fold.start), self.folder, fold.validation) for fold in self.folds]

    def run(self, entries: Mapping[str, Entry]) -> tuple[dict[str, list[Scorecard]], dict[str, str]]:
        """A scorecard for each seed of the entries that finished, and why each of the others failed.

        An entry that fails with any seed has no score at all, since its other seeds would flatter it.
        """
        cards, failures = self.attempt(entries)
        if not cards:
            raise StgraphError(f"no model finished; {'; '.join(f'{name}: {why}' for name, why in failures.items())}")
        return cards, failures

    def attempt(self, entries: Mapping[str, Entry]) -> tuple[dict[str, list[Scorecard]], dict[str, str]]:
        """As `run`, but all may fail."""
        jobs = [  # rows that no model could learn from are refused here
            job
            for model, by_seed in entries.values()
            for seed, recipes in enumerate(by_seed)
            for work in self.workspaces
            for job in member_fits(work, model, recipes, seed)
        ]
        fit_on_workers(jobs, self.workers)
        cards: dict[str, list[Scorecard]] = {}
        failures: dict[str, str] = {}
        for place, name in enumerate(sorted(entries, key=catalog.is_blend), 1):
            label, (model, by_seed) = f"[{place}/{len(entries)}] {name}{self.label}", entries[name]
            try:
                if broken := [member for member in catalog.members([name]) if member in failures]:
                    raise StgraphError(f"its member {broken[0]} failed: {failures[broken[0]]}")
                cards[name] = [self._score(model, recipes, seed) for seed, recipes in enumerate(by_seed)]
            except WriteError:
                raise
            except Exception as error:  # a user's own model can raise anything
                failures[name] = one_line(error)
                log.warning("%s failed: %s", label, failures[name])
                log.debug("%s failed here:", name, exc_info=True)
            else:
                mean = np.mean([card.scores["relative_mae"] for card in cards[name]])
                log.info("%s: %.3f of the last value's error on test rows", label, mean)
        return cards, failures

    def _score(self, model: str, recipes: Recipes, seed: int) -> Scorecard:
        forecasters = [fit(work, model, recipes, seed) for work in self.workspaces]
        return score(forecasters, self.recording, self.folds, seed if self.stress else None, self.last_errors)
