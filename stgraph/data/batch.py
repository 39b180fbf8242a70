"""What a model sees: the plant's graph when it is built, and a batch of windows when it forecasts."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from numpy.typing import NDArray
from torch import Tensor

from stgraph import markup
from stgraph.data.scaler import Scaler
from stgraph.plant.plant import Link, Plant
from stgraph.plant.prior import physical_prior

if TYPE_CHECKING:
    from torch_geometric.data import Batch

EDGE = np.dtype(
    [("source", np.int64), ("target", np.int64), ("lag", np.float32), ("weight", np.float32), ("declared", bool)]
)
ABSENT = torch.empty(0)  # a part of a batch that the plant does not have; it gets a last axis of no length


@dataclass(frozen=True, eq=False)
class PlantGraph:
    """A plant in the terms of a model: node indices, steps and standard units.

    Edge k is `links[k]`. Models that pass messages read `edge_index`; those that multiply by a matrix, `adjacency`.
    """

    plant: Plant
    links: list[Link]  # every lag is known; links found in the training rows have `declared` false
    scaler: Scaler

    def __repr__(self) -> str:
        found = sum(not link.declared for link in self.links)
        return f"<PlantGraph of {self.plant.name}: {self.nodes:,} nodes, {len(self.links):,} edges ({found:,} found)>"

    def _repr_html_(self) -> str:
        names = self.plant.sensors
        rows = (
            (names[edge["source"]], names[edge["target"]], float(edge["lag"]), float(edge["weight"]), edge["declared"])
            for edge in self._edges
        )
        edges = markup.table(["from", "to", "lag in steps", "weight", "declared"], rows, len(self.links))
        return markup.card(repr(self).strip("<>"), edges)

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
    def known(self) -> list[int]:
        return self.plant.indices(self.plant.known)

    @cached_property
    def categories(self) -> list[int]:
        return sorted(self.plant.indices(self.plant.categories))

    @cached_property
    def broadcast(self) -> list[int]:
        return self.plant.indices(self.plant.broadcast)

    @cached_property
    def prior(self) -> Float[Tensor, "source target"]:
        """The declared links alone."""
        return torch.from_numpy(physical_prior(self.plant, self.links))

    @property
    def adjacency(self) -> Float[Tensor, "source target"]:
        """The prior, and the links found in the training rows."""
        found, matrix = self._edges[~self._edges["declared"]], self.prior.numpy().copy()
        np.maximum.at(matrix, (found["source"], found["target"]), found["weight"])
        return torch.from_numpy(matrix)

    @property
    def edge_index(self) -> Int[Tensor, "2 edge"]:
        """From cause to effect, with no self-loops."""
        return torch.from_numpy(np.stack([self._edges["source"], self._edges["target"]]))

    @property
    def edge_lag_steps(self) -> Float[Tensor, " edge"]:
        """At the usual speed, and not rounded."""
        return torch.from_numpy(self._edges["lag"].copy())

    @property
    def edge_weight(self) -> Float[Tensor, " edge"]:
        """As declared. A found link has the size of its partial correlation, which is less than 1."""
        return torch.from_numpy(self._edges["weight"].copy())

    @property
    def edge_declared(self) -> Bool[Tensor, " edge"]:
        return torch.from_numpy(self._edges["declared"].copy())

    @property
    def edge_attr(self) -> Float[Tensor, "edge 2"]:
        """Features of about unit size: the lag as a share of the window, and the weight."""
        return torch.stack([self.edge_lag_steps / self.window, self.edge_weight], dim=1)

    @cached_property
    def _edges(self) -> NDArray[np.void]:
        """Each reader gets a tensor of its own from this, so that none can change another model's graph."""
        step, position = self.plant.step.total_seconds(), self.plant.position

        def row(link: Link) -> tuple:
            lag = 1.0 if link.lag is None else link.lag / step
            weight = link.weight * (1.0 if link.declared else link.strength**0.5)
            return position[link.source], position[link.target], lag, weight, link.declared

        return np.array(list(map(row, self.links)), EDGE)

    def to_pyg(self, batch: "GraphBatch") -> "Batch":
        """The windows as one PyG batch, each on its own copy of the graph: node n of window b is row `b * nodes + n`.

        It equals `Batch.from_data_list`, but takes no step for each window.
        """
        from torch_geometric.data import Batch  # slow to import

        size, device, edges = batch.past.shape[0], batch.past.device, len(self.links)
        count = torch.arange(size + 1, device=device)
        controls = batch.past.new_zeros(size, self.horizon, self.nodes)
        controls[..., self.controls], controls[..., self.known] = batch.controls, batch.known
        series = {"x": batch.past, "mask": batch.mask, "controls": controls}
        by_node = {key: value.mT.flatten(0, 1) for key, value in series.items()} | {"age": batch.age.flatten()}
        by_edge = {
            key: getattr(self, key).to(batch.past)[None].repeat_interleave(size, dim=0).flatten(0, 1)
            for key in ("edge_attr", "edge_weight", "edge_lag_steps")
        }
        first = count[:-1] * self.nodes
        edge_index = (self.edge_index.to(device)[:, None] + first[:, None]).flatten(1)
        window = count[:-1, None].expand(-1, self.nodes).flatten()
        data = Batch(**by_node, **by_edge, edge_index=edge_index, batch=window, ptr=count * self.nodes)
        # What PyG needs to take a batch apart again.
        data._slice_dict = dict.fromkeys(by_node, data.ptr) | dict.fromkeys([*by_edge, "edge_index"], count * edges)
        data._inc_dict = dict.fromkeys([*by_node, *by_edge], 0 * first) | {"edge_index": first}
        return data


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
    known: Tensor = ABSENT  # (batch, horizon, known): the future of `graph.known`, whatever the controls do
    past_calendar: Tensor = ABSENT  # (batch, lookback, profile): how the targets usually lie at that time of week
    future_calendar: Tensor = ABSENT  # (batch, horizon, profile)

    def __post_init__(self) -> None:
        for name, like in (("known", self.controls), ("past_calendar", self.past), ("future_calendar", self.controls)):
            if getattr(self, name).ndim < 3:
                object.__setattr__(self, name, like[..., :0])

    def __len__(self) -> int:
        return len(self.past)

    def __getitem__(self, samples: slice | Int[Tensor, " sample"]) -> Self:
        return type(self)(*(getattr(self, each.name)[samples] for each in fields(self)))

    def to(self, device: torch.device | str) -> Self:
        return type(self)(*(getattr(self, each.name).to(device) for each in fields(self)))

    def recent(self, rows: int) -> Self:
        """The same windows with a shorter past."""
        pasts = ("past", "mask", "past_clock", "past_calendar")
        return replace(self, **{name: getattr(self, name)[:, -rows:] for name in pasts})
