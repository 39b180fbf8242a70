"""Hot-metal temperature as it is really recorded: by hand, about once an hour, at whichever tap hole is open."""

import numpy as np

HOLES = ("tap1_temp", "tap2_temp", "tap3_temp", "tap4_temp")
CAST = 18  # rows of ten minutes from the opening of one hole to the next
PROBE_ERROR = 3.0  # °C
BAD_DIP = 0.03  # the chance that the probe reads slag; the dip is then repeated at the next row


class CastHouse:
    def __init__(self, usual: float, rng: np.random.Generator) -> None:
        self.rng = rng
        self.shown = dict.fromkeys(HOLES, 0.0)
        self.latest = usual
        self.due: int | None = None

    def read(self, temperature: float, row: int, noise: float) -> dict[str, float]:
        """A hole shows its last reading until the cast after next, and then zero."""
        hole = row // CAST % len(HOLES)
        self.shown[HOLES[hole - 2]] = 0.0
        if self.due is None or row >= self.due:
            error, (luck, depth) = PROBE_ERROR * self.rng.standard_normal(), self.rng.random(2)
            bad = luck < BAD_DIP * min(noise, 1) and row % 6 < 5
            reading = temperature + noise * error - (20 + 40 * depth if bad else 0)
            self.shown[HOLES[hole]] = reading
            self.latest = self.latest if bad else reading
            # Readings fall 30 to 50 minutes past the hour.
            self.due = row + 1 if bad else ((row - 1) // 6 + 1) * 6 + 3 + int(3 * depth)
        return self.shown
