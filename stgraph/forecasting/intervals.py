"""What the validation errors say of later ones, before any of those is known."""

import warnings
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from stgraph.arrays import Table
from stgraph.data.split import Split
from stgraph.data.windows import actuals
from stgraph.forecasting.distribution import KNOTS, LEVEL, limits
from stgraph.forecasting.error_shape import HEAVY_TAILED, histogram, shape_of, typical
from stgraph.plant.plant import Plant

WARM_UP = 1000  # earlier origins replayed so that the first interval has already adapted


@dataclass(frozen=True)
class CalibrationSettings:
    assumed: float = 150  # origins that the heavy-tailed shape is worth beside the validation errors
    mirrored: float = 0.25  # share of those that count for the other tail, since a bias there seldom lasts
    few: float = 2  # a size from this many errors may be luck, and is taken half as large again
    least_change: float = 0.5  # in typical errors; a smaller forecast change says nothing of the error


SETTINGS = CalibrationSettings()


def within_valid(values: Table, plant: Plant, targets: list[str] | None = None) -> Table:
    """Forecasts or their bounds (..., target), clipped to each target's `valid`. No reading can lie outside it."""
    return values.clip(*limits(plant, "valid", targets))


def growth(change: Table, unit: Table) -> Table:
    """A forecast that moves far from the last value errs more: √(1 + |change| / unit) times. 1 if that is unknown."""
    return np.sqrt(np.fmax(1 + abs(change) / unit, 1))


@dataclass(frozen=True, eq=False)
class Calibration:
    """Split conformal calibration with normalised errors (Papadopoulos et al., 2008), for one control mode.

    A forecast's scale is `size` times its `growth`, whose unit is `change`. Arrays are (horizon, target), in plant
    units.
    """

    size: Table
    change: Table
    half_width: Table  # that held 90% of the errors, for advice to judge a miss by
    shares: Table  # (bin, target): the histogram of the errors over their scales

    def __mul__(self, factor: Table) -> Self:
        """For errors that are so many times as large."""
        return replace(self, size=self.size * factor, half_width=self.half_width * factor)

    @classmethod
    def of(cls, errors: Table, changes: Table, fallback: Table) -> Self:
        """From measurement less forecast (origin, horizon, target). `fallback` is the size where there is none."""
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            mean = np.nanmean(abs(errors), axis=0)
            half_width = np.maximum(np.nanquantile(abs(errors), LEVEL, axis=0, method="higher"), 0.05 * mean)
            change = np.nanmean(abs(changes), axis=0) + SETTINGS.least_change * mean
            change = np.where(change > 0, change, np.inf)
            errors = errors / growth(changes, change)
            size, half_width = (_filled(each, fallback) for each in (typical(errors), half_width))
        known = np.isfinite(errors)
        counts = histogram(np.where(known, errors / size, 0), known / known.any(axis=0).sum(axis=0).clip(1))
        counts += SETTINGS.mirrored * (counts[::-1] - counts) + SETTINGS.assumed * HEAVY_TAILED
        size *= 1 + SETTINGS.few / (SETTINGS.few + known.sum(axis=0).clip(1))
        return cls(size, change, half_width, counts / counts.sum(axis=0))

    @classmethod
    def of_absolute(cls, percentiles: Table) -> Self:
        """From the percentiles 1 to 99 of the absolute errors, which is all that saved formats 1 to 4 hold.

        It starts with the 90% intervals that they gave.
        """
        errors, half_width = np.concatenate([-percentiles, percentiles] * 4), percentiles[round(100 * LEVEL) - 1]
        shares = cls.of(errors, np.zeros_like(errors), fallback=np.zeros(errors.shape[-1])).shares
        size = half_width / shape_of(shares)[abs(KNOTS - (1 + LEVEL) / 2).argmin()]
        return cls(size, np.full_like(size, np.inf), half_width, shares)


def calibrate(errors: Table, split: Split) -> Calibration:
    """From the validation errors, as forecast less measurement in standard units."""
    scaler, targets, origins = split.scaler, split.windows.targets, split.scored.origins.cpu().numpy()
    spread, moved = scaler.spread[targets], actuals(split.recording, origins) - split.windows.last[origins, None]
    flat = spread == 0  # standard units hide the errors of a target that first moved after training
    errors = np.where(flat, moved, -errors * spread)
    return Calibration.of(errors, moved - errors, np.where(flat, np.maximum(abs(scaler.centre[targets]), 1), spread))


def _filled(sizes: Table, fallback: Table) -> Table:
    """A step with no error takes its target's largest size. None is zero, which could never grow by a factor."""
    sizes = np.where(np.isnan(sizes), np.nanmax(sizes, axis=0), sizes)
    return np.where(np.isnan(sizes), fallback, np.maximum(sizes, 1e-3 * fallback))
