"""Readings spoiled on purpose, and the judgement of their repair."""

import numpy as np

SHARE = 0.10
LENGTHS = {"spike": (1, 1), "dropout": (1, 20), "freeze": (10, 40), "drift": (30, 80)}  # in rows
CLEAN_START = 50


def tolerances(training):
    """Half a sensor's deviation, or twice that of its steps if that is more."""
    return np.maximum(0.5 * np.nanstd(training, axis=0), 2 * np.nanstd(np.diff(training, axis=0), axis=0))


def spoil(truth, training, seed):
    """Each kind of fault takes a quarter of SHARE. Gives the readings, and the kind in each cell ('' for none).

    A spike is 4 to 8 deviations of the sensor, and a drift grows evenly to between 2 and 4.
    """
    rng, spread = np.random.default_rng(seed), np.nanstd(training, axis=0)
    readings, kinds = truth.copy(), np.full(truth.shape, "", "U8")
    for kind, (shortest, longest) in reversed(LENGTHS.items()):
        left = SHARE / len(LENGTHS) * np.isfinite(truth).sum()
        while left > 0:
            length, sensor = rng.integers(shortest, longest + 1), rng.integers(truth.shape[1])
            start = rng.integers(CLEAN_START, len(truth) - length)
            span, around = np.s_[start : start + length, sensor], np.s_[start - 1 : start + length + 1, sensor]
            if (kinds[around] != "").any() or np.isnan(truth[around]).any():
                continue
            size = rng.choice([-1, 1]) * rng.uniform(1, 2) * spread[sensor]
            readings[span] = {
                "spike": truth[span] + 4 * size,
                "dropout": np.nan,
                "freeze": truth[start - 1, sensor],
                "drift": truth[span] + 2 * size * np.arange(1, length + 1) / length,
            }[kind]
            kinds[span], left = kind, left - length
    return readings, kinds


def judge(truth, readings, kinds, values, tolerance):
    """The shares of readings that are unreliable (absent, or off by over the tolerance) and of good ones altered."""
    real, good = np.isfinite(truth), np.isfinite(truth) & (kinds == "")
    before, after = (real & ~(abs(each - truth) <= tolerance) for each in (readings, values))
    shares = {"unreliable before": before.sum() / real.sum(), "unreliable after": after.sum() / real.sum()}
    shares["good altered"] = (~np.isclose(values, truth, rtol=1e-9, atol=0))[good].mean()
    return shares | {f"left by {kind}": (after & (kinds == kind)).sum() / real.sum() for kind in LENGTHS}
