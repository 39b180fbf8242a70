"""An autoregressive model of changes with a long memory, in few parameters."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import scipy

from stgraph.arrays import Table


@dataclass(frozen=True)
class NoiseSettings:
    lags: int = 4  # that have a weight each
    memories: tuple[int, ...] = (2, 4, 8, 16, 32, 64, 128)  # time constants of the averages that follow them
    rows_each: int = 15  # for each lag, and each row of the longest memory


SETTINGS = NoiseSettings()


class AutoregressiveBasis:
    """A(q) = 1 - Σ weight · basis(q): a few single lags, then exponentially weighted sums of the earlier ones.

    On changes, this covers both a drifting load and white noise on the reading, which needs a long memory.
    """

    def __init__(self, rows: int) -> None:
        lags = int(np.clip(rows // SETTINGS.rows_each, 1, SETTINGS.lags))
        memories = [memory for memory in SETTINGS.memories if memory * SETTINGS.rows_each <= rows]
        since = np.arange(lags + 1 + 6 * max(memories, default=0)) - lags - 1
        sums = [np.exp(-since.clip(0) / memory) * (since >= 0) / memory**0.5 for memory in memories]
        self.kernels = np.vstack([np.eye(lags, len(since), 1), *sums])
        self.lags, self.rows, self.size = lags, rows, scipy.fft.next_fast_len(rows + len(since), real=True)
        self.spectra = scipy.fft.rfft(self.kernels, self.size)

    def past(self, changes: Table, *others: Table) -> Table:
        """The regressors (basis, row), followed by any `others`."""
        padded = np.concatenate([np.zeros(self.lags), changes])
        lagged = [padded[self.lags - lag : -lag] for lag in range(1, self.lags + 1)]
        return np.vstack([*lagged, self.filtered(changes, self.spectra[self.lags :]), *others])

    def whitening(self, weights: Table) -> np.ndarray:
        """The spectrum of A."""
        return 1 - weights[: len(self.spectra)] @ self.spectra

    def filtered(self, signals: Table, spectrum: np.ndarray) -> Table:
        return scipy.fft.irfft(scipy.fft.rfft(signals, self.size) * spectrum, self.size)[..., : self.rows]


autoregressive_basis = lru_cache(maxsize=8)(AutoregressiveBasis)
