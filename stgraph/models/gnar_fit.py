"""Fitting a graph autoregression: least squares on the next row, with its choices made on whole roll-outs."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import torch
from jaxtyping import Float, Int
from torch import Tensor

from stgraph.data.batch import GraphBatch
from stgraph.data.windows import Examples
from stgraph.linear.gram import block_slices
from stgraph.linear.pooled_ridge import pooled_ridge
from stgraph.linear.robust import huber_weights
from stgraph.models.graph_filter import FILTER, TAPS, GraphFilter


@dataclass(frozen=True)
class RegressionSettings:
    blocks: int = 3  # of cross-validation
    rows: int = 4000
    roll_outs: int = 240  # on which a choice is judged
    edges: int = 400  # with more, fewer rows and roll-outs do, since more sensors share them
    fewest: float = 0.15  # of both
    # Penalties count rows: a weight is half believed after so many.
    kind_penalty: float = 10
    link_penalty: float = 30  # at most, for a relation that only one sensor has


SETTINGS = RegressionSettings()
EXCLUDED = 1e7  # a penalty that leaves no weight

PerNode = Float[Tensor, " node"]
Weights = Float[Tensor, "node relation tap"]


class Continuation(NamedTuple):
    windows: GraphBatch
    change: Float[Tensor, "batch step node"]  # that came after them; NaN where there was no reading


class GraphRegression:
    """The rows of one fit. Every sensor's readings teach its kind, whether it is a target or not."""

    def __init__(
        self,
        layer: GraphFilter,
        kind: Int[Tensor, " node"],
        shared: Int[Tensor, " node"],
        rows: Examples,
        lookback: int,
    ) -> None:
        self.layer, self.lookback, self.nodes = layer, lookback, layer.targets.unique()
        self.kind = kind[self.nodes]
        self.relation = torch.arange(layer.relations, device=kind.device).repeat_interleave(TAPS)
        self.shared = self.relation < shared[self.nodes, None]
        # Windows that end with a row that may be learned from, and are then cut short to show what came next.
        ends = replace(rows, origins=torch.cat([rows.origins, rows.origins + rows.windows.steps.max()]).unique())
        share = max(SETTINGS.fewest, min(1, SETTINGS.edges / len(layer.targets))) / SETTINGS.blocks
        blocks = [ends[part] for part in block_slices(len(ends), SETTINGS.blocks)]
        self.blocks = [block.thinned(round(share * SETTINGS.rows)) for block in blocks]
        self.judged = [block.thinned(round(share * SETTINGS.roll_outs)) for block in blocks]

    def usual_moves(self) -> PerNode:
        """A control, which mostly rests, keeps its deviation as its unit."""
        moves = [each.change[:, -1] for block in self.blocks for each in self._outcomes(block, 1, FILTER.span)]
        size = torch.cat(moves).abs().nanmean(dim=0)
        return size.where((size > 1e-4) & ~self.layer.planned, 1.0)

    def surprise(self) -> float:
        """The negative log-likelihood of the sensors' moves, if they are Laplacian in the layer's present units."""
        parts = (each for block in self.judged for each in self._outcomes(block, self.lookback, FILTER.span))
        pairs = [torch.stack([self.layer.signals(windows).unit[:, 0], change[:, -1]]) for windows, change in parts]
        unit, move = torch.cat(pairs, dim=1)[..., self.nodes]
        return float((unit.log().mean(dim=0) + (move.abs() / unit).nanmean(dim=0).clamp(min=1e-3).log()).nanmean())

    def grams(self, threshold: float) -> Float[Tensor, "block member column column"]:
        """In the layer's present units. A row counts for less as its move exceeds `threshold`."""
        width = len(self.relation) + 1
        grams = self.layer.usual.new_zeros(len(self.blocks), len(self.nodes), width, width)
        for gram, block in zip(grams, self.blocks, strict=True):
            for windows, change in self._outcomes(block, self.lookback, 1):
                signals = self.layer.signals(windows)
                output = (change / signals.unit).mT[:, self.nodes]
                table = torch.cat([self.layer.regressors(signals)[:, self.nodes], output.nan_to_num()], dim=-1)
                table = table.mul_(huber_weights(output.abs(), threshold).nan_to_num().sqrt()).transpose(0, 1)
                gram.baddbmm_(table.mT, table)
        return grams

    def solve(self, gram: Tensor, own_penalty: PerNode, edges: bool = True, links: bool = True) -> Weights:
        """Without `edges` the relations that a kind shares are left out, and without `links` all others."""
        own = own_penalty[self.nodes, None]
        penalty = own.where(self.shared, own.clamp(max=SETTINGS.link_penalty))
        kept = (self.relation == 0) | self.shared & edges | ~self.shared & links
        found = pooled_ridge(gram, self.kind, self.shared & kept, penalty.where(kept, EXCLUDED), SETTINGS.kind_penalty)
        weights = found.new_zeros(self.layer.nodes, found.shape[1]).index_copy_(0, self.nodes, found)
        return weights.view(self.layer.nodes, -1, TAPS)

    def held_out_errors(self, grams: Tensor, own_penalty: PerNode, edges: bool = True) -> PerNode:
        """The MAE over the horizon as a share of the last value's, on blocks that the weights did not see."""
        layer, total = self.layer, grams.sum(dim=0)
        errors, changes = torch.zeros_like(own_penalty), torch.zeros_like(own_penalty)
        for gram, block in zip(grams, self.judged, strict=True):
            weights = self.solve(total - gram, own_penalty, edges)[None]
            for windows, change in self._outcomes(block, self.lookback, layer.horizon):
                errors += (layer(layer.signals(windows), weights) - change).abs().nansum(dim=(0, 1))
                changes += change.abs().nansum(dim=(0, 1))
        return (errors / changes).where(changes > 0, 1.0)

    def _outcomes(self, ends: Examples, lookback: int, steps: int) -> Iterator[Continuation]:
        for batch in ends.batches(lookback + steps):
            past, future = batch.past.tensor_split([lookback], dim=1)
            ahead = torch.arange(self.layer.horizon, device=past.device).clamp(max=steps - 1)
            plan = future[:, ahead][..., self.layer.transport.controls]
            known = batch.mask[:, lookback:] & batch.mask[:, lookback - 1, None]
            windows = replace(batch, past=past, mask=batch.mask[:, :lookback], controls=plan)
            yield Continuation(windows, (future - past[:, -1:]).where(known, torch.nan))
