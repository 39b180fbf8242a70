"""What a model's forecasts depend on, within a budget of forecasts and of arithmetic.

A first round swaps one source at a time, in as many windows as the budget allows. Sources whose strong links lead to
different targets are then swapped together, as the columns of a sparse Jacobian are (Curtis, Powell and Reid, 1974).
That measures those links again in more windows, and finds their lags.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from stgraph.arrays import Flags, Table
from stgraph.data.bins import GeometricBins
from stgraph.data.recording import Recording
from stgraph.data.windows import steps_ahead
from stgraph.forecasting.forecaster import Forecaster
from stgraph.interpret.permutation_importance import PERMUTATION, Importance, Permutations


@dataclass(frozen=True)
class InfluenceSettings:
    forecasts: int = 3000  # in each round; training a network takes the work of about 100,000
    operations: float = 2.5e11  # in each round too: about 20 seconds, or 500 of ProMix's forecasts of 500 sensors
    fewest_repeats: int = 2  # windows for each source, whatever the budget
    least: float = 0.05  # a weaker link is neither measured again nor listed
    sources: int = 5  # nor one that is not among so many strongest into its target
    crosstalk: float = 0.05  # what the rest of a group may add to the square of a link's influence
    single_rows: int = 16  # lags are exact up to here, and beyond it within the growth of a span
    growth: float = 1.25
    lag_repeats: tuple[int, int] = (8, 48)  # the fewest and the most windows for each span


INFLUENCE = InfluenceSettings()
LAG_COLUMNS = {"source": str, "target": str, "lag_seconds": float, "up_to_seconds": float, "influence": float}


class Influence:
    """Of every sensor (row) on the forecasts of every target (column)."""

    def __init__(self, forecaster: Forecaster, recording: Recording, forecasts: int = INFLUENCE.forecasts) -> None:
        self.graph, self.permutations = forecaster.graph, Permutations(forecaster, recording)
        self.forecasts = min(forecasts, int(INFLUENCE.operations / self.permutations.operations))
        first = self._repeats(self.graph.nodes)
        self.importance = self.permutations.importance([[source] for source in range(self.graph.nodes)], first)
        if (groups := self.groups()) and (repeats := self._repeats(len(groups))) >= 2 * first:
            sources, again = np.concatenate(groups), self.permutations.importance(groups, repeats)
            for table, closer in zip(self.importance, again, strict=True):
                table[sources] = np.where(self.strong[sources], closer, table[sources])

    @cached_property
    def strong(self) -> Flags:
        """The links between different sensors that the first round found worth a closer look."""
        between = self.importance.influence.copy()
        between[self.graph.targets, np.arange(len(self.graph.targets))] = 0
        rank = (-between).argsort(axis=0, kind="stable").argsort(axis=0)
        return (between >= INFLUENCE.least) & (rank < INFLUENCE.sources)

    def groups(self) -> list[list[int]]:
        return separable_groups(self.importance.influence, self.strong)

    def square(self) -> Importance:
        """With a column for every sensor. One that is not a target has no influence on it, and no loss."""
        tables = Importance(*(np.full((self.graph.nodes,) * 2, blank) for blank in (0.0, np.nan, np.nan)))
        for table, measured in zip(tables, self.importance, strict=True):
            table[:, self.graph.targets] = measured
        return tables

    def by_lag(self) -> pd.DataFrame:
        """The strong links' influence on the first step of the forecast, for each span of rows that the model reads.

        Later steps would mislead: in them, the newest reading stands in for all those that are still to come.
        If the budget does not reach to all groups, those with the strongest links are measured.
        """
        graph, plant, (fewest, most) = self.graph, self.graph.plant, INFLUENCE.lag_repeats
        lookback = self.permutations.batch.past.shape[1]
        past = GeometricBins(lookback, INFLUENCE.growth, INFLUENCE.single_rows).weights.T > 0
        spans = torch.block_diag(past, past.new_ones(1, 1), past.new_zeros(0, graph.horizon - 1)).roll(1, dims=0)
        ages = [lookback - 1 - span.nonzero()[[-1, 0], 0].numpy() for span in spans]  # the plan's first row has -1
        rows: list[tuple] = []
        if groups := self.groups()[: max(1, self.forecasts // (len(spans) * fewest))]:
            repeats = int(np.clip(self.forecasts // (len(spans) * len(groups)), fewest, most))
            profiles = self.permutations.influence_by_rows(groups, repeats, spans)
            sources, step, ahead = np.concatenate(groups), plant.step.total_seconds(), steps_ahead(plant)[0]
            for place, target in np.argwhere(self.strong[sources]):
                ends, newest = (plant.sensors[sources[place]], plant.targets[target]), 0
                if sources[place] in graph.controls:
                    newest = -ahead[target]
                profile = zip(ages, profiles[place, target], strict=True)
                rows += [(*ends, *(age + ahead[target]) * step, moved) for age, moved in profile if age[0] >= newest]
        return pd.DataFrame(rows, columns=list(LAG_COLUMNS)).astype(LAG_COLUMNS)

    def _repeats(self, groups: int) -> int:
        return int(np.clip(self.forecasts // groups, INFLUENCE.fewest_repeats, PERMUTATION.windows))


def separable_groups(influence: Table, strong: Flags) -> list[list[int]]:
    """The sources of the `strong` links in groups, within which each such link is all that moves its target.

    Effects are taken to add in quadrature. Each source joins the first group that it fits, the strongest first.
    """
    squares = influence**2
    limits = np.where(strong, (1 + INFLUENCE.crosstalk) * squares, np.inf)
    order = np.argsort(-(influence * strong).max(axis=1), kind="stable")[: strong.any(axis=1).sum()]
    groups: list[list[int]] = []
    totals, allowed = np.zeros_like(squares), np.full_like(squares, np.inf)
    for source in order:
        tried = slice(len(groups) + 1)  # the last is empty, and takes any source
        fits = totals[tried] + squares[source] <= np.minimum(allowed[tried], limits[source])
        if (group := int(fits.all(axis=1).argmax())) == len(groups):
            groups.append([])
        groups[group].append(int(source))
        totals[group] += squares[source]
        allowed[group] = np.minimum(allowed[group], limits[source])
    return groups
