"""How many rows of a series are worth one independent sample."""

import numpy as np
import scipy

from stgraph.arrays import Table


def autocorrelation_time(series: np.ndarray) -> Table:
    """1 + 2 Σ ρₖ down the rows, over the autocorrelations before the first that is not positive (Geyer, 1992)."""
    rows = len(series)
    length = scipy.fft.next_fast_len(rows + rows // 2, real=True)
    spectrum = scipy.fft.rfft(np.moveaxis(series - series.mean(axis=0), 0, -1), length)
    covariances = scipy.fft.irfft(abs(spectrum) ** 2, length)[..., : max(1, rows // 2)]
    summed = (covariances * np.logical_and.accumulate(covariances > 0, axis=-1)).sum(axis=-1, dtype=float)
    return (2 * summed / covariances[..., 0].clip(1e-30) - 1).clip(1)
