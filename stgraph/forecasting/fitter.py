"""From a Recording to a Forecaster."""

from pathlib import Path

import numpy as np
from torch import Tensor

from stgraph import catalog
from stgraph.data.recording import Recording
from stgraph.forecasting.blending import blend_weights
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.intervals import error_quantiles
from stgraph.progress import log
from stgraph.settings import Groups
from stgraph.training.fitting import CONTROL_MODES, VALIDATION_WINDOWS, Member, fit_member
from stgraph.training.metrics import relative_mae
from stgraph.training.recipe import recipes
from stgraph.training.split import Split
from stgraph.training.trainer import pick_device


class Fitter:
    """Fits any of `names` to the same rows. Models that several of them need are fitted once.

    With a `folder`, work is kept there as it goes, so that a killed fit resumes.
    """

    def __init__(
        self,
        recording: Recording,
        names: list[str],
        overrides: Groups,
        folder: Path | None = None,
        validation_start: int | None = None,
    ) -> None:
        self.recipes = recipes(catalog.members(names), overrides)
        device = pick_device(next(iter(self.recipes.values())).trainer.device)
        self.split, self.folder = Split(recording, device, validation_start), folder
        validation = self.split.validation.thinned(VALIDATION_WINDOWS)
        self._actual, self._last = validation.labels.cpu().double().numpy(), validation.last.cpu().double().numpy()
        self._fitted: dict[tuple[str, int], tuple[Member, dict[str, Tensor]]] = {}

    def fit(self, name: str, seed: int = 0) -> Forecaster:
        members, validated = zip(*(self._member(part, seed) for part in catalog.members([name])), strict=True)
        forecasts = {mode: np.stack([each[mode].numpy() for each in validated]) for mode in CONTROL_MODES}
        graph, times = self.split.graph, self.split.recording.times
        spread = graph.scaler.spread[graph.targets]
        weights = (
            blend_weights(forecasts["recorded"], self._actual, self._last)
            if name == catalog.AUTO
            else np.ones((1, len(spread)))
        )
        quantiles = {}
        for mode in CONTROL_MODES:
            blend = self._last + (weights[:, None, None] * (forecasts[mode] - self._last)).sum(axis=0)
            quantiles[mode] = error_quantiles((blend - self._actual) * spread, fallback=spread)
        return Forecaster(name, graph, list(members), weights, quantiles, (times[0], times[-1]))

    def _member(self, name: str, seed: int) -> tuple[Member, dict[str, Tensor]]:
        if (name, seed) not in self._fitted:
            member, forecasts = self._fitted[name, seed] = fit_member(self.recipes[name], self.split, seed, self.folder)
            score = relative_mae(forecasts["recorded"].numpy(), self._actual, self._last)
            budget = ", stopped by its training budget" if member.hit_budget else ""
            log.info(
                "%s: %.3f of the last value's error on validation rows, %.0f s%s", name, score, member.seconds, budget
            )
        return self._fitted[name, seed]
