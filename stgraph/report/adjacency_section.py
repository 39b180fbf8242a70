"""The learned adjacency on the graph page, as `adjacency.html` sets it. A matrix that is noise is not drawn."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stgraph.formatting import duration
from stgraph.interpret.agreement import INFLUENCE, REPEATS, UNCHECKED
from stgraph.interpret.learned_adjacency import LearnedAdjacency
from stgraph.plant.plant import Plant
from stgraph.report.figures import HALF_WIDTH, PAGE_WIDTH, to_svg
from stgraph.report.graphs import MOST_AT_HALF_WIDTH, Picture, graph_figures
from stgraph.report.heatmap import heatmap
from stgraph.report.labels import shorten

MOST_LISTED, MOST_PROFILES = 30, 15


@dataclass(frozen=True, eq=False)
class AdjacencySection:
    agreement: pd.DataFrame
    links: pd.DataFrame  # none, if the influence does not repeat
    total: int  # of the strong links, whether listed or not
    reads_others: bool
    shown: dict[str, Picture]  # by the names of their files, as are those
    unchecked: dict[str, Picture]  # that are folded away

    @property
    def pictures(self) -> dict[str, Picture]:
        return self.shown | self.unchecked


def adjacency_section(learned: LearnedAdjacency, plant: Plant) -> AdjacencySection:
    verdicts = dict(zip(learned.agreement.matrix, learned.agreement.verdict, strict=True))
    influence = learned.matrices[INFLUENCE]
    between = influence.mask(np.eye(len(influence), dtype=bool))[plant.targets]
    reads_others = bool((between > 0).any(axis=None))
    shown, links = _pictures(learned, ["prior"], plant), learned.links[:0]
    if verdicts.pop(INFLUENCE) in (REPEATS, UNCHECKED) and len(learned.links):
        shown[INFLUENCE], links = _influence_picture(between, plant), learned.links.head(MOST_LISTED)
        if len(profiles := _profiles(links, learned.lags)):
            shown["influence_by_lag"] = _lag_picture(profiles)
    repeated, unchecked = ([name for name in verdicts if verdicts[name] == kind] for kind in (REPEATS, UNCHECKED))
    shown |= _pictures(learned, repeated, plant)
    agreement = learned.agreement[(len(learned.links) > 0) | (learned.agreement.matrix != INFLUENCE)]
    folded = _pictures(learned, unchecked, plant)
    return AdjacencySection(agreement, links, len(learned.links), reads_others, shown, folded)


def _pictures(learned: LearnedAdjacency, names: list[str], plant: Plant) -> dict[str, Picture]:
    return dict(zip(names, graph_figures({name: learned.matrices[name] for name in names}, plant), strict=True))


def _influence_picture(between: pd.DataFrame, plant: Plant) -> Picture:
    figure = heatmap(
        between.rename_axis(index="from (source)", columns="to (target)"),
        "influence",
        groups=plant.stages,
        size=(9.0, 8.2) if len(between) > MOST_AT_HALF_WIDTH else (HALF_WIDTH, 4.6),
    )
    return Picture("Influence", "What the forecasts depend on. A target's own past is left out.", to_svg(figure))


def _profiles(links: pd.DataFrame, lags: pd.DataFrame) -> pd.DataFrame:
    """A row for each of the strongest links, as shares of its peak."""
    table = lags.pivot(index=["source", "target"], columns="lag_seconds", values="influence")
    table = table.reindex(pd.MultiIndex.from_frame(links[["source", "target"]]))
    table = table.div(table.max(axis=1), axis=0).dropna(how="all").head(MOST_PROFILES)
    table.index = pd.Index([f"{shorten(source, 20)} → {shorten(target, 20)}" for source, target in table.index])
    return table.set_axis(pd.Index([duration(lag) for lag in table.columns], name="lag"), axis=1)


def _lag_picture(profiles: pd.DataFrame) -> Picture:
    figure = heatmap(
        profiles, "share of the peak", size=(PAGE_WIDTH, 1.8 + 0.2 * len(profiles)), numbers=False, letters=43
    )
    caption = "How old the readings are that matter to the forecast's first step. The newest often does, at any lag."
    return Picture("Influence by lag", caption, to_svg(figure))
