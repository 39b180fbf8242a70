"""Gradient descent, the same for every model."""

import copy
import math
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from stgraph.allocator import reusing_memory
from stgraph.errors import StgraphError
from stgraph.models.model import Model
from stgraph.nn.kernels.product import repeating_shapes
from stgraph.progress import progress
from stgraph.training.adamw import AdamW
from stgraph.training.checkpoint import Checkpoint, Tensors
from stgraph.training.cuda_graph import CudaGraph
from stgraph.training.curves import Losses
from stgraph.training.devices import data_parallel, from_main_process, has_bfloat16, rank_and_world_size
from stgraph.training.settings import TrainerSettings

WARMUP_STEPS = 30
CHECKPOINT_SECONDS = 5.0

Validation = Callable[[Any], float]  # a model's loss on held-out examples
Watch = Callable[[Losses], object]  # returning True ends the descent


@dataclass
class DescentState:
    """How far a fit has come."""

    steps: int = 0
    best_step: int = 0
    best_loss: float = math.inf
    hit_budget: bool = False
    seconds: float = field(default=0.0, compare=False)
    stopped: bool = False  # by the user's callback
    curve: list[Losses] = field(default_factory=list)


class Trainer:
    """AdamW with warm-up and cosine decay. It leaves the model with the EWMA of weights that validated best."""

    def __init__(
        self, model: nn.Module, settings: TrainerSettings, seed: int, label: str, checkpoint: Checkpoint
    ) -> None:
        self.model, self.settings, self.seed, self.label, self.checkpoint = model, settings, seed, label, checkpoint
        self.average = copy.deepcopy(model, {id(model.graph): model.graph} if isinstance(model, Model) else {})
        self.best = copy.deepcopy(model.state_dict())
        self.optimiser = AdamW(model.parameters(), settings.weight_decay)
        self.device = next(model.parameters()).device
        self.average.to(self.device)  # packs the weights of a copied LSTM again, as cuDNN wants them
        self.averaged, self.current = _learned(self.average), _learned(model)
        self.mixed_precision = settings.precision == "bfloat16" and has_bfloat16(self.device)
        self.summed_loss = torch.zeros((), device=self.device)  # since the last validation; added to without a wait

    def descend(
        self, objective: nn.Module, examples: int, validation: Validation | None, watch: Watch | None = None
    ) -> DescentState:
        """`objective` gives the loss of chosen examples. Without `validation`, take all steps and keep the end."""
        settings, descent = self.settings, self._resume()
        differentiate: Callable[[Tensor], None] = partial(self._differentiate, data_parallel(objective))
        if getattr(objective, "replayed", False):
            differentiate = CudaGraph(differentiate, self.device)
        if not descent.steps and not descent.curve:
            self._record(Losses(0, None, self._validate(validation, descent)), descent, watch)
        saved = time.monotonic()
        with reusing_memory(), progress(self.label, settings.max_steps) as update:
            while descent.steps < settings.max_steps and not self._stalled(descent):
                started, first = time.monotonic(), descent.steps
                self.summed_loss.zero_()
                for chosen in self._round(descent.steps, examples):
                    differentiate(chosen)
                    self._update(descent.steps)
                    descent.steps += 1
                    update(descent.steps, f"validation {descent.best_loss:.3f}" if validation else "final fit")
                training = self.summed_loss.item() / (descent.steps - first)
                self._record(Losses(descent.steps, training, self._validate(validation, descent)), descent, watch)
                descent.seconds += time.monotonic() - started
                if time.monotonic() - saved > CHECKPOINT_SECONDS:
                    self._save(descent)
                    saved = time.monotonic()
        descent.hit_budget = not self._stalled(descent)
        self._save(descent)
        self.model.zero_grad()  # or the gradients would keep a CUDA graph's memory
        self.model.load_state_dict(self.best)
        return descent

    def _stalled(self, descent: DescentState) -> bool:
        waited = descent.steps - descent.best_step
        return descent.stopped or waited >= self.settings.patience * self.settings.validate_every

    def _record(self, losses: Losses, descent: DescentState, watch: Watch | None) -> None:
        if losses.training_loss is None and losses.validation_loss is None:
            return
        descent.curve.append(losses)
        if watch:
            descent.stopped = from_main_process(lambda: watch(losses) is True)

    def _round(self, first: int, examples: int) -> Iterator[Tensor]:
        """The batches up to the next validation. Random draws follow from the seed and step, so resuming is exact."""
        size, (rank, processes) = min(self.settings.batch_size, examples), rank_and_world_size()
        if size < processes:
            raise StgraphError(f"{processes} processes cannot share a batch of {size}; raise trainer.batch_size")
        torch.manual_seed(int(np.random.default_rng([self.seed, first]).integers(2**62)) + rank)
        self.model.train()
        shuffled, order = -1, torch.empty(0)
        for step in range(first, min(first + self.settings.validate_every, self.settings.max_steps)):
            epoch, place = divmod(step, examples // size)
            if epoch != shuffled:
                permutation = np.random.default_rng([self.seed, epoch]).permutation(examples)
                shuffled, order = epoch, torch.from_numpy(permutation).to(self.device)
            yield order[place * size + rank : (place + 1) * size : processes]

    @repeating_shapes()
    def _differentiate(self, objective: nn.Module, chosen: Tensor) -> None:
        self.model.zero_grad()
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.mixed_precision):
            loss = objective(chosen)
        loss.backward()
        self.summed_loss += loss.detach()
        torch.nn.utils.clip_grad_norm_(self.current, self.settings.max_grad_norm, foreach=True)

    def _update(self, step: int) -> None:
        settings = self.settings
        cosine = 0.55 + 0.45 * math.cos(math.pi * step / settings.max_steps)
        self.optimiser.step(settings.learning_rate * min(1, (step + 1) / WARMUP_STEPS) * cosine)
        with torch.no_grad():
            torch._foreach_lerp_(self.averaged, self.current, 1 - min(settings.averaging, (1 + step) / (10 + step)))

    def _validate(self, validation: Validation | None, descent: DescentState) -> float | None:
        loss = None
        if not torch.nn.utils.get_total_norm(self.averaged, math.inf).isfinite():
            raise self._diverged()
        if validation:
            loss = from_main_process(lambda: validation(self.average))
            if not math.isfinite(loss):
                raise self._diverged()
            if loss >= descent.best_loss:
                return loss
            descent.best_loss = loss
        descent.best_step, self.best = descent.steps, copy.deepcopy(self.average.state_dict())
        return loss

    def _diverged(self) -> StgraphError:
        return StgraphError(f"{self.label} diverged; try a lower trainer.learning_rate")

    def _save(self, descent: DescentState) -> None:
        groups: dict[str, Tensors] = {"model": self.model.state_dict(), "average": self.average.state_dict()}
        self.checkpoint.save(groups | {"best": self.best} | self.optimiser.state, asdict(descent))

    def _resume(self) -> DescentState:
        if (saved := self.checkpoint.load()) is None:
            return DescentState()
        groups, notes = saved
        self.model.load_state_dict(groups.pop("model"))
        self.average.load_state_dict(groups.pop("average"))
        self.best = groups.pop("best")
        self.optimiser.load(groups)
        return DescentState(**notes | {"curve": [Losses(*point) for point in notes.get("curve", ())]})


def _learned(model: nn.Module) -> list[Tensor]:
    """Parameters, and the running statistics of batch normalisation that must be averaged with them."""
    return [*model.parameters(), *(buffer for name, buffer in model.named_buffers() if ".running_" in name)]
