"""The product of every signal with every series at every lag, by Fourier transforms of short stretches."""

import numpy as np
import torch
from jaxtyping import Float
from numpy.typing import NDArray
from torch import Tensor

from stgraph.data.recording import Rows

CELLS = 4_000_000  # of a step's largest table


class LaggedProducts:
    """Each series is given as rows and values. Before its run's start, a signal holds its value there."""

    def __init__(self, series: list[tuple[Rows, NDArray[np.float32]]], run_start: Rows, max_lag: int) -> None:
        self.max_lag, self.size = max_lag, 2 ** (2 * max_lag + 1).bit_length()
        length, used = self.size - max_lag, np.zeros(len(run_start), bool)
        for rows, _ in series:
            used[rows] = True
        rows = np.flatnonzero(used)
        stretch_of = np.arange(len(run_start)) - (np.arange(len(run_start)) - run_start) % length
        firsts = np.unique(stretch_of[rows])
        for lag in range(max_lag + 1):
            used[np.maximum(rows - lag, run_start[rows])] = True
        self.needed = np.flatnonzero(used)
        # Rows that no series needs meet only zeros, so any value serves there.
        spans = np.maximum(firsts[:, None] + np.arange(-max_lag, length), run_start[firsts, None])
        self.places = torch.from_numpy(np.searchsorted(self.needed, spans).clip(max=len(self.needed) - 1))

        self.spectra = torch.empty(self.size // 2 + 1, len(series), len(firsts), dtype=torch.complex64)
        for place, (rows, values) in enumerate(series):
            stretches = np.zeros((len(firsts), self.size), np.float32)
            stretches[np.searchsorted(firsts, stretch_of[rows]), max_lag + rows - stretch_of[rows]] = values
            self.spectra[:, place] = torch.fft.rfft(torch.from_numpy(stretches)).T
        self.signals_at_once = max(16, CELLS // (self.size * max(len(series), len(firsts))))

    def __call__(self, signals: Float[Tensor, "signal needed"]) -> Float[Tensor, "series signal lag"]:
        """`signals` holds the rows in `needed`."""
        stretches = signals.index_select(1, self.places.flatten()).unflatten(1, self.places.shape)
        spectra = torch.fft.rfft(stretches).permute(2, 1, 0).conj_physical().contiguous()
        return torch.fft.irfft((self.spectra @ spectra).permute(1, 2, 0), self.size)[..., : self.max_lag + 1]
