"""Models as users might write them: one that is sound, and others that each break a rule."""

import os

import torch
from torch import nn

from stgraph.models.model import Model


class Sound(Model):
    def __init__(self, settings, graph):
        super().__init__(settings, graph)
        self.linear = nn.Linear(graph.nodes + len(graph.controls), len(graph.targets))

    def forward(self, batch):
        now = batch.past[:, -1:].expand(-1, self.graph.horizon, -1)
        return self.last(batch) + self.linear(torch.cat([now, batch.controls], dim=-1))


class OneStep(Sound):
    def forward(self, batch):
        return super().forward(batch)[:, :1]


class BatchMean(Sound):
    def forward(self, batch):
        return super().forward(batch) + batch.past[0].mean()


class Peeks(Sound):
    def forward(self, batch):
        return super().forward(batch) + self.last(batch).roll(-1, 0)


class CarriesState(Sound):
    """As a recurrent model does that hands its state from each window to the next, across runs."""

    def forward(self, batch):
        return super().forward(batch) + 0.01 * self.last(batch).cumsum(0)


class DeafToOneControl(Sound):
    def forward(self, batch):
        batch.controls[..., 1] = 0
        return super().forward(batch)


class HidesControls(Sound):
    uses_controls = False


class SpareParameter(Sound):
    def __init__(self, settings, graph):
        super().__init__(settings, graph)
        self.spare = nn.Parameter(torch.ones(1))


class Unseeded(Sound):
    def __init__(self, settings, graph):
        super().__init__(settings, graph)
        nn.init.constant_(self.linear.bias, int.from_bytes(os.urandom(2)) / 2**16)


class Forgets(Sound):
    offset = 0.0

    def solve(self, training, validation):
        self.offset = 0.5

    def forward(self, batch):
        return super().forward(batch) + self.offset


class Crashes(Sound):
    def solve(self, training, validation):
        raise RuntimeError("out of <memory>\nand more lines")


class NotFinite(Model):
    def forward(self, batch):
        return self.last(batch).expand(-1, self.graph.horizon, -1) * torch.nan


class Interrupted(Sound):
    """Stops the whole program, as a kill does, while `armed`."""

    armed = False

    def solve(self, training, validation):
        if self.armed:
            raise KeyboardInterrupt
