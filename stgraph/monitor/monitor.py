"""The monitor: one row in, one assessment out, the same for a file and a stream."""

import numpy as np

from stgraph.forecasting.forecaster import Forecaster
from stgraph.monitor.rows import Assessment, Row, Status
from stgraph.monitor.settings import MonitorSettings


class Monitor:
    """Its memory is bounded. After a restart, step a new one through the last `memory` rows."""

    def __init__(self, forecaster: Forecaster, settings: MonitorSettings | None = None) -> None:
        self.plant, self.settings = forecaster.plant, settings or MonitorSettings()
        self.memory = 1000
        self.limit = np.inf  # the score above which it alarms

    def step(self, row: Row) -> Assessment:
        status = np.where(row.stopped, Status.STOPPED, np.isnan(row.values) * Status.MISSING).astype(np.int8)
        return Assessment(row.time, row.raw, row.values, status, np.nan, False, False, None, [], False)
