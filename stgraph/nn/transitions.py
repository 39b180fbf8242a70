"""The physical prior as random walks."""

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.nn.kernels.product import multiply

BAND = 32  # nodes


class Transitions(nn.Module):
    """A step with the flow and a step against it. Rows act on columns, and each column sums to 1.

    Sensors are listed by stage, so a large prior is zero outside a few blocks. For each band of targets, `bands` has
    the runs of sources linked to it either way; it is empty where that would save less than half of the work.
    """

    def __init__(self, prior: Float[Tensor, "node node"]) -> None:
        super().__init__()
        both = torch.stack([prior, prior.T])
        self.steps = nn.Buffer(both / both.sum(dim=1, keepdim=True), persistent=False)
        linked = both.any(dim=0).numpy()
        targets = [slice(first, first + BAND) for first in range(0, len(prior), BAND)]
        bands = [(band, _runs(np.unique(linked[:, band].nonzero()[0]))) for band in targets]
        work = sum(linked[run, band].size for band, runs in bands for run in runs)
        self.bands = bands if 2 * work < linked.size else []

    def walk(self, rows: Tensor, step: Tensor, into: Tensor, add: bool) -> None:
        """`multiply`, where `step` is one of `steps` or its transpose."""
        if not self.bands:
            multiply(rows, step, into, add)
        for band, runs in self.bands:
            for run in runs:
                multiply(rows[:, run], step[run, band], into[:, band], add or run is not runs[0])


def _runs(places: np.ndarray) -> list[slice]:
    """Slices that cover the sorted places. A short gap costs less than another product."""
    return [slice(run[0], run[-1] + 1) for run in np.split(places, np.flatnonzero(np.diff(places) > BAND) + 1)]
