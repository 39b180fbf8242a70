"""The command that trains the anomaly classifier."""

from pathlib import Path
from typing import Annotated

from typer import Option

import stgraph
from stgraph.cli import options


def classify(
    plant: options.PlantArgument,
    out: options.OutFolder,
    overrides: options.OverrideWords = None,
    data: options.OptionalData = None,
    labels: Annotated[
        Path | None, Option(help="A table of start,end,label, or of run,label; pass and fail are enough.")
    ] = None,
    seed: options.Seed = 0,
    overwrite: options.Overwrite = False,
) -> None:
    """Train a classifier that names anomalies, and test it on held-out runs."""
    print(stgraph.classify(plant, data, labels, seed=seed, overrides=overrides or (), out=out, overwrite=overwrite))
    print(f"Saved {out}; the report is {out / 'report.html'}")
