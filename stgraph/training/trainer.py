"""Gradient descent, the same for every model."""

import copy
import math
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from typing import Annotated

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from stgraph.data.windows import Examples
from stgraph.errors import StgraphError
from stgraph.models.model import Model
from stgraph.progress import progress
from stgraph.training.checkpoint import Checkpoint, Tensors
from stgraph.training.losses import forecast_loss, masked_mae, target_weights

WARMUP_STEPS = 30
CHECKPOINT_SECONDS = 5.0


@dataclass(frozen=True)
class TrainerSettings:
    max_steps: PositiveInt = 1500
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 2e-3
    weight_decay: NonNegativeFloat = 1e-2
    max_grad_norm: PositiveFloat = 5.0
    trend_weight: NonNegativeFloat = 0.0
    averaging: Annotated[float, Field(ge=0, lt=1)] = 0.98  # decay of the moving average of weights that is kept
    validate_every: PositiveInt = 50
    validation_windows: PositiveInt = 512
    patience: PositiveInt = 8  # validations without a gain
    final_share: NonNegativeFloat = 0.2  # steps of the final fit, as a share of the steps that validation chose
    device: str = "auto"


@dataclass
class Descent:
    """How far a fit has come."""

    steps: int = 0
    best_step: int = 0
    best_loss: float = math.inf
    hit_budget: bool = False
    seconds: float = field(default=0.0, compare=False)


def pick_device(name: str) -> torch.device:
    try:
        device = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if name == "auto" else name)
        torch.empty(0, device=device)
    except (RuntimeError, AssertionError, ImportError):
        raise StgraphError(f"there is no device {name!r} here; use trainer.device=cpu") from None
    return device


class Trainer:
    """AdamW on the targets' scaled MAE. It leaves the model with the moving average of weights that validated best."""

    def __init__(self, model: Model, settings: TrainerSettings, seed: int, label: str, checkpoint: Checkpoint) -> None:
        self.model, self.settings, self.seed, self.label, self.checkpoint = model, settings, seed, label, checkpoint
        self.average = copy.deepcopy(model, {id(model.graph): model.graph})
        self.best = copy.deepcopy(model.state_dict())
        matrices = [parameter for parameter in model.parameters() if parameter.ndim > 1]
        others = [parameter for parameter in model.parameters() if parameter.ndim <= 1]
        groups = [{"params": matrices}, {"params": others, "weight_decay": 0.0}]
        self.optimiser = torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=True)
        self.averaged, self.current = _learned(self.average), _learned(model)

    def fit(self, training: Examples, validation: Examples | None) -> Descent:
        """Without `validation`, take all `max_steps` steps and keep the end."""
        settings, descent = self.settings, self._resume()
        weights = target_weights(training.thinned(10_000))
        validation = validation and validation.thinned(settings.validation_windows)
        if not descent.steps:
            self._validate(validation, descent)
        saved = time.monotonic()
        with progress(self.label, settings.max_steps) as update:
            while descent.steps < settings.max_steps and not self._stalled(descent):
                started = time.monotonic()
                for chosen in self._round(descent.steps, len(training)):
                    self._step(training[chosen], weights, descent.steps)
                    descent.steps += 1
                    update(descent.steps, f"validation {descent.best_loss:.3f}" if validation else "final fit")
                self._validate(validation, descent)
                descent.seconds += time.monotonic() - started
                if time.monotonic() - saved > CHECKPOINT_SECONDS:
                    self._save(descent)
                    saved = time.monotonic()
        descent.hit_budget = not self._stalled(descent)
        self._save(descent)
        self.model.load_state_dict(self.best)
        return descent

    def _stalled(self, descent: Descent) -> bool:
        return descent.steps - descent.best_step >= self.settings.patience * self.settings.validate_every

    def _round(self, first: int, examples: int) -> Iterator[Tensor]:
        """The batches up to the next validation. All chance comes from the seed and the step, so resuming is exact."""
        size = min(self.settings.batch_size, examples)
        torch.manual_seed(int(np.random.default_rng([self.seed, first]).integers(2**62)))
        self.model.train()
        shuffled, order = -1, torch.empty(0)
        for step in range(first, min(first + self.settings.validate_every, self.settings.max_steps)):
            epoch, place = divmod(step, examples // size)
            if epoch != shuffled:
                shuffled, order = (
                    epoch,
                    torch.from_numpy(np.random.default_rng([self.seed, epoch]).permutation(examples)),
                )
            yield order[place * size : (place + 1) * size]

    def _step(self, examples: Examples, weights: Tensor, step: int) -> None:
        settings = self.settings
        cosine = 0.55 + 0.45 * math.cos(math.pi * step / settings.max_steps)
        for group in self.optimiser.param_groups:
            group["lr"] = settings.learning_rate * min(1, (step + 1) / WARMUP_STEPS) * cosine
        forecast = self.model(examples.batch(self.model.lookback))
        self.optimiser.zero_grad()
        forecast_loss(forecast, examples.labels, weights, settings.trend_weight).backward()
        torch.nn.utils.clip_grad_norm_(self.current, settings.max_grad_norm, foreach=True)
        self.optimiser.step()
        with torch.no_grad():
            torch._foreach_lerp_(self.averaged, self.current, 1 - min(settings.averaging, (1 + step) / (10 + step)))

    def _validate(self, validation: Examples | None, descent: Descent) -> None:
        if not all(tensor.isfinite().all() for tensor in self.averaged):
            raise StgraphError(f"{self.label} diverged; try a lower trainer.learning_rate")
        if validation:
            loss = float(masked_mae(self.average.predict(validation), validation.labels, target_weights(validation)))
            if loss >= descent.best_loss:
                return
            descent.best_loss = loss
        descent.best_step, self.best = descent.steps, copy.deepcopy(self.average.state_dict())

    def _save(self, descent: Descent) -> None:
        moments = self.optimiser.state_dict()["state"]
        groups: dict[str, Tensors] = {"model": self.model.state_dict(), "average": self.average.state_dict()}
        groups |= {"best": self.best} | {str(index): state for index, state in moments.items()}
        self.checkpoint.save(groups, asdict(descent))

    def _resume(self) -> Descent:
        if (saved := self.checkpoint.load()) is None:
            return Descent()
        groups, notes = saved
        self.model.load_state_dict(groups.pop("model"))
        self.average.load_state_dict(groups.pop("average"))
        self.best = groups.pop("best")
        moments = {int(index): state for index, state in groups.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": moments})
        return Descent(**notes)


def _learned(model: Model) -> list[Tensor]:
    """Parameters, and the running statistics of batch normalisation that must be averaged with them."""
    return [*model.parameters(), *(buffer for name, buffer in model.named_buffers() if ".running_" in name)]
