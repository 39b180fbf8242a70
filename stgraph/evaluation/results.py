"""A benchmark's result tables."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from stgraph.arrays import Table
from stgraph.data.recording import Recording
from stgraph.errors import StgraphError
from stgraph.evaluation.folds import Fold
from stgraph.evaluation.scorecard import MODES, Scorecard
from stgraph.evaluation.significance import Difference, diebold_mariano, independent_comparisons, paired_t_test
from stgraph.plant.plant import MACHINE

LAST = "last"
TESTS = ["difference", "low", "high", "p", "p_seeds"]
COLUMNS = [
    *("model", "mae", "rmse", "mape", "wape", "r2", "relative_mae", "relative_mae_held", "relative_mae_std"),
    *("parameters", "train_seconds", "backtest_seconds", "coverage", "coverage_held", "hit_budget", "status"),
]
PLANNED = ["relative_mae_planned", "coverage_planned"]


@dataclass(frozen=True, eq=False)
class Results:
    recording: Recording
    folds: list[Fold]
    cards: dict[str, list[Scorecard]]  # by model, one a seed
    failures: dict[str, str]  # why each of the other models has none

    @property
    def seeds(self) -> int:
        return len(next(iter(self.cards.values())))

    @property
    def modes(self) -> list[str]:
        """The ways of treating future controls that differ on this plant."""
        return list(MODES if self.recording.plant.controls else MODES[:1])

    def ranking(self, mode: str = "recorded") -> list[str]:
        """The best model first. The last value wins a tie."""
        return sorted(self.cards, key=lambda model: (round(self.losses(model, mode).mean(), 9), model != LAST))

    def losses(self, model: str, mode: str) -> Table:
        """Relative errors (seed, origin). Those of the last value are known whether or not it took part."""
        if model == LAST:
            return np.stack([card.losses[LAST] for card in next(iter(self.cards.values()))])
        return np.stack([card.losses[mode] for card in self.cards[model]])

    def difference(self, model: str, baseline: str, mode: str) -> Difference:
        """How much more `model` errs than `baseline`, allowing for the many models that could have come first."""
        losses = {name: self.losses(name, mode).mean(axis=0) for name in {*self.cards, baseline}}
        gaps = np.stack([losses[name] - losses[baseline] for name in self.cards])
        horizon = self.recording.plant.horizon
        return diebold_mariano(losses[model] - losses[baseline], horizon, independent_comparisons(gaps))

    def tests(self, model: str, baseline: str, mode: str) -> tuple[float, ...]:
        """The figures of `TESTS`: over the errors, and then over the seeds."""
        gap = self.difference(model, baseline, mode)
        by_seed = (self.losses(model, mode) - self.losses(baseline, mode)).mean(axis=1)
        return gap.mean, gap.low, gap.high, gap.p, paired_t_test(by_seed)

    @cached_property
    def leaderboard(self) -> pd.DataFrame:
        rows = []
        for model in self.ranking():
            seeds = pd.DataFrame([card.scores for card in self.cards[model]])
            spread = seeds["relative_mae"].std(ddof=min(1, self.seeds - 1))
            rest = {"relative_mae_std": round(spread, 9), "hit_budget": seeds["hit_budget"].any(), "status": "ok"}
            rows.append({"model": model, **seeds.mean(), **rest})
        rows += [
            {"model": model, "hit_budget": False, "status": f"failed: {why}"} for model, why in self.failures.items()
        ]
        table = pd.DataFrame(rows)
        table["parameters"] = table["parameters"].round().astype("Int64")
        return table[[*COLUMNS, *table.columns.difference(COLUMNS + PLANNED), *PLANNED]]

    @cached_property
    def significance(self) -> pd.DataFrame:
        """Each model against the last value, and the winner against each of the others."""
        rows = []
        for mode in self.modes:
            winner, *others = ranking = self.ranking(mode)
            pairs = [(model, LAST) for model in ranking if model != LAST]
            for model, baseline in pairs + [
                (winner, baseline) for baseline in others if LAST not in (winner, baseline)
            ]:
                rows.append((model, baseline, mode, *self.tests(model, baseline, mode)))
        return pd.DataFrame(rows, columns=["model", "against", "controls", *TESTS])

    @cached_property
    def by_sensor(self) -> pd.DataFrame:
        return self._averaged("by_sensor", ["sensor"])

    @cached_property
    def by_machine(self) -> pd.DataFrame | None:
        """Of a fleet: each model's relative MAE on each machine that has test rows."""
        return self._averaged("by_machine", [MACHINE]) if self.recording.machines else None

    @cached_property
    def by_step(self) -> pd.DataFrame:
        """Relative MAE, with the column `step` and one for each model."""
        table = pd.DataFrame({m: np.mean([card.by_step for card in self.cards[m]], axis=0) for m in self.ranking()})
        first = min(1, max(self.recording.plant.horizons.values()))
        return table.set_axis(pd.RangeIndex(first, first + len(table), name="step")).reset_index()

    @cached_property
    def stress(self) -> pd.DataFrame | None:
        stressed = next(iter(self.cards.values()))[0].stress is not None
        return self._averaged("stress", ["fault", "level"]) if stressed else None

    def _averaged(self, part: str, keys: list[str]) -> pd.DataFrame:
        tables = [getattr(card, part).assign(model=model) for model in self.ranking() for card in self.cards[model]]
        return pd.concat(tables).groupby(["model", *keys], sort=False, as_index=False).mean()


def remarks(board: pd.DataFrame) -> pd.Series:
    """A word for the end of each printed row."""
    return board["status"].map({"ok": ""}).fillna("failed").mask(board["hit_budget"], "budget")


def one_line(error: Exception) -> str:
    cause = str(error).strip().partition("\n")[0]
    return cause if isinstance(error, StgraphError) else f"{type(error).__name__}: {cause}".removesuffix(": ")
