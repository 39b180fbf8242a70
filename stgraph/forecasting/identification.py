"""Finding the plant's response in history that an operator has steered.

Later moves answer later disturbances, so a regression on them mixes the plant with its operator. The part of the next
move that the past did not foretell answers nothing. What follows it in the targets is the plant's response to it and to
the moves that follow it in turn, and dividing those out leaves the plant alone.
"""

import warnings
from dataclasses import dataclass

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from stgraph.data.recording import Table
from stgraph.data.scaler import Columns, Scaler, Standard
from stgraph.data.windows import Examples, Windows
from stgraph.forecasting.declared import declared_lags
from stgraph.forecasting.response import Response, shifted
from stgraph.forecasting.step_shapes import likely_steps
from stgraph.nn.least_squares import LeastSquares
from stgraph.training.fitting import VALIDATION_WINDOWS
from stgraph.training.split import Split

MAX_ROWS, ROWS_A_CONTROL = 6000, 300
MIN_READINGS = 5  # of a target at one step ahead, below which the response there counts as unknown
FEW_GAPS = 0.03  # as a share of the rows
SPIKE = 2.0  # in usual spans from the middle; 7.5 deviations of a normal distribution
PENALTIES = (1e-3, 0.01, 0.03, 0.1, 0.3, 1.0, 10.0, 1000.0)
REACTION = 4.5  # the z-score that shows a control to follow a reading; chance reaches about 3.5 among this many


class Identification:
    """One plant's `Response`, which every model fitted to the same rows shares."""

    @torch.no_grad()
    def __init__(self, split: Split) -> None:
        self.split, self.response = split, Response(split.graph).to(split.windows.device)
        response, plant = self.response, split.graph.plant
        response.seen.copy_(_seen(split.windows))
        examples, regular = _examples(_without_spikes(split.windows))
        offsets, changes = _futures(examples, response.reach)
        features = self._features(examples, offsets[:, 0])
        early = min(len(examples) * 3 // 4, int((examples.origins <= split.training.origins[-1]).sum()))
        past = _Regression(features, max(early, 1))

        usual = offsets[:, : plant.horizon].where(regular[:, None, None], torch.nan)
        response.move_weights.copy_(past.fit(usual, past.penalties(usual)))
        penalties = past.penalties(changes)
        free = [n for n, name in enumerate(plant.controls) if response.seen[2, n] and name not in plant.derived]
        if free:
            loop = _Loop(past.surprise(offsets[..., free]))
            # The first pass takes out most of the moves' effect, which the second would otherwise count as noise.
            response.steps[:, free] = loop.steps(past.surprise(changes, penalties)).float()
            unmoved = changes - response.effect(offsets)
            penalties = past.penalties(unmoved)
            self._refine(free, loop, past.surprise(unmoved, penalties))
        unmoved = changes - response.effect(offsets)
        response.drift_weights.copy_(past.fit(unmoved, penalties))
        self._early_weights = past.fit(unmoved, penalties, early=True)[:, : plant.horizon]

    def _features(self, examples: Examples, moves: Float[Tensor, "row control"]) -> Float[Tensor, "row feature"]:
        """Also settles which controls react. The sensors that they react to are the first to be shown."""
        response, graph = self.response, self.split.graph
        bins = torch.cat([response.bins(batch.past) for batch in examples.batches(response.lookback)])
        own_past = _Regression(bins[:, graph.controls].flatten(1), len(bins))
        moves, readings = own_past.surprise(moves), own_past.surprise(bins[..., :3]).permute(1, 2, 0)
        reactions = ((readings @ moves).abs() / (readings.square() @ moves.square() + 1e-12).sqrt()).amax(dim=1)
        reactions[graph.controls] = 0
        response.reacts.copy_((reactions.amax(dim=0) > REACTION) & (response.seen[2] > 0))
        telling = reactions.amax(dim=1)
        telling[graph.targets] += REACTION
        telling[graph.controls] = torch.inf
        response.shown.copy_(telling.argsort(descending=True, stable=True)[: len(response.shown)])
        response.scale.fit(bins[:, response.shown].flatten(1))
        return torch.cat([response.features(batch)[:, :-1] for batch in examples.batches(response.lookback)])

    def _refine(self, free: list[int], loop: "_Loop", unexplained: Float[Tensor, "row reach target"]) -> None:
        response, graph = self.response, self.split.graph
        raw = response.steps[:, free] + loop.steps(unexplained)
        ahead = raw.new_tensor([steps > 0 for steps in graph.plant.horizons.values()])
        for place, control in enumerate(free):
            lags = declared_lags(graph, graph.plant.controls[control])
            # A declared lag is rough, and is often the time to half of the effect.
            earliest = torch.tensor([int(lags.get(target, 0) / 2) for target in graph.plant.targets])
            likely = likely_steps(raw[:, place].T.cpu(), loop.noise(unexplained, place).cpu(), earliest)
            response.steps[:, control], response.doubt[:, control] = (each.T.to(raw) * ahead for each in likely)

    @torch.no_grad()
    def join(self, held: Table) -> tuple[Response, Table]:
        """The response for members whose change with controls held is `held`, on the validation windows.

        Also gives the errors of the two together, with the recorded controls as the plan.
        """
        graph, validation = self.split.graph, self.split.validation.thinned(VALIDATION_WINDOWS)
        response = Response(graph).to(self.split.windows.device)
        response.load_state_dict(self.response.state_dict())
        features = torch.cat([response.features(batch) for batch in validation.batches(response.lookback)])
        effect = response.effect(_futures(validation, graph.horizon)[0])[:, : graph.horizon]
        errors = held - (validation.changes - effect).cpu().numpy()
        towards = torch.tensordot(features, self._early_weights, dims=1).cpu().numpy() - held
        towards = np.where(np.isnan(errors), 0, towards) * [steps > 0 for steps in graph.plant.horizons.values()]
        share = (-np.nansum(errors * towards, axis=(0, 1)) / (np.square(towards).sum(axis=(0, 1)) + 1e-12)).clip(0, 1)
        response.linear_share.copy_(torch.tensor(share))
        return response, errors + share * towards


class _Loop:
    """The controls' surprises at the first step, and how the controls went on after them."""

    def __init__(self, surprises: Float[Tensor, "row reach control"]) -> None:
        self.first = surprises[:, 0].double()
        gram = self.first.T @ self.first
        # Summing rows with these weights is least squares on the first surprises.
        self.weights = self.first @ torch.linalg.inv(gram + (1e-4 * gram.diagonal() + 1e-9).diag())
        course = torch.einsum("nc,nrd->rcd", self.weights, surprises.double())
        course[0] = torch.eye(len(gram))
        moves = shifted(course.diff(dim=0, prepend=torch.zeros_like(course[:1])), len(course))
        self.undo = torch.linalg.tensorinv(moves.permute(1, 2, 0, 3))

    def steps(self, unexplained: Float[Tensor, "row reach target"]) -> Float[Tensor, "reach control target"]:
        """The step responses that would explain it."""
        found = torch.einsum("nc,nrt->rct", self.weights, unexplained.nan_to_num().double())
        return torch.tensordot(self.undo, found / self._measured(unexplained))

    def noise(
        self, unexplained: Float[Tensor, "row reach target"], control: int
    ) -> Float[Tensor, "target reach reach"]:
        """The covariance of the errors in one control's `steps`."""
        terms = unexplained.nan_to_num() * self.weights[:, control, None, None].float()
        terms = terms.permute(2, 1, 0) / self._measured(unexplained, control).float().permute(2, 0, 1)
        undo = self.undo[:, control, :, control]
        noise = undo @ (terms @ terms.mT).double() @ undo.T
        unknown = unexplained.isfinite().sum(dim=0).T < MIN_READINGS
        return noise + (0.01 * noise.diagonal(dim1=1, dim2=2) + 1e-8 + 100 * unknown).diag_embed()

    def _measured(self, unexplained: Tensor, control: int | None = None) -> Float[Tensor, "reach control target"]:
        """The share of the evidence at which the target was measured."""
        evidence = (self.weights * self.first).float()[:, slice(None) if control is None else [control]]
        return torch.einsum("nc,nrt->rct", evidence, unexplained.isfinite().float()).clamp(min=0.01)


class _Regression:
    """Ridge regression of labels (row, ..., series). Penalties are judged by a fit to the first `early` rows."""

    def __init__(self, features: Float[Tensor, "row feature"], early: int) -> None:
        self.features, self.early = features, early
        self.problems = {rows: LeastSquares(features[:rows]) for rows in {early, len(features)}}

    def penalties(self, labels: Float[Tensor, "row step series"]) -> Float[Tensor, " series"]:
        some = labels[:, :: -(-labels.shape[1] // 4)]
        candidates, errors = labels.new_tensor(PENALTIES), []
        for penalty in candidates:
            forecast = self._forecast(self.features[self.early :], self.fit(some, penalty, early=True))
            errors.append((forecast - some[self.early :]).square().nansum(dim=(0, 1)))
        return candidates[torch.stack(errors).argmin(dim=0)]

    def fit(self, labels: Tensor, penalties: Tensor, early: bool = False) -> Tensor:
        """Weights, the constant's last."""
        rows = self.early if early else len(labels)
        flat, penalties = labels[:rows].flatten(1), penalties.expand(labels.shape[1:]).flatten()
        # Gaps make a solution many times slower, so a few of them count as no change.
        full = flat.isnan().sum(dim=0) < FEW_GAPS * rows
        weights = flat.new_empty(self.features.shape[1] + 1, len(full))
        for chosen, part in ((full, flat[:, full].nan_to_num()), (~full, flat[:, ~full])):
            weights[:-1, chosen], weights[-1, chosen] = self.problems[rows].solve(part, penalties[chosen])
        return weights.view(-1, *labels.shape[1:])

    def surprise(self, labels: Tensor, penalties: Tensor | None = None) -> Tensor:
        """By default the penalty is as slight as the rows allow, since any would leave some of the past in it."""
        if penalties is None:
            penalties = labels.new_tensor(1e-5 + 0.02 * (self.features.shape[1] / len(labels)) ** 2)
        return labels - self._forecast(self.features, self.fit(labels, penalties))

    @staticmethod
    def _forecast(features: Tensor, weights: Tensor) -> Tensor:
        return torch.tensordot(features, weights[:-1], dims=1) + weights[-1]


@dataclass(frozen=True, kw_only=True)
class _SpikeScaler(Scaler):
    middle: Table
    reach: Table

    def standardise(self, values: Table, columns: Columns = slice(None)) -> Standard:
        standard = super().standardise(values, columns)
        standard[abs(values - self.middle[columns]) > self.reach[columns]] = np.nan
        return standard


def _without_spikes(windows: Windows) -> Windows:
    """Masks readings far outside their sensor's usual span. A few dropouts would drown out every small surprise."""
    values = windows.recording.values
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # empty sensors
        low, high = np.nanquantile(values[:: len(values) // MAX_ROWS + 1], [0.03, 0.97], axis=0)
    middle, reach = (low + high) / 2, np.where(high > low, SPIKE * (high - low), np.inf)
    reach[windows.controls] = np.inf
    if not (np.fmax(np.fmax.reduce(values) - middle, middle - np.fmin.reduce(values)) > reach).any():
        return windows
    return Windows(windows.recording, _SpikeScaler(**vars(windows.scaler), middle=middle, reach=reach), windows.device)


def _examples(windows: Windows) -> tuple[Examples, Tensor]:
    """Evenly spread origins, which the mask marks, and more just before moves, so that rare ones are kept."""
    # Unlike a forecast's origin, these need no fresh target: a seldom measured one is then seen at every step ahead.
    recording, planned = windows.recording, windows.planned
    inside = np.arange(len(recording)) + max(recording.plant.horizons.values()) <= recording.run_end
    origins = (torch.tensor(inside, device=windows.device) & windows.mask.any(dim=1)).nonzero()[:, 0]
    everything = Examples(windows, origins)
    regular = everything.thinned(MAX_ROWS).origins
    moved = planned[(origins + 1).clamp(max=len(planned) - 1)] != planned[origins]
    rare = [everything[rows].thinned(ROWS_A_CONTROL).origins for rows in moved.T if rows.sum() < len(rows) / 10]
    chosen = torch.cat([regular, *rare]).unique()
    return Examples(windows, chosen), torch.isin(chosen, regular)


def _futures(examples: Examples, steps: int) -> tuple[Tensor, Tensor]:
    """How far the controls and the targets lay from their last values at each step; the targets NaN if unmeasured."""
    windows, origins = examples.windows, examples.origins[:, None]
    wanted = origins + torch.arange(1, steps + 1, device=origins.device)
    rows = wanted.minimum(windows.run_end[origins])
    changes = (windows.measured[rows] - examples.last).where((rows == wanted)[..., None], torch.nan)
    return windows.planned[rows] - windows.planned[origins], changes


def _seen(windows: Windows) -> Float[Tensor, "3 control"]:
    """Quantiles rather than extremes, so that a glitch widens nothing."""
    seen = np.zeros((3, len(windows.controls)))
    for place, control in enumerate(windows.controls):
        known = windows.mask[:, control]
        values, run = windows.planned[known, place].cpu().numpy(), windows.run[known].cpu().numpy()
        moves = abs(np.diff(values))[np.diff(run) == 0]
        if moves.any():
            seen[:, place] = *np.quantile(values, [0.001, 0.999]), np.quantile(moves[moves > 0], 0.99)
    return torch.tensor(seen)
