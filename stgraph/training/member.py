"""Training one member: closed form, gradient descent, then the final fit on every row."""

import copy
import hashlib
import time
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar, cast

import torch

from stgraph.data.batch import PlantGraph
from stgraph.data.split import Split
from stgraph.data.windows import Examples
from stgraph.errors import StgraphError
from stgraph.identification.regimes import Regimes
from stgraph.models.model import Model
from stgraph.progress import log
from stgraph.training.augmentation import simulate_scenarios, with_scenarios
from stgraph.training.checkpoint import Checkpoint, Tensors
from stgraph.training.curves import FINAL, FIRST, Callback, Curves, Losses, LossReport
from stgraph.training.metrics import relative_mae
from stgraph.training.objective import Objective, resampled, validation_loss
from stgraph.training.recipe import Recipe
from stgraph.training.settings import TrainerSettings
from stgraph.training.trainer import DescentState, Trainer, Watch

FINAL_LEARNING_RATE = 0.5  # as a share of the first fit's

Module = TypeVar("Module", bound=torch.nn.Module)


@dataclass(frozen=True)
class Member:
    recipe: Recipe
    model: Model
    steps: int = 0
    hit_budget: bool = False
    seconds: float = 0.0
    curves: Curves = field(default_factory=dict)

    def notes(self) -> dict:
        return {"steps": self.steps, "hit_budget": self.hit_budget, "seconds": self.seconds, "curves": self.curves}


def restore(model: Module, state: Tensors) -> Module:
    """Load a state whose buffers may have grown in fitting, as trees and chosen features do."""
    for name, buffer in model.named_buffers():
        if name in state:
            buffer.resize_(state[name].shape)
    try:
        model.load_state_dict(state)
    except RuntimeError as error:
        kind = type(getattr(model, "inner", model))
        if kind.__module__.startswith("stgraph."):
            raise
        cause = str(error).splitlines()[1].strip()[:200]
        raise StgraphError(f"{kind.__name__} has changed since its weights were saved: {cause}") from None
    return model.eval()


class MemberResult(NamedTuple):
    member: Member
    forecasts: Tensors  # of the validation rows, by control mode, made before it learned from them


@dataclass(eq=False)
class MemberFit:
    """One member's fit, which may run here or in another process.

    With a `folder`, work is kept there as it goes, and an equal fit picks it up again.
    """

    recipe: Recipe
    split: Split
    graph: PlantGraph
    regimes: Regimes
    seed: int
    folder: Path | None = None
    final: bool = True  # whether it ends by learning from the validation rows too
    outcome: MemberResult | Exception | None = None
    callback: Callback | None = None
    # Not cached properties: in Python 3.11 each has one lock, for which the fits of other threads would wait.
    _made: MemberResult | None = field(default=None, init=False, repr=False)
    _finished: Member | None = field(default=None, init=False, repr=False)

    @property
    def checkpoint(self) -> Checkpoint:
        if self.folder is None:
            return Checkpoint()
        inputs = repr((self.split.fingerprint, self.recipe, self.recipe.code, self.seed, self.final))
        return Checkpoint(self.folder / hashlib.blake2b(inputs.encode(), digest_size=12).hexdigest())

    @property
    def pending(self) -> bool:
        return self.outcome is None and self._made is None

    def result(self) -> MemberResult:
        if self.outcome is None:
            self.accept(self._run_once())
        if isinstance(self.outcome, Exception):
            raise self.outcome
        return cast(MemberResult, self.outcome)

    def _run_once(self) -> MemberResult:
        self._made = self._made or self.run()
        return self._made

    def accept(self, outcome: MemberResult | Exception) -> None:
        """Store the result or error of `run`, from this process or a worker."""
        self.outcome = outcome
        if isinstance(outcome, Exception):
            return
        member, forecasts = outcome
        if not self.checkpoint.exists():
            self.checkpoint.save({"model": member.model.state_dict(), "validation": forecasts}, member.notes())
        budget = ", stopped by its training budget" if member.hit_budget else ""
        note = "%s: %.3f of the last value's error on validation rows, %.0f s%s"
        log.info(note, self.recipe.name, self.score(), member.seconds, budget)

    def score(self) -> float:
        """The relative MAE on the validation rows."""
        return relative_mae(self.result().forecasts["recorded"].numpy(), *self.split.truth())

    def build(self) -> Model:
        return self.recipe.build(self.graph, self.seed).to(self.split.windows.device)

    def run(self, built: Model | None = None) -> MemberResult:
        recipe, settings, split, checkpoint = self.recipe, self.recipe.trainer, self.split, self.checkpoint
        model = self.build() if built is None else built
        if done := checkpoint.load():
            groups, notes = done
            return MemberResult(Member(recipe, restore(model, groups["model"]), **notes), groups["validation"])

        started, descent, examples = time.perf_counter(), DescentState(), self._augmented(split.training)
        model.solve(resampled(examples, self.graph, self.regimes, settings), split.validation)
        if has_parameters(model):
            descent = self._descend(model, examples, settings, self.seed, FIRST, split.validation)
        scored = split.scored
        model.settle(scored)
        recorded = model.predict(scored).cpu()
        planned = model.uses_controls and self.graph.controls
        forecasts = {"recorded": recorded, "held": model.predict(scored, True).cpu() if planned else recorded}
        curves = {FIRST: descent.curve, FINAL: self._final_fit(model, descent.curve) if self.final else []}
        seconds = max(time.perf_counter() - started, descent.seconds)
        return MemberResult(Member(recipe, model.eval(), descent.steps, descent.hit_budget, seconds, curves), forecasts)

    @property
    def finished(self) -> Member:
        """The member after its final fit, whether or not `run` makes one. Only `result` logs and keeps a fit."""
        member, started = (self.result() if self.outcome else self._run_once()).member, time.perf_counter()
        if self.final or self._finished:
            return self._finished or member
        model = copy.deepcopy(member.model, {id(self.graph): self.graph})
        curves = member.curves | {FINAL: self._final_fit(model, member.curves[FIRST])}
        seconds = member.seconds + time.perf_counter() - started
        self._finished = replace(member, model=model.eval(), curves=curves, seconds=seconds)
        return self._finished

    def _final_fit(self, model: Model, first: list[Losses]) -> list[Losses]:
        settings, seed, examples = self.recipe.trainer, self.seed + 1, self._augmented(self.split.everything)
        if settings.noise:
            torch.manual_seed(seed)  # a resumed fit has not drawn what an unbroken one has
        model.solve(resampled(examples, self.graph, self.regimes, settings), None)
        best_step, *_ = min(first, key=lambda point: point[2] or 0, default=[0])  # the least validation loss
        if not (steps := round(best_step * settings.final_share)):
            return []
        gentler = replace(settings, max_steps=steps, learning_rate=settings.learning_rate * FINAL_LEARNING_RATE)
        return self._descend(model, examples, gentler, seed, FINAL).curve

    def _descend(
        self,
        model: Model,
        examples: Examples,
        settings: TrainerSettings,
        seed: int,
        stage: str,
        validation: Examples | None = None,
    ) -> DescentState:
        name, callback, checkpoint = self.recipe.name, self.callback, self.checkpoint.stage(stage)
        watch = (lambda losses: callback(LossReport(name, stage, *losses))) if callback else None
        return descend(model, examples, self.regimes, settings, seed, name, checkpoint, validation, watch)

    def _augmented(self, examples: Examples) -> Examples:
        settings = self.recipe.trainer
        if not settings.scenario_share:
            return examples
        scenarios = simulate_scenarios(self.graph.plant, len(examples), settings, self.seed)
        return with_scenarios(examples, scenarios, settings.scenario_share)


def has_parameters(model: Model) -> bool:
    """Whether gradient descent has anything to learn."""
    return any(parameter.requires_grad for parameter in model.parameters())


def descend(
    model: Model,
    examples: Examples,
    regimes: Regimes,
    settings: TrainerSettings,
    seed: int,
    label: str,
    checkpoint: Checkpoint,
    validation: Examples | None = None,
    watch: Watch | None = None,
) -> DescentState:
    """Gradient descent on the forecast loss, with early stopping if there is a `validation`."""
    loss = None if validation is None else partial(validation_loss, validation, settings)
    trainer = Trainer(model, settings, seed, label, checkpoint)
    return trainer.descend(Objective(model, examples, regimes, settings), len(examples), loss, watch)
