"""Monitoring recorded history."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from stgraph import markup
from stgraph.arrays import Table, row_blocks
from stgraph.data.reading import record
from stgraph.data.recording import Recording
from stgraph.errors import StgraphError
from stgraph.files.paths import beside, check_output_file, check_table, paths_in, protect_inputs, write_table
from stgraph.files.staging import together
from stgraph.forecasting.forecaster import Forecaster
from stgraph.io.aligned import Aligned
from stgraph.io.reading import align
from stgraph.io.sources.discovery import Data
from stgraph.isolation import isolated
from stgraph.monitor.classifier.classifier import Classifier
from stgraph.monitor.monitor import Monitor
from stgraph.monitor.result import MonitoringResult
from stgraph.monitor.settings import MonitorSettings
from stgraph.plant.names import printable
from stgraph.plant.plant import Plant

TABLES = ("alarms", "events", "flags", "dynamics")
LISTED = 5  # events in the summary


class Monitoring(MonitoringResult):
    """DataFrames: `readings`, `alarms`, `events`, `flags`, `sensors`, `dynamics` and, with a classifier, `classes`."""

    def __repr__(self) -> str:
        counts, alarms = self.sensors.sum(numeric_only=True), self.alarms["alarm"]
        events = f"{len(self.events):,} event{'s' * (len(self.events) != 1)}"
        events += f"; the {LISTED} longest:" * (len(self.events) > LISTED)
        lines = [
            f"{len(self.times):,} rows: {counts['corrected']:,} readings corrected, {counts['missing']:,} missing",
            f"{alarms.sum():,} rows in alarm ({alarms.mean():.1%}), in {events}",
        ]
        for event in (
            self.events.sort_values("alarms", ascending=False, kind="stable").head(LISTED).sort_index().itertuples()
        ):
            lines.append(f"  {event.start} to {event.end}: suspect {', '.join(event.suspects[:3])}")
        if self.classes is not None:
            found = self.classes["label"].value_counts(sort=False)
            lines.append(printable(f"Rows by class: {', '.join(f'{n:,} {name}' for name, n in found.items() if n)}"))
        if self.drifted:
            lines.append("The plant has drifted from the training rows. If its new state is normal, adapt the model.")
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return markup.card(f"Monitoring of {self.recording.plant.name}", markup.lines(repr(self)))

    @together()
    def save(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the readings to `m.csv`, and the other tables beside it as `m.alarms.csv` and so on."""
        tables = {"readings": self.pieces()} | {name: getattr(self, name) for name in (*TABLES, "classes")}
        tables["events"] = self.events.assign(suspects=["; ".join(names) for names in self.events["suspects"]])
        for name, place in table_paths(Path(path), overwrite, self.classes is not None, self.recording).items():
            write_table(tables[name], place)

    @isolated
    def report(self, path: str | Path, overwrite: bool = False) -> None:
        """Write the report, one HTML file."""
        from stgraph.report.monitoring_page import write_report

        protect_inputs([Path(path)], self.recording)
        check_output_file(Path(path), overwrite, "a report")
        write_report(self, Path(path))


def table_paths(path: Path, overwrite: bool, classified: bool, data: Data | Recording) -> dict[str, Path]:
    """Where each table goes; all must be free, and clear of `data`."""
    check_table(path, overwrite)
    names = (*TABLES, "classes") if classified else TABLES
    paths = {name: beside(path, name) for name in names}
    for place in paths.values():
        check_output_file(place, overwrite)
    protect_inputs([path, *paths.values()], data)
    return {"readings": path} | paths


def monitor(
    forecaster: Forecaster,
    recording: Recording,
    settings: MonitorSettings,
    since: str | pd.Timestamp | None = None,
    classifier: Classifier | None = None,
) -> Monitoring:
    start = 0 if since is None else recording.row_at(since)
    if start >= len(recording):
        raise StgraphError(f"no row lies at or after {since}; the data ends at {recording.times[-1]}")
    classes = classifier.over_time(recording, np.arange(start, len(recording))) if classifier else None
    watched = Monitoring.of(Monitor(forecaster, settings), recording, start)
    return replace(watched, classifier=classifier, classes=classes)


def read_with_raw(plant: Plant, data: Data) -> Recording:
    """As `read`, but `readings` also keeps what lay outside a sensor's `valid` range."""
    aligned = align(plant, data)
    raw, recording = unscreened(aligned, data), record(aligned, in_place=True)
    return replace(recording, readings=recording.readings if raw is None else raw, sources=paths_in(data))


def unscreened(aligned: Aligned, data: Data) -> Table | None:
    """The readings with those outside a `valid` range left in, if there are any. It reads `data` again for them."""
    if not any(each.reason == "outside valid" for each in aligned.read_log.masked):
        return None
    unlimited = {sensor: detail.model_copy(update={"valid": None}) for sensor, detail in aligned.plant.details.items()}
    everything = align(replace(aligned.plant, details=unlimited), data)
    raw = everything.readings
    if not everything.times.equals(aligned.times):  # whole rows held nothing valid
        raw = raw[pd.Index(everything.times).drop_duplicates().get_indexer(aligned.times)]
    for rows in row_blocks(raw):
        np.copyto(raw[rows], aligned.readings[rows], where=np.isfinite(aligned.readings[rows]))
    return raw
