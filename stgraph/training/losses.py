"""Losses over labels that hold NaN where nothing was measured."""

from jaxtyping import Float
from torch import Tensor

from stgraph.data.windows import Examples
from stgraph.training.settings import Loss

Forecast = Float[Tensor, "batch horizon target"]
Weights = Float[Tensor, "*broadcast"]


def masked_loss(forecast: Forecast, labels: Forecast, weights: Weights, loss: Loss = "mae") -> Float[Tensor, ""]:
    """The weighted mean of the absolute errors, or with `mse` of the squared ones."""
    scored, error = labels.isfinite(), forecast - labels.nan_to_num()
    return ((error.square() if loss == "mse" else error.abs()) * (scored * weights)).sum() / scored.sum().clamp(min=1)


def forecast_loss(
    forecast: Forecast, labels: Forecast, weights: Weights, loss: Loss, trend_weight: float
) -> Float[Tensor, ""]:
    """The loss, plus `trend_weight` times that of the first differences."""
    total = masked_loss(forecast, labels, weights, loss)
    if trend_weight:
        total = total + trend_weight * masked_loss(forecast.diff(dim=1), labels.diff(dim=1), weights, loss)
    return total


def target_weights(examples: Examples, loss: Loss = "scaled-mae") -> Float[Tensor, " target"]:
    """Under `scaled-mae`, repeating the last value has a loss of 1 on every target, however rarely it is measured."""
    if loss != "scaled-mae":
        return examples.last.new_ones(examples.last.shape[-1])
    error = examples.changes.abs()
    count = error.isfinite().sum(dim=(0, 1))
    moved = error.nansum(dim=(0, 1)) > 0
    total = error.nansum(dim=(0, 1)).maximum(1e-3 * count)
    return (count.sum() / (total * moved.sum())).where(moved, 0)
