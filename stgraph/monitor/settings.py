"""What a user may choose about monitoring."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field


@dataclass(frozen=True)
class MonitorSettings:
    false_alarms: Annotated[float, Field(gt=0, le=0.5)] = 0.01  # the share of normal rows that may alarm
