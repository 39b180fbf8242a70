"""Gradient-boosted trees: one LightGBM model for each target, with the step as a feature."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from types import ModuleType
from typing import TYPE_CHECKING, Annotated, NamedTuple

import torch
from jaxtyping import Float, Int
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor, nn

from stgraph.cores import map_on_cores
from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.data.bins import GeometricBins, from_last
from stgraph.data.ratios import Ratios
from stgraph.data.windows import Examples
from stgraph.identification.screening import correlated_sensors, nearest_controls, standardised
from stgraph.models.anchor import Anchor, recency
from stgraph.models.model import Model
from stgraph.models.upstream import Upstream
from stgraph.nn.kernels import eager
from stgraph.nn.kernels.forest import MOST_LEAVES, Forest
from stgraph.nn.medians import MEDIAN_SPANS, median_offsets
from stgraph.progress import progress
from stgraph.threads import limit_lightgbm

if TYPE_CHECKING:
    from lightgbm import Booster


@dataclass(frozen=True)
class BoostingLimits:
    most_origins: int = 10_000  # more would add time, since only `rows` pairs are drawn from them
    arrivals: int = 250_000_000  # a gigabyte; more targets than fit into it learn from fewer origins
    fewest_origins: int = 2000
    patience: int = 30  # trees without a gain before boosting stops, and so the fewest in a final fit


LIMITS = BoostingLimits()
GRID = 2**16 + 1  # odd, so that no mean of a few readings falls on a tie
CONTROL_LAGS = (0, 1, 2, 4, 8)


class Features(NamedTuple):
    history: Float[Tensor, "origin node bin"]
    planned: Float[Tensor, "origin horizon planned"]
    own: Float[Tensor, "origin target own"]
    arriving: Float[Tensor, "origin target horizon route"]
    medians: Float[Tensor, "origin target span"]  # these are on the model's device and not rounded
    by_ratio: Float[Tensor, "origin #horizon target"]
    level: Float[Tensor, "origin 1 target"]

    def columns(self) -> tuple[Float[Tensor, "fixed origin"], Float[Tensor, "column horizon origin"]]:
        """Those of all targets' tables: what is the same at every step, and what is not."""
        origins, horizon, _ = self.planned.shape
        step = torch.arange(horizon).float()[:, None].expand(1, -1, origins)
        by_step = [self.planned.permute(2, 1, 0), self.arriving.permute(1, 3, 2, 0).flatten(0, 1), step]
        return torch.cat([self.history.flatten(1).T, self.own.flatten(1).T]), torch.cat(by_step)


class LightGBM(Model):
    reads_calendar = True
    uses_graph = True

    @dataclass(frozen=True)
    class Settings:
        trees: PositiveInt = 300
        learning_rate: PositiveFloat = 0.08
        leaves: Annotated[int, Field(ge=2)] = 15
        min_leaf: PositiveInt = 40
        feature_share: Annotated[float, Field(gt=0, le=1)] = 0.3
        extra_trees: bool = True
        rows: PositiveInt = 20_000  # pairs of origin and step, for each target
        controls: PositiveInt | None = None  # shown to each target, at most; by default, fewer the more targets
        sensors: PositiveInt = 10  # besides those
        routes: PositiveInt = 8
        min_lookback: Annotated[int, Field(ge=max(CONTROL_LAGS))] = 64

    def __init__(self, settings: Settings, graph: PlantGraph) -> None:
        super().__init__(settings, graph)
        self.upstream = Upstream(graph, settings.routes, settings.min_lookback)
        self.lookback, targets = self.upstream.lookback, len(graph.targets)
        self.bins, self.own_bins = GeometricBins(self.lookback, 2.0, 2), GeometricBins(self.lookback, 1.4, 4)
        self.near = nearest_controls(graph, settings.controls)
        # Where those controls lie among the planned features, which end with the clock.
        kinds = len(graph.controls) * torch.arange(len(CONTROL_LAGS) + 2)
        self.planned = torch.cat([*(self.near + kind for kind in kinds[:-1]), kinds[-1].expand(targets, 1)], dim=1)
        shown = min(graph.nodes, settings.sensors + self.near.shape[1])
        self.shown = nn.Buffer(torch.zeros(targets, shown, dtype=torch.long))
        self.change_size: Tensor = nn.Buffer(torch.ones(graph.horizon, targets))
        self.anchor, self.ratios = Anchor(graph.horizon, targets), Ratios(graph)
        self.trees = nn.Buffer(torch.zeros(targets, dtype=torch.long))
        self.seed = int(torch.randint(2**31 - 1, ()))
        # LightGBM's own format, each model ended by a zero.
        self.text: Tensor = nn.Buffer(torch.zeros(0, dtype=torch.uint8))
        for part in (self.upstream, self.bins, self.own_bins):
            part.double()
        self.register_load_state_dict_post_hook(LightGBM._forget_trees)

    @property
    def texts(self) -> list[str]:
        return self.text.cpu().numpy().tobytes().decode().split("\0")[:-1]

    def keep(self, boosters: "list[Booster]") -> None:
        text = "".join(f"{booster.model_to_string()}\0" for booster in boosters)
        self.text = torch.frombuffer(bytearray(text, "ascii"), dtype=torch.uint8)
        self._forget_trees()

    def _forget_trees(self, *_: object) -> None:
        for name in ("boosters", "forest"):
            vars(self).pop(name, None)

    @cached_property
    def boosters(self) -> "list[Booster]":
        return [_lightgbm().Booster(model_str=text) for text in self.texts]

    @cached_property
    def forest(self) -> Forest:
        """It finds a target's features where `table` does: that is given each one's place for its value."""
        graph, routes, kinds = self.graph, self.upstream.count, int(self.planned.max()) + 1
        targets, own = len(graph.targets), self.own_bins.count + len(MEDIAN_SPANS) + 2
        sizes = [graph.nodes * self.bins.count, targets * own, kinds, targets * routes]
        history, own, planned, arriving = torch.arange(sum(sizes)).float().split(sizes)
        parts = history.view(1, graph.nodes, -1), planned.view(1, 1, -1), own.view(1, targets, -1)
        places, first = Features(*parts, arriving.view(1, targets, 1, -1), *[own] * 3), torch.tensor([0])
        columns = torch.cat([self.table(places, target, first, first) for target in range(targets)]).long()
        columns[:, -1] = sum(sizes)
        return Forest(self.texts, columns.numpy(), fixed=sum(sizes[:2]))

    def features(self, batch: GraphBatch) -> Features:
        """In double precision and then rounded, or the order of a sum could send a row down another branch."""
        batch = replace(batch, past=batch.past.double(), controls=batch.controls.double())
        own_past, horizon = batch.past.index_select(2, self.target_nodes), self.graph.horizon
        volatility, medians = own_past[:, -12:].diff(dim=1).abs().mean(dim=1), median_offsets(own_past)
        extra = torch.stack([volatility, batch.age[:, self.target_nodes].double()], dim=-1)
        own = torch.cat([from_last(self.own_bins(own_past)), medians, extra], dim=-1)
        past_controls = batch.past[:, -max(CONTROL_LAGS) :, self.control_nodes]
        moves = torch.cat([past_controls, batch.controls], dim=1) - past_controls[:, -1:]
        lagged = [moves[:, max(CONTROL_LAGS) - lag :][:, :horizon] for lag in CONTROL_LAGS]
        mean_move = lagged[0].cumsum(dim=1) / torch.arange(1, horizon + 1, device=moves.device)[:, None]
        planned = torch.cat([*lagged, mean_move, batch.future_clock.double()[..., None]], dim=-1)
        arrivals = self.upstream(batch)
        parts = (from_last(self.bins(batch.past)), planned, own, (arrivals[..., 1:] - arrivals[..., :1]).mT)
        rounded = ((part * GRID).round_().div_(GRID).float().cpu() for part in parts)
        return Features._make([*rounded, medians.float(), *(each.float() for each in self.ratios(batch))])

    def table(
        self, features: Features, target: int, origin: Int[Tensor, " row"], step: Int[Tensor, " row"]
    ) -> Float[Tensor, "row feature"]:
        history = features.history.index_select(1, self.shown[target].cpu()).flatten(1)
        past = torch.cat([history, features.own[:, target]], dim=1).index_select(0, origin)
        planned = features.planned.flatten(0, 1).index_select(1, self.planned[target])
        planned = planned.index_select(0, origin * self.graph.horizon + step)
        return torch.cat([past, planned, features.arriving[origin, target, step], step[:, None].float()], dim=1)

    def forward(self, batch: GraphBatch) -> Float[Tensor, "batch horizon target"]:
        features = self.features(batch)
        if eager() and self.settings.leaves <= MOST_LEAVES:
            change = torch.from_numpy(self.forest(*(each.numpy() for each in features.columns())).T)
        else:
            change = self.walk(features)
        return self.last(batch) + self._start(features) + change.to(batch.past) * self.change_size * features.level

    def walk(self, features: Features) -> Float[Tensor, "origin horizon target"]:
        """The trees' sums, by LightGBM's own prediction or by ONNX's."""
        pairs = torch.arange(len(features.own) * self.graph.horizon)
        origin, step = pairs // self.graph.horizon, pairs % self.graph.horizon
        changes = [self.walk_trees(n, self.table(features, n, origin, step)) for n in range(len(self.trees))]
        return torch.stack(changes, dim=-1).view(len(features.own), *self.change_size.shape)

    def _start(self, features: Features) -> Float[Tensor, "origin horizon target"]:
        return self.ratios.or_else(features.by_ratio, self.anchor(features.medians))

    def walk_trees(self, target: int, table: Float[Tensor, "row feature"]) -> Float[Tensor, " row"]:
        return torch.tensor(self.boosters[target].predict(table.numpy(), num_threads=torch.get_num_threads()))

    def learned_numbers(self) -> int:
        """A threshold for each split and a value for each leaf."""
        return sum(2 * int(booster.feature_importance().sum()) + booster.num_trees() for booster in self.boosters)

    def solve(self, training: Examples, validation: Examples | None) -> None:
        affordable = LIMITS.arrivals // (len(self.upstream.lags) * self.graph.horizon)
        most = min(LIMITS.most_origins, max(LIMITS.fewest_origins, affordable))
        training = training.thinned(most)
        features = self._features_of(training)
        self.anchor.fit(features.medians, training.changes, recency(features.medians))
        self.change_size = training.change_size.clamp(min=1e-6)
        labelled = [self._labelled(features, training)]
        self._choose_sensors(*labelled[0])
        if validation:  # only now, since choosing the sensors copies much of the features
            validation = validation.thinned(most)
            labelled.append(self._labelled(self._features_of(validation), validation))
        # One thread a target is faster than several on each, and the trees do not depend on the number of cores.
        boosters = []
        with progress("lightgbm", len(self.trees)) as update:
            for booster in map_on_cores(partial(self._boost, labelled), range(len(self.trees))):
                boosters.append(booster)
                update(len(boosters))
        self.keep(boosters)

    def _features_of(self, examples: Examples) -> Features:
        return Features(*examples.collect(self.features, self.lookback))

    def _labelled(self, features: Features, examples: Examples) -> tuple[Features, Tensor]:
        return features, ((examples.changes - self._start(features)) / self.change_size / features.level).cpu()

    def _choose_sensors(self, features: Features, changes: Float[Tensor, "origin horizon target"]) -> None:
        history, wanted = standardised(features.history[..., 1:]), self.control_nodes.cpu()[self.near]
        self.shown.copy_(correlated_sensors(history, changes.nan_to_num(), wanted, self.shown.shape[1]))

    def _boost(self, parts: list[tuple[Features, Tensor]], target: int) -> "Booster":
        lightgbm = _lightgbm()
        settings, generator, sets = self.settings, torch.Generator().manual_seed(self.seed), []
        for (features, changes), most in zip(parts, (settings.rows, settings.rows // 4), strict=False):
            pairs = changes[..., target].isfinite().nonzero()
            origin, step = pairs[torch.randperm(len(pairs), generator=generator)[:most]].T
            table = self.table(features, target, origin, step)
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
            "enable_bundle": False,  # the features are dense
            "is_enable_sparse": False,
            "num_threads": 1,
            "seed": self.seed,
            "verbose": -1,
        }
        stopping = [lightgbm.early_stopping(LIMITS.patience, verbose=False)] if sets[1:] else []
        trees = int(self.trees[target]) or settings.trees
        booster = lightgbm.train(parameters, sets[0], trees, valid_sets=sets[1:], callbacks=stopping)
        self.trees[target] = min(trees, max(booster.current_iteration(), LIMITS.patience))
        return booster


def _lightgbm() -> ModuleType:
    """It takes most of a second to import, and a forecast does without it."""
    import lightgbm

    limit_lightgbm()
    return lightgbm
