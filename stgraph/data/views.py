"""Aligned readings to the two views of a Recording: what was known, and what is scored."""

import numpy as np

from stgraph.data.aligned import Aligned
from stgraph.data.recording import Recording


def record(aligned: Aligned) -> Recording:
    readings = aligned.readings
    return Recording(aligned.plant, aligned.times, aligned.run, readings, np.zeros(readings.shape, np.int32), readings)
