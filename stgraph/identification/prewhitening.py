"""Screening for links by cross-correlation after prewhitening (Box and Jenkins, Time Series Analysis, chapter 11).

Slow signals correlate with each other at every lag. So each target is reduced to its innovation, the part that its
own past does not predict, and that is correlated with every other sensor at every lag.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from mmap import ACCESS_COPY, mmap

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from stgraph.arrays import Rows, Table, last_known_rows, stretches
from stgraph.cores import map_on_cores, run_on_cores
from stgraph.data.recording import Recording
from stgraph.data.scaler import Scaler
from stgraph.identification.arx import ArxSettings, Signals, Term, lagged, regressors
from stgraph.identification.cross_correlation import LaggedProducts
from stgraph.linear.gram import block_slices, least_squares
from stgraph.linear.robust import huber_weights


@dataclass(frozen=True)
class PrewhiteningSettings:
    max_rows: int = 8000  # for each target, which bounds the time on a long record
    stretch: int = 500  # they are taken in stretches, since neighbouring rows share their lagged ones
    outliers_above: float = 0.98  # the quantile of a target's innovations beyond which a row counts for less
    knots: tuple[float, ...] = (0.5, 0.25, 0.75, 0.07, 0.93)  # quantiles where a link may bend; the screen uses three
    spline_limit: float = 5  # in deviations; beyond it a bend would be fitted to a few spikes
    lags_kept: int = 6  # of each source
    sensors_at_once: int = 128  # these two bound the memory
    filled_at_once: int = 32


SETTINGS = PrewhiteningSettings()
LEVEL, INNOVATION = 0, 1  # places in `Prewhitened.basis`


@dataclass(frozen=True, eq=False)
class Target:
    """A sensor to be explained, at rows where it has a new reading."""

    sensor: int
    rows: Rows
    scale: NDArray[np.float32]  # Huber weights
    innovation: NDArray[np.float32]  # weighted


Screened = tuple[Target, NDArray[np.float32], NDArray[np.int16]]  # with each source's score, and its best lags


class Prewhitened:
    """Every sensor's level and innovation, as (sensor, row) in standard units."""

    def __init__(self, recording: Recording, scaler: Scaler, arx: ArxSettings) -> None:
        self.arx, self.run_start, (length, count) = arx, recording.run_start, recording.measured.shape
        self.levels, usable = np.empty((count, length), np.float32), np.empty((count, length), bool)

        def fill(some: slice) -> None:
            # Physical lags lie between sampling times, whenever the values were reported.
            torch.from_numpy(self.levels[some]).copy_(torch.from_numpy(scaler.measurements(recording, some)).T)
            for values, fresh in zip(self.levels[some], usable[some], strict=True):
                fresh[:] = ~np.isnan(values)
                values[:] = np.nan_to_num(values[last_known_rows(fresh).clip(0)], copy=False)

        run_on_cores(fill, block_slices(count, -(-count // SETTINGS.filled_at_once)))
        usable[:, self.run_start] = usable[scaler.spread == 0] = False
        self.knots = np.quantile(self.levels[:, _sampled(np.arange(length))], SETTINGS.knots, axis=1).astype(np.float32)
        # Zeros that take memory only where they are written. NumPy's huge pages would take it all.
        self.innovations = np.ndarray(
            self.levels.shape, np.float32, mmap(-1, self.levels.nbytes + 1, access=ACCESS_COPY)
        )
        self.common_rows = common = _sampled(np.flatnonzero(usable.any(axis=0)))

        def target(sensor: int) -> Target:
            rows = common[usable[sensor, common]]
            return self._whiten(
                sensor, rows if len(rows) > len(common) // 2 else _sampled(np.flatnonzero(usable[sensor]))
            )

        sensors = np.flatnonzero(np.count_nonzero(usable, axis=1) >= arx.min_rows).tolist()
        self.targets = {each.sensor: each for each in map_on_cores(target, sensors)}

    def regressors(self, sensor: int, rows: Rows, *inputs: Signals) -> Table:
        """Those of an ARX model whose output is the sensor's change."""
        columns = regressors(self.levels, self.run_start, rows, sensor, self.arx, *inputs)
        columns[-1] -= columns[1]
        return columns

    def basis(self, rows: Rows, terms: list[Term]) -> list[Signals]:
        """The terms' level, their innovation, and a linear spline of the level for links that saturate or turn."""
        level, innovation = (lagged(table, self.run_start, rows, terms) for table in (self.levels, self.innovations))
        limited, sources = level.clip(-SETTINGS.spline_limit, SETTINGS.spline_limit), [source for source, _ in terms]
        return [level, innovation, *(abs(limited - knots[sources, None]) for knots in self.knots)]

    def screen(self, targets: list[Target], earliest: NDArray[np.int16], max_lag: int) -> Iterator[Screened]:
        """A source's score is its largest squared cross-correlation, from the lag `earliest[source, target]` on.

        That lag is 0, 1, or beyond `max_lag`.
        """
        # Seldom measured sensors need rows from all over the record, which the others are spared.
        common = [target for target in targets if np.isin(target.rows, self.common_rows).all()]
        shared, most = set(common), SETTINGS.sensors_at_once
        rare = [target for target in targets if target not in shared]
        for group in filter(None, [common, *(rare[first : first + most] for first in range(0, len(rare), most))]):
            yield from self._screen_together(group, earliest, max_lag)

    def _whiten(self, sensor: int, rows: Rows) -> Target:
        own = self.regressors(sensor, rows)
        innovation = own[-1] - least_squares(own @ own.T) @ own[:-1]
        # A spike also misleads while it is among the latest lags.
        size = np.maximum(abs(innovation), abs(own[2:4] - own[1]).max(axis=0) / 4)
        scale = huber_weights(size, max(np.quantile(size, SETTINGS.outliers_above), 1e-6)).astype(np.float32)
        self.innovations[sensor, rows] = innovation
        return Target(sensor, rows, scale, (innovation * scale**2).astype(np.float32))

    def _screen_together(self, targets: list[Target], earliest: NDArray[np.int16], max_lag: int) -> Iterator[Screened]:
        sensors, count = np.array([target.sensor for target in targets]), len(self.levels)
        centred = [(target.rows, target.innovation - target.innovation.mean()) for target in targets]
        correlate = LaggedProducts(centred, self.run_start, max_lag)
        scores = np.empty((len(targets), count), np.float32)
        lags = np.empty((*scores.shape, min(SETTINGS.lags_kept, max_lag + 1)), np.int16)

        def screen(sources: Rows) -> None:
            products = correlate(self._screened_basis(sources, correlate.needed))
            by_lag = products.square_().unflatten(2, (-1, len(sources))).amax(dim=2)
            by_lag[0].masked_fill_(torch.from_numpy(earliest[np.ix_(sources, sensors)].T > 0), -1)
            best, where = (each.numpy() for each in by_lag.permute(1, 2, 0).contiguous().topk(lags.shape[-1]))
            scores[:, sources], lags[:, sources] = best[..., 0], where

        run_on_cores(screen, np.array_split(np.arange(count), min(count, -(-count * 4 // correlate.signals_at_once))))
        scores[max_lag < earliest[:, sensors].T] = -1
        return zip(targets, scores, lags, strict=True)

    def _screened_basis(self, sources: Rows, rows: Rows) -> Tensor:
        """Four signals for each source, in their own deviations: level, innovation, a turn and a saturation."""
        some, limit = slice(sources[0], sources[-1] + 1), SETTINGS.spline_limit
        level, innovation = (
            torch.from_numpy(each[some].take(rows, axis=1)) for each in (self.levels, self.innovations)
        )
        middle, low, high = (level.clamp(-limit, limit) - torch.from_numpy(self.knots[:3, some, None])).abs_()
        basis = torch.stack([level, innovation, middle, low - high - level / 2]).flatten(0, 1)
        spread = torch.from_numpy(basis.numpy().std(axis=1, keepdims=True))
        return basis.div_(spread.clamp(min=1e-6)).clamp_(-8, 8).T.contiguous()


def _sampled(rows: Rows) -> Rows:
    return stretches(rows, SETTINGS.max_rows, SETTINGS.stretch)
