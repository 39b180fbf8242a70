"""What is worked out at each row: the monitor's view, the forecast, the regime, the anomaly class and the advice."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import tzinfo
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
import torch

from stgraph.arrays import Table
from stgraph.control.advice import Advice, Refusal
from stgraph.control.adviser import Adviser
from stgraph.control.input_checks import RecentCorrections, check_ages, freshness_of
from stgraph.data.freshness import Ages
from stgraph.data.recording import Recording
from stgraph.data.validation import Validated
from stgraph.errors import some
from stgraph.forecasting.caveats import warn_if_no_better
from stgraph.forecasting.distribution import Answers
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.intervals import WARM_UP
from stgraph.io.alignment.screening import WILD
from stgraph.live.forecast_stream import ForecastStream
from stgraph.live.history import History
from stgraph.live.reading import QUALITY_NAMES, UNREAD, Quality, Reading, status_name
from stgraph.live.skill_stream import SkillStream
from stgraph.monitor.monitor import Monitor
from stgraph.monitor.rows import Assessment, Row, blocks_of, rows_of
from stgraph.monitor.skill import Skill
from stgraph.online.learner import MEMORY
from stgraph.progress import log

if TYPE_CHECKING:
    from stgraph.monitor.classifier.classifier import Classifier

RECALLED_AT_ONCE = 50


@dataclass(frozen=True, eq=False)
class RowResult:
    reading: Reading
    assessment: Assessment
    ages: Ages
    forecast: Table | None = None  # (horizon, target), with the controls held
    answers: Answers | None = None  # its interval, and its chance of lying off spec
    times: pd.DatetimeIndex | None = None  # of this row and those up to the horizon, with a forecast
    doubted: list[str] = field(default_factory=list)  # sensors that were rejected or corrected within the last window
    regime: Table | None = None  # memberships
    classes: dict[str, float] | None = None
    advice: Advice | None = None
    refusal: str | None = None  # why there is no advice, if some was asked for
    skill: Skill | None = None  # until a forecast has been scored

    @property
    def time(self) -> pd.Timestamp:
        return self.assessment.time

    @property
    def statuses(self) -> list[str]:
        columns = self.reading.quality, self.assessment.status, self.ages.old
        return list(map(status_name, *(column.tolist() for column in columns)))


class Pipeline:
    def __init__(
        self,
        forecaster: Forecaster,
        level: float,
        monitor: Monitor,
        adviser: Adviser | None,
        classifier: "Classifier | None",
        zone: tzinfo | None,
    ) -> None:
        self.forecaster, self.monitor, self.adviser, self.classifier = forecaster, monitor, adviser, classifier
        self.plant, self.level = forecaster.plant, level
        self.forecasts = ForecastStream(forecaster, level)
        lookback = max(self.forecasts.online.lookback, self.plant.window, classifier.lookback if classifier else 0)
        lookback = max(lookback, adviser.memory if adviser else 0, self.forecasts.soft.memory, self.plant.horizon)
        self.history = History(self.plant, lookback, zone)
        self.corrections = RecentCorrections(self.plant, self.history.size)
        self.skill = SkillStream(forecaster, self.history.size)
        self.freshness = freshness_of(forecaster)
        self.validator, self.rejected = forecaster.validator(), list[str]()
        warn_if_no_better(forecaster)
        if self.plant.known:
            log.warning(
                "a live source gives no future of %s, so forecasts hold it as it stands", some(self.plant.known)
            )
        # The rows to recall after a restart.
        self.memory = max(
            self.history.size, monitor.memory, self.skill.memory, MEMORY if forecaster.online else WARM_UP
        )

    def recall(self, earlier: Sequence[tuple[Reading, Table | None]]) -> None:
        """Go through earlier rows again, each with the forecast that was made from it.

        Those before the last `memory` are only for the soft sensors, which have learned from every assay in them.
        """
        for start in range(0, len(earlier), RECALLED_AT_ONCE):
            taken: list[tuple[Reading, Table | None]] = []
            for reading, forecast in earlier[start : start + RECALLED_AT_ONCE]:
                blanks = list(self.history.missed(reading))
                for each in (*blanks, reading):
                    self.history.add(each)
                taken += [*((blank, None) for blank in blanks), (reading, forecast)]
            recent = self.history.recording()
            first, validated = len(recent) - len(taken), self.validator(recent, len(taken))
            if start + RECALLED_AT_ONCE <= len(earlier) - self.memory:
                self.forecasts.soft.take(validated)
                continue
            self.forecasts.learn(validated, len(taken))
            self.freshness.take(recent, len(taken))
            readings = (reading for reading, _ in taken)
            for block in blocks_of(recent, first):
                raw = np.array([_as_read(row, next(readings)) for row in block.raw])
                self.corrections.note(self.monitor.assess(replace(block, raw=raw)))
            for end, (_, forecast) in enumerate(taken, first + 1):
                self.forecasts.recall(validated[:end], forecast)
                self.skill.take(recent[:end], forecast, self.forecasts.other_rows)

    @torch.no_grad()
    def step(self, reading: Reading) -> RowResult:
        self.history.add(reading)
        recent = self.history.recording()
        (row,) = rows_of(recent, len(recent) - 1)
        found, validated = self._assess(row, reading), self.validator(recent, 1)
        self.freshness.take(recent, 1)
        result = RowResult(reading, found, self.freshness.ages(), doubted=self._doubted(validated, reading))
        if idle := "no tag can be read" if reading.empty else "the plant is stopped" if recent.stopped[-1] else None:
            self.forecasts.learn(validated, 1)
            self.forecasts.recall(validated, None)
            self.skill.take(recent, None, self.forecasts.other_rows)
            return replace(result, skill=self.skill.tell(), refusal=idle if self.adviser else None)
        windows = self.forecaster.windows(validated)
        forecast, answers = self.forecasts.step(windows) or (None, None)
        self.skill.take(recent, forecast, self.forecasts.other_rows)
        result = replace(result, skill=self.skill.tell())
        batch = windows.batch(torch.tensor([len(recent) - 1], device=windows.device), self.plant.window)
        regime = self.forecaster.regimes(batch)[0].cpu().numpy()
        result = replace(result, forecast=forecast, answers=answers, regime=regime, classes=self._classes(recent))
        result = replace(result, times=recent.after(-1, np.arange(self.plant.horizon + 1)))
        try:
            return replace(result, advice=self._advice(validated, result))
        except Refusal as refusal:
            return replace(result, refusal=str(refusal))

    def _assess(self, row: Row, reading: Reading) -> Assessment:
        found = self.monitor.step(replace(row, raw=_as_read(row.raw, reading)))
        self.corrections.note(found)
        return found

    def _doubted(self, validated: Validated, reading: Reading) -> list[str]:
        rejected = validated.doubted(self.plant.window)
        for sensor in rejected:
            if sensor not in self.rejected:
                log.warning("left out: %s", validated.account(sensor, self.validator.ranges))
        self.rejected = rejected
        wild = (self.plant.sensors[column] for column in np.flatnonzero(abs(reading.raw) >= WILD))
        return sorted({*rejected, *wild, *self.corrections.doubted(self.plant.window)}, key=self.plant.sensors.index)

    def _classes(self, recent: Recording) -> dict[str, float] | None:
        if not self.classifier or np.isnan(shares := self.classifier.newest(recent)).any():
            return None
        return dict(zip(self.classifier.classes, shares.tolist(), strict=True))

    def _advice(self, recent: Validated, result: RowResult) -> Advice | None:
        if not self.adviser:
            return None
        needed, quality = self.adviser.needed, result.reading.quality
        doubted = [] if recent.faults[-1].any() else self.corrections.doubted(1)
        for sensor in needed:
            if sensor in doubted:
                raise Refusal(f"the reading of {sensor} is in doubt")
            inputs = quality[self.plant.indices(self.plant.tags_for([sensor]))]
            # One of several tap holes may be out; a sum with a term missing has no value anyway.
            if np.isin(inputs, UNREAD).all():
                raise Refusal(f"the reading of {sensor} is {QUALITY_NAMES[inputs[0]]}")
        self.corrections.check(self.forecaster, recent, self.adviser.sensors, self.adviser.error[-1])
        advice = self.adviser.advise(
            recent,
            estimates=self.forecasts.soft.at(recent, len(recent) - 1),
            correction=self.forecasts.online.correction,
        )
        check_ages(self.plant, result.ages, needed)
        return advice


def _as_read(raw: Table, reading: Reading) -> Table:
    """With the readings outside a `valid` range, which the history has left out."""
    return np.where(reading.quality == Quality.INVALID, reading.raw, raw)
