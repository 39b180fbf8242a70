"""The monitor: one row in, one assessment out, the same for a file and a stream."""

from collections import deque
from dataclasses import dataclass

import numpy as np
import pandas as pd

from stgraph.arrays import Table
from stgraph.forecasting.forecaster import Forecaster
from stgraph.monitor.ewma import INNOVATION, RESIDUAL, EwmaChart
from stgraph.monitor.normal_operation import NormalOperation
from stgraph.monitor.root_cause import RootCauseRanking
from stgraph.monitor.rows import Assessment, Row, Status
from stgraph.monitor.sensor_validation import SensorValidator
from stgraph.monitor.settings import MonitorSettings


@dataclass(frozen=True)
class AlarmSettings:
    memory: int = 1500  # rows after which the adaptive statistics have all but forgotten their start
    event_gap: int = 10  # rows without an alarm that end an event
    drift_rows: int = 300  # the model is out of date once, of so many rows,
    drift_share: float = 0.5  # this share have alarms from valid readings


ALARMS = AlarmSettings()


class Monitor:
    """Validates each row's readings, charts their residuals, and ranks the causes of an alarm.

    The score is the largest deviation of any sensor. Memory is bounded: after a restart, step a new monitor through the
    last `memory` rows.
    """

    def __init__(self, forecaster: Forecaster, settings: MonitorSettings | None = None) -> None:
        self.graph, self.normal = forecaster.graph, NormalOperation.of(forecaster)
        self.settings = settings or MonitorSettings()
        self.validator = SensorValidator(forecaster.graph, self.normal, self.settings.correction)
        self.memory = ALARMS.memory + self.validator.depth
        self.limit = self.normal.limit(self.settings.false_alarms)  # the score above which it alarms
        self.root_cause = RootCauseRanking(forecaster.graph, forecaster.process_model)
        self.alarms = deque([False] * ALARMS.drift_rows, ALARMS.drift_rows)
        self._start_run()

    def _start_run(self) -> None:
        self.validator.start_run()
        self.chart = EwmaChart(self.normal.scales)
        self.event: pd.Timestamp | None = None
        self.suspects: list[str] = []
        self.quiet_for = 0

    def step(self, row: Row) -> Assessment:
        if row.starts_run:
            self._start_run()
        if row.stopped:
            status = np.full(len(row.raw), Status.STOPPED, np.int8)
            return Assessment(row.time, row.raw, row.raw, status, np.nan, False, False, None, [], False)
        value, status, failure, residuals = self.validator.step(row)
        deviations = self.chart.step(residuals)
        score = float(deviations.max())
        if alarm := score > self.limit:
            status[(deviations > self.limit) & (status == Status.OK)] = Status.PROCESS
        self.root_cause.update(deviations, self._excursions(value))
        self._follow_event(row.time, alarm)
        self.alarms.append(alarm and bool((deviations[status == Status.PROCESS] > self.limit).any()))
        drifted = self.alarms.count(True) > ALARMS.drift_share * ALARMS.drift_rows
        return Assessment(row.time, row.raw, value, status, score, alarm, failure, self.event, self.suspects, drifted)

    def _excursions(self, values: Table) -> Table:
        """The distance from the mean, in deviations, of each value that lies outside all of normal operation."""
        standard, (lowest, highest) = self.normal.standardise(values), self.normal.extremes
        return np.where((standard < lowest) | (standard > highest), abs(standard), 0)

    def _follow_event(self, time: pd.Timestamp, alarm: bool) -> None:
        self.quiet_for = 0 if alarm else self.quiet_for + 1
        if alarm:
            if self.event is None:
                self.event = time
                self.root_cause.start_event()
            errors = abs(self.chart.smoothed / self.chart.scales)[[INNOVATION, RESIDUAL]]
            self.suspects = self.root_cause.rank(errors.max(axis=0))
        elif self.quiet_for >= ALARMS.event_gap:
            self.event, self.suspects = None, []
