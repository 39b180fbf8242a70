"""What a user may choose about monitoring."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from stgraph.plant.sensor import Correction


@dataclass(frozen=True)
class MonitorSettings:
    false_alarms: Annotated[float, Field(ge=1e-4, le=0.5)] = 0.01  # the share of normal rows that may alarm
    correction: Correction = "forecast"  # for sensors whose plant file names none
