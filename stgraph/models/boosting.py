"""Gradient-boosted trees: one LightGBM model for each target, with the step as a feature."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated

import lightgbm
import torch
from jaxtyping import Float, Int
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.data.windows import Examples
from stgraph.models.anchor import Anchor, recency
from stgraph.models.model import Model
from stgraph.models.sources import telling_sensors
from stgraph.models.upstream import Upstream
from stgraph.nn.bins import GeometricBins, from_last, median_offsets

MAX_ORIGINS = 10_000
MIN_TREES = 30
GRID = 2**16 + 1  # odd, so that no mean of a few readings falls on a tie
CONTROL_LAGS = (0, 1, 2, 4, 8)


@dataclass(frozen=True)
class Features:
    history: Float[Tensor, "origin node bin"]
    own: Float[Tensor, "origin target own"]
    planned: Float[Tensor, "origin horizon planned"]
    arriving: Float[Tensor, "origin target horizon route"]

    def table(self, target: int, shown: Tensor, origin: Int[Tensor, " row"], step: Int[Tensor, " row"]) -> Tensor:
        parts = (self.history[:, shown].flatten(1)[origin], self.own[origin, target], self.planned[origin, step])
        return torch.cat([*parts, self.arriving[origin, target, step], step[:, None].float()], dim=1)


class LightGBM(Model):
    @dataclass(frozen=True)
    class Settings:
        trees: PositiveInt = 300
        learning_rate: PositiveFloat = 0.08
        leaves: Annotated[int, Field(ge=2)] = 15
        min_leaf: PositiveInt = 40
        feature_share: Annotated[float, Field(gt=0, le=1)] = 0.3
        extra_trees: bool = True
        rows: PositiveInt = 20_000  # pairs of origin and step, for each target
        sensors: PositiveInt = 10  # shown to each target, besides the controls
        routes: PositiveInt = 8
        min_lookback: Annotated[int, Field(ge=max(CONTROL_LAGS))] = 64

    def __init__(self, settings: Settings, graph: PlantGraph) -> None:
        super().__init__(settings, graph)
        self.upstream = Upstream(graph, settings.routes, settings.min_lookback)
        self.lookback, targets = self.upstream.lookback, len(graph.targets)
        self.bins, self.own_bins = GeometricBins(self.lookback, 2.0, 2), GeometricBins(self.lookback, 1.4, 4)
        shown = min(graph.nodes, settings.sensors + len(graph.controls))
        self.shown = nn.Buffer(torch.zeros(targets, shown, dtype=torch.long))
        self.change_size: Tensor = nn.Buffer(torch.ones(graph.horizon, targets))
        self.anchor = Anchor(graph.horizon, targets)
        self.trees = nn.Buffer(torch.zeros(targets, dtype=torch.long))
        self.seed = int(torch.randint(2**31 - 1, ()))
        # LightGBM's own format, each model ended by a zero.
        self.text: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.uint8))
        self.boosters: list[lightgbm.Booster] = []
        for part in (self.upstream, self.bins, self.own_bins):
            part.double()
        self.register_load_state_dict_post_hook(_parse_boosters)

    def features(self, batch: GraphBatch) -> Features:
        """In double precision and then rounded, or the order of a sum could send a row down another branch."""
        batch = replace(batch, past=batch.past.double(), controls=batch.controls.double())
        own_past, horizon = batch.past[..., self.graph.targets], self.graph.horizon
        restless = own_past[:, -12:].diff(dim=1).abs().mean(dim=1)
        extra = torch.stack([restless, batch.age[:, self.graph.targets].double()], dim=-1)
        own = torch.cat([from_last(self.own_bins(own_past)), median_offsets(own_past), extra], dim=-1)
        past_controls = batch.past[..., self.graph.controls]
        moves = torch.cat([past_controls, batch.controls], dim=1) - past_controls[:, -1:]
        lagged = [moves[:, self.lookback - lag :][:, :horizon] for lag in CONTROL_LAGS]
        mean_move = lagged[0].cumsum(dim=1) / torch.arange(1, horizon + 1, device=moves.device)[:, None]
        planned = torch.cat([*lagged, mean_move, batch.future_clock.double()[..., None]], dim=-1)
        arrivals = self.upstream(batch)
        parts = (from_last(self.bins(batch.past)), own, planned, (arrivals[..., 1:] - arrivals[..., :1]).mT)
        return Features(*(((part * GRID).round() / GRID).float().cpu() for part in parts))

    def forward(self, batch: GraphBatch) -> Float[Tensor, "batch horizon target"]:
        features, pairs = self.features(batch), torch.arange(len(batch) * self.graph.horizon)
        origin, step = pairs // self.graph.horizon, pairs % self.graph.horizon
        tables = (features.table(target, shown, origin, step) for target, shown in enumerate(self.shown.cpu()))
        changes = torch.stack([self.walk_trees(target, table) for target, table in enumerate(tables)], dim=-1)
        start = self.last(batch) + self.anchor(self._medians(batch))
        return start + changes.to(batch.past).view(len(batch), *self.change_size.shape) * self.change_size

    def _medians(self, batch: GraphBatch) -> Float[Tensor, "batch target span"]:
        return median_offsets(batch.past[..., self.graph.targets])

    def walk_trees(self, target: int, table: Float[Tensor, "row feature"]) -> Float[Tensor, " row"]:
        return torch.tensor(self.boosters[target].predict(table.numpy(), num_threads=torch.get_num_threads()))

    def learned_numbers(self) -> int:
        """A threshold for each split and a value for each leaf."""
        return sum(2 * int(booster.feature_importance().sum()) + booster.num_trees() for booster in self.boosters)

    def solve(self, training: Examples, validation: Examples | None) -> None:
        training = training.thinned(MAX_ORIGINS)
        medians = torch.cat([self._medians(batch) for batch in training.batches(self.lookback)])
        self.anchor.fit(medians, training.changes, recency(medians))
        self.change_size = training.change_size.clamp(min=1e-6)
        parts = [self._labelled(examples.thinned(MAX_ORIGINS)) for examples in (training, validation) if examples]
        history = parts[0][0].history[..., 1:]
        history = ((history - history.mean(dim=0)) / (history.std(dim=0) + 1e-6)).clamp(-3, 3)
        for target, changes in enumerate(parts[0][1].unbind(dim=-1)):
            self.shown[target] = telling_sensors(history, changes, self.graph.controls, self.shown.shape[1])
        # One thread a target is faster than several on each, and the trees do not depend on the number of cores.
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            self.boosters = list(pool.map(partial(self._boost, parts), range(len(self.trees))))
        text = "".join(f"{booster.model_to_string()}\0" for booster in self.boosters)
        self.text = torch.frombuffer(bytearray(text, "ascii"), dtype=torch.uint8)

    def _labelled(self, examples: Examples) -> tuple[Features, Tensor]:
        batches = [vars(self.features(batch)).values() for batch in examples.batches(self.lookback)]
        starts = torch.cat([self.anchor(self._medians(batch)) for batch in examples.batches(self.lookback)])
        changes = (examples.changes - starts) / self.change_size
        return Features(*map(torch.cat, zip(*batches, strict=True))), changes.cpu()

    def _boost(self, parts: list[tuple[Features, Tensor]], target: int) -> lightgbm.Booster:
        settings, generator, sets = self.settings, torch.Generator().manual_seed(self.seed), []
        for (features, changes), most in zip(parts, (settings.rows, settings.rows // 4), strict=False):
            pairs = changes[..., target].isfinite().nonzero()
            origin, step = pairs[torch.randperm(len(pairs), generator=generator)[:most]].T
            table = features.table(target, self.shown[target].cpu(), origin, step)
            if len(pairs):
                sets.append(lightgbm.Dataset(table.numpy(), changes[origin, step, target].numpy()))
            elif not sets:  # nothing to learn from, so the trees say "no change"
                sets.append(lightgbm.Dataset(table.new_zeros(1, table.shape[1]).numpy(), [0.0]))
        parameters = {
            "objective": "huber",
            "alpha": 0.7,
            "metric": "l1",
            "learning_rate": settings.learning_rate,
            "num_leaves": settings.leaves,
            "min_data_in_leaf": settings.min_leaf,
            "feature_fraction": settings.feature_share,
            "extra_trees": settings.extra_trees,
            "max_bin": 63,
            "bin_construct_sample_cnt": 4000,
            "force_col_wise": True,
            "num_threads": 1,
            "seed": self.seed,
            "verbose": -1,
        }
        stopping = [lightgbm.early_stopping(MIN_TREES, verbose=False)] if sets[1:] else []
        trees = int(self.trees[target]) or settings.trees
        booster = lightgbm.train(parameters, sets[0], trees, valid_sets=sets[1:], callbacks=stopping)  # type: ignore[arg-type]
        self.trees[target] = min(trees, max(booster.current_iteration(), MIN_TREES))
        return booster


def _parse_boosters(model: LightGBM, _: object) -> None:
    texts = model.text.cpu().numpy().tobytes().decode().split("\0")[:-1]
    model.boosters = [lightgbm.Booster(model_str=text) for text in texts]
