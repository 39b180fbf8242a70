"""Targets that scale with a control, as a day's output does with the hours on stream. The ratio estimator is

    y(t + h) = u(t + h) · Σ w y u / Σ w u²

with sums over the recent rows. So the ratio follows a decline over orders of magnitude, and outlasts a stop.
"""

from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.data.windows import Examples

Changes = Float[Tensor, "batch horizon target"]


@dataclass(frozen=True)
class RatioSettings:
    rows: int = 64
    decay: float = 3  # a row's weight falls with this power of its age
    origins: int = 1500
    least_spread: float = 0.1  # of a sensor's mean; over a narrower range, to multiply is to add
    least_gain: float = 0.1  # of the error that is left by a constant gain
    least_level: float = 0.1  # of the mean, to which a member's corrections shrink with the target


SETTINGS = RatioSettings()


class Ratios(nn.Module):
    """For pairs of nodes, a target and a control; by default, those that `find_ratios` gave the graph."""

    def __init__(self, graph: PlantGraph, pairs: list[tuple[int, int]] | None = None) -> None:
        super().__init__()
        pairs, scaler = graph.scaler.encoding.ratios if pairs is None else pairs, graph.scaler
        nodes = np.array(pairs, np.int64).reshape(-1, 2).T
        tensors = {
            "nodes": torch.tensor(nodes),
            "means": torch.tensor(scaler.centre[nodes] / scaler.spread[nodes]).float(),
            "places": torch.tensor([(graph.controls + graph.known).index(each) for _, each in pairs]).long(),
            "targets": torch.tensor(nodes[0, :, None] == graph.targets).float(),
            "weights": torch.arange(SETTINGS.rows, 0, -1.0) ** -SETTINGS.decay,
        }
        self.nodes, self.means, self.places, self.targets, self.weights = (
            nn.Buffer(each, persistent=False) for each in tensors.values()
        )

    def series(self, batch: GraphBatch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """From their true zeros, each pair's target, control and plan; and the rows' weights."""
        y, u = (
            batch.past[:, -SETTINGS.rows :, nodes] + mean for nodes, mean in zip(self.nodes, self.means, strict=True)
        )
        plan = torch.cat([batch.controls, batch.known.to(y)], dim=-1)[..., self.places] + self.means[1]
        return y, u, plan, self.weights[None, -y.shape[1] :].to(y)

    def forward(
        self, batch: GraphBatch
    ) -> tuple[Float[Tensor, "batch #horizon target"], Float[Tensor, "batch 1 target"]]:
        """Each target's change, and how many times its usual level it runs at; 0 and 1 if it has no ratio."""
        if not len(self.places):
            nothing = batch.past.new_zeros(len(batch), 1, self.targets.shape[1])
            return nothing, nothing + 1
        y, u, plan, weights = self.series(batch)
        ratio = weights @ (y * u) / (weights @ u.square() + 1e-7)
        level = (ratio * self.means[1] / self.means[0]).clamp(min=SETTINGS.least_level)
        targets = self.targets.to(y)
        change, level, others = (plan * ratio - y[:, -1:]) @ targets, level @ targets, 1 - targets.sum(dim=0)
        return change, level + others

    def or_else(self, by_ratio: Tensor, otherwise: Changes) -> Changes:
        return by_ratio + (1 - self.targets.sum(dim=0)) * otherwise if len(self.places) else otherwise


def find_ratios(examples: Examples) -> list[tuple[int, int]]:
    """Each target with the control whose moves it follows most, if a ratio to that does better than a constant gain."""
    windows, examples = examples.windows, examples.thinned(SETTINGS.origins)
    plant, scaler = windows.recording.plant, windows.scaler
    varied = (scaler.centre > scaler.spread / 2) & (scaler.spread > SETTINGS.least_spread * scaler.centre)
    varied[[column for column, codes in scaler.encoding.codes.items() if {*codes} != {0, 1}]] = False
    targets, controls = (
        [n for n in nodes if varied[n]] for nodes in (windows.targets, windows.controls + windows.known)
    )
    if not (targets and controls):
        return []
    moves = windows.values[examples.origins] - windows.values[(examples.origins - 1).clamp(min=0)]
    likeness = moves[:, targets].T @ (moves[:, controls] / (moves[:, controls].norm(dim=0) + 1e-9))
    pairs = [(target, controls[best]) for target, best in zip(targets, likeness.argmax(dim=1).tolist(), strict=True)]
    ratios = Ratios(PlantGraph(plant, [], scaler), pairs).to(windows.device)

    def forecasts(batch: GraphBatch) -> list[Tensor]:
        y, u, plan, weights = ratios.series(batch)
        scaled = ratios(batch)[0] @ ratios.targets.T
        return [scaled, weights @ y / weights.sum() - y[:, -1:], plan - weights @ u / weights.sum()]

    scaled, mean, moved = examples.collect(forecasts, SETTINGS.rows)
    actual = examples.changes[..., [windows.targets.index(target) for target in targets]]
    gain = ((actual - mean) * moved).nansum(dim=(0, 1)) / (moved * actual.isfinite()).square().sum(dim=(0, 1))
    errors = [(actual - each).abs().nanmean(dim=(0, 1)) for each in (scaled, mean + gain * moved, 0)]
    better = errors[0] < (1 - SETTINGS.least_gain) * torch.minimum(errors[1], errors[2])
    return [pair for pair, chosen in zip(pairs, better.tolist(), strict=True) if chosen]
