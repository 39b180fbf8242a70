"""How far and how fast the controls were moved in the training rows, in standard units."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor

from stgraph.arrays import Rows, Table
from stgraph.data.windows import Windows

Seen = Float[Tensor, "3 control"]  # the lowest and highest setting, and the largest move
Normal = Float[Tensor, "4 control"]  # the same in normal running, and the largest move over a horizon


@dataclass(frozen=True)
class OperatingRangeSettings:
    extremes: tuple[float, float] = (0.001, 0.999)  # quantiles, so that a glitch widens nothing
    largest_move: float = 0.99  # likewise
    normal: float = 0.95  # the central share of a control's settings, and of its moves, that counts as normal running
    off: float = 0.05  # of its high settings; below this it is shut, which is not normal however long it lasts


SETTINGS = OperatingRangeSettings()


def operating_range(windows: Windows) -> tuple[Seen, Normal]:
    seen, normal = np.zeros((3, len(windows.controls))), np.zeros((4, len(windows.controls)))
    ends, horizon = (0.5 - SETTINGS.normal / 2, 0.5 + SETTINGS.normal / 2), windows.recording.plant.horizon
    for place, control in enumerate(windows.controls):
        known = windows.mask[:, control]
        values, run = windows.planned[known, place].cpu().numpy(), windows.run[known].cpu().numpy()
        if largest := _large_move(values, run, 1, SETTINGS.largest_move):
            seen[:, place] = *np.quantile(values, SETTINGS.extremes), largest
            size = abs(windows.scaler.centre[control] + windows.scaler.spread[control] * values)
            running = size >= SETTINGS.off * np.quantile(size, ends[1])
            values, run = values[running], run[running]
            moves = (_large_move(values, run, steps, SETTINGS.normal) or largest for steps in (1, horizon))
            normal[:, place] = *np.quantile(values, ends), *moves
    return torch.tensor(seen), torch.tensor(normal)


def normal_from_moments(zero: Float[Tensor, " control"], seen: Seen) -> Normal:
    """For saved formats 1 and 2. They kept only each control's mean, deviation and extremes, which stops distort.

    `zero` is a setting of zero, in standard units.
    """
    low, high, move = seen
    # Weighted by the settings themselves, their mean takes no notice of rows at zero.
    middle = torch.where((low - zero).abs() < SETTINGS.off * (high - zero), -1 / zero, 0).clamp(low, high)
    half = torch.minimum(middle - low, high - middle).clamp(max=NormalDist().inv_cdf(0.5 + SETTINGS.normal / 2))
    return torch.stack([middle - half, middle + half, move, 2 * half])


def _large_move(values: Table, run: Rows, steps: int, quantile: float) -> float:
    """Of the changes over so many readings that are not zero."""
    moves = abs(values[steps:] - values[:-steps])[run[steps:] == run[:-steps]]
    return float(np.quantile(moves[moves > 0], quantile)) if moves.any() else 0.0
