"""Each target's skill over a recorded history: what a service would have said of it."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from stgraph.arrays import Rows, Table, any_reading
from stgraph.forecasting import costly
from stgraph.forecasting.fleet import Stretch
from stgraph.forecasting.intervals import within_valid
from stgraph.forecasting.online import OnlineForecaster
from stgraph.isolation import isolated
from stgraph.monitor.skill import SKILL, Skill, SkillTracker, compared, retraining_note, skill_table
from stgraph.plant.plant import MACHINE


@isolated
def skill_over_time(parts: Sequence[Stretch]) -> pd.DataFrame:
    """Of one machine's stretches. The rows just before them are gone through first, as after a restart.

    Learning online must go through every row, which takes several times as long as monitoring. So the forecasts are
    first scored without it. Only if those call for retraining are the rows that led to that scored with it.
    """
    recording, forecaster = parts[0].recording, parts[-1].forecaster
    plant, memory = recording.plant, SkillTracker(forecaster).memory
    periods = _periods(parts, len(recording)) if costly.stride(forecaster) == 1 else []
    if forecaster.online and (calls := [each.start for each in periods if each.retrain.any()]):
        affordable = max(memory, SKILL.online_forecasts // (plant.horizon * len(plant.targets)))
        periods = _periods(parts, max(recording.row_at(calls[0]) - memory, len(recording) - affordable))
    table = skill_table(periods, plant.targets, recording.times)
    return recording.named(table, slice(1), len(table))


def _periods(parts: Sequence[Stretch], learning_from: int) -> list[Skill]:
    tracker, recording, start = SkillTracker(parts[-1].forecaster), parts[0].recording, parts[0].start
    periods = []
    for part in parts:
        rows = np.arange(max(0, start - tracker.memory) if part is parts[0] else part.start, part.stop)
        for origins, forecasts in _forecasts(part, rows, learning_from, tracker):
            periods += tracker.add(recording, origins, forecasts)
    return [each for each in (*periods, tracker.latest) if each and each.end >= recording.times[start]]


def _forecasts(part: Stretch, rows: Rows, learning_from: int, tracker: SkillTracker) -> Iterator[tuple[Rows, Table]]:
    """With the controls held, from the scored origins among those `rows` that the model has not learned from."""
    forecaster, recording = part.forecaster, part.recording
    unseen = forecaster.unseen(recording)
    if not unseen[rows].any():
        return
    online, rows = OnlineForecaster(forecaster, "held"), rows[unseen[rows].argmax() :]
    skipped = max(0, rows[0] - tracker.memory - online.lookback)
    windows = forecaster.windows(recording[skipped : part.stop])
    for block in np.array_split(rows, len(rows) // tracker.memory + 1):
        known = any_reading(recording.values[block], tracker.targets)
        origins = block[unseen[block] & known & tracker.scored(recording.times[block])]
        forecasts = online.on_to(windows, block - skipped, unseen[block] & (block >= learning_from), origins - skipped)
        if len(origins):
            yield origins, within_valid(forecasts, recording.plant)


def skill_lines(table: pd.DataFrame) -> list[str]:
    """For a terminal: how the targets stand at the end of the `table`."""
    latest = table.drop_duplicates(table.columns.intersection([MACHINE, "sensor"]), keep="last").dropna(subset="recent")
    latest = latest.sort_values("recent", ascending=False)
    names = latest["sensor"] + (" of machine " + latest[MACHINE].astype("str") if MACHINE in latest else "")
    figures = names.to_numpy(), latest["recent"].to_numpy(), latest["validation"].to_numpy()
    lines = [f"Recent forecast error, over the last value's: {compared(*figures)}"] * bool(len(latest))
    called = latest["retrain"].to_numpy(bool)
    return lines + [retraining_note(*(each[called] for each in figures))] * bool(called.any())
