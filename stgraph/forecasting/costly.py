"""A pretrained member takes about a second a forecast, so only a few of its errors are learned from."""

from collections.abc import Iterable
from dataclasses import replace

from stgraph.data.recording import Recording
from stgraph.data.split import MIN_TRAINING_WINDOWS, Split
from stgraph.errors import StgraphError
from stgraph.forecasting.forecaster import Forecaster
from stgraph.models.chronos import Chronos
from stgraph.training.recipe import Recipe

VALIDATION_ORIGINS = 64
STRIDE = 17  # rows; a prime, so that it meets every phase of a daily or weekly cycle


def is_costly(recipes: Iterable[Recipe]) -> bool:
    return any(issubclass(recipe.kind, Chronos) for recipe in recipes)


def sparsely_scored(split: Split) -> Split:
    return replace(split, most_scored=VALIDATION_ORIGINS)


def early_validation(recording: Recording, recipes: Iterable[Recipe]) -> int | None:
    """Where validation starts on a short history, if no member needs rows to learn from: up to half of it validates."""
    rows, horizon = len(recording), recording.plant.horizon
    if rows // 8 >= VALIDATION_ORIGINS + horizon or not all(is_costly([recipe]) for recipe in recipes):
        return None
    start = max(rows // 2, rows - VALIDATION_ORIGINS - horizon, MIN_TRAINING_WINDOWS + horizon)
    if rows < start + horizon:
        needed = MIN_TRAINING_WINDOWS + 2 * horizon
        raise StgraphError(f"too few rows: {rows}; for a horizon of {horizon} steps, chronos needs {needed} in one run")
    return start


def stride(forecaster: Forecaster) -> int:
    """The rows between the origins whose errors are learned from after training, and which `forecast` replays."""
    return STRIDE if is_costly(member.recipe for member in forecaster.members) else 1
