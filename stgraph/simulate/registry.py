"""The simulator behind a built-in data set."""

from collections.abc import Mapping
from pkgutil import resolve_name
from typing import Any

from stgraph import catalog
from stgraph.errors import StgraphError
from stgraph.settings import build, merge
from stgraph.simulate.base import Simulator


def simulated() -> list[str]:
    return [name for name in catalog.files("datasets") if "physics" in catalog.entry("datasets", name)]


def simulator_class(dataset: str) -> type[Simulator]:
    entry = catalog.entry("datasets", dataset)
    if "physics" not in entry:
        raise StgraphError(f"{dataset} has no simulator; choose from {', '.join(simulated())}")
    return resolve_name(entry["physics"])


def create(dataset: str, changes: Mapping[str, Any] | None = None) -> Simulator:
    """A data set's simulator, ready for its first row. `changes` are laid over the data set's settings."""
    kind = simulator_class(dataset)
    values = merge(catalog.entry("datasets", dataset).get("simulator", {}), changes or {})
    return kind(build(kind.SETTINGS, values, "simulator"))
