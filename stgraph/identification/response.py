"""What is known of how one target answers one control or measured disturbance."""

from dataclasses import dataclass, field, replace
from math import nan
from statistics import NormalDist

import numpy as np

from stgraph.arrays import Table
from stgraph.identification.transfer_function import TransferFunction

IDENTIFIED, NO_EFFECT, NOT_IDENTIFIED = "identified", "no effect", "not identified"
LEVEL = 0.9  # of a gain's interval
Z = NormalDist().inv_cdf(0.5 + LEVEL / 2)


@dataclass(frozen=True)
class Response:
    """In plant units and steps. One that is not identified has no numbers, only a `reason`.

    It keeps its `paths` where the first part of the response is clear, and only its end is not.
    """

    source: str
    target: str
    status: str
    gain: float = nan  # at steady state and the usual operating point; the rate for each step, if `integrating`
    low: float = nan
    high: float = nan
    dead_time: float = nan
    settling: float = nan  # from the move, until the response (or its rate) stays within 5% of its end
    integrating: bool = False
    inverse: bool = False  # it first goes the wrong way
    untimed: bool = False  # the data show only the gain; its timing is from the declared lag, and is no estimate
    varies_with: str = ""  # the source itself, or another sensor
    local_gains: list[tuple[float, float]] = field(default_factory=list)  # (that sensor's reading, the gain there)
    reason: str = ""
    paths: list[TransferFunction] = field(default_factory=list)  # whose sum is the response
    errors: list[tuple[float, float]] = field(default_factory=list)  # (step, the response's standard error there)

    def curve(self, steps: int) -> Table:
        """The response to a unit step, from the row of the move on."""
        return sum((path.step_response(steps) for path in self.paths), np.zeros(steps))

    def per_second(self, step: float) -> "Response":
        """As users see it: with the rate of an integrating target for each second, given the seconds in a step."""
        scale = step if self.integrating else 1
        return replace(self, gain=self.gain / scale, low=self.low / scale, high=self.high / scale)

    def withdrawn(self, reason: str) -> "Response":
        """Nothing is left but the size that an effect might have."""
        size = max(sum(abs(path.gain) for path in self.paths), *(error for _, error in self.errors[:1]), 0.0)
        return Response(self.source, self.target, NOT_IDENTIFIED, reason=reason, errors=[(0, size)])

    def overlaps(self, other: "Response") -> bool:
        return self.low <= other.high and other.low <= self.high

    def gain_between(self, before: float | Table, after: float | Table) -> Table:
        """The mean gain while `varies_with` goes from one reading to the other, by Simpson's rule."""
        readings, gains = np.transpose(self.local_gains or [(0, self.gain)])
        start, middle, end = (np.interp(each, readings, gains) for each in (before, np.add(before, after) / 2, after))
        return np.asarray(start + 4 * middle + end) / 6

    def standard_error(self, steps: int) -> Table:
        """Of `curve`. If nothing is identified, it is the size that an effect might have."""
        return np.interp(np.arange(steps), *np.transpose(self.errors)) if self.errors else np.zeros(steps)


def moves_together(other: str) -> str:
    return f"it moves together with {other}"
