"""What drives what according to the data and the process model, set beside what the plant file says."""

from dataclasses import replace
from math import isnan, nan

import networkx as nx
import numpy as np
import pandas as pd

from stgraph.arrays import Table
from stgraph.data.recording import Recording
from stgraph.forecasting.forecaster import Forecaster
from stgraph.identification.process_model import ProcessModel
from stgraph.identification.response import IDENTIFIED, NO_EFFECT, NOT_IDENTIFIED, Response
from stgraph.interpret.declared_edges import judge_declared
from stgraph.interpret.evidence import (
    BACKWARDS,
    CONFIRMED,
    DIFFERENT_LAG,
    PREDICTIVE,
    SUPPORTED,
    UNSUPPORTED,
    Evidence,
    Finding,
    Pair,
    is_stable,
    slack,
)
from stgraph.interpret.new_edges import NewEdges
from stgraph.plant.plant import Plant

BY_GAIN = "its gain is identified"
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


def edge_table(forecaster: Forecaster, process: ProcessModel, recording: Recording, losses: Table) -> pd.DataFrame:
    """Every edge that the data shows, the plant file declares or the process model identifies, strongest first.

    `losses` is the permutation importance, as (source, target).
    """
    evidence = Evidence(recording, forecaster.graph.scaler)
    responses = {pair: response for pair, response in _responses(process).items() if evidence.is_possible(pair)}
    findings = _by_state(_findings(evidence, responses), process)
    rows: list[tuple] = []
    for pair, each in findings.items():
        link = evidence.links.get(pair)
        lag = link.lag if link and isnan(each.lag) else each.lag * evidence.step
        found = each.weight, lag, link is not None, each.sign, each.stability, each.verdict
        rows.append((*pair, *found, link and link.lag, link and link.sign))

    pairs = list(map(evidence.columns, findings))
    learned = {ends: lag for member in forecaster.members for ends, lag in member.model.delays().items()}
    gains = {pair: each.per_second(evidence.step).gain for pair, each in responses.items() if each.status == IDENTIFIED}
    gains = {pair: gain for pair, gain in gains.items() if pair not in process.states}
    edges = pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)
    return edges.assign(
        model_lag_seconds=np.array([learned.get(pair, nan) * evidence.step for pair in pairs]),
        forecast_loss=np.array([losses[pair] for pair in pairs]),
        gain=np.array([gains.get(pair, nan) for pair in findings]),
        reason=pd.array([each.reason or None for each in findings.values()], dtype=str),
    )


def _responses(process: ProcessModel) -> dict[Pair, Response]:
    """Where a control follows a reading that is no target, an edge between the two may be the controller as well."""
    loops = (
        Response(each.control, each.sensor, NOT_IDENTIFIED, reason=f"{each.control} follows {each.sensor}")
        for each in process.feedback
    )
    return {(each.source, each.target): each for each in (*loops, *process.responses, *process.disturbances)}


def _findings(evidence: Evidence, responses: dict[Pair, Response]) -> dict[Pair, Finding]:
    findings = judge_declared(evidence)
    backwards = [pair for pair, each in findings.items() if each.verdict == BACKWARDS and pair not in responses]
    undeclared = {pair: driver for pair, driver in evidence.found.items() if pair not in findings}
    findings |= NewEdges(evidence, backwards).judge(undeclared)
    for pair, response in responses.items():
        finding = findings.pop(pair, None)
        if response.status == IDENTIFIED:
            findings[pair] = _with_gain(evidence, finding or Finding(UNSUPPORTED), response)
        elif response.status == NO_EFFECT and pair in evidence.links:
            findings[pair] = Finding(UNSUPPORTED, "it has no lasting effect")
        elif response.status == NOT_IDENTIFIED and finding and (pair in evidence.links or is_stable(finding.stability)):
            # The sign and the lag may be those of a controller, or of another control that moved with this one.
            findings[pair] = Finding(NOT_IDENTIFIED, response.reason, finding.weight, stability=finding.stability)
    return dict(sorted(findings.items(), key=lambda item: -item[1].weight))


def _by_state(findings: dict[Pair, Finding], process: ProcessModel) -> dict[Pair, Finding]:
    """A category's numbers have no order, so an edge from one has no sign, and a test along them may miss it."""
    for pair, states in process.states.items():
        if signs := {each.response.gain > 0 for each in states if each.response.status == IDENTIFIED}:
            finding = findings.get(pair, Finding(SUPPORTED, stability=nan))
            if not states[0].indicator.source:
                findings[pair] = Finding(SUPPORTED, "its states differ in their effect", finding.weight, stability=nan)
            elif len(signs) > 1:
                findings[pair] = replace(finding, sign="mixed")
    unordered = {name for name, words in process.plant.categories.items() if len(words) > 2}
    return {
        pair: replace(each, sign="mixed") if each.sign and pair[0] in unordered else each
        for pair, each in findings.items()
    }


def _with_gain(evidence: Evidence, finding: Finding, response: Response) -> Finding:
    """What one step shows stands only if it agrees with the response, which allows for feedback."""
    sign, link = "positive" if response.gain > 0 else "negative", evidence.links.get((response.source, response.target))

    def during(lag: float) -> bool:
        start, end = response.dead_time, response.settling
        return response.untimed or start - slack(start) <= lag <= end + slack(end)

    if is_stable(finding.stability) and finding.sign in (sign, "mixed") and during(finding.lag):
        caused = replace(finding, verdict=SUPPORTED, reason=BY_GAIN) if finding.verdict == PREDICTIVE else finding
        return replace(caused, sign=sign)
    if response.untimed:
        return Finding(SUPPORTED, f"{BY_GAIN}, but not its timing", sign=sign, stability=nan)
    on_time = link and (link.lag is None or during(link.lag / evidence.step))
    verdict = CONFIRMED if on_time else DIFFERENT_LAG if link else SUPPORTED
    return Finding(verdict, BY_GAIN, lag=round(response.dead_time), sign=sign, stability=nan)


def to_networkx(plant: Plant, edges: pd.DataFrame) -> nx.DiGraph:
    """Every sensor with its stage and role, and the edges with their lag and the other columns that are filled."""
    graph = nx.create_empty_copy(plant.graph())
    for edge in edges.to_dict("records"):
        ends = edge.pop("source"), edge.pop("target")
        graph.add_edge(*ends, **{name: each for name, each in edge.items() if name == "lag_seconds" or pd.notna(each)})
    return graph
