"""A quick search over every source, dead time and time constant for what explains a model's errors."""

from dataclasses import dataclass

import numpy as np
import scipy

from stgraph.identification.box_jenkins import BoxJenkins
from stgraph.identification.estimation_data import EstimationData
from stgraph.identification.term import Term
from stgraph.identification.transfer_function import TransferFunction


@dataclass(frozen=True)
class FilterSettings:
    time_constants: tuple[float, ...] = (0.3, 1.5, 5, 15, 50, 150)
    longest_dead_time: int = 1000
    short_dead_time: float = 10
    run_share: float = 0.25  # of a run, which no dead time exceeds; nor does a time constant exceed twice that


SETTINGS = FilterSettings()


class MatchedFilter:
    """Correlates the errors with each source's moves through a bank of first-order lags, by Fourier transforms.

    It takes no account of the terms that the model has, or of the ends of runs, so it only proposes.
    """

    def __init__(self, data: EstimationData) -> None:
        self.data, most = data, SETTINGS.run_share * data.run_length
        self.dead_times = int(min(SETTINGS.longest_dead_time, most)) + 1
        self.bank = [TransferFunction(1, 0, lag) for lag in SETTINGS.time_constants if lag <= max(2, 2 * most)]
        self.lags = min(len(data), self.dead_times + 2 * int(self.bank[-1].time_constant))
        self.size = scipy.fft.next_fast_len(len(data) + self.lags, real=True)
        self.spectra = scipy.fft.rfft(data.moves.astype(np.float32), self.size).conj()
        self.powers = abs(self.spectra) ** 2
        self.angles = 2 * np.pi * scipy.fft.rfftfreq(self.size)
        poles = -np.array([lag.denominator[0] for lag in self.bank])[:, None]
        self.gains = (1 - poles) ** 2 / (1 - 2 * poles * np.cos(self.angles) + poles**2)

    def best(self, model: BoxJenkins, sources: list[int], longest: float = np.inf) -> list[tuple[float, Term]]:
        """For each source, the best match with a dead time up to `longest`, and its χ²."""
        if not sources:
            return []
        output, spans = model.output, model.output.rows - model.output.before
        errors = model.basis.filtered(model.weights * model.errors, model.whitening.conj())
        spread = np.zeros(len(self.data) + 1)
        spread[output.before + 1] += errors
        spread[output.rows + 1] -= errors
        spectrum = scipy.fft.rfft(spread.cumsum()[:-1].astype(np.float32), self.size)
        backwards = scipy.fft.irfft(self.spectra[sources] * spectrum, self.size)[:, self.lags - 1 :: -1].astype(float)
        position = np.tile(np.arange(self.lags), len(sources))
        matches = np.array([lag.lagged(backwards.ravel(), position).reshape(backwards.shape) for lag in self.bank])
        delays = np.arange(int(min(self.dead_times - 1, longest)) + 1)
        matches = matches[..., ::-1][..., : len(delays)]
        for place, source in enumerate(sources):
            matches[:, place, 0] *= source not in model.reactions

        # The energy of each candidate once it is sampled and whitened, by Parseval's theorem.
        span = spans.mean()
        aliased = abs((self.angles * span + np.pi) % (2 * np.pi) - np.pi)
        whitening = np.interp(aliased, 2 * np.pi * scipy.fft.rfftfreq(model.basis.size), abs(model.whitening) ** 2)
        summing = (span * np.sinc(self.angles * span / (2 * np.pi)) / np.sinc(self.angles / (2 * np.pi))) ** 2
        weights = (self.gains * whitening * summing).astype(np.float32)
        energy = weights @ self.powers[sources].T * 2 / self.size * len(spans) / len(self.data)
        scores = matches**2 / (energy[..., None] * model.variance + 1e-30)
        scores = (scores - dead_time_penalty(delays)).swapaxes(0, 1).reshape(len(sources), -1)
        lags, dead_times = np.divmod(scores.argmax(axis=1), len(delays))
        return [
            (score, Term(self.data, source, TransferFunction(1, float(dead_time), self.bank[lag].time_constant)))
            for score, source, lag, dead_time in zip(scores.max(axis=1), sources, lags, dead_times, strict=True)
        ]


def dead_time_penalty(dead_times: np.ndarray) -> np.ndarray:
    """In χ². There are many long dead times, and each is less likely than a short one."""
    return 4 * np.log1p(dead_times / SETTINGS.short_dead_time)
