"""A monitor's result for the explorer: each sensor's raw and corrected readings, the score and the events."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from stgraph.arrays import NEIGHBOURS
from stgraph.monitor.events import Priority
from stgraph.monitor.reasons import REASON_TEXTS
from stgraph.monitor.result import MonitoringResult
from stgraph.monitor.rows import Status
from stgraph.report.class_charts import probabilities
from stgraph.report.explorer import Explorer, Line, Period, Spans, Trend, periods_of, states_of, view

TONES = {Priority.HIGH: "red", Priority.MEDIUM: "orange", Priority.LOW: "series-6"}
CHARTED_SUSPECTS = 3


def ranked_events(result: MonitoringResult) -> pd.DataFrame:
    """The most severe first: by priority, then by peak. With each one's `first` and `last` row, and its `link`."""
    events, recording = result.events, result.recording
    urgency = events["priority"].map({each.value: -place for place, each in enumerate(Priority)})
    events = events.assign(urgency=urgency).sort_values(["urgency", "peak"], ascending=False, kind="stable")
    rows = np.zeros((2, len(events)), int)
    for machine, own in (recording.machines or {"": slice(0, None)}).items():
        chosen = (events["machine"] == machine).to_numpy() if recording.machines else slice(None)
        rows[:, chosen] = [
            own.start + recording.times[own].searchsorted(events[end][chosen]) for end in ("start", "end")
        ]
    links = [
        view("readings", recording.plant.indices(list(suspects[:CHARTED_SUSPECTS])), period)
        for suspects, period in zip(events["suspects"], rows.T.tolist(), strict=True)
    ]
    return events.assign(first=rows[0], last=rows[1], link=links).reset_index(drop=True)


def monitored_explorer(result: MonitoringResult, events: pd.DataFrame, start: str) -> Explorer:
    recording, limit = result.recording, float(result.monitor.limit)
    periods = list(zip(events["first"].tolist(), events["last"].tolist(), strict=True))
    spans = [
        Spans(
            f"{priority} priority", TONES[priority], [periods[n] for n in chosen], events["link"][chosen].tolist(), lane
        )
        for lane, priority in enumerate(Priority)
        if len(chosen := events.index[events["priority"] == priority.value])
    ]
    if recording.stopped.any():
        spans.append(Spans("stopped", "faint", periods_of(recording.stopped, recording.machines.values())))
    scale = {"log": True, "floor": limit / 10, "limits": [{"name": "limit", "value": limit, "tone": "red"}]}
    score = Trend("Score", "", [Line("score", "measured", result.per_row["score"].to_numpy())], options=scale)
    classes = (
        [probabilities(result.classes, result.classifier.classes)]
        if result.classifier and result.classes is not None
        else []
    )
    close_ups = defaultdict(list)
    for suspects, period in zip(events["suspects"], periods, strict=True):
        for sensor in suspects:
            close_ups[sensor].append(period)
    return Explorer(
        "readings",
        recording.plant,
        recording.times,
        recording.plant.sensors,
        _readings(result, close_ups),
        pinned=[*classes, replace(score, close_ups=periods)],
        overview=replace(score, title="Score, over the whole period"),
        spans=spans,
        parts=recording.machines,
        start=start,
    )


def _readings(result: MonitoringResult, close_ups: dict[str, list[Period]]) -> Iterator[Trend]:
    """Neighbouring sensors are fetched together, since they share cache lines."""
    plant = result.recording.plant
    for first in range(0, len(plant.sensors), NEIGHBOURS):
        columns = slice(first, first + NEIGHBOURS)
        tables = *result.tables(columns=columns), result.status[:, columns], result.reasons[:, columns].toarray()
        for sensor, raw, value, status, reason in zip(
            plant.sensors[columns], *(each.T.copy() for each in tables), strict=True
        ):
            missing, kind = status == Status.MISSING.value, "setpoint" if sensor in plant.controls else "measured"
            lines = [Line("value", kind, np.where(missing, np.nan, value))]
            if (corrected := status == Status.CORRECTED.value).any():
                rejected = np.where(corrected, raw, np.nan)
                lines.append(Line("raw reading, corrected", "rejected", rejected, notes=(reason, REASON_TEXTS)))
            if missing.any():
                lines.append(Line("estimate for a missing reading", "forecast", np.where(missing, value, np.nan)))
            yield Trend(
                sensor, plant.details[sensor].unit, lines, close_ups=close_ups[sensor], options=states_of(plant, sensor)
            )
