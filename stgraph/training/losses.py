"""Losses over labels that hold NaN where nothing was measured."""

from jaxtyping import Float
from torch import Tensor

from stgraph.data.windows import Examples

Forecast = Float[Tensor, "batch horizon target"]


def masked_mae(forecast: Forecast, labels: Forecast, weights: Float[Tensor, " target"]) -> Float[Tensor, ""]:
    scored = labels.isfinite()
    return ((forecast - labels.nan_to_num()).abs() * (scored * weights)).sum() / scored.sum().clamp(min=1)


def forecast_loss(
    forecast: Forecast, labels: Forecast, weights: Float[Tensor, " target"], trend_weight: float
) -> Float[Tensor, ""]:
    """MAE, plus `trend_weight` times the MAE of the first differences."""
    loss = masked_mae(forecast, labels, weights)
    if trend_weight:
        loss = loss + trend_weight * masked_mae(forecast.diff(dim=1), labels.diff(dim=1), weights)
    return loss


def target_weights(examples: Examples) -> Float[Tensor, " target"]:
    """Weights under which repeating the last value has a loss of 1 on every target, however rarely it is measured."""
    error = (examples.labels - examples.last).abs()
    count = error.isfinite().sum(dim=(0, 1))
    moved = error.nansum(dim=(0, 1)) > 0
    total = error.nansum(dim=(0, 1)).maximum(1e-3 * count)
    return (count.sum() / (total * moved.sum())).where(moved, 0)
