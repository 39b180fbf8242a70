"""Linear interpolation at times that all windows share."""

import torch
import torch.nn.functional as F
from torch import Tensor


def interpolate_shared(series: Tensor, nodes: Tensor, at: Tensor) -> Tensor:
    """As one sparse product: `series` is (batch, time, node), `at` is (step, edge), the result (step, edge, batch)."""
    batch, length, width = series.shape
    row = at.floor().clamp_(0, length - 2)
    before, later = (row.int() * width + nodes.int()).flatten(), (at - row).clamp_(0, 1).flatten()
    if batch == 1:  # a bag for each single number costs more than two lookups
        cells = series.flatten()
        return (
            cells.index_select(0, before)
            .lerp_(cells[width:].index_select(0, before), later.to(cells))
            .view(*at.shape, 1)
        )
    rows, weights = torch.stack([before, before + width], dim=1), torch.stack([1 - later, later], dim=1)
    table = series.flatten(1).T.contiguous()
    return F.embedding_bag(rows, table, mode="sum", per_sample_weights=weights.to(table)).view(*at.shape, batch)


def delayed(past: Tensor, plan: Tensor, nodes: Tensor, places: Tensor, lags: Tensor) -> Tensor:
    """(batch, edge, step): each edge's node a fixed lag before the origin and before each step of the `plan`.

    `places` are the nodes' among the plan's, or -1 for one that is held. Neighbouring steps share a reading, and the
    past is read where it lies, so no timeline is put together.
    """
    (batch, length, width), (_, horizon, controls) = past.shape, plan.shape
    back = lags.detach().ceil()
    steps = torch.arange(horizon + 2) - back.long()[:, None]  # from the origin
    cells = (steps + length - 1).clamp_(0, length - 1) * width + nodes[:, None]
    values = past.flatten(1).gather(1, cells.view(1, -1).expand(batch, -1))
    planned = ((steps > 0) & (places[:, None] >= 0)).flatten().nonzero()[:, 0]
    cells = ((steps.clamp(max=horizon) - 1) * controls + places[:, None]).take(planned)
    values = values.index_copy(1, planned, plan.flatten(1).index_select(1, cells)).view(batch, *steps.shape)
    return torch.lerp(values[..., :-1], values[..., 1:], (back - lags)[:, None].to(values))
