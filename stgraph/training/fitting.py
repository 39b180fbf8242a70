"""Fitting one model: closed form, gradient descent, then the final fit on every row."""

import hashlib
import time
from dataclasses import dataclass, replace
from pathlib import Path

from torch import Tensor

from stgraph.models.model import Model
from stgraph.training.checkpoint import Checkpoint, Tensors
from stgraph.training.recipe import Recipe
from stgraph.training.split import Split
from stgraph.training.trainer import Descent, Trainer

CONTROL_MODES = ("recorded", "held")
VALIDATION_WINDOWS = 4000
FINAL_LEARNING_RATE = 0.5  # as a share of the first fit's


@dataclass(frozen=True)
class Member:
    recipe: Recipe
    model: Model
    steps: int = 0
    hit_budget: bool = False
    seconds: float = 0.0

    def notes(self) -> dict:
        return {"steps": self.steps, "hit_budget": self.hit_budget, "seconds": self.seconds}


def restore(model: Model, state: Tensors) -> Model:
    """Load a state whose buffers may have grown in `solve`, as trees and chosen features do."""
    for name, buffer in model.named_buffers():
        if name in state:
            buffer.resize_(state[name].shape)
    model.load_state_dict(state)
    return model.eval()


def fit_member(recipe: Recipe, split: Split, seed: int, folder: Path | None = None) -> tuple[Member, dict[str, Tensor]]:
    """The fitted member, and its validation forecasts for each control mode, made before it learned from those rows.

    With a `folder`, work is kept there as it goes, and the same call picks it up again.
    """
    key = (
        hashlib.blake2b(repr((split.fingerprint, recipe, seed)).encode(), digest_size=12).hexdigest() if folder else ""
    )
    checkpoint = Checkpoint(folder and folder / key)
    model = recipe.build(split.graph, seed).to(split.windows.device)
    if done := checkpoint.load():
        groups, notes = done
        return Member(recipe, restore(model, groups["model"]), **notes), groups["validation"]

    started, descent = time.perf_counter(), Descent()
    model.solve(split.training, split.validation)
    if descends := any(parameter.requires_grad for parameter in model.parameters()):
        trainer = Trainer(model, recipe.trainer, seed, recipe.name, checkpoint.stage("first"))
        descent = trainer.fit(split.training, split.validation)
    validation = split.validation.thinned(VALIDATION_WINDOWS)
    model.settle(validation)
    recorded = model.predict(validation).cpu()
    planned = model.uses_controls and split.graph.controls
    forecasts = {"recorded": recorded, "held": model.predict(validation, True).cpu() if planned else recorded}

    model.solve(split.everything, None)
    if descends and (steps := round(descent.best_step * recipe.trainer.final_share)):
        rate = recipe.trainer.learning_rate * FINAL_LEARNING_RATE
        final = replace(recipe.trainer, max_steps=steps, learning_rate=rate)
        Trainer(model, final, seed + 1, recipe.name, checkpoint.stage("final")).fit(split.everything, None)
    seconds = max(time.perf_counter() - started, descent.seconds)
    member = Member(recipe, model.eval(), descent.steps, descent.hit_budget, seconds)
    checkpoint.save({"model": model.state_dict(), "validation": forecasts}, member.notes())
    return member, forecasts
