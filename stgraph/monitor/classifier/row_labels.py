"""The class of each row of a recording, from the labels."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from stgraph.arrays import Rows
from stgraph.data.recording import Recording
from stgraph.errors import StgraphError, nearest
from stgraph.formatting import naturally_sorted
from stgraph.io.sources.stamps import Stamps, read_stamps
from stgraph.io.times import DAY, NO_TIME, Times, instants, microseconds
from stgraph.monitor.classifier.label_file import FAIL, NORMAL, Labels, plain
from stgraph.monitor.classifier.runs import Runs, find_runs
from stgraph.progress import log

UNKNOWN = -1


@dataclass(frozen=True, eq=False)
class RowLabels:
    """Each row's place in `names`, or UNKNOWN. `source` is episodes, runs, results (pass or fail) or nothing."""

    names: list[str]
    classes: Rows
    source: str


def label_rows(labels: Labels | None, recording: Recording, runs: Runs) -> RowLabels:
    """What the labels do not mention is normal, unless they name normal operation themselves."""
    if labels is None:
        return RowLabels([NORMAL], np.zeros(len(recording), np.int64), "nothing")
    table = labels.table
    places = _run_rows(labels, runs) if labels.by_run else _episode_rows(labels, recording, runs)
    if missed := [row for row, rows in zip(table.index, places, strict=True) if not len(rows)]:
        log.warning("%s: %d label(s) match no data and are left out, from row %s", labels.name, len(missed), missed[0])
    used = table["label"].drop(missed)
    names = [NORMAL, *naturally_sorted(set(used) - {NORMAL})]
    if len(names) == 1:
        raise StgraphError(f"{labels.name} names no anomaly or failed run in this data, so there is nothing to learn")
    classes, said_by = np.full(len(recording), UNKNOWN), np.zeros(len(recording), np.int64)
    for row, label, rows in zip(table.index, table["label"], places, strict=True):
        clash = rows[(classes[rows] != UNKNOWN) & (classes[rows] != names.index(label))] if len(rows) else rows
        if len(clash) > 1:  # one episode may begin where another ends
            other = f"{names[classes[clash[0]]]!r} in row {said_by[clash[0]]}"
            raise labels.error(row, f"{label!r} covers the same time as {other}; give each time one label")
        if len(rows):
            classes[rows], said_by[rows] = names.index(label), row
    if NORMAL not in set(table["label"]):
        classes[classes == UNKNOWN] = 0
    elif unknown := (classes == UNKNOWN).sum():
        log.warning("%s names normal operation, so the %d rows that it leaves out are not used", labels.name, unknown)
    if not (classes == 0).any():
        raise StgraphError(f"{labels.name} leaves no normal operation; name its label with classifier.normal=LABEL")
    # A production log gives each run's times beside its result, which does not say when it went wrong.
    logged = "run" in table and table["run"].is_unique and NORMAL in set(table["label"])
    if names[1:] == [FAIL] and (labels.by_run or logged):
        return RowLabels(names, classes, "results")
    return RowLabels(names, classes, "runs" if labels.by_run else "episodes")


def _run_rows(labels: Labels, runs: Runs) -> list[Rows]:
    wanted = list(labels.table["run"])
    # One gap too many would shift every later label to the wrong run.
    if not runs.named and set(map(plain, wanted)) != set(runs.names):
        raise StgraphError(
            f"{labels.name} names runs such as {wanted[0]!r}, but the data has no column {labels.run_heading!r} and no "
            f"files of those names; set `runs` under `data`, or label all {len(runs.names)} run(s) by number, from 1"
        )
    if ((found := find_runs(wanted, runs.names)) < 0).all():
        raise StgraphError(f"{labels.name}: the data has no run {wanted[0]!r}; {nearest(wanted[0], runs.names)}")
    order = np.argsort(runs.of_row, kind="stable")
    first, last = (np.searchsorted(runs.of_row[order], found, side) for side in ("left", "right"))
    return [order[start:stop] for start, stop in zip(first, last, strict=True)]


def _episode_rows(labels: Labels, recording: Recording, runs: Runs) -> list[Rows]:
    """Both ends are included. Of two ways to read the dates, the one that meets the data more often is taken."""
    times, settings = recording.times.as_unit("us").asi8, recording.plant.file.data
    stamps = _stamps(labels, settings.dates)
    ways = {order: _bounds(each, stamps, recording, labels) for order, each in stamps.by_order.items()}
    spans = {
        order: np.stack([np.searchsorted(times, starts), np.searchsorted(times, ends, side="right")])
        for order, (starts, ends) in ways.items()
    }
    met = {order: int((stop > start).sum()) for order, (start, stop) in spans.items()}
    best = [order for order in spans if met[order] == max(met.values())]
    order = next((each for each in best if each == (settings.dates or settings.dates_in_training)), None)
    if not met[best[0]]:
        first, last = recording.times[[0, -1]]
        raise StgraphError(f"{labels.name}: no label lies between {first} and {last}, where the data does")
    if order is None and any(not np.array_equal(spans[each], spans[best[0]]) for each in best):
        raise StgraphError(f"{labels.name}: nothing tells day from month in {stamps.example!r}; write it as 2024-03-31")
    starts, ends = ways[order or best[0]]
    if (backwards := starts > ends).any():
        raise labels.error(labels.table.index[backwards.argmax()], "`end` lies before `start`")
    places = [np.arange(start, stop) for start, stop in spans[order or best[0]].T]
    if runs.named and "run" in labels.table:
        found = find_runs(list(labels.table["run"].fillna("")), runs.names)
        for row, run, rows in zip(labels.table.index, found, places, strict=True):
            if run >= 0 and run not in runs.of_row[rows]:
                raise labels.error(row, f"these times are not in the run {runs.names[run]!r} as it was read")
    return places


def _stamps(labels: Labels, spelling: str | None) -> Stamps:
    """The starts, then the ends."""
    cells = pd.concat([labels.table["start"], labels.table["end"]])
    stamps = read_stamps(pa.array(cells.tolist(), pa.string()), spelling, None)
    unread = np.ones(1, bool) if not stamps or not stamps.dated else next(iter(stamps.by_order.values())) == NO_TIME
    if not stamps or unread.any():
        place = int(unread.argmax())
        raise labels.error(cells.index[place], f"{cells.iloc[place]!r} is not a time; write it as 2024-03-31 14:00:00")
    return stamps


def _bounds(times: Times, stamps: Stamps, recording: Recording, labels: Labels) -> list[Times]:
    """On the recording's own axis. Dates without a time of day stand for whole days."""
    starts, ends = np.split(times, 2)
    if not (times % DAY).any() and not labels.table["end"].str.contains(":").any():
        ends = ends + DAY - min(DAY, microseconds(recording.plant.step))
    zone = recording.times.tz
    if stamps.zone and not zone:
        raise StgraphError(f"{labels.name} has a time zone and the data has none; set `zone` under `data`")
    if zone and not stamps.zone:
        starts, ends = instants(starts, zone)[0], instants(ends, zone)[1]
        if (skipped := (starts == NO_TIME) | (ends == NO_TIME)).any():
            raise labels.error(labels.table.index[skipped.argmax()], f"{zone} skips this time")
    return [starts, ends]


def episodes(names: list[str], classes: Rows, recording: Recording, rows: Rows) -> pd.DataFrame:
    """The stretches of `rows` with one class other than normal, as `start,end,label`."""
    first = np.flatnonzero((np.diff(classes, prepend=-2) != 0) | (np.diff(recording.run[rows], prepend=-1) != 0))
    last = np.append(first[1:], len(rows))[: len(first)] - 1
    first, last = first[classes[first] > 0], last[classes[first] > 0]
    times = recording.times[rows]
    return pd.DataFrame({"start": times[first], "end": times[last], "label": np.array(names)[classes[first]]})
