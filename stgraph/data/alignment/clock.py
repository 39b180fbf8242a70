"""Which row a sample belongs to. A row is labelled with the end of its step, so it holds only what was known then."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from stgraph.data.sources.stamps import NO_TIME, SECOND, Times

FIRST = 32  # samples from which a rhythm is judged; later ones never move the grid


def spacing(times: Times) -> int:
    """The usual time between samples; 0 if there is only one."""
    gaps = np.diff(times)
    return _quantile(gaps[gaps > 0], 0.5) if gaps.any() else 0


def _quantile(values: Times, level: float) -> int:
    return int(np.quantile(values, level, method="lower"))


def rounded(duration: float, within: float = 0.02) -> int:
    """The roundest duration near this one."""
    for grain in (86_400, 3600, 900, 300, 60, 15, 5, 1, 0.1, 0.01, 0.001):
        near = round(duration / (grain * SECOND)) * round(grain * SECOND)
        if near and abs(near - duration) <= within * duration:
            return near
    return round(duration)


@dataclass(frozen=True)
class Rhythm:
    """Samples that come at `phase` plus whole periods, give or take `jitter`."""

    period: int
    phase: int
    jitter: int

    @classmethod
    def of(cls, times: Times, step: int) -> Self | None:
        """None for irregular samples. The period is the step or a whole part of it."""
        times = times[:FIRST]
        if not len(times):
            return None
        period = step // max(1, round(step / (spacing(times) or step)))
        turn = np.exp(2j * np.pi * (times % period) / period).mean()
        near = round(np.angle(turn) / (2 * np.pi) * period)
        phase = near + _quantile(_nearest(times - near, period), 0.5)
        jitter = _quantile(np.abs(_nearest(times - phase, period)), 0.9)
        # A few irregular samples fall near some rhythm by chance.
        return cls(period, phase % period, jitter) if jitter < period * min(0.2, len(times) / 80) else None

    def fits(self, phase: int) -> bool:
        return bool(abs(_nearest(np.int64(self.phase - phase), self.period)) <= min(2 * self.jitter, 0.3 * self.period))


def _nearest(offsets: "Times | np.int64", period: int) -> Times:
    return np.asarray((offsets + period // 2) % period - period // 2)


@dataclass(frozen=True)
class Regular:
    step: int
    phase: int

    @classmethod
    def fit(cls, starts: Iterable[Times], step: int, round_phase: int) -> Self:
        """Data that is already on a clock of this step keeps it. Faster or irregular data gets round times."""
        starts = sorted((times for times in starts if len(times)), key=lambda times: spacing(times) or 2 * step)
        rhythms = (rhythm for times in starts if (rhythm := Rhythm.of(times, step)))
        fastest = next(rhythms, None)
        if not fastest or fastest.period < step or fastest.fits(round_phase):
            return cls(step, round_phase)
        candidates = (round(fastest.phase / grain) * grain for grain in (60 * SECOND, SECOND, 1000, 1))
        return cls(step, next(phase for phase in candidates if fastest.fits(phase)))

    def labels(self, times: Times) -> Times:
        """The time of each sample's row."""
        labels = times + (self.phase - times) % self.step
        rhythm = Rhythm.of(times, self.step)
        if not rhythm or not rhythm.fits(self.phase) or spacing(times[:FIRST]) > 1.5 * self.step:
            return labels
        # A stamp that is a moment late closes the row that it was due in, unless another sample has done so.
        period = rhythm.period
        close = np.flatnonzero(times - (labels - self.step) <= 0.45 * period)
        due, before = labels[close] - self.step, np.searchsorted(times, times[close]) - 1
        previous = np.where(before < 0, due - period, times[before])
        moment = max(4 * rhythm.jitter, 0.1 * period)
        # A lone one may be later still; a clock that has moved for good gets no such grace.
        grace = np.where(np.abs(_nearest(previous - due, period)) <= moment, max(moment, 0.35 * period), moment)
        labels[close[(times[close] - due <= grace) & (previous < due - period // 2)]] -= self.step
        return labels


@dataclass(frozen=True, eq=False)
class Events:
    """A row for each of `times`, which gathers what was sampled since the one before, at most `reach` back."""

    times: Times
    reach: int

    def labels(self, times: Times) -> Times:
        """No time for a sample that belongs to no row."""
        labels = np.append(self.times, NO_TIME)[np.searchsorted(self.times, times)]
        return np.where(labels <= times + self.reach, labels, NO_TIME)
