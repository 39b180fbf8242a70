"""Which rows the plant file's `stopped` conditions exclude."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from stgraph.data.recording import Recording, Table, any_reading, last_known_rows


def stopped_rows(recording: Recording, watched: Mapping[str, Table]) -> NDArray[np.bool_]:
    """The rows of each stoppage and of the restart after it, judged by the `watched` sensors as known at each row."""
    plant = recording.plant
    stopped = np.zeros(len(recording), bool)
    # A row in which nothing at all was logged is a gap in the record: the plant stays as it was.
    last_logged = last_known_rows(any_reading(recording.readings, plant.indices(plant.tags)))
    for condition in plant.stoppages:
        tag = watched[condition.when]
        met = np.isin(tag, condition.equals) | (np.isnan(tag) & (condition.blank == "stopped"))
        if condition.below is not None:
            met |= tag < condition.below
        if condition.above is not None:
            met |= tag > condition.above
        last_met = last_known_rows(met[last_logged] & (last_logged >= 0))
        margin = condition.restart * plant.step if isinstance(condition.restart, int) else condition.restart
        stopped |= (last_met >= 0) & (recording.clock - recording.clock[last_met] <= np.timedelta64(margin))
    return stopped
