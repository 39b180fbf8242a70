"""How the targets follow the shift and the weekday, by classical decomposition.

A profile is the mean at each time of the week, of what the controls and a centred moving average leave. The members
read it as an input that is known ahead. It counts only if it foretells each day's or week's changes from the others.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import tzinfo
from itertools import islice, product

import numpy as np
import pandas as pd

from stgraph.arrays import Rows, Table, forward_filled
from stgraph.data.categories import lagged_means
from stgraph.data.recording import Recording
from stgraph.data.scaler import Scaler

DAY, MONDAY = pd.Timedelta(days=1), pd.Timestamp("2001-01-01")
EARLY = 1e-3  # of a slot; keeps 06:00 from rounding down to 05:59, in single precision too


@dataclass(frozen=True)
class SeasonalSettings:
    most_slots: int = 288  # in a day
    weeks: int = 52  # the latest, which bounds the time; so do the next three
    targets: int = 12
    inputs: int = 12  # whose response is taken out first,
    rows: int = 5000  # fitted to so many changes,
    penalty: float = 0.3  # with a prior that is worth a third of a move
    profiles: int = 3  # of more, the members read the first principal components
    fewest_days: int = 5
    fewest_weeks: int = 3
    least_gain: float = 0.03  # of the held-out error
    t_statistic: float = 3  # of that gain, over the days or weeks
    terms: int = 3  # such as a shift, a weekend, and a Monday morning


SETTINGS = SeasonalSettings()
LAGS = [0, 1, 2, 3, 4, 6, 9, 14, 22, 36]  # in slots: the spans of an input's past that share a weight


def local_days(times: pd.DatetimeIndex, zone: tzinfo | None = None) -> Table:
    """Days on the wall clock, since a Monday at midnight. Where the times have a zone, that is the clock of `zone`."""
    wall = (times.tz_convert(zone) if zone and times.tz else times).tz_localize(None)
    return ((wall - MONDAY) / DAY).to_numpy()


def slots_at(days: Table, per_day: int) -> Rows:
    return np.floor(days * per_day + EARLY).astype(np.int64)


def fit_profiles(training: Recording, scaler: Scaler, codes: dict[int, list[float]]) -> Table:
    """(slot, profile) over a week from Monday, each with a deviation of 1. Most plants have none."""
    plant = training.plant
    span = training.times.max() - training.times.min()
    if plant.file.step == "event" or plant.step >= 7 * DAY or span < SETTINGS.fewest_days * DAY:
        return np.zeros((1, 0))
    per_day = min(SETTINGS.most_slots, -(-DAY // plant.step))
    slots, week = slots_at(local_days(training.times), per_day), 7 * per_day
    weeks = min(SETTINGS.weeks, slots.max() // week - slots.min() // week + 1)
    slots -= (slots.max() // week + 1 - weeks) * week
    horizon = max(1, round(plant.horizon * plant.step / DAY * per_day))
    targets = [name for name in plant.targets if name not in plant.categories]

    def by_slot(column: Table) -> Table:
        used = np.isfinite(column) & (slots >= 0)
        total, count = (np.bincount(slots[used], each, weeks * week) for each in (column[used], None))
        return total / np.where(count, count, np.nan)

    inputs, found = [by_slot(each) for each in islice(_given(training, scaler, codes), SETTINGS.inputs)], []
    padded = np.pad(
        np.nan_to_num(forward_filled(np.reshape(inputs, (-1, weeks * week)).T)), ((LAGS[-1], 0), (0, 0)), "edge"
    )
    pasts = lagged_means(padded, np.arange(LAGS[-1], len(padded)), LAGS)
    for column in scaler.measurements(training, plant.indices(targets[:: len(targets) // SETTINGS.targets + 1])).T:
        if (profile := _profile(_unexplained(by_slot(column), pasts), per_day, horizon)).any():
            found.append((profile - profile.mean()) / profile.std())
    if not found:
        return np.zeros((1, 0))
    profiles = np.transpose(found)
    if len(found) > SETTINGS.profiles:
        profiles = np.linalg.svd(profiles, full_matrices=False)[0][:, : SETTINGS.profiles] * week**0.5
    return profiles.round(4)


def _given(training: Recording, scaler: Scaler, codes: dict[int, list[float]]) -> Iterator[Table]:
    """The inputs whose future the members are given, with an indicator for each state of a category."""
    for column in training.plant.indices(training.plant.controls + training.plant.known):
        values = training.values[:, column]
        if column in codes:
            yield from (np.where(np.isnan(values), np.nan, values == code) for code in codes[column][1:])
        else:
            yield scaler.standardise(values, [column]).astype(float)


def _unexplained(series: Table, pasts: Table) -> Table:
    """Less the response to the inputs' `pasts`. That is fitted to the changes, so that no drift passes for one."""
    read = np.flatnonzero(np.isfinite(series))
    pairs = np.arange(1, len(read))[:: len(read) // SETTINGS.rows + 1]
    moves, changes = (each[read[pairs]] - each[read[pairs - 1]] for each in (pasts, series))
    ridge = SETTINGS.penalty * np.eye(pasts.shape[1])
    return series - pasts @ np.linalg.solve(moves.T @ moves + ridge, moves.T @ changes)


def _profile(series: Table, per_day: int, horizon: int) -> Table:
    """The sum of the terms that help, of which the best is taken first. `series` has whole weeks of slots."""
    day, slot = np.divmod(np.arange(7 * per_day), per_day)
    days, times = (0 * day, day >= 5, day), (0 * slot, slot * min(24, per_day) // per_day, slot)
    # A term gives one level to each group of slots, and has a period of a day or a week.
    terms = [(days[a] * per_day + times[b])[: (7 if a else 1) * per_day] for a, b in product(range(3), repeat=2)]
    terms = list({groups.tobytes(): groups for groups in terms if groups.any()}.values())
    profile = np.zeros(7 * per_day)
    for _ in range(SETTINGS.terms):
        left = series - np.resize(profile, len(series))
        fits = [_term(left, groups, horizon, weekly=len(groups) > per_day) for groups in terms]
        gain, levels = max(fits, key=lambda fit: fit[0])
        if gain < SETTINGS.least_gain:
            break
        profile += np.resize(levels, len(profile))
    return profile


def _term(series: Table, groups: Rows, horizon: int, weekly: bool) -> tuple[float, Table]:
    """The share of the held-out error that it removes, or 0 if that may be chance; and its level in each slot."""
    period = len(groups)
    seasonal = (series - _moving_average(series, period)).reshape(-1, period)
    cells = (np.arange(len(seasonal))[:, None] * (groups.max() + 1) + groups).ravel()
    total, count = (
        np.bincount(cells, each.ravel()).reshape(len(seasonal), -1)[:, groups]
        for each in (np.nan_to_num(seasonal), np.isfinite(seasonal))
    )
    others = (total.sum(axis=0) - total) / (count.sum(axis=0) - count).clip(1)
    read = np.flatnonzero(np.isfinite(series))
    plain, gains = np.zeros((2, len(seasonal)))
    for steps in {1, -(-horizon // 2), horizon}:
        # Both ends of a change take their level from the cycles other than that in which it ends.
        cycle, later = np.divmod(read[steps:], period)
        change = series[read[steps:]] - series[read[:-steps]]
        foretold = others[cycle, later] - others[cycle, read[:-steps] % period]
        plain += np.bincount(cycle, abs(change), len(plain))
        gains += np.bincount(cycle, abs(change) - abs(change - foretold), len(plain))
    gains = gains[plain > 0]
    enough = len(gains) >= (SETTINGS.fewest_weeks if weekly else SETTINGS.fewest_days)
    clear = enough and gains.mean() > SETTINGS.t_statistic * gains.std(ddof=1) / len(gains) ** 0.5
    return gains.sum() / plain.sum() if clear else 0.0, total.sum(axis=0) / count.sum(axis=0).clip(1)


def _moving_average(series: Table, period: int) -> Table:
    """Centred, but kept between the first and the last reading, so that it always spans a whole period."""
    known = np.isfinite(series)
    first, last = known.argmax(), len(known) - 1 - known[::-1].argmax()
    start = (np.arange(len(series)) - period // 2).clip(first, max(first, last + 1 - period))
    total, count = (np.append(0, each.cumsum()) for each in (np.nan_to_num(series), known))
    stop = np.minimum(start + period, len(series))
    return (total[stop] - total[start]) / (count[stop] - count[start]).clip(1)
