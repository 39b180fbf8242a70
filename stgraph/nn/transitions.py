"""The physical prior as random walks."""

import torch
from jaxtyping import Float
from torch import Tensor, nn

BAND = 32  # nodes

Bands = list[tuple[slice, slice]]  # the sources that a run of targets can hear, and those targets


class Transitions(nn.Module):
    """A step with the flow and a step against it. Rows act on columns, and each column sums to 1.

    Sensors are listed by stage, so a large prior is zero far from its diagonal. `bands` cover all that is not, in both
    steps and their transposes; there are none where they would save less than half of the work.
    """

    def __init__(self, prior: Float[Tensor, "node node"]) -> None:
        super().__init__()
        both = torch.stack([prior, prior.T])
        self.steps = nn.Buffer(both / both.sum(dim=1, keepdim=True), persistent=False)
        linked, bands = both.any(dim=0), []
        for first in range(0, len(prior), BAND):
            targets = slice(first, first + BAND)
            sources = linked[:, targets].any(dim=1).nonzero()
            bands.append((slice(int(sources[0]), int(sources[-1]) + 1), targets))
        self.bands: Bands = bands if 2 * sum(prior[band].numel() for band in bands) < prior.numel() else []
