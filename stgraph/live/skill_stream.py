"""Each target's skill a row at a time, from the forecasts that the service has given."""

from collections import deque

import numpy as np
import pandas as pd

from stgraph.arrays import Table
from stgraph.data.recording import Recording
from stgraph.forecasting.forecaster import Forecaster
from stgraph.monitor.skill import Skill, SkillTracker, retraining_note
from stgraph.progress import log


class SkillStream:
    def __init__(self, forecaster: Forecaster, kept: int) -> None:
        """The service's history holds `kept` rows, which are more than the horizon."""
        self.forecaster, self.tracker, self.plant = forecaster, SkillTracker(forecaster), forecaster.plant
        self.wait = kept - 2 if self.plant.late & set(self.plant.targets) else self.plant.horizon
        self.waiting: deque[tuple[int, pd.Timestamp, Table]] = deque()
        self.rows, self.memory = 0, self.tracker.memory + self.wait
        self.last_called = np.full(len(self.plant.targets), -np.inf)  # the row

    def take(self, recent: Recording, forecast: Table | None, other_rows: bool) -> None:
        """The next row, which is the last of `recent`. `other_rows` merely have the times of the training rows."""
        self.rows += 1
        if forecast is not None and self.tracker.scored(recent.times[-1:])[0]:
            seen = self.forecaster.seen(recent)
            if other_rows or not seen.start < len(recent) <= seen.stop:
                self.waiting.append((self.rows, recent.times[-1], forecast))
        if self.waiting and self.rows - self.waiting[0][0] >= self.wait:
            _, time, due = self.waiting.popleft()
            self.tracker.add(recent, np.flatnonzero(recent.times == time), due[None])

    def tell(self) -> Skill | None:
        """The skill as it stands. A call to retrain is logged once, until it has lapsed for a whole memory."""
        if (skill := self.tracker.latest) is None:
            return None
        if (new := skill.retrain & (self.rows - self.last_called > self.memory)).any():
            sensors = np.compress(new, self.plant.targets).tolist()
            log.warning("%s", retraining_note(sensors, skill.recent[new], skill.validation[new]))
        self.last_called[skill.retrain] = self.rows
        return skill
