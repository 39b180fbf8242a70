"""The prior of a soft sensor: how alike two assays should be, given their inputs and the time between them."""

from types import ModuleType
from typing import Any, NamedTuple

import numpy as np


class Kernel(NamedTuple):
    """The covariance of a Gaussian process (Rasmussen and Williams, 2006) with these independent parts:

        y = level + linear(x) + curved(x) + drift(x, t) + bias(t) + noise

    x are the weighted terms. `curved` has the exponential kernel exp(-|x - x'| / length), so it acts near past assays
    and fades away from them. The bias is the sum of a fast and a slow Ornstein-Uhlenbeck process, and the drift is a
    change of `linear` and `curved` at the pace of the slow one. Fields are variances, but for the last three.
    """

    linear: Any
    linear_drift: Any
    curved: Any
    curved_drift: Any
    fast: Any
    slow: Any
    noise: Any
    length: Any
    fast_time: Any  # in rows
    slow_time: Any

    def between(self, a: Any, b: Any, apart: Any, xp: ModuleType = np) -> Any:
        """Of the points (point, term) in `a` with those in `b`, so many rows `apart`. The noise is left out."""
        product = a @ b.T
        distance = xp.sqrt(((a * a).sum(1)[:, None] + (b * b).sum(1) - 2 * product).clip(1e-12))
        return self._of(product, xp.exp(-distance / self.length), apart, xp)

    def variance(self, a: Any) -> Any:
        """Of an assay at each point, with its noise."""
        return self._of((a * a).sum(1), 1, 0, np) + self.noise

    def of_bias(self, apart: Any, xp: ModuleType = np) -> Any:
        return self.fast * xp.exp(-apart / self.fast_time) + self.slow * xp.exp(-apart / self.slow_time)

    def of_slopes(self, apart: Any, xp: ModuleType = np) -> Any:
        return self.linear + self.linear_drift * xp.exp(-apart / self.slow_time)

    def _of(self, product: Any, nearness: Any, apart: Any, xp: ModuleType) -> Any:
        curved = self.curved + self.curved_drift * xp.exp(-apart / self.slow_time)
        return 1 + self.of_slopes(apart, xp) * product + curved * nearness + self.of_bias(apart, xp)
