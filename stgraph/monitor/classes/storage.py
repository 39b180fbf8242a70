"""The saved classifier."""

from pathlib import Path

from stgraph.errors import StgraphError
from stgraph.monitor.classes.classifier import Classifier


def load(folder: Path) -> Classifier:
    raise StgraphError(f"{folder} is not a saved classifier")
