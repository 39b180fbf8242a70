"""A search over one model's settings, scored on validation rows."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pandas as pd

from stgraph import catalog
from stgraph.errors import StgraphError, WriteError
from stgraph.evaluation.results import one_line
from stgraph.evaluation.space import Space, setting_of, space_from_rules
from stgraph.progress import log
from stgraph.settings import Groups, merge, parse_overrides
from stgraph.trained.fit import Workspace, member_fits
from stgraph.training.member import has_parameters
from stgraph.training.recipe import Recipes, recipes


def default_space(work: Workspace, model: str, recipes: Recipes, fixed: Iterable[str] = ()) -> Space:
    """The model's default space, without the settings that the overrides `fixed` have decided."""
    recipe, decided = recipes[model], set(map(setting_of, fixed))
    descends = has_parameters(recipe.build(member_fits(work, model, recipes)[0].graph))
    space = {key: axis for key, axis in space_from_rules(recipe, descends).items() if setting_of(key) not in decided}
    if not space:
        raise StgraphError(f"{model} has nothing to tune by default; say what to vary, as in trainer.noise=0,0.1,0.2")
    return space


def with_overrides(overrides: Groups, words: list[str], model: str) -> Groups:
    return merge(overrides, parse_overrides(words, ("trainer", "model", *catalog.members([model]))))


class Search:
    """A trial for each list of overrides. None learns from the validation rows."""

    def __init__(
        self, work: Workspace, model: str, among: list[str], overrides: Groups, trials: list[list[str]], seed: int
    ) -> None:
        """`among` are all the models that the overrides are for."""
        varied = (recipes(among, with_overrides(overrides, words, model)) for words in trials)
        self.trials, self.fits = trials, [member_fits(work, model, each, seed, final=False)[0] for each in varied]

    def best(self) -> list[str]:
        return self.trials[self.table["relative_mae"].argmin()]

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row for each trial, in the order tried. Those that no worker has run are run now."""
        rows = []
        for number, (words, fit) in enumerate(zip(self.trials, self.fits, strict=True)):
            try:
                notes = {key: value for key, value in fit.result().member.notes().items() if key != "curves"}
                outcome = {"relative_mae": fit.score(), **notes, "status": "ok"}
            except WriteError:
                raise
            except Exception as error:  # a user's own model can raise anything
                outcome = {"relative_mae": np.nan, "status": f"failed: {one_line(error)}"}
                log.warning("trial %d %s", number, outcome["status"])
            rows.append({"trial": number, **outcome, "overrides": " ".join(words)})
        table = pd.DataFrame(rows)
        if table["relative_mae"].isna().all():
            raise StgraphError(f"no trial finished; the first {table['status'][0]}")
        return table
