"""Reading a trained model's graph."""

import re
from pathlib import Path

import networkx as nx

from stgraph.data.recording import Recording
from stgraph.errors import StgraphError
from stgraph.files.layouts import REVISED_PLANT
from stgraph.files.paths import write_table
from stgraph.files.staging import atomic
from stgraph.forecasting.forecaster import Forecaster
from stgraph.identification.process_model import ProcessModel
from stgraph.identification.response import NOT_IDENTIFIED, Response
from stgraph.interpret.edges import edge_table, to_networkx
from stgraph.interpret.influence import Influence
from stgraph.interpret.revision import revised_plant_file
from stgraph.interpret.step_response import step_responses
from stgraph.progress import log
from stgraph.report.graph_text import Findings
from stgraph.trained.refit import with_process_model


def learned_graph(
    forecaster: Forecaster, recording: Recording, out: Path | None, refit: bool | None = None
) -> nx.DiGraph:
    process, scaler = _process_model(forecaster, recording), forecaster.graph.scaler
    influence = Influence(forecaster, recording)
    edges = edge_table(forecaster, process, recording, influence.square().loss)
    findings, graph = Findings(process, scaler, edges), to_networkx(forecaster.plant, edges)
    graph.graph["summary"] = findings.summary()
    for loop in process.feedback:
        graph.nodes[loop.control].setdefault("follows", loop.sensor)
    if out is None:
        return graph
    from stgraph.interpret.learned_adjacency import learned_adjacency
    from stgraph.report.graph_page import write_graph_page  # Matplotlib is slow to import

    responses, learned = step_responses(process, scaler), learned_adjacency(forecaster, recording, influence, refit)
    with atomic(out) as draft:
        write_table(process.gains(), draft / "gains.csv")
        write_table(edges, draft / "edges.csv")
        write_table(responses, draft / "step_responses.csv")
        for name, table in learned.tables().items():
            write_table(table, draft / name)
        (draft / "graph.graphml").write_text(_graphml(graph), encoding="utf-8")
        (draft / REVISED_PLANT).write_text(revised_plant_file(forecaster.plant, edges), encoding="utf-8")
        write_graph_page(draft, recording, forecaster, findings, responses, learned)
    return graph


def _process_model(forecaster: Forecaster, recording: Recording) -> ProcessModel:
    """The model's own or, for one saved without, that of the recording. Failing both, no gain is identified."""
    plant = forecaster.plant
    try:
        if plant.controls and (process := with_process_model(forecaster, recording).process_model):
            return process
    except StgraphError as error:
        log.warning("%s", error)
    reason = "the model was saved without gains, and these rows are too few to find them"
    responses = [Response(each, to, NOT_IDENTIFIED, reason=reason) for to in plant.targets for each in plant.controls]
    return ProcessModel(plant, responses, [], [], {})


def _graphml(graph: nx.DiGraph) -> str:
    """XML cannot hold control characters, so those in a name are spelled out."""
    text = "\n".join(nx.generate_graphml(graph))
    return re.sub(r"[\x00-\x08\x0b\x0c\x0e-\x1f]", lambda found: repr(found[0])[1:-1], text)
