"""Control limits from the signals of the training rows, which are errors on rows that were held out.

A chart's scale is its size in those rows, widened by as much as that size is in doubt: by Student's t at the chart's
effective sample size, or as for a random walk if the rows cannot rule one out. The plant's limit is a quantile of the
score that each half of the rows gets under the scales of the other half.
"""

from dataclasses import astuple, dataclass

import numpy as np
import scipy

from stgraph.arrays import Flags, Table, stretches
from stgraph.identification.arx import SparseArx
from stgraph.monitor.autocorrelation import autocorrelation_time
from stgraph.monitor.ewma import LEVEL, RESIDUAL, WHITE_NOISE, Deadband, EwmaChart, Singles, deviations_of, widened
from stgraph.monitor.steps import StepLimits


@dataclass(frozen=True)
class LimitSettings:
    tail: float = 0.995  # a heavy-tailed chart is scaled by this quantile, or it would raise the limit for all
    least: float = 0.8  # of the scale for white noise; less is chance, or a signal that is too quiet to last
    deviations: float = 3.5  # about where limits lie: the point at which t is matched to the Gaussian
    # A regression among random walks leaves a residual that looks stationary, the more so the more walks there are
    # (Engle and Granger, 1987). It must show so many independent samples, and as many again for each walk.
    samples_per_walk: float = 8
    walk_rows: int = 5000  # for which a random walk stays within its limit
    held_out: float = 2  # the most that the halves may raise the limit by; more means an upset in the training rows
    upset: float = 5  # the factor by which a chart's scale exceeds that of one half, that marks one
    sampled: int = 8000  # rows that give a chart's size; in a longer record, their neighbours add little
    cells: int = 4_000_000  # rows times sensors that are worked on at once


SETTINGS = LimitSettings()
SCORE_LEVELS = 1 - np.geomspace(0.5, 1e-4, 100)


def calibrate(
    signals: Singles, charted: Flags, walks: Flags, cross_sensor: SparseArx
) -> tuple[Table, Table, StepLimits]:
    """The `scales` of the charts, the score's quantiles at SCORE_LEVELS, and the limits on steps.

    `signals` is (row, signal, sensor) in time order, `charted` is (chart, sensor), and `walks` marks the sensors whose
    level may be a random walk.
    """
    rows, terms = len(signals), zip(cross_sensor.sources, cross_sensor.weights != 0, strict=True)
    walks_in_residual = walks + np.array([walks[np.unique(sources[used])].sum() for sources, used in terms])
    scales, scores, steps = np.full(charted.shape, np.inf), np.zeros((2, rows)), []
    some, stride = stretches(np.arange(rows), SETTINGS.sampled // 2, 200), max(1, rows // SETTINGS.sampled)
    for group in np.array_split(np.arange(len(walks)), min(len(walks), 1 + rows * len(walks) // SETTINGS.cells)):
        own, on = signals[:, :, group].astype(np.float32), charted[:, group]
        rough = _sizes(EwmaChart(np.where(on, WHITE_NOISE, np.inf)).smooth(own[some]), on)
        averages = EwmaChart(rough).smooth(own)  # a chart's scale decides where it clips its signal
        sampled = averages[::stride]
        sizes, samples = _sizes(sampled, on), len(sampled) / autocorrelation_time(sampled)
        wander = _wander(samples, rows, walks[group], walks_in_residual[group])
        scales[:, group] = sizes * np.maximum(_prediction_factor(samples), wander)
        steps.append(astuple(StepLimits.fit(averages, stride)))
        first, second = np.array_split(averages, 2)
        halves = np.stack([_sizes(second[::stride], on), _sizes(first[::stride], on)])
        # One sensor's upset is in its own scale. Where others change as much, that is the way of the plant.
        change = np.fmax.reduce(np.divide(sizes, halves.min(axis=0), out=np.ones(on.shape), where=on)) * ~walks[group]
        if change.max() > SETTINGS.upset:
            halves[..., change.argmax()] = sizes[:, change.argmax()]
        crossed = [deviations_of(first, halves[0] * wander), deviations_of(second, halves[1] * wander)]
        both = np.hstack([abs(each).max(axis=1) for each in (deviations_of(averages, sizes), np.concatenate(crossed))])
        scores = np.maximum(scores, Deadband(both.shape[1])(both).reshape(rows, 2, -1).max(axis=2).T)
    in_sample, held_out = map(_quantiles, scores)
    return scales, np.clip(held_out, in_sample, SETTINGS.held_out * in_sample), StepLimits(*np.concatenate(steps, 2))


def _sizes(averages: Singles, charted: Flags) -> Table:
    """The root mean square of each chart, or more where its tail is heavier than a Gaussian's."""
    if not len(averages):
        return np.where(charted, WHITE_NOISE, np.inf)
    usual = np.maximum(np.sqrt((averages**2).mean(axis=0, dtype=float)), SETTINGS.least * WHITE_NOISE)
    tail = np.quantile(abs(deviations_of(averages, usual)), SETTINGS.tail, axis=0)
    return np.where(charted, widened(usual, (tail / scipy.special.ndtri((1 + SETTINGS.tail) / 2)).clip(1)), np.inf)


def _prediction_factor(samples: Table) -> Table:
    """The width of a prediction interval, as a multiple of that for a known mean and variance."""
    samples = samples.clip(1)
    # Squares decorrelate twice as fast, so a variance has twice as many degrees of freedom as a mean has samples.
    student = scipy.special.stdtrit(2 * samples, scipy.special.ndtr(SETTINGS.deviations))
    return student / SETTINGS.deviations * np.sqrt(1 + 1 / samples)


def _wander(samples: Table, rows: int, walks: Flags, walks_in_residual: np.ndarray) -> Table:
    """How many times further than in these rows each chart may go, if it is a random walk."""
    walking = np.zeros(samples.shape, bool)
    walking[LEVEL] = walks
    spurious = samples[RESIDUAL] < SETTINGS.samples_per_walk * (1 + walks_in_residual)
    walking[RESIDUAL] = spurious & (walks_in_residual > 0)
    # Over n rows, a random walk's variance about its mean is that of n / 6 steps.
    return np.where(walking, np.sqrt(1 + 6 * SETTINGS.walk_rows / rows), 1)


def _quantiles(scores: Table) -> Table:
    """A short record has not shown its rare scores. So they are at least those of the largest of m Gaussians.

    The median score gives m. They are taken at half the rate, since the deadband makes each alarm last longer.
    """
    tests = np.log(0.5) / np.log(2 * scipy.special.ndtr(np.clip(np.median(scores), 0.7, 5)) - 1)
    return np.maximum(np.quantile(scores, SCORE_LEVELS), scipy.special.ndtri((1 + SCORE_LEVELS ** (0.5 / tests)) / 2))
