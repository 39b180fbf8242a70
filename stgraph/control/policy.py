"""The published linear policy for coal injection, trained by gradient through a frozen forecaster."""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.arrays import Table
from stgraph.control.advice import Refusal
from stgraph.control.gains import GainMatrix
from stgraph.control.goals import Goal
from stgraph.control.manipulated import ManipulatedVariable
from stgraph.data.batch import GraphBatch
from stgraph.data.recording import Recording
from stgraph.data.windows import Windows
from stgraph.forecasting.forecaster import Forecaster
from stgraph.identification.step_response_model import FEATURE_LIMIT, moves_of, superpose


@dataclass(frozen=True)
class PolicySettings:
    min_windows: int = 100  # fewer cannot show the plant's range
    max_windows: int = 4000  # each costs a forecast
    least_shown: float = 0.1  # the share of a gain that must show within the horizon
    steps: int = 1500  # of Adam, under a cosine schedule
    batch: int = 128
    learning_rate: float = 0.004  # divided by the root of the number of features, so that a step's effect is the same


SETTINGS = PolicySettings()


class LinearPolicy(nn.Module):
    """A linear feedback law: the MVs' settings over the first half of the horizon, from the window and the forecast.

    It is trained on the L1 distance from the goals in the second half, plus a penalty outside the MVs' limits. This
    assumes that the process model's linear response holds over the moves that the policy makes.
    """

    def __init__(
        self, forecaster: Forecaster, goals: list[Goal], mvs: list[ManipulatedVariable], gains: GainMatrix
    ) -> None:
        super().__init__()
        self.forecaster, self.goals, self.mvs = forecaster, goals, mvs
        graph, plant = forecaster.graph, forecaster.plant
        self.steps = max(graph.horizon // 2, 1)
        self.targets = [plant.targets.index(goal.sensor) for goal in goals]
        self.sensors = plant.indices([mv.name for mv in mvs])
        for control, goal in np.argwhere(
            gains.curves[graph.horizon - 1] * gains.gain < SETTINGS.least_shown * gains.gain**2
        ):
            raise Refusal(
                f"the policy looks one horizon ahead, and {mvs[control].name} takes longer to act on "
                f"{goals[goal].sensor}; use --method optimiser"
            )
        spread = graph.scaler.spread
        curves = gains.curves[: graph.horizon] * spread[self.sensors, None] / spread[graph.targets][self.targets]
        self.curves = torch.tensor(curves, dtype=torch.float32, device=forecaster.device)
        features = 1 + graph.window * graph.nodes + self.steps * len(graph.targets)
        self.weights = nn.Parameter(torch.zeros(features, self.steps, len(mvs), device=forecaster.device))

    def read(self, batch: GraphBatch) -> tuple[Float[Tensor, "batch feature"], Float[Tensor, "batch horizon target"]]:
        """The features, and the forecast that they hold, of a batch whose controls are held."""
        graph = self.forecaster.graph
        with torch.no_grad():
            change = self.forecaster.in_plant_units(self.forecaster(batch, planned=True))
        change = change / graph.scaler.spread[graph.targets].clip(1e-12)
        held = batch.past[:, -1:, graph.targets] + batch.past.new_tensor(change)
        parts = (
            torch.ones_like(held[:, 0, :1]),
            batch.past[:, -graph.window :].flatten(1),
            held[:, : self.steps].flatten(1),
        )
        return torch.cat(parts, dim=1).clamp(-FEATURE_LIMIT, FEATURE_LIMIT), held

    def forward(self, features: Float[Tensor, "batch feature"]) -> Float[Tensor, "batch step mv"]:
        """Offsets from the present settings, in standard units."""
        return torch.tensordot(features, self.weights, dims=1)

    def fit(self, history: Recording) -> None:
        graph, least = self.forecaster.graph, SETTINGS.min_windows
        examples = self.forecaster.windows(history).examples().thinned(SETTINGS.max_windows)
        if len(examples) < least:
            raise Refusal(f"the policy learns from the data given, which has {len(examples)} windows; it needs {least}")
        read = [self.read(batch) for batch in examples.batches(self.forecaster.lookback, hold_controls=True)]
        features, held = (torch.cat(parts) for parts in zip(*read, strict=True))
        present = examples.windows.values[examples.origins][:, None, self.sensors]

        bands = np.array([(goal.low, goal.high) for goal in self.goals]).T
        bands = np.where(np.isfinite(bands).all(axis=0), bands.sum(axis=0) / 2, bands)
        goal = held.new_tensor(graph.scaler.standardise(bands, [graph.targets[n] for n in self.targets]))
        limits = np.array([np.clip(mv.normal, *mv.allowed) for mv in self.mvs]).T
        limit = held.new_tensor(graph.scaler.standardise(limits, self.sensors))
        scored = slice(graph.horizon // 2, graph.horizon)

        rate = SETTINGS.learning_rate / len(self.weights) ** 0.5
        optimiser, draws = torch.optim.Adam([self.weights], rate), torch.Generator().manual_seed(0)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, SETTINGS.steps)
        for rows in torch.randint(len(features), (SETTINGS.steps, SETTINGS.batch), generator=draws):
            offsets = self(features[rows])
            trajectory = held[rows, scored][..., self.targets] + superpose(moves_of(offsets), self.curves)[:, scored]
            settings = present[rows] + offsets
            loss = (trajectory - trajectory.clamp(*goal)).abs().mean() + (
                settings - settings.clamp(*limit)
            ).abs().mean()
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()

    @torch.no_grad()
    def path(self, windows: Windows, steady: Table, steps: int) -> Table:
        """Offsets (step, mv) from the last row in plant units: its own, and then a ramp that ends at `steady`."""
        origin = torch.tensor([len(windows.recording) - 1], device=windows.device)
        features, _ = self.read(windows.batch(origin, self.forecaster.lookback))
        own = self(features)[0, : steps - 1].cpu().numpy() * self.forecaster.graph.scaler.spread[self.sensors]
        return np.vstack([own, np.linspace(own[-1] if len(own) else steady, steady, steps - len(own) + 1)[1:]])
