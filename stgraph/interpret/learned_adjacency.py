"""All that `graph` says of a model's adjacency: the matrices, how far each repeats, and the strongest links."""

from dataclasses import dataclass

import networkx as nx
import numpy as np
import pandas as pd

from stgraph.data.recording import Recording
from stgraph.data.windows import steps_ahead
from stgraph.evaluation.results import one_line
from stgraph.files.layouts import file_name
from stgraph.forecasting.forecaster import Forecaster
from stgraph.interpret.adjacency import adjacency
from stgraph.interpret.agreement import INFLUENCE, Half, agreement_table, refit_halves
from stgraph.interpret.influence import Influence
from stgraph.progress import log

LINK_COLUMNS = {
    "source": str,
    "target": str,
    "influence": float,
    "lag_seconds": float,
    "forecast_loss": float,
    "halves": float,
    "prior": float,
    "plant_file": str,
}


@dataclass(frozen=True)
class AdjacencySettings:
    refit_sensors: int = 100  # on a larger plant, the copies are trained only if asked for
    clear_peak: float = 1.5  # a lag is given if its span has so many times the influence of any but its neighbours


ADJACENCY = AdjacencySettings()


@dataclass(frozen=True, eq=False)
class LearnedAdjacency:
    matrices: dict[str, pd.DataFrame]  # `prior`, `influence`, then the model's own
    agreement: pd.DataFrame
    links: pd.DataFrame
    lags: pd.DataFrame

    def tables(self) -> dict[str, pd.DataFrame]:
        """By their paths in the output folder."""
        squares = {
            f"adjacency/{file_name(name)}.csv": matrix.reset_index(allow_duplicates=True)
            for name, matrix in self.matrices.items()
        }
        return squares | {
            "agreement.csv": self.agreement,
            "learned_links.csv": self.links,
            "influence_by_lag.csv": self.lags,
        }


def learned_adjacency(
    forecaster: Forecaster, recording: Recording, influence: Influence, refit: bool | None = None
) -> LearnedAdjacency:
    own = adjacency(forecaster, recording)
    prior, halves = own.pop("prior"), None
    own = {f"own {name}" if name == INFLUENCE else name: matrix for name, matrix in own.items()}
    learned = {INFLUENCE: pd.DataFrame(influence.square().influence, prior.index, prior.columns)} | own
    if refit is None:
        refit = forecaster.graph.nodes <= ADJACENCY.refit_sensors and bool(own or influence.strong.any())
    if refit:
        try:
            halves = refit_halves(forecaster, recording)
        except Exception as error:  # half of the rows may be too few, and a user's own model can raise anything
            log.warning("the adjacency is not checked, since half of the rows gave no model: %s", one_line(error))
    lags = influence.by_lag()
    links = strongest_links(influence, lags, halves)
    return LearnedAdjacency({"prior": prior} | learned, agreement_table(list(learned), halves), links, lags)


def strongest_links(influence: Influence, lags: pd.DataFrame, halves: tuple[Half, Half] | None) -> pd.DataFrame:
    graph, plant, measured = influence.graph, influence.graph.plant, influence.importance
    declared = plant.graph()
    newest = dict(zip(plant.targets, steps_ahead(plant)[0] * plant.step.total_seconds(), strict=True))
    peaks = {ends: _peak(profile, newest[str(ends[1])]) for ends, profile in lags.groupby(["source", "target"])}
    rows = []
    for source, column in np.argwhere(influence.strong):
        cell, ends = (source, graph.targets[column]), (plant.sensors[source], plant.targets[column])
        found = sum(half.trained[INFLUENCE][cell] > 0 for half in halves) if halves else np.nan
        size, loss = measured.influence[source, column], measured.loss[source, column]
        rows.append((*ends, size, peaks.get(ends), loss, found, float(graph.prior[cell]), _relation(declared, *ends)))
    links = pd.DataFrame(rows, columns=list(LINK_COLUMNS)).astype(LINK_COLUMNS)
    return links.sort_values("influence", ascending=False, kind="stable", ignore_index=True)


def _peak(profile: pd.DataFrame, newest: float) -> float | None:
    """The middle of the span that matters most, if it stands out.

    The lag of the `newest` reading is never given: most models measure a window from it, so it matters at any lag.
    """
    moved = profile.influence.to_numpy()
    best = int(moved.argmax())
    elsewhere = moved[abs(np.arange(len(moved)) - best) > 1].max(initial=0)
    if moved[best] <= ADJACENCY.clear_peak * elsewhere or profile.lag_seconds.iloc[best] == newest:
        return None
    return (profile.lag_seconds.iloc[best] + profile.up_to_seconds.iloc[best]) / 2


def _relation(declared: nx.DiGraph, source: str, target: str) -> str:
    if declared.has_edge(source, target):
        return "declared"
    if nx.has_path(declared, source, target):
        return "upstream"
    if nx.has_path(declared, target, source):
        return "downstream"
    return "same stage" if declared.nodes[source]["stage"] == declared.nodes[target]["stage"] else "not linked"
