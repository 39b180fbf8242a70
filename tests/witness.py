"""A model that keeps a diary of its training steps, and can have a process killed at one of them."""

import os
import signal
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from stgraph.models.model import Model
from stgraph.training import trainer
from tests.plants import TANK, tank_history

WITNESS = "tests.witness:Witness"
ROOT = Path(__file__).parents[1]


class Witness(Model):
    @dataclass(frozen=True)
    class Settings:
        folder: str = ""
        units: int = 8
        dropout: float = 0.0
        pull: float = 0.0  # the weight of a penalty that draws `idle` to one

    def __init__(self, settings, graph):
        super().__init__(settings, graph)
        inputs = graph.window * graph.nodes + graph.horizon * len(graph.controls)
        self.layers = nn.Sequential(
            nn.Linear(inputs, settings.units),
            nn.Tanh(),
            nn.Dropout(settings.dropout),
            nn.Linear(settings.units, graph.horizon * len(graph.targets)),
        )
        self.idle = nn.Parameter(torch.zeros(()))
        self.seed, self.steps = torch.initial_seed(), 0

    def forward(self, batch):
        change = self.layers(torch.cat([batch.past.flatten(1), batch.controls.flatten(1)], dim=1))
        return self.last(batch) + change.unflatten(1, (self.graph.horizon, -1))

    def training_forecast(self, batch):
        self.steps += 1
        if self.settings.folder:
            self._record(Path(self.settings.folder))
        return self(batch), self.settings.pull * (self.idle - 1) ** 2

    def _record(self, folder):
        trainer.CHECKPOINT_SECONDS = 0 if any(folder.glob("kill-*")) else trainer.CHECKPOINT_SECONDS
        for victim, process in (("self", os.getpid()), ("parent", os.getppid())):
            if (trap := folder / f"kill-{victim}-{self.seed}-{self.steps}").exists():
                trap.unlink()
                os.kill(process, signal.SIGKILL)
                signal.pause()
        with (folder / "diary").open("a") as diary:
            diary.write(f"{self.seed}\n")


def steps_taken(folder):
    """By seed, over all processes and attempts."""
    return Counter(map(int, (folder / "diary").read_text().split()))


def tank_files(folder, rows=300):
    """The arguments that name the tank and its history in a command."""
    (folder / "plant.yaml").write_text(TANK)
    tank_history(rows).to_csv(folder / "data.csv", index=False)
    return [str(folder / "plant.yaml"), "--data", str(folder / "data.csv")]


def weights(trained):
    return torch.cat([tensor.flatten() for tensor in trained.forecaster.members[0].model.state_dict().values()])
