"""The page and pictures of `stgraph graph`."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from stgraph.data.batch import PlantGraph
from stgraph.data.recording import Recording
from stgraph.files.layouts import REPORT, REVISED_PLANT, checksum, file_name
from stgraph.forecasting.forecaster import Forecaster
from stgraph.formatting import duration, number
from stgraph.identification.process_model import ProcessModel
from stgraph.identification.response import IDENTIFIED, NOT_IDENTIFIED
from stgraph.interpret.evidence import CONFIRMED, MEASURED
from stgraph.interpret.learned_adjacency import LearnedAdjacency
from stgraph.plant.plant import Link, Plant
from stgraph.report.adjacency_section import AdjacencySection
from stgraph.report.edge_drawing import draw_edges
from stgraph.report.graph_answers import graph_answers, graph_headline
from stgraph.report.graph_pictures import graph_pictures
from stgraph.report.graph_text import Findings, lag_text
from stgraph.report.page import write_page
from stgraph.report.plant_drawing import draw_plant
from stgraph.report.response_curves import response_curves
from stgraph.report.tables import Table, link, rows_with, titled

MOST_LINES = 12
DECLARED = {True: "yes", False: "no"}
ENDS = {"source": "From", "target": "To"}


def write_graph_page(
    folder: Path,
    recording: Recording,
    forecaster: Forecaster,
    findings: Findings,
    responses: pd.DataFrame,
    learned: LearnedAdjacency,
) -> None:
    """`report.html`, and its figures in `pictures/`. The page notes the checksums by which those are known as ours."""
    plant, edges = forecaster.plant, findings.edges
    measured, others = edges[edges.verdict.isin(MEASURED)], edges[~edges.verdict.isin(MEASURED)]
    adjacency, curves = AdjacencySection(learned, plant), response_curves(findings, responses)
    drawings = {"plant": draw_plant(plant, _declared_links(forecaster.graph, measured)).svg()}
    if len(measured):
        drawings["edges"] = draw_edges(plant, measured).svg()
    (folder / "pictures").mkdir()
    for name, svg in {**drawings, **graph_pictures(adjacency, curves)}.items():
        (folder / "pictures" / f"{file_name(name)}.svg").write_text(svg, encoding="utf-8")
    write_page(
        "graph.html",
        folder / REPORT,
        recording,
        graph_answers(forecaster, findings),
        headline=graph_headline(findings),
        drivers=_drivers(findings),
        remarks=findings.remarks,
        gains=_gains(findings.process),
        responses=curves and {"kind": "responses", "responses": [each.chart() for each in curves]},
        declared=_tally(edges, declared=True),
        undeclared=_tally(edges, declared=False),
        measured=_measured(plant, measured),
        others=_others(others),
        drawings=drawings,
        sensor_links={name: rows_with("measured", name) for name in {*measured.source, *measured.target}},
        adjacency=adjacency,
        checksums={file.name: checksum(file) for file in (folder / REVISED_PLANT, *sorted(folder.glob("pictures/*")))},
    )


def _declared_links(graph: PlantGraph, measured: pd.DataFrame) -> list[Link]:
    """Where the plant file gives no lag, they have the one in the table of edges, and not that of training."""
    unstated = {(each.source, each.target) for each in graph.plant.links if each.lag is None and not each.speed}
    found = {(edge.source, edge.target): (edge.lag_seconds, edge.weight) for edge in measured.itertuples()}
    links = []
    for each in graph.links:
        lag, strength = found.get(ends := (each.source, each.target), (None, 0.0))
        links.append(replace(each, lag=lag, strength=strength) if ends in unstated else each)
    return links


def _drivers(findings: Findings) -> Table:
    rows = [
        (target, heading, line)
        for target in findings.process.plant.targets
        for heading, lines in findings.of(target, MOST_LINES).items()
        for line in lines
    ]
    return Table(pd.DataFrame(rows, columns=["Target", "Drivers", "Finding"]), file="edges.csv")


def _gains(process: ProcessModel) -> Table:
    gains = process.gains().assign(reason=[each.reason for _, each, _ in process.lines()])
    gains = gains.assign(unit=gains.unit.where(gains.gain.notna())).sort_values("status", kind="stable")
    gains = gains.assign(reason=gains.reason.where(gains.status == NOT_IDENTIFIED))
    figures = {"gain": "Gain", "low": "90% interval: from", "high": "to"}
    times = {"dead_time_seconds": "Dead time", "settling_seconds": "Settled after"}
    columns = {
        "control": "Control",
        "target": "Target",
        **figures,
        "unit": "Unit",
        **times,
        "status": "Status",
        "reason": "Reason",
    }
    formats = dict.fromkeys(figures.values(), partial(number, digits=3)) | dict.fromkeys(
        times.values(), partial(duration, digits=2)
    )
    curved = (gains.status == IDENTIFIED) & gains.dead_time_seconds.notna()
    links = [link("responses", target=target) * has for target, has in zip(gains.target, curved, strict=True)]
    return Table(titled(gains, columns), formats, links, "gains.csv")


def _tally(edges: pd.DataFrame, declared: bool) -> list[tuple[str, int, str]]:
    """Each verdict, its count, and the link to those edges."""
    tally = []
    for verdict, many in edges.verdict[edges.declared == declared].value_counts().items():
        table, cells = ("measured", [verdict]) if verdict in MEASURED else ("others", [verdict, DECLARED[declared]])
        tally.append((str(verdict), many, rows_with(table, *cells)))
    return tally


def _measured(plant: Plant, edges: pd.DataFrame) -> Table:
    """Those that differ from the plant file come first."""
    edges = edges.sort_values("verdict", key=lambda verdicts: verdicts == CONFIRMED, kind="stable")
    columns = ENDS | {"lag_seconds": "Lag", "declared_lag_seconds": "Declared", "sign": "Sign", "gain": "Gain"}
    columns |= {"weight": "Weight", "stability": "Stability", "forecast_loss": "Forecast loss", "verdict": "Verdict"}
    shares = {"Weight": ".1%", "Stability": ".0%", "Forecast loss": "+z.0%"}
    return Table(
        titled(edges, columns), {"Lag": partial(lag_text, plant), "Declared": duration, **shares}, file="edges.csv"
    )


def _others(edges: pd.DataFrame) -> Table:
    edges = edges.sort_values("declared", ascending=False, kind="stable")
    edges = edges.assign(declared=edges.declared.map(DECLARED))
    return Table(
        titled(edges, ENDS | {"declared": "Declared", "verdict": "Verdict", "reason": "Reason"}), file="edges.csv"
    )
