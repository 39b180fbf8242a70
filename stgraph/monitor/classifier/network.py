"""The hybrid LSTM: a channel for each resolution of clusters, and an aggregator that names the class."""

import torch
from einops import rearrange
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.monitor.classifier.frames import Window

WHITENING_FLOOR = 0.05  # added to each eigenvalue, or the difference of two twin sensors would be blown up


def compressed(windows: Window) -> Window:
    """Large values go over into their square root, so that a severe episode does not drown a faint one."""
    return windows * (1 + windows.abs()).rsqrt()


class Whitening(nn.Module):
    """ZCA whitening by the covariance in normal operation, then compression."""

    matrix: Tensor

    def __init__(self, sensors: int) -> None:
        super().__init__()
        self.register_buffer("matrix", torch.eye(sensors))

    def fit(self, normal: Float[Tensor, "row sensor"]) -> None:
        normal = normal.clamp(-3, 3).double()
        variances, axes = torch.linalg.eigh(normal.T @ normal / len(normal))
        self.matrix.copy_(axes * (variances + WHITENING_FLOOR).rsqrt() @ axes.T)

    def forward(self, windows: Window) -> Window:
        return compressed(windows.to(self.matrix.device) @ self.matrix)


class RecurrentChannel(nn.Module):
    """At each step it reads the Haar approximation of two frames, and the size of their detail."""

    def __init__(self, sensors: int, units: int, outputs: int, layer: type[nn.LSTM | nn.RNN] = nn.LSTM) -> None:
        super().__init__()
        self.recurrent, self.out = layer(2 * sensors, units, batch_first=True), nn.Linear(units, outputs)

    def forward(self, windows: Window) -> Float[Tensor, "batch output"]:
        early, late = rearrange(windows, "b (t two) s -> two b t s", two=2)
        steps = torch.cat([early + late, (late - early).abs()], dim=-1) / 2
        return self.out(self.recurrent(steps)[0][:, -1])


class HybridLSTM(nn.Module):
    offset: Tensor

    def __init__(self, sensors: int, units: int, clusters: list[int], aggregator_units: int, classes: int) -> None:
        super().__init__()
        self.sizes = {"sensors": sensors, "units": units, "clusters": clusters}
        self.sizes |= {"aggregator_units": aggregator_units, "classes": classes}
        self.whitening = Whitening(sensors)
        self.channels = nn.ModuleList(RecurrentChannel(sensors, units, count) for count in clusters)
        self.aggregator = nn.Sequential(
            nn.Linear(sum(clusters), aggregator_units), nn.ReLU(), nn.Linear(aggregator_units, classes)
        )
        self.register_buffer("offset", torch.zeros(classes))

    def cluster_scores(self, windows: Window) -> Float[Tensor, "batch cluster"]:
        """Each channel's log probabilities for its clusters, side by side and brought near the range -1 to 1."""
        white = self.whitening(windows)
        probabilities = torch.cat([channel(white).softmax(dim=-1) for channel in self.channels], dim=-1)
        return (probabilities + 1e-4).log() / 4 + 1

    def forward(self, windows: Window) -> Float[Tensor, "batch class"]:
        return self.aggregator(self.cluster_scores(windows)) + self.offset
