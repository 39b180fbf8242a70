"""A first-order-plus-dead-time (FOPDT) model of each declared link, identified as the rows arrive.

    G(s) = K exp(-θs) / (τs + 1)

The source is run through a bank of time constants τ and dead times θ. Recursive least squares gives each its gain K,
and the one that best matches the target wins. This is an output-error method: unlike ARX, it is not biased by noise on
the target. It assumes open loop, and that the target's other inputs do not move with this one.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from stgraph.arrays import Table
from stgraph.data.batch import PlantGraph
from stgraph.identification.links import near_links
from stgraph.linear.recursive import RecursiveLeastSquares


@dataclass(frozen=True)
class FopdtSettings:
    time_constants: tuple[float, ...] = (0, 0.5, 1, 1.5, 2, 3, 4.5, 7, 10, 15, 22, 33, 50)  # in steps
    dead_times: int = 16  # how many are tried, around the declared lag
    max_links: int = 200  # bounds the time that a row takes; those from controls come first
    memory: int = 500  # rows after which the past has faded to a third
    trend: int = 30  # a high-pass filter takes changes slower than this many rows off both ends of a link
    min_rows: int = 100  # with fewer, the best of so many candidates fits by chance
    min_fit: float = 0.2  # the R² below which no estimate is shown


SETTINGS = FopdtSettings()


class FopdtEstimator:
    memory = 10 * SETTINGS.memory  # older rows together weigh less than 0.005%

    def __init__(self, graph: PlantGraph) -> None:
        plant, count = graph.plant, SETTINGS.dead_times
        self.step, self.spread = plant.step.total_seconds(), graph.scaler.spread
        declared = (near for near in near_links(graph) if near.link.declared)
        chosen = [near for near in declared if not plant.late & {near.link.source, near.link.target}]
        chosen.sort(key=lambda near: (near.link.source not in plant.controls, -near.link.strength))
        del chosen[SETTINGS.max_links :]
        self.links = [near.link for near in chosen]
        sources, self.targets, lags = np.array([near[1:] for near in chosen], int).reshape(-1, 3).T
        self.sources, self.source_of = np.unique(sources, return_inverse=True)
        stride = 1 + lags[:, None] // count
        self.dead_times = (lags[:, None] - stride * count // 2).clip(0) + stride * np.arange(count)
        self.time_constants = np.array(SETTINGS.time_constants)
        self.poles = np.exp(-1 / self.time_constants.clip(1e-3))
        # A ring buffer of each source through each first-order lag.
        self.filtered = np.zeros((self.dead_times.max(initial=0) + 1, len(self.sources), len(self.poles)))
        self.regression = RecursiveLeastSquares(len(self.links), count * len(self.poles), SETTINGS.memory)
        self.start_run()

    def start_run(self) -> None:
        self.row, self.trend = 0, np.full(len(self.spread), np.nan)
        self.filtered[:] = 0

    def update(self, values: Table, trusted: NDArray[np.bool_]) -> None:
        """Take a row in standard units."""
        self.trend = np.where(np.isnan(self.trend), values, self.trend)
        moves = np.where(np.isnan(values), 0, values - self.trend)
        self.trend += moves / SETTINGS.trend
        self.row, ring = self.row + 1, len(self.filtered)
        before = self.filtered[(self.row - 1) % ring]
        self.filtered[self.row % ring] = self.poles * before + (1 - self.poles) * moves[self.sources, None]
        counted = trusted[self.targets] & trusted[self.sources][self.source_of] & (self.row > self.dead_times[:, -1])
        places = (self.row - self.dead_times) % ring * len(self.sources) + self.source_of[:, None]
        delayed = self.filtered.reshape(-1, len(self.poles)).take(places, axis=0)  # far quicker than two indices
        self.regression.update(delayed.reshape(self.regression.products.shape), moves[self.targets], counted)

    def to_frame(self) -> pd.DataFrame:
        """The present estimates, in plant units and seconds.

        `fit` is the share of the target's moves that they explain. Where it is small, they are left empty.
        """
        candidate, gain, fit = self.regression.best()
        dead_time, time_constant = np.divmod(candidate, len(self.poles))
        fit = np.where(self.regression.rows >= SETTINGS.min_rows, fit, np.nan)
        shown = np.where(fit >= SETTINGS.min_fit, 1, np.nan)
        units = self.spread[self.targets] / self.spread[self.sources][self.source_of].clip(1e-100)
        return pd.DataFrame(
            {
                "source": [link.source for link in self.links],
                "target": [link.target for link in self.links],
                "gain": shown * gain * units,
                "time_constant_seconds": shown * self.time_constants[time_constant] * self.step,
                "delay_seconds": shown * self.dead_times[np.arange(len(self.links)), dead_time] * self.step,
                "fit": fit,
            }
        ).sort_values("fit", ascending=False, kind="stable", ignore_index=True)
