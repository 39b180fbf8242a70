"""What a fleet's model keeps of each machine. All else is learned from the machines together."""

from dataclasses import asdict, dataclass
from datetime import tzinfo

import numpy as np
import pandas as pd

from stgraph.arrays import Table
from stgraph.data.ranges import Ranges
from stgraph.data.recording import Recording
from stgraph.data.scaler import Scaler
from stgraph.data.split import Split
from stgraph.errors import some
from stgraph.forecasting.training_summary import TrainingSummary
from stgraph.io.times import from_index, to_index
from stgraph.progress import log
from stgraph.training.metrics import mean, ratio, relative_mae

OPENING_ROWS = 32


@dataclass(frozen=True)
class MachineSettings:
    reach: float = 3  # deviations about its level that a machine may run in, though a short history has not shown it
    horizons: int = 10  # validation origins, in horizons, at which its own errors count as much as the fleet's
    settling: int = 32  # rows: a level from so few is rough enough to double the monitor's limit


SETTINGS = MachineSettings()


@dataclass(frozen=True, eq=False)
class Machine:
    offset: Table  # of each sensor's level from the fleet's, in plant units
    rows: int  # that it comes from
    ranges: Ranges
    width: Table  # of each target's intervals, as a share of the fleet's
    relative_mae: float  # on its validation rows; NaN if it has few
    trained_on: pd.DatetimeIndex  # its first and last row
    opening: Table
    summary: TrainingSummary | None = None
    modes: tuple[int, ...] = ()  # of normal operation, that were accepted for this machine alone

    @property
    def alarm_margin(self) -> float:
        """An error in the level would look like a fault."""
        return 1 + SETTINGS.settling / max(1, self.rows)

    def arrays(self) -> dict[str, np.ndarray]:
        more = {
            "trained_on": from_index(self.trained_on),
            "relative_mae": np.array([self.relative_mae]),
            "rows": np.array([self.rows]),
            "modes": np.array(self.modes, np.int64),
        }
        return {"offset": self.offset, "width": self.width, "opening": self.opening} | more | asdict(self.ranges)

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], zone: tzinfo | None) -> "Machine":
        ranges, times = Ranges(arrays["low"], arrays["high"], arrays["stopped"]), to_index(arrays["trained_on"], zone)
        rows, score = arrays["rows"].item(), arrays["relative_mae"].item()
        modes = tuple(map(int, arrays.get("modes", ())))  # formats before 5 lack them
        return cls(arrays["offset"], rows, ranges, arrays["width"], score, times, arrays["opening"], modes=modes)


def learn_machines(given: Recording, rows: Recording, split: Split, errors: Table) -> dict[str, Machine]:
    """From the rows as `given`, those without outages, and the validation errors; none unless this is a fleet.

    A machine with very few rows is left out. As a new one, its level will follow its history as that grows.
    """
    if rows.machine is None:
        return {}
    (actual, last), origins = split.truth(), split.scored.origins.cpu().numpy()
    fleet, offsets, machines = Ranges.fit(rows), split.recording.offsets, {}
    settled = {name: own for name, own in rows.machines.items() if own.stop - own.start >= SETTINGS.settling}
    if settled and (young := [name for name in rows.machines if name not in settled]):
        log.warning("under %d rows cannot fix a level, so these count as new: %s", SETTINGS.settling, some(young))
    for name, own in (settled or rows.machines).items():
        offset = np.zeros(len(rows.plant.sensors)) if offsets is None else offsets[rows.machine.codes[own.start]]
        scored = (own.start <= origins) & (origins < own.stop)
        trust = scored.sum() / (scored.sum() + SETTINGS.horizons * rows.plant.horizon)
        width = np.nan_to_num(ratio(mean(abs(errors[scored]), (0, 1)), mean(abs(errors), (0, 1))), nan=1)
        score = relative_mae((actual + errors)[scored], actual[scored], last[scored]) if trust >= 0.5 else np.nan
        ranges = widened(Ranges.fit(rows[own]), fleet, split.scaler, offset)
        ends = rows.times[[own.start, own.stop - 1]]
        machines[name] = Machine(
            offset, own.stop - own.start, ranges, 1 + trust * (width - 1), score, ends, opening_of(given[own])
        )
    return machines


def widened(own: Ranges, fleet: Ranges, scaler: Scaler, offset: Table) -> Ranges:
    """A machine's ranges, taking in the usual spread about its level as far as some machine has been there."""
    level, reach = scaler.centre + offset, SETTINGS.reach * scaler.spread
    low = np.fmin(own.low, np.maximum(level - reach, np.minimum(fleet.low, level)))
    high = np.fmax(own.high, np.minimum(level + reach, np.maximum(fleet.high, level)))
    return Ranges(low, high, np.where(np.isnan(own.stopped), fleet.stopped, own.stopped))


def opening_of(recording: Recording) -> Table:
    return recording.measured[:OPENING_ROWS, recording.plant.indices(recording.plant.targets)]


def opens_alike(opening: Table, recording: Recording) -> bool:
    """Whether these are the rows whose `opening` was kept. Files without a clock all start at the same time."""
    ours, theirs = opening[: len(recording)], opening_of(recording)[: len(opening)]
    return bool(np.isclose(ours, theirs, equal_nan=True).mean() >= 0.9)
