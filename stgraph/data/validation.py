"""Sensor validation: the one judgement of which readings a trained model may use.

A limit check (`Ranges.classify`) opens an episode, which lasts while the readings keep the same fault signature.
Analytical redundancy then decides: they are rejected unless the tag drifted there, related sensors follow, or the plant
is stopped. A moderate step that is no known fault is accepted as long as no other sensor contradicts it.
This assumes that related sensors seldom fail together. Each row is judged from the rows up to it, so a file and a
stream agree.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from itertools import pairwise
from typing import Self

import numpy as np
from numpy.typing import NDArray

from stgraph.arrays import Rows, Table, forward_filled, row_blocks
from stgraph.data.derived import evaluate
from stgraph.data.ranges import CAUSES, RANGES, TEMPERATURES, Ranges, Signature
from stgraph.data.recording import Recording
from stgraph.formatting import number
from stgraph.io.codes import LONG_CODES, among
from stgraph.overlay import Overlay
from stgraph.plant.plant import Plant

MEMORY = 100  # rows that are looked back on; a stream keeps more than this
UNITS = np.array([2.2046, 2.54, 3.281, 3.6, 3.785, 4.184, 4.403, 6.895])  # lb, in, ft, l/s, gal, cal, gpm and psi


@dataclass(frozen=True)
class ValidationSettings:
    recent: int = 5  # readings that show whether a tag drifted or jumped
    never_real: float = 100  # times the greatest usual reading
    following: tuple[float, float] = 0.25, 1.0  # in widths: limits on how far a related sensor must go out
    moderate: float = 4  # a factor beyond the range, up to which a jump may be a mere step
    response: tuple[float, float] = 0.4, 2.5  # the share of their expected response that other sensors must show
    off_delay: int = 10  # rows that a tag which runs near zero must spend in its range, after being in another unit


VALIDATION = ValidationSettings()


@dataclass(frozen=True, eq=False, repr=False)
class Validated(Recording):
    """A recording whose `values` lack what was rejected."""

    faults: NDArray[np.int8] = field(default_factory=lambda: np.empty((0, 0), np.int8))  # a `Signature` for each cell
    rejected: dict[int, float] = field(default_factory=dict)  # the newest such reading, by column

    def __getitem__(self, rows: slice | Rows) -> Self:
        return replace(super().__getitem__(rows), faults=self.faults[rows])

    def doubted(self, rows: int) -> list[str]:
        """The sensors with a rejected reading in the last `rows` rows."""
        return [self.plant.sensors[column] for column in np.flatnonzero(self.faults[-rows:].any(axis=0))]

    def lost(self) -> dict[str, int]:
        """The sensors whose newest reading is rejected or long overdue, and the rows since their last good one."""
        first = max(self.run_start[-1], len(self) - self.plant.window - MEMORY)
        faults, lost = self.faults[first:], {}
        good = np.isfinite(self.values[first:]) & (faults == 0)
        for column in np.flatnonzero(~good[-1]):
            rows = np.flatnonzero(good[:, column])
            since = len(good) - (rows[-1] + 1 if len(rows) else 0)
            regular = len(rows) >= (len(good) - since) / 2  # one that is seldom read is not missed
            if faults[-since:, column].any() or (regular and since >= self.plant.window):
                lost[self.plant.sensors[column]] = int(since)
        return lost

    def failed_at(self, column: int) -> int:
        """The row after the last good reading, or the first of the run."""
        first = self.run_start[-1]
        good = np.flatnonzero(np.isfinite(self.values[first:, column]) & (self.faults[first:, column] == 0))
        return int(first + (good[-1] + 1 if len(good) else 0))

    def account(self, sensor: str, ranges: Ranges) -> str:
        """What was last wrong with one of the doubted."""
        column = self.plant.position[sensor]
        rows = np.flatnonzero(self.faults[:, column])
        if (fault := Signature(self.faults[rows[-1], column])) == Signature.INPUT:
            inputs = [tag for tag in self.plant.tags_for([sensor]) if self.plant.position[tag] in self.rejected]
            return f"{sensor} is computed from {', '.join(inputs)}"
        when = f"in {len(rows):,} rows up to" if len(rows) > 1 else "at"
        return (
            f"{sensor} reads {number(self.rejected[column], 6)} {when} {self.times[rows[-1]]}, {CAUSES[fault]} "
            f"(it ran from {number(ranges.low[column], 4)} to {number(ranges.high[column], 4)})"
        )


@dataclass
class _Episode:
    signature: int
    onset: int  # counted from the validator's first row
    baseline: Table | None  # the related sensors' excursions before it; None if they cannot clear it
    real: bool  # by the tag's own past
    usual: float  # the reading before it
    jumped_to: float  # NaN unless that was a moderate step
    followed: bool = False
    accepted: bool = False  # at its latest row
    response: float = np.nan  # the latest clear `response_ratio`
    last_shown: int = 0  # the latest row with the signature,
    last_outside: int = 0  # and the latest outside the usual range


class Validator:
    """`related` has, for each sensor, the columns of those that would follow a real move of it.

    `response_ratio(values, column, rows, onset, usual)` is the share of their expected response that the other
    sensors show in each row, or NaN where that is unclear.
    """

    def __init__(
        self,
        plant: Plant,
        ranges: Ranges,
        related: list[Rows],
        response_ratio: Callable[[Table, int, Rows, int, float], Table],
    ) -> None:
        self.plant, self.ranges, self.related, self.response_ratio = plant, ranges, related, response_ratio
        self.controls = plant.indices(plant.controls)
        self.patience = plant.window + plant.horizon  # rows within which a related sensor must follow
        self.episodes: dict[int, _Episode] = {}
        self.rejected: dict[int, float] = {}
        self.rejected_at: dict[int, int] = {}
        self.count = 0
        self.last: Validated | None = None

    def __call__(self, recording: Recording, new: int | None = None) -> Validated:
        """Judge a whole recording, or the `new` last rows of a stream whose earlier rows it has been given."""
        start = 0 if new is None else len(recording) - new
        self.count += len(recording) - start
        values, age, faults = self._earlier(recording, start)
        for column in self._to_judge(recording.values[start:]):
            substitutes = self._judge(recording, column, start, faults[:, column])
            if (bad := faults[start:, column] > 0).any():
                values = values.copy() if values is recording.values else values
                values[start:, column][bad] = np.nan
                values[list(substitutes), column] = list(substitutes.values())
        if self.rejected:
            self._derive_again(recording, values, faults, start)
        parts = {each.name: getattr(recording, each.name) for each in fields(Recording)}
        parts |= {"values": values, "age": age, "measured": _without_codes(recording, faults)}
        self.last = Validated(**parts, faults=faults, rejected=dict(self.rejected))
        return self.last

    def _earlier(self, recording: Recording, start: int) -> tuple[Table, NDArray[np.int32], NDArray[np.int8]]:
        """The values, ages and faults, with the rows before `start` as they were judged."""
        faults, last = np.zeros(recording.values.shape, np.int8), self.last
        if not (start and last and self.rejected):
            return recording.values, recording.age, faults
        values, age, dropped = recording.values.copy(), recording.age.copy(), len(last) - start
        values[:start], age[:start], faults[:start] = last.values[dropped:], last.age[dropped:], last.faults[dropped:]
        # The oldest row keeps the last good reading, however long ago that was.
        for row in range(dropped - 1, last.run_start[dropped] - 1, -1):
            lost = np.isnan(values[0]) & np.isfinite(last.values[row])
            values[0, lost], age[0, lost] = last.values[row, lost], last.age[row, lost] + dropped - row
        return values, age, faults

    def _to_judge(self, values: Table) -> list[int]:
        """Most tags stay near their range, and cost one pass."""
        least, most = np.fmin.reduce(values, initial=np.nan), np.fmax.reduce(values, initial=np.nan)
        low, high = self.ranges.plain
        odd = (least < low) | (most > high)
        spans_a_code = np.searchsorted(LONG_CODES, least) < np.searchsorted(LONG_CODES, most, "right")
        for column in np.flatnonzero(~odd & spans_a_code):
            odd[column] = among(values[:, column], LONG_CODES).any()
        return sorted({*np.flatnonzero(odd).tolist(), *self.episodes})

    def _judge(self, recording: Recording, column: int, start: int, faults: NDArray[np.int8]) -> dict[int, float]:
        """Fills in `faults`. Gives substitute values for some of the rejected rows."""
        values, offset, substitutes = recording.values, self.count - len(recording), dict[int, float]()
        readings = values[start:, column].copy()
        outside = (readings < self.ranges.plain[0][column]) | (readings > self.ranges.plain[1][column])
        outside |= among(readings, LONG_CODES)
        signatures = np.zeros(len(readings), np.int8)
        signatures[outside] = self.ranges.classify(readings[outside], column)
        read, signatures = start + np.flatnonzero(np.isfinite(readings)), signatures[np.isfinite(readings)]
        for first, end in pairwise([*np.flatnonzero(np.diff(signatures, prepend=-1)), len(read)]):
            rows, signature, episode = read[first:end], signatures[first], self.episodes.pop(column, None)
            if episode and len(held := self._latched(values, column, rows, signature, episode, offset)):
                faults[held], self.rejected_at[column], rows = Signature.UNIT, held[-1] + offset, rows[len(held) :]
                if not len(rows):
                    self.episodes[column] = episode
            if not (signature and len(rows)):
                continue
            substitute = None
            if not episode or episode.signature != signature:
                episode, substitute = self._open(values, column, rows[0], signature, offset)
            self.episodes[column] = episode
            episode.last_shown = episode.last_outside = rows[-1] + offset
            accepted = self._accepted(values, column, rows, episode, offset)
            # A reading that is no longer accepted must not be carried forward as the last good one.
            lapsed = ~accepted & np.append(episode.accepted, accepted[:-1])
            substitutes |= dict.fromkeys(rows[lapsed].tolist(), episode.usual)
            episode.accepted = bool(accepted[-1])
            if len(bad := rows[~accepted]):
                faults[bad], self.rejected_at[column] = signature, bad[-1] + offset
                self.rejected[column] = float(values[bad[-1], column])
                if substitute is not None and bad[0] == rows[0] and recording.run_start[bad[0]] < bad[0]:
                    substitutes[int(bad[0])] = substitute
        return substitutes

    def _latched(self, values: Table, column: int, rows: Rows, signature: int, episode: _Episode, offset: int) -> Rows:
        """The first of `rows`, which are taken to be still in the episode's unit, although they do not show it.

        Near zero, a reading in a smaller unit passes through the usual range, and would be carried forward as good.
        """
        lasted = episode.last_shown - episode.onset >= VALIDATION.recent
        other_unit = episode.signature == Signature.UNIT and lasted and not episode.accepted
        if not other_unit or signature in (Signature.UNIT, Signature.CODE) or self.ranges.zero[column] > 0:
            return rows[:0]
        rows = rows[rows + offset <= episode.last_shown + MEMORY]
        outside = self.ranges.excursion(values[rows, column], column) > RANGES.apart
        last_outside = np.maximum.accumulate(np.where(outside, rows + offset, episode.last_outside))
        episode.last_outside = int(last_outside.max(initial=episode.last_outside))
        return rows[np.logical_and.accumulate(rows + offset - last_outside <= VALIDATION.off_delay)]

    def _open(self, values: Table, column: int, row: int, signature: int, offset: int) -> tuple[_Episode, float | None]:
        """The episode, and a substitute for its first reading."""
        ranges, reading, related = self.ranges, values[row, column], self.related[column]
        low, high = ranges.low[column], ranges.high[column]
        since = row + offset - self.rejected_at.get(column, -MEMORY - 1)
        recent = values[max(0, row - min(MEMORY, since - 1)) : row, column]
        recent = recent[np.isfinite(recent)][-VALIDATION.recent :]
        possible = signature != Signature.CODE and abs(reading) < VALIDATION.never_real * max(-low, high)
        baseline = None
        if possible and (len(recent) or signature < Signature.UNIT):
            before = values[max(0, row - min(self.patience, MEMORY)) : row, related]
            baseline = ranges.excursion(before, related).sum(axis=0) / np.isfinite(before).sum(axis=0).clip(1)
        distance = abs(reading - (low + high) / 2)
        real = signature != Signature.CODE and _drifted(recent, reading, distance)
        near = ranges.coded[0][column] <= reading <= ranges.coded[1][column]
        if signature == Signature.CODE and len(recent) > 1 and near:
            real = bool(abs(reading - recent[-1]) <= 3 * abs(np.diff(recent)).max())
        if signature == Signature.TEMPERATURE_UNIT:
            excursion = ranges.excursion(reading, column)
            if since <= MEMORY:  # a converted reading may pass through the usual range
                real = False
            elif excursion < RANGES.far:  # so near, it takes the very jump that a conversion makes
                real = not _converted(recent, reading) if len(recent) else bool(excursion < 0.5)
        usual = float(np.median(recent) if len(recent) else (low + high) / 2)
        step = signature == Signature.FAR or (signature == Signature.TEMPERATURE_UNIT and column in self.controls)
        step = step and len(recent) > 0 and _is_step(recent, reading, low, high)
        episode = _Episode(signature, row + offset, baseline, real, usual, reading if step else np.nan)
        return episode, _substitute(recent, reading, distance)

    def _accepted(self, values: Table, column: int, rows: Rows, episode: _Episode, offset: int) -> NDArray[np.bool_]:
        if episode.real or episode.signature == Signature.CODE:
            return np.full(len(rows), episode.real)
        accepted, ranges = np.zeros(len(rows), bool), self.ranges
        if episode.baseline is not None:
            related, early = self.related[column], rows + offset <= episode.onset + self.patience
            seen = values[rows[:, None], related]
            excursion = ranges.excursion(values[rows, column], column)
            # Twin gauges change their unit together, but so near the range they more likely rose together.
            tolerated = np.where(excursion < 1, Signature.TEMPERATURE_UNIT, Signature.FAR)
            credible = ranges.classify(seen, related) <= tolerated[:, None]
            moved = (ranges.excursion(seen, related) - episode.baseline) * credible
            needed = np.clip(excursion / 10, *VALIDATION.following)
            share = moved.max(axis=1, initial=0) / needed
            accepted = episode.followed | np.logical_or.accumulate(early & (share >= 1))
            episode.followed = bool(accepted[-1])
            # The related sensor may have had another cause, or a meter may stay dead.
            if episode.signature != Signature.FAR:
                accepted &= share >= 0.5
            if not (episode.signature == Signature.FAR and accepted.all()):
                accepted |= self._as_expected(values, column, rows, episode, offset)
        if episode.signature != Signature.UNIT:
            targets = self.plant.indices(self.plant.targets)
            for part in row_blocks(values[: len(rows)]):
                accepted[part] |= ranges.in_stop(values[rows[part]], targets)
        return accepted

    def _as_expected(self, values: Table, column: int, rows: Rows, episode: _Episode, offset: int) -> NDArray[np.bool_]:
        """Where the others respond as they did in training, or none contradicts a moderate step."""
        ratios = self.response_ratio(values, column, rows, episode.onset - offset, episode.usual)
        ratios, (least, most) = np.append(episode.response, ratios), VALIDATION.response
        ratios = forward_filled(ratios)[1:]
        accepted, episode.response = (ratios > least) & (ratios < most), ratios[-1]
        if episode.signature == Signature.FAR:
            accepted = np.logical_or.accumulate(accepted)
            episode.followed |= bool(accepted[-1])
        if np.isnan(episode.jumped_to):
            return accepted
        early, contradicted = rows + offset <= episode.onset + self.patience, ratios < least
        if column in self.controls:  # which are set, and do not fail as instruments do
            return accepted | early | ~contradicted
        return accepted | (~early & ~contradicted & (values[rows, column] != episode.jumped_to))

    def _derive_again(self, recording: Recording, values: Table, faults: NDArray[np.int8], start: int) -> None:
        """A derived sensor is computed without the rejected inputs, as if they were missing."""
        plant, now = self.plant, np.arange(len(recording))
        for sensor, formula in plant.derived.items():
            column, inputs = plant.position[sensor], plant.indices(formula.inputs)
            if not (bad := faults[:, inputs] > 0).any():
                continue
            if formula.latest:
                spoiled = (bad & (recording.values[:, inputs] == recording.values[:, [column]])).any(axis=1)
            elif plant.details[sensor].delay:
                spoiled = bad[(now - recording.age[:, column]).clip(0)].any(axis=1)
            else:
                spoiled = bad.any(axis=1)
            rows = start + np.flatnonzero((spoiled & np.isfinite(recording.values[:, column]))[start:])
            plain = not (formula.latest or sensor in plant.late)
            values[rows, column] = evaluate(formula, values[rows][:, inputs]) if plain else np.nan
            faults[rows, column] = Signature.INPUT


def _without_codes(recording: Recording, faults: NDArray[np.int8]) -> Table | Overlay:
    """The measurements to score. A target's code, or a formula of a bad input, is none."""
    targets = np.array(recording.plant.indices(recording.plant.targets))
    rows, places = np.isin(faults[:, targets], [Signature.CODE, Signature.INPUT]).nonzero()
    if not len(rows):
        return recording.measured
    measured, columns = np.array(recording.measured), targets[places]
    measured[(rows - recording.age[rows, columns]).clip(0), columns] = np.nan
    return measured


def _drifted(recent: Table, reading: float, distance: float) -> bool:
    """Whether the tag came the `distance` from the middle of its range step by step."""
    if len(recent) < VALIDATION.recent or abs(recent - reading).max() > distance / 2:
        return False
    return bool(abs(reading - recent[-1]) <= max(3 * abs(np.diff(recent)).max(), distance / 20))


def _is_step(recent: Table, after: float, low: float, high: float) -> bool:
    """Whether a jump is moderate, and by no factor that a change of unit would give."""
    before, (least, most) = recent[-1], sorted([abs(low), abs(high)])
    if before * after <= 0 or not least / VALIDATION.moderate < abs(after) < most * VALIDATION.moderate:
        return False
    if (abs(TEMPERATURES @ [before, 1] - after) < abs(after - before) / 20).any():
        return False
    slack = np.clip(4 * np.median(abs(np.diff(recent, append=before))) / abs(before), 0.002, 0.03)
    return not np.isclose(max(after / before, before / after), UNITS, rtol=slack).any()


def _converted(recent: Table, reading: float) -> bool:
    jump, noise = abs(reading - recent[-1]), abs(np.diff(recent)).max(initial=0)
    miss = abs(TEMPERATURES @ [recent[-1], 1] - reading).min()
    return bool(jump > 4 * noise and miss < np.clip(5 * noise, jump / 100, jump / 8))


def _substitute(recent: Table, reading: float, distance: float) -> float | None:
    """An instrument that fails within a step leaves a mean that is part of the way there, which must not be carried."""
    if len(recent) < 3:
        return None
    usual, steps = float(np.median(recent)), abs(np.diff(recent[:-1])).max()
    partial = (recent[-1] - usual) * np.sign(reading - usual) > max(3 * steps, min(distance, abs(usual)) / 50)
    return usual if partial else None
