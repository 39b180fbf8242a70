"""A series as its moving average and the rest (Wu et al., 2021)."""

from jaxtyping import Float
from torch import Tensor, nn


def decompose(
    series: Float[Tensor, "batch node time"], span: int
) -> tuple[Float[Tensor, "batch node time"], Float[Tensor, "batch node time"]]:
    """The trend and the remainder. The average is centred, with the window's two ends repeated beyond it."""
    padded = nn.functional.pad(series, (span // 2, (span - 1) // 2), mode="replicate")
    trend = nn.functional.avg_pool1d(padded, span, stride=1)
    return trend, series - trend
