"""Loading a plant, and refusing the mistakes that show without any data."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from stgraph import catalog
from stgraph.errors import StgraphError, nearest
from stgraph.files.paths import is_table
from stgraph.plant import adjacency_table
from stgraph.plant.binding import LONGEST_STEP, bind
from stgraph.plant.description import PlantFile
from stgraph.plant.document import Document, Location, read_document
from stgraph.plant.fields import as_list
from stgraph.plant.graph_content import Network, plain
from stgraph.plant.names import NameIndex, fold, may_overlap
from stgraph.plant.plant import Plant
from stgraph.plant.stages import unknown_name
from stgraph.settings import merge

if TYPE_CHECKING:
    import networkx as nx
    import numpy as np
    import pandas as pd

PlantLike: TypeAlias = "PlantFile | Plant | str | Path | Mapping[str, Any] | nx.Graph | pd.DataFrame | np.ndarray"

CLOCK = {"step": "1min", "window": 12, "horizon": 3}  # what no graph can tell, with examples for the message


def load_plant(plant: PlantLike, /, **settings: Any) -> PlantFile:
    """A plant from a file or a built-in name, a dict with a file's keys, a networkx graph, or an adjacency table.

    `settings` are a plant file's keys. A graph or table needs `step`, `window` and `horizon`; unless `targets` are
    named, all but the `controls` are forecast.
    """
    source, changes = _open(plant), plain(settings)
    if isinstance(source, Network):
        return _checked(*_from_network(source, changes))
    if isinstance(source, Mapping):
        content = {"name": "plant"} | merge(plain(source), changes)
        return _checked(content, _naming_edges("plant", content))
    return source.changed(changes) if changes else source


def _open(plant: Any) -> PlantFile | Network | Mapping[str, Any]:
    if isinstance(plant, Plant):
        return plant.file
    if isinstance(plant, PlantFile | Mapping):
        return plant
    if isinstance(plant, str | PathLike):
        return _open_path(plant)
    if "networkx" in sys.modules and isinstance(plant, sys.modules["networkx"].Graph):
        return Network.of(plant)
    if hasattr(plant, "columns") and hasattr(plant, "shape"):  # pandas, Polars or Arrow
        return adjacency_table.from_frame(plant if hasattr(plant, "iloc") else plant.to_pandas())
    if hasattr(plant, "ndim"):
        return adjacency_table.from_array(plant)
    raise StgraphError(
        f"a plant is a file, a name, a dict, a networkx graph or an adjacency table, not {type(plant).__name__}"
    )


def _open_path(plant: str | PathLike) -> PlantFile | Network:
    path = Path(plant)
    if path.is_file():
        if not is_table(path) or path.suffix == ".txt":  # which Notepad adds to any name
            return _checked(*read_document(path))
        if network := path.suffix.lower() in (".csv", ".tsv") and adjacency_table.read_table(path):
            return replace(network, settings={"name": path.stem})
        raise StgraphError(
            f"{path} is data, not a plant file; draft one with `stgraph init`, and give this as --data "
            f"(an adjacency table is a CSV file with {adjacency_table.FORMS})"
        )
    if not (dataset := catalog.entry("datasets", str(plant))):
        hint = nearest(str(plant), [*catalog.files("datasets"), *map(str, path.parent.glob("*.y*ml"))])
        raise StgraphError(f"{plant} is neither a file nor a built-in plant; {hint}")
    content, document = read_document(catalog.files("graphs")[dataset["plant"]])
    document.dataset = str(plant)
    return PlantFile.parse(content, document)


def _from_network(network: Network, changes: dict[str, Any]) -> tuple[dict[str, Any], Document]:
    content = {"name": "plant"} | merge(network.content(), changes)
    content["stages"] = changes.get("stages", content["stages"])
    if missing := {key: example for key, example in CLOCK.items() if key not in content}:
        keywords = ", ".join(f"{key}={example!r}" for key, example in missing.items())
        words = " ".join(f"plant.{key}={example}" for key, example in missing.items())
        raise StgraphError(
            f"{network.where} does not give the plant's {', '.join(missing)}; "
            f"add overrides such as {words}, or call load_plant(graph, {keywords})"
        )
    if "targets" not in content:
        index = NameIndex(network.nodes)
        controls = {node for name in as_list(content.get("controls")) for node in index.match(str(name))}
        content["targets"] = [node for node in network.nodes if node not in controls]
    return content, _naming_edges(network.where, content)


def _naming_edges(name: str, content: dict[str, Any]) -> Document:
    """With no lines to point to, a message names the edge."""
    document = Document(name)
    for n, edge in enumerate(as_list(content.get("edges"))):
        named = isinstance(edge, dict) and isinstance(edge.get("from"), str) and isinstance(edge.get("to"), str)
        document.labels["edges", n] = f"edge {edge['from']} -> {edge['to']}" if named else f"edge {n + 1}"
    return document


def _checked(content: Any, document: Document) -> PlantFile:
    file = PlantFile.parse(content, document)
    _check_references(file)
    return file


def _check_references(file: PlantFile) -> None:
    """A file without patterns is checked in full; with them, only for mistakes that hold for any data."""
    listed = [name for names in file.stages.values() for name in names]
    patterns = [name for name in listed if "*" in name]
    if not patterns:
        bind(file, listed, LONGEST_STEP)
        return
    known = {fold(name) for name in [*listed, *file.stages]}
    for at, name in _references(file):
        candidates = listed if "*" in name else patterns
        if fold(name) not in known and not any(may_overlap(name, other) for other in candidates):
            raise unknown_name(file, at, name, listed)
    stage_of: dict[str, str] = {}
    for stage, names in file.stages.items():
        for place, name in enumerate(names):
            if "*" not in name and stage_of.setdefault(name, stage) != stage:
                raise file.error(("stages", stage, place), f"{name!r} is already in stage {stage_of[name]!r}")


def _references(file: PlantFile) -> Iterator[tuple[Location, str]]:
    lists: dict[Location, list[str]] = {(key,): getattr(file, key) for key in ("targets", "controls", "broadcast")}
    for n, edge in enumerate(file.edges):
        ends = {
            "from": edge.source,
            "to": edge.target,
            "chain": edge.chain,
            "speed": [edge.speed] if edge.speed else [],
        }
        lists |= {("edges", n, key): names for key, names in ends.items()}
    for name, sensor in file.sensors.items():
        lists["sensors", name] = [name]
        if sensor.derived:
            lists["sensors", name, "derived", sensor.derived.operation] = sensor.derived.inputs
    for n, stoppage in enumerate(file.stopped):
        lists["stopped", n, "when"] = [stoppage.when]
    for n, balance in enumerate(file.balances):
        lists |= {("balances", n, "in"): balance.inflow, ("balances", n, "out"): balance.outflow}
    for at, names in lists.items():
        yield from (((*at, place), name) for place, name in enumerate(names))
