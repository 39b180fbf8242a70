"""What learning online adds to the forecast from a history's last row, for a caller who asks again and again."""

import numpy as np

from stgraph.arrays import Table
from stgraph.data.recording import Recording
from stgraph.forecasting.costly import online_forecaster
from stgraph.forecasting.forecaster import Forecaster
from stgraph.online.learner import MEMORY, SCORED


class OnlineCorrection:
    """Where a history carries on the one before it, only its new rows are gone through."""

    def __init__(self, forecaster: Forecaster) -> None:
        self.forecaster, self.online = forecaster, online_forecaster(forecaster, "planned")
        self.latest: Recording | None = None  # the last rows that it was given

    def __call__(self, history: Recording) -> Table:
        """(horizon, target) in plant units, with the controls held or under any plan. `history` is validated."""
        if not self.forecaster.online:
            return self.online.correction
        if (first := self._first_new_row(history)) is None:
            self.online, first = online_forecaster(self.forecaster, "planned"), max(0, len(history) - 1 - MEMORY)
        skipped = max(0, first - self.online.lookback - SCORED)
        windows, unseen = self.forecaster.windows(history[skipped:]), self.forecaster.unseen(history)[skipped:]
        observed, scored = np.split(
            np.arange(first, len(history)) - skipped, [max(0, len(history) - first - 1 - SCORED)]
        )
        self.online.observe(windows, observed[unseen[observed]])
        self.online.on_to(windows, scored, unseen[scored], scored[:0])
        self.latest = history[np.arange(len(history))[-self.forecaster.plant.window :]]
        return self.online.correction

    def _first_new_row(self, history: Recording) -> int | None:
        if self.latest is None or self.latest.times[-1] not in history.times[-SCORED:]:
            return None
        first = int(history.times.searchsorted(self.latest.times[-1], "right"))
        same = np.array_equal(history.values[:first][-len(self.latest) :], self.latest.values, equal_nan=True)
        return first if same else None
