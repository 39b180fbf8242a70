"""What is known of how one target answers one control or measured disturbance."""

from dataclasses import dataclass, field
from math import nan

IDENTIFIED, NO_EFFECT, NOT_IDENTIFIED = STATUSES = ("identified", "no effect", "not identified")
LEVEL = 0.9  # of a gain's interval


@dataclass(frozen=True)
class Response:
    """In plant units and steps. One that is not identified has no numbers, only a `reason`."""

    source: str
    target: str
    status: str
    gain: float = nan  # at steady state and the usual setting; the rate for each step, if `integrating`
    low: float = nan
    high: float = nan
    dead_time: float = nan
    settling: float = nan  # from the move, until the response stays within 5% of its end
    integrating: bool = False
    inverse: bool = False  # it first goes the wrong way
    local_gains: list[tuple[float, float]] = field(default_factory=list)  # (setting, gain), if the gain varies
    reason: str = ""
