"""Permutation importance (Breiman, 2001): what happens to a forecast if a sensor's readings are from another time.

It asks nothing of a model but its forecasts, so it serves networks, trees, blends and users' own models alike.
A sensor that moves with another is swapped given that one's level (conditional importance: Strobl et al., 2008).
Otherwise the pair would stand where no plant has been, and two weights that cancel would look like two strong links.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from jaxtyping import Bool, Float, Int
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from stgraph.allocator import reusing_memory
from stgraph.arrays import Table
from stgraph.data.batch import GraphBatch
from stgraph.data.recording import Recording
from stgraph.data.windows import Examples, batch_size
from stgraph.errors import StgraphError
from stgraph.forecasting.forecaster import Forecaster
from stgraph.progress import progress


@dataclass(frozen=True)
class PermutationSettings:
    windows: int = 192  # that are forecast; a loss is then known to about a fourteenth of the influence
    least_unseen: int = 48  # with fewer windows after the training rows, the error is too noisy, and all rows are used
    donors: int = 256  # windows that lend their readings
    scale_windows: int = 2000  # that tell each target's usual change
    collinear: float = 0.9  # of the variance of a sensor's level that another explains: a variance inflation of 10
    large: int = 100  # sensors; on fewer, no model is so slow that counting its operations would pay
    batch_operations: float = 4e9  # a network with dense graphs runs half as fast again in batches this small
    rounding: float = 1e-5  # in deviations; sums in single precision differ by less from one batch to another


PERMUTATION = PermutationSettings()


class Importance(NamedTuple):
    """Each (source, target)."""

    influence: Table  # how far the forecast moves, as a share of the target's usual change
    loss: Table  # the growth of the target's MAE; NaN where nothing was measured
    loss_error: Table  # its standard error


class Draw(NamedTuple):
    """Windows to forecast again, each with some sources taken from other windows."""

    windows: Int[Tensor, " trial"]
    trials: Int[Tensor, "source repeat"]  # those in which each of `sources` is swapped
    sources: Int[Tensor, " source"]
    donors: Int[Tensor, "source repeat"]
    weights: Float[Tensor, "source repeat"]  # they undo the preference for donors in which the source moves


class Permutations:
    """Windows of one recording with their intact forecasts: on rows after training, if there are enough.

    Sources that are swapped as one group cost one forecast between them, and each is credited with the whole effect.
    """

    @torch.no_grad()
    def __init__(self, forecaster: Forecaster, recording: Recording) -> None:
        windows, self.forecaster = forecaster.windows(recording), forecaster
        every = windows.examples()
        if len(every) < 2:
            horizon = recording.plant.horizon
            raise StgraphError(f"too few rows: a graph needs a known target and {horizon + 1} more rows after it")
        unseen = windows.examples(forecaster.seen(recording).stop)
        examples = (unseen if len(unseen) >= PERMUTATION.least_unseen else every).thinned(PERMUTATION.windows)
        self.batch = examples.batch(forecaster.lookback)
        self.donors = every.thinned(PERMUTATION.donors).batch(forecaster.lookback)
        self.operations = _operations(forecaster, self.batch[:1])
        most = batch_size(forecaster.lookback, forecaster.graph.nodes)
        self.batch_size = size = int(np.clip(PERMUTATION.batch_operations / self.operations, 1, most))
        with reusing_memory():
            self.intact = torch.cat([forecaster(self.batch[at : at + size]) for at in range(0, len(examples), size)])
        self.implied, self.donors_implied = _implied_levels(self.batch, self.donors, forecaster.graph.window)
        self.implied[:, forecaster.graph.categories] = self.donors_implied[:, forecaster.graph.categories] = 0
        self.errors = self.intact - examples.changes
        self.step_weights = _step_weights(every.thinned(PERMUTATION.scale_windows))
        self.chances = _donor_chances(self.donors, forecaster.graph.controls)
        self.generator = torch.Generator().manual_seed(0)

    def importance(self, groups: list[list[int]], repeats: int) -> Importance:
        """Of the sources of all the groups in turn, from `repeats` windows each."""
        draw = self.draw(groups, repeats)
        shifts, errors = self.shifts(draw), self.errors[draw.windows]
        moved = (shifts.abs() * self.step_weights).sum(dim=1)
        usual_error = self.errors.abs().nansum(dim=1).mean(dim=0)
        grown = ((errors + shifts).abs() - errors.abs()).nansum(dim=1) / usual_error.where(usual_error > 0, torch.nan)
        influence, loss = self._by_source(moved, draw), self._by_source(grown, draw)
        return Importance(influence.mean(axis=1), loss.mean(axis=1), loss.std(axis=1, ddof=1) / repeats**0.5)

    def influence_by_rows(self, groups: list[list[int]], repeats: int, spans: Bool[Tensor, "span time"]) -> Table:
        """(source, target, span): how far the forecast's first step moves if only one span of rows is swapped.

        Time runs through the past and then the plan. All spans have the same draw, so that they can be compared.
        """
        draw, weights = self.draw(groups, repeats), self.step_weights[0] * (self.step_weights > 0).sum(dim=0)
        moved = (self.shifts(draw, span)[:, 0].abs() * weights for span in spans.to(weights.device))
        return np.stack([self._by_source(each, draw).mean(axis=1) for each in moved], axis=-1)

    def draw(self, groups: list[list[int]], repeats: int) -> Draw:
        """Systematic samples: windows spread evenly, and donors by their chances, paired at random."""

        def spread(count: int) -> Float[Tensor, "count repeat"]:
            order = torch.rand(count, repeats, generator=self.generator).argsort()
            return (order + torch.rand(count, 1, generator=self.generator)) / repeats

        sources = torch.tensor([source for group in groups for source in group])
        trials = torch.arange(len(groups) * repeats).view(-1, repeats)
        trials = trials.repeat_interleave(torch.tensor([len(group) for group in groups]), dim=0)
        windows = (spread(len(groups)) * len(self.batch)).long().clamp(max=len(self.batch) - 1).flatten()
        chances = self.chances[sources]
        donors = torch.searchsorted(chances.cumsum(dim=1), spread(len(sources))).clamp(max=len(self.donors) - 1)
        weights = 1 / (len(self.donors) * chances.gather(1, donors))
        return Draw(*(each.to(self.intact.device) for each in (windows, trials, sources, donors, weights)))

    @torch.no_grad()
    def shifts(self, draw: Draw, rows: Bool[Tensor, " time"] | None = None) -> Float[Tensor, "trial horizon target"]:
        """How far each forecast moves. One that is within rounding of the intact forecast has not moved."""
        swaps = torch.stack(torch.broadcast_tensors(draw.trials, draw.sources[:, None], draw.donors)).flatten(1)
        shifts = self.intact[draw.windows]
        with reusing_memory(), progress("Swapping sensors", len(shifts)) as update:
            for first in range(0, len(shifts), self.batch_size):
                part = slice(first, first + self.batch_size)
                trials, sources, donors = swaps[:, (swaps[0] >= part.start) & (swaps[0] < part.stop)]
                batch = self.batch[draw.windows[part]]
                offsets = self.implied[draw.windows[trials], sources] - self.donors_implied[donors, sources]
                self._swap(batch, trials - first, sources, donors, offsets[:, None], rows)
                shifts[part] = self.forecaster(batch) - shifts[part]
                update(first + len(batch))
        self.forecaster.in_plant_units(shifts)  # which refuses a forecast that is not finite
        return shifts.masked_fill_(shifts.abs() < PERMUTATION.rounding, 0)

    @staticmethod
    def _by_source(values: Float[Tensor, "trial target"], draw: Draw) -> Table:
        """(source, repeat, target), weighted."""
        return (values[draw.trials] * draw.weights[..., None]).cpu().double().numpy()

    def _swap(
        self, batch: GraphBatch, trials: Tensor, sources: Tensor, donors: Tensor, offsets: Tensor, rows: Tensor | None
    ) -> None:
        """In place: each source's readings plus `offsets`, their mask and age, and its future if that is given."""
        graph, lent = self.forecaster.graph, self.donors
        lookback = batch.past.shape[1]
        if rows is None:
            rows = batch.mask.new_ones(lookback + graph.horizon)
        past, mask = lent.past[donors, :, sources] + offsets, lent.mask[donors, :, sources]
        for ours, theirs in ((batch.past, past), (batch.mask, mask)):
            ours[trials, :, sources] = theirs.where(rows[:lookback], ours[trials, :, sources])
        if rows[lookback - 1]:
            batch.age[trials, sources] = lent.age[donors, sources]
        for nodes, ours, theirs in (
            (graph.controls, batch.controls, lent.controls),
            (graph.known, batch.known, lent.known),
        ):
            given, places = (sources[:, None] == sources.new_tensor(nodes)).nonzero().T
            cells, future = (trials[given], slice(None), places), theirs[donors[given], :, places]
            ours[cells] = (future + offsets[given]).where(rows[lookback:], ours[cells])


def _operations(forecaster: Forecaster, window: GraphBatch) -> int:
    """Those of the matrix products in one forecast. Unlike a time, the count repeats."""
    if forecaster.graph.nodes <= PERMUTATION.large:
        return 1
    # Without gradients, the counter fails on a layer that is given a view of a parameter.
    with torch.enable_grad(), FlopCounterMode(display=False) as counter:
        forecaster(window)
    return max(1, counter.get_total_flops())


def _implied_levels(batch: GraphBatch, donors: GraphBatch, window: int) -> list[Float[Tensor, "_window node"]]:
    """In both: each sensor's mean, as regressed on that of the sensor most like it. 0 unless the two are collinear."""
    levels = [each.past[:, -window:].mean(dim=1) for each in (batch, donors)]
    covariance = torch.atleast_2d(levels[1].T.cov())
    slopes = covariance / covariance.diag().clamp(min=1e-6)  # of the row's sensor on the column's
    explained, partners = (slopes * slopes.T).fill_diagonal_(0).max(dim=1)
    slope = slopes.gather(1, partners[:, None])[:, 0] * (explained > PERMUTATION.collinear)
    return [slope * each[:, partners] for each in levels]


def _step_weights(examples: Examples) -> Float[Tensor, "horizon target"]:
    """They average over a target's own steps, each in units of its usual change: the MAE of repeating the last value.

    A target that never changes is measured in its training deviations.
    """
    forecast, size = examples.windows.steps >= 0, examples.change_size
    return forecast / (size.where(size > 0, 1) * forecast.sum(dim=0))


def _donor_chances(donors: GraphBatch, controls: list[int]) -> Float[Tensor, "source donor"]:
    """Half even, and half by how much the source moves in the window.

    A few even draws would miss a setpoint that is seldom moved (defensive importance sampling: Hesterberg, 1995).
    """
    activity = donors.past.std(dim=1, correction=0)
    activity[:, controls] += (donors.controls - donors.past[:, -1:, controls]).abs().mean(dim=1)
    activity = activity.T.cpu() + 1e-6
    return (activity / activity.sum(dim=1, keepdim=True) + 1 / len(donors)) / 2
