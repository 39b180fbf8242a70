"""What one tag's readings look like: dead, a counter, a held assay, or a setting that moves in steps."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stgraph.arrays import Rows, Table
from stgraph.formatting import number
from stgraph.io.alignment.screening import MAX_STATES
from stgraph.io.codes import sentinels_in
from stgraph.io.relations import resolution


@dataclass(frozen=True)
class ProfileSettings:
    fewest_changes: int = 4  # fewer do not show that a tag moves in steps
    fewest_holds: int = 8  # fewer do not show a schedule
    on_schedule: float = 0.7  # the share of an assay's holds that last about the usual time
    significance: float = 0.01  # how often a tag that drives nothing may seem to


PROFILE = ProfileSettings()


@dataclass(frozen=True, eq=False)
class TagProfile:
    column: Table  # NaN where there is no reading

    @cached_property
    def sentinels(self) -> list[float]:
        return sentinels_in(self.column)

    @cached_property
    def rows(self) -> Rows:
        """Those with a reading."""
        return np.flatnonzero(np.isfinite(self.column) & ~np.isin(self.column, self.sentinels))

    @cached_property
    def values(self) -> Table:
        return self.column[self.rows]

    @cached_property
    def jumps(self) -> Table:
        """The changes between readings, without the repeats."""
        changes = np.diff(self.values)
        return changes[changes != 0]

    @cached_property
    def holds(self) -> Rows:
        """The rows from each change to the next."""
        return np.diff(self.rows[1:][np.diff(self.values) != 0])

    @cached_property
    def spacing(self) -> int:
        """The usual number of rows from one reading to the next."""
        gaps = np.diff(self.rows)
        return int(np.median(gaps)) if np.count_nonzero(gaps > 1) >= len(gaps) / 2 > 0 else 1

    @property
    def dead(self) -> str | None:
        if not len(self.values):
            return "has no reading"
        return None if np.ptp(self.values) else f"is always {number(self.values[0], 6)}"

    @property
    def counts_up(self) -> bool:
        """It is a counter, and each of its rare resets undoes many rises."""
        jumps = self.jumps
        return keeps_rising(jumps) and bool((-jumps[jumps < 0] > 5 * np.median(jumps[jumps > 0])).all())

    @cached_property
    def steps(self) -> bool:
        """It is flat and then jumps, by more than the flicker of a coarse sensor's last digit."""
        seldom = PROFILE.fewest_changes <= len(self.jumps) <= len(self.values) / 3
        if not seldom or np.mean(self.holds <= self.spacing) > 0.25:
            return False
        return bool(np.mean(abs(self.jumps) > 1.5 * resolution(self.values)) > 0.5)

    @property
    def held(self) -> bool:
        """It steps on a schedule, as an assay does that is repeated until the next."""
        if not self.steps or len(self.holds) < PROFILE.fewest_holds:
            return False
        usual = np.median(self.holds)
        return bool(np.mean(abs(self.holds - usual) <= usual / 4) >= PROFILE.on_schedule)

    @property
    def coded(self) -> bool:
        """It stays on each of a few whole numbers."""
        codes = np.unique(self.values)
        return 2 < len(codes) <= MAX_STATES and not (codes % 1).any() and len(self.jumps) <= len(self.values) / 3

    @property
    def set_by_hand(self) -> bool:
        return self.steps and not self.held and len(self.jumps) <= len(self.values) / 8


def keeps_rising(changes: Table) -> bool:
    """The mark of a counter: at least 20 of these changes are rises, and at most a tenth as many are falls."""
    rises = np.count_nonzero(changes > 0)
    return bool(rises >= 20 and np.count_nonzero(changes < 0) <= rises / 10)


def others_respond(table: Table, column: int) -> bool:
    """Whether some other column moves with this one's jumps after them, and more so than before them.

    A t-test of the correlation, with Bonferroni's correction. An assay follows the plant, and a setpoint leads it.
    """
    from scipy.special import stdtr

    profile = TagProfile(table[:, column])
    rows = profile.rows[1:][np.diff(profile.values) != 0][:1000]
    jumps, span = profile.jumps[:1000, None], max(1, int(np.median(profile.holds)) // 2)
    earlier, last, later = (np.delete(table[(rows + n).clip(0, len(table) - 1)], column, 1) for n in (-span, -1, span))
    with np.errstate(all="ignore"):
        before, after = (
            abs((jumps * moves).sum(axis=0)) / np.linalg.norm(jumps) / np.linalg.norm(moves, axis=0)
            for moves in np.nan_to_num([last - earlier, later - last])
        )
        t = after * np.sqrt((len(rows) - 1) / np.maximum(1 - after**2, 1e-12))
    return bool(((2 * stdtr(len(rows) - 1, -t) * len(after) < PROFILE.significance) & (after > before)).any())
