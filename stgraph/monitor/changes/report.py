"""The changes of a plant or a fleet since training, ranked, as a table and in sentences."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from stgraph.arrays import Rows
from stgraph.data.recording import Recording
from stgraph.errors import StgraphError, some
from stgraph.forecasting import fleet
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.training_summary import SUMMARY, Profile, TrainingSummary, running_rows
from stgraph.formatting import count, number, quantity
from stgraph.monitor.changes.comparison import SETTINGS, LastingChange, SummaryComparison
from stgraph.monitor.ewma import RESIDUAL
from stgraph.monitor.normal_operation import NormalOperation
from stgraph.plant.names import printable
from stgraph.plant.plant import MACHINE

COLUMNS = ["sensor", "kind", "before", "after", "unit", "size", "since", "description"]
FIRST, LAST = ("unit", "lost"), ("gaps", "new", "resolution")  # the kinds that rank before and after those with a size
RELATIONS = ("relation", "scatter")  # these count double: they start at their sensor, and a level may be passed on
NO_SCALE = 3  # the size by which a tag that never moved in training is ranked
LISTED = 15  # sentences


@dataclass(frozen=True, eq=False, repr=False)
class Changes:
    table: pd.DataFrame  # COLUMNS, after a fleet's `machine`; the most important first
    notes: list[str]  # what was compared, and what could not be

    @classmethod
    def of(cls, forecaster: Forecaster, recording: Recording, new_tags: Sequence[str] = ()) -> Self:
        found: list[tuple[str | None, LastingChange]] = [(None, LastingChange(tag, "new")) for tag in new_tags]
        compared, notes = {}, []
        for name, own, history, *_ in fleet.latest(forecaster, recording):
            rows, remark = _rows(own, history)
            if len(rows) < SUMMARY.shortest_block:
                remark = f"has only {count(len(rows), 'running row')}, too few to compare"
            else:
                compared[name] = history.times[rows]
                summary = own.summary or _from_normal_operation(own, len(rows))
                changes = SummaryComparison(summary, history, rows, len(recording.machines) or 1).changes()
                if forecaster.machines and not own.summary and name not in forecaster.machines:
                    remark = "is new to the model, so its levels are not compared"
                    changes = (each for each in changes if each.kind not in ("level", "relation"))
                elif not own.summary:
                    notes.append("This model does not hold how far its tags wandered, so only large shifts are found.")
                found += [(name, change) for change in changes]
            notes += [f"{f'Machine {name}' if name else 'The data'} {remark}."] * bool(remark)
        if not compared:
            raise StgraphError(f"the data has under {SUMMARY.shortest_block} running rows, too few to compare")
        if absent := [name for name in forecaster.machines if name not in recording.machines and None not in compared]:
            notes.append(f"Not in the data: machine {some(absent)}.")
        first, last = min(each[0] for each in compared.values()), max(each[-1] for each in compared.values())
        rows_compared, (start, end) = count(sum(map(len, compared.values())), "running row"), forecaster.trained_on
        lead = f"Compared {rows_compared}, {first} to {last}, with the training rows, {start} to {end}."
        return cls(_table(found, recording), [lead, *dict.fromkeys(notes)])

    def __repr__(self) -> str:
        table = self.table
        lead = ("machine " + table[MACHINE] + ": ").fillna("") if MACHINE in table else ""
        sentences, rounded = lead + table["description"], table["kind"] == "resolution"
        if rounded.sum() > 3:  # it is the export that has changed
            more = table.loc[rounded, "sensor"][1:].unique()
            sentences = pd.concat([sentences[~rounded], sentences[rounded][:1] + f" So has that of {some(more, 6)}."])
        lines = [f"{place:>3}. {sentence}" for place, sentence in enumerate(sentences[:LISTED], 1)]
        lines += [f"     and {len(sentences) - LISTED:,} more, which are in the table"] * (len(sentences) > LISTED)
        verdict = (
            "What has changed, the most important first:" if lines else "Nothing has changed beyond its usual wander."
        )
        return "\n".join(map(printable, [*self.notes, verdict, *lines]))


def _rows(forecaster: Forecaster, history: Recording) -> tuple[Rows, str]:
    """The running rows that were not learned from, or if there are none, all; and a remark on that."""
    rows, seen = running_rows(history, forecaster.normal_operation.ranges), forecaster.seen(history)
    if seen.stop == seen.start:
        return rows, ""
    if len(later := rows[rows > seen.stop]) >= SUMMARY.shortest_block:
        return later, ""
    return rows, "has next to no rows after the training rows, so those are compared too"


def _from_normal_operation(forecaster: Forecaster, rows: int) -> TrainingSummary:
    """For an older model, or a fleet's new machine: all the training rows as one block."""
    normal = NormalOperation.of(forecaster)
    unknown = np.full(len(normal.spread), np.nan)
    variances = np.stack([normal.spread, normal.noise[RESIDUAL] * normal.spread])[:, None] ** 2
    present = np.where((normal.spread > 0) | (normal.centre != 0), 1.0, np.nan)  # an empty tag was saved as zero
    length = np.array([max(SUMMARY.shortest_block, rows // SUMMARY.blocks)])
    profile = Profile(0 * variances * present, variances, length, unknown, present, np.full(len(present), rows / 8))
    return TrainingSummary(normal.centre, normal.spread, normal.cross_sensor, profile, np.empty(0))


def _table(found: list[tuple[str | None, LastingChange]], recording: Recording) -> pd.DataFrame:
    def rank(change: LastingChange) -> tuple[int, float]:
        if change.kind == "level" and change.sensor in recording.plant.controls and change.size >= SETTINGS.large_shift:
            # Causes come before effects. A control's deviation only says how much the operators chose to move it.
            return -1, -abs(change.after - change.before) / max(abs(change.before), abs(change.after))
        group = -2 if change.kind in FIRST else 1 + LAST.index(change.kind) if change.kind in LAST else 0
        return group, -np.nan_to_num(change.size, nan=NO_SCALE) * (2 if change.kind in RELATIONS else 1)

    rows, details = [], recording.plant.details
    for name, change in sorted(found, key=lambda each: rank(each[1])):
        unit = details[change.sensor].unit or "" if change.kind not in ("new", "lost", "gaps") else ""
        rows.append(change._asdict() | {MACHINE: name, "unit": unit, "description": _sentence(change, unit)})
    table = pd.DataFrame(rows, columns=[MACHINE] * bool(recording.machines) + COLUMNS)
    kinds = dict.fromkeys(table, "str") | dict.fromkeys(["before", "after", "size"], "float")
    return table.astype(kinds | {"since": recording.times.dtype})


def _sentence(change: LastingChange, unit: str) -> str:
    sensor, kind, before, after, size, since, related = change
    # Enough digits to tell the two apart.
    apart = abs(after - before)
    digits = int(np.clip(2 + np.log10(max(abs(before), abs(after)) / apart), 3, 8)) if apart > 0 else 3
    was, now = number(before, digits), quantity(after, unit, digits)
    when = f", since {since:%Y-%m-%d %H:%M}" if since is not None else ""
    inputs = some(related) if related else ""
    match kind:
        case "level":
            scale = f"{number(size, 2)} standard deviations" if size > 0 else "it never moved in training"
            text = f"has {'risen' if after > before else 'fallen'} from {was} to {now} ({scale}){when}"
        case "spread" if after < 1e-6 * before:
            text = f"no longer moves{when}; its standard deviation was {quantity(before, unit, 3)}"
        case "spread":
            text = f"varies {'more' if after > before else 'less'}: a standard deviation of {now}, from {was}{when}"
        case "relation":
            side = "higher" if after > before else "lower"
            text = f"reads {quantity(apart, unit, 3)} {side} than its relation with {inputs} gives{when}"
        case "scatter":
            text = f"follows {inputs} less closely: it strays from that relation by {now}, from {was}{when}"
        case "unit":
            text = f"reads about {number(after, 4)} in place of {quantity(before, unit, 4)}{when}"
            text += f", as if in another unit ({inputs})"
        case "resolution":
            steps = f"steps of {quantity(after, unit, 2)}, from {number(before, 2)}"
            text = f"has a {'coarser' if after > before else 'finer'} resolution: {steps}"
        case "lost":
            text = f"is lost: it has no reading{when.lstrip(',') if after else ''}"
        case "gaps":
            longest = when.replace(", since", "; its longest gap starts at")
            text = f"is read in {after:.0%} of the rows, from {before:.0%}{longest}"
        case _:
            text = "is new: the model has not learned from it"
    return f"{sensor} {text}."
