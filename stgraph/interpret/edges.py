"""What drives what according to the data, set beside what the plant file says."""

from dataclasses import dataclass

import networkx as nx
import numpy as np
import pandas as pd

from stgraph.data.recording import Recording
from stgraph.forecasting.forecaster import Forecaster
from stgraph.identification.links import link_search, nominal_links
from stgraph.interpret.permutation_importance import permutation_importance
from stgraph.plant.plant import Link, Plant

CONFIRMED, DIFFERENT_LAG, UNSUPPORTED, NEW = VERDICTS = ("confirmed", "different lag", "unsupported", "new")
COLUMNS = {
    "source": str,
    "target": str,
    "weight": float,
    "lag_seconds": float,
    "declared": bool,
    "sign": str,
    "stability": float,
    "verdict": str,
    "declared_lag_seconds": float,
    "declared_sign": str,
}


@dataclass(frozen=True)
class EdgeSettings:
    subsamples: int = 10  # random halves of the rows, for stability selection: enough to give it in tenths
    lag_tolerance: float = 0.25  # of the declared lag, and at least one step: engineers give lags roughly
    least_weight: float = 0.05  # a weaker edge is not worth a change to the plant file
    least_stability: float = 0.8  # nor one that depends on which rows are used


EDGES = EdgeSettings()


def edge_table(forecaster: Forecaster, recording: Recording) -> pd.DataFrame:
    """Every edge that the data shows or the plant file declares, strongest first."""
    graph, plant = forecaster.graph, forecaster.plant
    step, links = plant.step.total_seconds(), nominal_links(recording)
    declared = {(link.source, link.target): link for link in links}
    rows: list[tuple] = []
    for driver in link_search(recording, graph.scaler, links).drivers(EDGES.subsamples):
        ends, lag = (plant.sensors[driver.source], plant.sensors[driver.target]), driver.lag * step
        link = declared.pop(ends, None)
        found = (driver.strength, lag, link is not None, driver.sign, driver.stability, _verdict(link, lag, step))
        rows.append((*ends, *found, link and link.lag, link and link.sign))
    assumed = {(link.source, link.target): link.lag for link in graph.links}
    for ends, link in declared.items():
        if link.target not in plant.controls:  # a control is taken as given, so nothing into it is tested
            rows.append((*ends, 0.0, assumed[ends], True, None, 0.0, UNSUPPORTED, link.lag, link.sign))
    edges = pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)

    pairs = [(plant.position[source], plant.position[target]) for source, target, *_ in rows]
    learned = {ends: lag for member in forecaster.members for ends, lag in member.model.delays().items()}
    losses = permutation_importance(forecaster, recording, pairs)
    return edges.assign(
        model_lag_seconds=np.array([learned.get(pair, np.nan) * step for pair in pairs]),
        forecast_loss=np.array([losses.get(pair, np.nan) for pair in pairs]),
    )


def _verdict(link: Link | None, lag: float, step: float) -> str:
    if link is None:
        return NEW
    agrees = link.lag is None or abs(lag - link.lag) <= max(step, EDGES.lag_tolerance * link.lag)
    return CONFIRMED if agrees else DIFFERENT_LAG


def is_reliable(plant: Plant, edges: pd.DataFrame) -> pd.Series:
    """Strong and stable, and not a mere short cut along edges that are declared already."""
    reliable = (edges.weight >= EDGES.least_weight) & (edges.stability >= EDGES.least_stability)
    new, declared = edges[reliable & ~edges.declared], plant.graph()
    reliable[[edge.Index for edge in new.itertuples() if nx.has_path(declared, edge.source, edge.target)]] = False
    return reliable


def to_networkx(plant: Plant, edges: pd.DataFrame) -> nx.DiGraph:
    """Every sensor with its stage and role, and the table's edges with those of their columns that are filled."""
    graph = nx.create_empty_copy(plant.graph())
    for edge in edges.to_dict("records"):
        ends = edge.pop("source"), edge.pop("target")
        graph.add_edge(*ends, **{name: value for name, value in edge.items() if not pd.isna(value)})
    return graph
