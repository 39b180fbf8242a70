"""Links and their lags, from training rows."""

from dataclasses import replace

from stgraph.data.recording import Recording
from stgraph.data.scaler import Scaler
from stgraph.plant.plant import Link


def estimate_links(training: Recording, scaler: Scaler) -> list[Link]:
    step = training.plant.step.total_seconds()
    return [replace(link, lag=step) if link.lag is None else link for link in training.plant.links]
