"""What a model sees: the plant's graph when it is built, and a batch of windows when it forecasts."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor

from stgraph.data.scaler import Scaler
from stgraph.plant.plant import Link, Plant
from stgraph.plant.prior import physical_prior


@dataclass(frozen=True, eq=False)
class PlantGraph:
    """A plant in the terms of a model: node indices, steps and standard units."""

    plant: Plant
    links: list[Link]  # every lag is known; links found in the training rows have `declared` false
    scaler: Scaler

    @property
    def nodes(self) -> int:
        return len(self.plant.sensors)

    @property
    def window(self) -> int:
        return self.plant.window

    @property
    def horizon(self) -> int:
        return self.plant.horizon

    @cached_property
    def targets(self) -> list[int]:
        return self.plant.indices(self.plant.targets)

    @cached_property
    def controls(self) -> list[int]:
        return self.plant.indices(self.plant.controls)

    @cached_property
    def broadcast(self) -> list[int]:
        return self.plant.indices(self.plant.broadcast)

    @cached_property
    def prior(self) -> Float[Tensor, "source target"]:
        return torch.from_numpy(physical_prior(self.plant, self.links))


@dataclass(frozen=True)
class GraphBatch:
    """Windows that end at their origins, in standard units. The targets' future is not here.

    Where `mask` is false, `past` repeats the reading before it; before a run's first reading it holds that reading,
    or 0 if the origin has none yet. So a model may ignore the mask, and never sees what lay under it.
    """

    past: Float[Tensor, "batch lookback node"]
    mask: Bool[Tensor, "batch lookback node"]
    age: Float[Tensor, "batch node"]  # steps since the newest reading was sampled
    controls: Float[Tensor, "batch horizon control"]
    past_clock: Float[Tensor, "batch lookback"]  # time of day in [0, 1); 0 if the record is too short to learn it
    future_clock: Float[Tensor, "batch horizon"]

    def __len__(self) -> int:
        return len(self.past)

    def __getitem__(self, samples: slice | Int[Tensor, " sample"]) -> Self:
        return type(self)(*(getattr(self, field.name)[samples] for field in fields(self)))

    def to(self, device: torch.device | str) -> Self:
        return type(self)(*(getattr(self, field.name).to(device) for field in fields(self)))

    def recent(self, rows: int) -> Self:
        """The same windows with a shorter past."""
        return replace(
            self, past=self.past[:, -rows:], mask=self.mask[:, -rows:], past_clock=self.past_clock[:, -rows:]
        )
