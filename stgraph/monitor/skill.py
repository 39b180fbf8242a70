"""Each target's forecast skill over time, and whether retraining would pay. Files and streams share the tracker.

Skill is the MAE of the forecasts with the controls held, over that of repeating the last value. It is taken period by
period. Periods and scored origins go by the clock, so they do not depend on where a file or a service started.
"""

from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from stgraph.arrays import Flags, Rows, Table
from stgraph.data.ranges import Signature
from stgraph.data.recording import Recording
from stgraph.data.windows import actuals
from stgraph.errors import some
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.training_summary import SUMMARY, mean_skill
from stgraph.io.times import ticks
from stgraph.plant.names import printable
from stgraph.training.metrics import ratio


@dataclass(frozen=True)
class SkillSettings:
    horizons: int = 8  # in a period, so that neighbouring periods share few errors
    period_rows: tuple[int, int] = (100, 500)  # but within these, or else two horizons
    origins: int = 50  # that are scored in a period, at least; forecasts that overlap add little
    fewest_origins: int = 12  # a period that a stop has left with fewer goes on into the next
    online_forecasts: int = 1_000_000  # the most that a file replays with learning online, unless `memory` needs more
    chance: float = 0.005  # of a call for one target of a plant that has not changed, at one test
    skilled: float = 0.95  # a target whose validation did not show a relative MAE under this has no skill to lose
    lost: float = 0.5  # the share of its skill that it must have lost,
    grown: float = 1.5  # or the factor by which its relative MAE must have grown
    larger: float = 1.1  # and its MAE must have grown by this, since a calm plant leaves little to forecast
    worse: float = 1.05  # above this relative MAE, it pays anyway: a new model can fall back on the last value
    far_worse: float = 1.25  # the same for a target without skill, whose errors would soon be as large again
    standing: int = 3  # periods for which a call stands, so that it does not flicker


SKILL = SkillSettings()


class Skill(NamedTuple):
    """Of one period. Each array has an entry for each target."""

    start: pd.Timestamp
    end: pd.Timestamp
    forecasts: Table  # how many were scored
    mae: Table
    relative_mae: Table
    recent: Table  # the geometric mean of that over the last periods, this one included if it is over
    validation: Table  # the same, on the validation rows
    retrain: Flags


class SkillTracker:
    """A one-sided t test on the logarithm of the last periods' relative MAE, against that of the validation rows.

    It assumes that periods err independently. It remembers no more than `memory` rows.
    """

    def __init__(self, forecaster: Forecaster) -> None:
        self.plant, self.ranges = forecaster.plant, forecaster.normal_operation.ranges
        self.targets, horizon, summary = forecaster.graph.targets, self.plant.horizon, forecaster.summary
        self.validation = summary.skill if summary else np.full((3, len(self.targets)), np.nan)
        self.ahead = np.array(list(self.plant.horizons.values())) > 0  # a soft sensor watches its own errors
        self.length = max(2 * horizon, int(np.clip(SKILL.horizons * horizon, *SKILL.period_rows)))
        self.stride = self.length // SKILL.origins | 1  # odd, so as not to lock on to an assay's interval
        self.memory = (SUMMARY.periods + SKILL.standing + 1) * self.length
        self.errors: deque[Table] = deque(maxlen=SUMMARY.periods)  # of the model and of the last value
        self.calls = deque([np.zeros(len(self.targets), bool)], SKILL.standing)
        self.recent = np.full(len(self.targets), np.nan)
        self.period: int | None = None
        self.origins, self.sums, self.span = 0, np.zeros((3, len(self.targets))), (pd.NaT, pd.NaT)

    def scored(self, times: pd.DatetimeIndex) -> Flags:
        """Which of these origins are."""
        return ticks(times, self.plant.step) % self.stride == 0

    def add(self, recording: Recording, origins: Rows, forecasts: Table) -> list[Skill]:
        """Score the next forecasts (origin, horizon, target). Gives the periods that are over with that."""
        actual, last = actuals(recording, origins), recording.values[origins[:, None], self.targets][:, None]
        sound = self._sound(actual) & self._sound(last) & np.isfinite(forecasts) & self.ahead
        rows = np.minimum(origins[:, None] + [0, self.plant.horizon], len(recording) - 1)
        stopping = self.ranges.in_stop(recording.values[rows.ravel()], self.targets).reshape(-1, 2).any(axis=1)
        kept = ~stopping & (origins + self.plant.horizon <= recording.run_end[origins]) & sound.any(axis=(1, 2))
        sums = np.stack(
            [each.sum(axis=1, where=sound) for each in (sound, abs(forecasts - actual), abs(last - actual))], 1
        )
        times, sums, over = recording.times[origins[kept]], sums[kept], []
        periods = ticks(times, self.plant.step) // self.length
        for period, places in groupby(range(len(times)), periods.__getitem__):
            own = list(places)
            if self.period is None or (period != self.period and self.origins >= SKILL.fewest_origins):
                over += [self._close()] if self.period is not None else []
                self.origins, self.sums, self.span = 0, 0 * self.sums, (times[own[0]], pd.NaT)
            self.period, self.origins = period, self.origins + len(own)
            self.sums, self.span = self.sums + sums[own].sum(axis=0), (self.span[0], times[own[-1]])
        return over

    @property
    def latest(self) -> Skill | None:
        """The period that is still open, with the verdict on those before it."""
        if self.period is None:
            return None
        count, error, last_value = self.sums
        own = count.astype(int), ratio(error, count), ratio(error, last_value)
        return Skill(*self.span, *own, self.recent, np.exp(self.validation[0]), np.any(self.calls, axis=0))

    def _sound(self, readings: Table) -> Flags:
        """A failed instrument spoils both errors alike, which would look like a loss of skill."""
        flat = readings.reshape(-1, len(self.targets))
        far = np.zeros(flat.shape, bool)
        for place, column in enumerate(self.targets):
            low, high = (ends[column] for ends in self.ranges.plain)
            if (odd := (flat[:, place] < low) | (flat[:, place] > high)).any():
                far[odd, place] = self.ranges.classify(flat[odd, place], column) > Signature.FAR
        return np.isfinite(readings) & ~far.reshape(readings.shape)

    def _close(self) -> Skill:
        self.errors.append(ratio(self.sums[1:], self.sums[0]))
        now = mean_skill(*np.stack(self.errors, axis=1))
        self.recent = np.exp(now[0])
        self.calls.append(retraining_pays(now, self.validation, len(self.errors)))
        assert self.latest
        return self.latest


def retraining_pays(now: Table, then: Table, periods: int) -> Flags:
    """From `mean_skill` of the last `periods`, and of the validation rows."""
    (relative, relative_error, size), (was, was_error, size_was) = now[:3], then[:3]
    margin = -stdtrit(max(1, periods - 1), SKILL.chance / np.sqrt(len(relative)))
    enough = np.log(np.minimum(1 - (1 - SKILL.lost) * (1 - np.exp(was)), SKILL.grown * np.exp(was)))
    unskilled = was + was_error >= np.log(SKILL.skilled)
    lost = ~unskilled & (relative > enough)
    lost &= relative - was > margin * np.hypot(relative_error, was_error)
    lost &= size - size_was > np.log(SKILL.larger)
    worse = relative > np.log(np.where(unskilled, SKILL.far_worse, SKILL.worse))
    return lost | (worse & (relative - margin * relative_error > np.fmax(was, 0)))


def skill_table(periods: Sequence[Skill], targets: list[str], times: pd.DatetimeIndex) -> pd.DataFrame:
    """A row for each period and target that has a score. `times` gives the kind of its times."""
    columns = {name: [getattr(each, name) for each in periods] for name in Skill._fields}
    spans = {
        name: pd.DatetimeIndex(columns.pop(name), dtype=times.dtype).repeat(len(targets)) for name in ("start", "end")
    }
    figures = {name: np.ravel(values) for name, values in columns.items()}
    table = pd.DataFrame(spans | {"sensor": pd.array(targets * len(periods), "str")} | figures)
    return table[table["forecasts"] > 0].astype({"forecasts": int, "retrain": int}).reset_index(drop=True)


def compared(sensors: Iterable[str], recent: Table, validation: Table) -> str:
    parts = [
        f"{sensor} {now:.2f}{f' ({then:.2f} in validation)' if np.isfinite(then) else ''}"
        for sensor, now, then in zip(sensors, recent, validation, strict=True)
    ]
    return printable(some(parts))


def retraining_note(sensors: Iterable[str], recent: Table, validation: Table) -> str:
    """Of the targets that call for it."""
    figures = compared(sensors, recent, validation)
    return f"Retraining is likely to pay: the error, over the last value's, has grown for {figures}"
