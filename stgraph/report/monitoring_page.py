"""The monitoring report."""

from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.sparse import coo_array

from stgraph.arrays import Flags, Rows
from stgraph.errors import some
from stgraph.formatting import count, duration, number
from stgraph.monitor.events import EventKind, Priority
from stgraph.monitor.outages import ALL_LOST
from stgraph.monitor.reasons import REASON_TEXTS
from stgraph.monitor.result import MonitoringResult
from stgraph.monitor.rows import STATUS_NAMES, Status
from stgraph.plant.plant import MACHINE, Plant
from stgraph.report.class_charts import confusion_chart
from stgraph.report.explorer import view
from stgraph.report.monitored_series import monitored_explorer, ranked_events
from stgraph.report.page import Answers, Linked, write_page
from stgraph.report.skill_section import latest_skill, skill_explorer, skill_table
from stgraph.report.tables import Format, Table, Tagged, rows_with, titled

MOST_NAMED = 3
EVERY_TAG = "every tag"
TAGS = {Priority.HIGH: "bad", Priority.MEDIUM: "doubtful", Priority.LOW: ""}
REMEDIES = {
    EventKind.PROCESS: "Look at the process around {}.",
    EventKind.INSTRUMENT: "Have the instruments checked: {}.",
    EventKind.LOST: "Find out why the signal was lost: {}.",
    EventKind.RANGE: "Check the readings or the `valid` range of {}.",
    EventKind.NEW: "If the new operation of {} is normal, add it with `stgraph accept`.",
}


def write_report(
    result: MonitoringResult, path: Path, machines: Mapping[str, MonitoringResult], skill: pd.DataFrame | None = None
) -> None:
    """`machines` are a fleet's own results."""
    events, sensors, classifier = ranked_events(result), _sensors(result), result.classifier
    plant = result.recording.plant
    if skill is not None:
        skill = skill[skill["sensor"].isin(list(filter(plant.is_amount, plant.targets)))]
    latest = None if skill is None or skill.empty else latest_skill(skill, plant)
    answers: Answers = {
        "How large are the faults?": list(_sizes(result, events)),
        "What drives them?": list(_causes(events, sensors)),
        "What next?": list(_advice(result, events, latest)) or ["Nothing needs doing."],
    }
    write_page(
        "monitoring.html",
        path,
        result.recording,
        answers,
        result=result,
        headline=_headline(events, sensors),
        fleet=_fleet(machines),
        events=_event_table(events),
        explorer=monitored_explorer(result, events, next(iter(events["link"]), sensors["link"].iloc[0])),
        sensors=_sensor_table(sensors),
        shares={name: sensors[name].sum() / result.status.size for name in ("corrected", "estimated", "blank")},
        skill=None if latest is None else skill_table(latest),
        skill_explorer=None
        if skill is None or latest is None
        else skill_explorer(skill, plant, latest["link"].iloc[0]),
        classes=None if result.classes is None else _class_table(result.classes["label"]),
        confusion=confusion_chart(classifier.confusion) if classifier and classifier.confusion.any(axis=None) else None,
        dynamics=_dynamics_table(result.dynamics.dropna(), plant),
    )


def _sensors(result: MonitoringResult) -> pd.DataFrame:
    """Counts by status, the most corrected first. A missing reading is `estimated`, or else left `blank`."""
    recording, table = result.recording, result.sensors
    width, starts = len(recording.plant.sensors), [rows.start for rows in recording.machines.values()] or [0]

    def counted(cells: coo_array, chosen: Flags) -> Rows:
        lines = (np.searchsorted(starts, cells.row[chosen], side="right") - 1) * width + cells.col[chosen]
        return np.bincount(lines, minlength=len(table))

    estimates, reasons = result.estimates.tocoo(), result.reasons.tocoo()
    missing = result.status[estimates.coords] == Status.MISSING.value
    estimated = counted(estimates, missing & np.isfinite(estimates.data))
    by_reason = {REASON_TEXTS[code]: counted(reasons, reasons.data == code) for code in np.unique(reasons.data) if code}
    why = [
        "; ".join(f"{many[line]:,} × {text}" for text, many in by_reason.items() if many[line]) for line in table.index
    ]
    links = [view("readings", [line % width], part=line // width) for line in table.index]
    table = table.assign(estimated=estimated, blank=table["missing"] - estimated, why=why, link=links)
    return table.sort_values(["corrected", "missing"], ascending=False, kind="stable")


def _headline(events: pd.DataFrame, sensors: pd.DataFrame) -> str:
    urgent, standing = (events["priority"] == Priority.HIGH.value).sum(), events["standing"].sum()
    found = (
        f"{count(len(events), 'event')}: {urgent or 'none'} of high priority, and {standing or 'none'} still standing."
    )
    replaced = (sensors["corrected"] + sensors["estimated"]).sum() / sensors[STATUS_NAMES].sum(axis=None)
    return f"{found if len(events) else 'No alarm was raised.'} {replaced:.2%} of the readings were replaced."


def _told(event: dict) -> str:
    machine = f", machine {event[MACHINE]}" if MACHINE in event else ""
    return f"{event['start']:%Y-%m-%d %H:%M}{machine}: {event['description']}"


def _sizes(result: MonitoringResult, events: pd.DataFrame) -> Iterator[str | Linked]:
    for event in events[:MOST_NAMED].to_dict("records"):
        yield Linked(f"{_told(event)}.", event["link"])
    share, usual = result.per_row["alarm"].mean(), number(100 * result.monitor.settings.false_alarms, 3)
    yield f"{share:.1%} of the rows are in alarm. The limit is set so that {usual}% of normal rows are."


def _causes(events: pd.DataFrame, sensors: pd.DataFrame) -> Iterator[str | Linked]:
    for sensor, many in _first_suspects(events).value_counts().drop(EVERY_TAG, errors="ignore")[:MOST_NAMED].items():
        yield Linked(f"{sensor} is the first suspect in {count(many, 'event')}.", rows_with("event-list", sensor))
    worst = sensors.iloc[0]
    if worst["corrected"]:
        share = worst["corrected"] / worst[STATUS_NAMES].sum()
        yield Linked(f"{worst['sensor']} was corrected most often, in {share:.1%} of its rows.", worst["link"])
    elif events.empty:
        yield "Nothing: no reading strayed, and none was corrected."


def _advice(result: MonitoringResult, events: pd.DataFrame, skill: pd.DataFrame | None) -> Iterator[str | Linked]:
    if result.drifted:
        yield "The plant has drifted from the training rows. If this is the new normal, monitor with `--adapt`."
    for event in events[events["standing"] == 1][:1].to_dict("records"):
        yield Linked(f"Start with what still stands, since {_told(event)}.", event["link"])
    for kind, alike in events.groupby("kind", sort=False):
        names = some(dict.fromkeys(_first_suspects(alike)), MOST_NAMED)
        yield Linked(REMEDIES[EventKind(str(kind))].format(names), rows_with("event-list", kind))
    if skill is not None and len(worse := skill[skill["retrain"] == 1]):
        names = some(worse["sensor"].unique(), MOST_NAMED)
        yield Linked(f"Retrain the model: it has lost its skill on {names}.", worse["link"].iloc[0])


def _first_suspects(events: pd.DataFrame) -> pd.Series:
    first = pd.Series([names[0] if len(names) else "" for names in events["suspects"]], events.index, str)
    return first.mask(events["description"].str.endswith(f"({ALL_LOST})"), EVERY_TAG)


def _event_table(events: pd.DataFrame) -> Table:
    table = events.assign(
        priority=pd.Series([Tagged(name, TAGS[Priority(name)]) for name in events["priority"]], dtype=object),
        seconds=(events["end"] - events["start"]).dt.total_seconds() if len(events) else 0,
        standing=events["standing"].map({1: "yes"}),
        suspect=_first_suspects(events),
    )
    columns = {"start": "From", "seconds": "For", MACHINE: "Machine", "priority": "Priority", "kind": "Kind"}
    columns |= {"standing": "Standing", "peak": "Peak score", "suspect": "First suspect", "description": "What strayed"}
    formats: dict[str, Format] = {
        "For": lambda seconds: duration(seconds, 2) if seconds else "one row",
        "Peak score": partial(number, digits=3),
    }
    return Table(titled(table, columns), formats, list(events["link"]), "the table of events")


def _sensor_table(sensors: pd.DataFrame) -> Table:
    columns = {"sensor": "Sensor", MACHINE: "Machine", "ok": "OK", "process": "Process", "corrected": "Corrected"}
    columns |= {
        "estimated": "Missing, estimated",
        "blank": "Missing, left blank",
        "stopped": "Stopped",
        "why": "Why corrected",
    }
    return Table(titled(sensors, columns), links=list(sensors["link"]), file="the table of readings")


def _fleet(machines: Mapping[str, MonitoringResult]) -> Table:
    rows = [
        (name, len(own.times), own.per_row["alarm"].sum(), len(own.events), "yes" if own.drifted else "no")
        for name, own in machines.items()
    ]
    table = pd.DataFrame(rows, columns=["Machine", "Rows", "Rows in alarm", "Events", "Drifted"])
    table = table.sort_values("Rows in alarm", ascending=False, kind="stable")
    return Table(table, links=[view("readings", [], part=place) for place in table.index])


def _class_table(labels: pd.Series) -> Table:
    return Table(labels.value_counts(sort=False).rename_axis("Class").rename("Rows").reset_index())


def _dynamics_table(dynamics: pd.DataFrame, plant: Plant) -> Table:
    units = ([plant.details[name].unit for name in dynamics[end]] for end in ("target", "source"))
    dynamics = dynamics.assign(
        unit=[f"{to or 'unit'} per {by or 'unit'}" * bool(to or by) for to, by in zip(*units, strict=True)]
    )
    times = {"time_constant_seconds": "Time constant", "delay_seconds": "Delay"}
    table = titled(
        dynamics,
        {MACHINE: "Machine", "source": "From", "target": "To", "gain": "Gain", "unit": "Unit", **times, "fit": "Fit"},
    )
    return Table(table, {**dict.fromkeys(times.values(), duration), "Fit": ".0%"}, file="the table of dynamics")
