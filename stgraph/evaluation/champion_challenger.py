"""Champion and challenger: the model in use against one that may replace it, on rows that neither has seen."""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from stgraph.data.reading import read
from stgraph.data.recording import Recording
from stgraph.data.windows import steps_ahead
from stgraph.errors import StgraphError
from stgraph.evaluation.folds import by_time, default_test_start
from stgraph.evaluation.sensor_changes import current_names, with_new_names, with_old_sensors
from stgraph.evaluation.significance import Difference, diebold_mariano, origin_losses
from stgraph.evaluation.summary import format_p
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.forecasts import Forecasts, backtest
from stgraph.formatting import number
from stgraph.io.sources.discovery import Data
from stgraph.plant.plant import MACHINE
from stgraph.training.metrics import ratio


@dataclass(frozen=True, eq=False)
class Comparison:
    table: pd.DataFrame  # sensor, old_mae, new_mae, last_mae, new_over_old
    difference: Difference  # as a share of the old model's error
    origins: pd.DatetimeIndex
    units: list[str]  # of the table's sensors

    def __str__(self) -> str:
        gap, table = self.difference, self.table.assign(unit=self.units) if any(self.units) else self.table
        return (
            f"{table.to_string(index=False, float_format=partial(number, digits=4), na_rep='-')}\n"
            f"On {len(self.origins):,} origins from {self.origins[0]}, which neither had seen, the new model errs "
            f"{abs(gap.mean):.1%} {'less' if gap.mean <= 0 else 'more'} than the old. That is "
            f"{'more than' if gap.significant else 'within'} chance ({format_p(gap.p)})."
        )


def holdout_start(champion: Forecaster, recording: Recording) -> int:
    """The first row to hold out: the last fifth, less any rows that the champion learned from."""
    if recording.plant.file.step != champion.plant.file.step:
        raise StgraphError("the step has changed, so the two models forecast different things")
    seen, last = champion.seen(recording), champion.trained_on[1]
    start = default_test_start(recording)
    if seen.start < len(recording):
        start = max(start, seen.stop + 1)
    if not len(recording.scored_origins(start)):
        raise StgraphError(f"the old model learned from rows up to {last}, and too few come after that")
    return start


class Holdout:
    """The champion's forecasts from row `start` on. A challenger may learn from the `earlier` rows alone.

    The plant file may have changed since the champion was trained. It then reads the recording's `source` in its own
    way, if that is given, and else takes the recording's columns that it knows.
    """

    def __init__(self, champion: Forecaster, recording: Recording, start: int, source: Data | None = None) -> None:
        self.recording, self.start, self.earlier = recording, start, recording.before(start)
        if source is None:
            self.champion = backtest(champion, with_old_sensors(champion.plant, recording), start)
        else:
            own = read(with_new_names(champion.plant, recording.plant), source)
            self.champion = backtest(champion, own, own.row_at(recording.sorted_times[start]))

    def compare(self, challenger: Forecaster) -> Comparison:
        return _compare(self.champion, backtest(challenger, self.recording, self.start))


def _compare(old: Forecasts, new: Forecasts) -> Comparison:
    """A Diebold-Mariano test against the new recording, on the origins, steps and targets that both forecast."""
    plant, before = new.recording.plant, old.recording.plant
    times = [each.recording.times[each.origins].as_unit("us") for each in (old, new)]
    fleet = any(len(each.recording.machines) > 1 for each in (old, new))
    keys = [
        each.recording.named(pd.DataFrame({"at": at.asi8}), each.origins)
        for each, at in zip((old, new), times, strict=True)
    ]
    both = keys[0].reset_index().merge(keys[1].reset_index(), on=[MACHINE, "at"] if fleet else "at")
    old_rows, new_rows = both["index_x"].to_numpy(), both["index_y"].to_numpy()
    outputs, renamed = min(before.horizon, plant.horizon), current_names(before, plant)
    old_steps, new_steps, sums = steps_ahead(before)[:outputs], steps_ahead(plant)[:outputs], {}
    for old_column, sensor in enumerate(map(renamed.get, before.targets)):
        if sensor in plant.targets:
            column = plant.targets.index(sensor)
            cells = new_rows, slice(outputs), column
            actual = np.where(old_steps[:, old_column] == new_steps[:, column], new.actual[cells], np.nan)
            forecasts = old.forecast[old_rows, :outputs, old_column], new.forecast[cells], new.last[cells]
            if (count := np.isfinite(actual).sum(axis=1)).any():
                sums[sensor] = [count, *(np.nansum(abs(forecast - actual), axis=1) for forecast in forecasts)]
    if not sums:
        raise StgraphError("the two models share no target that was measured in those rows")
    stacked = np.stack(list(sums.values()), axis=-1)
    scored = stacked[0].any(axis=1)
    count, old_error, new_error, last_error = stacked[:, scored]
    old_mae, new_mae, last_mae = (error.sum(axis=0) / count.sum(axis=0) for error in (old_error, new_error, last_error))
    table = pd.DataFrame({"sensor": list(sums), "old_mae": old_mae, "new_mae": new_mae, "last_mae": last_mae})
    gaps = origin_losses(new_error, old_error) - origin_losses(old_error, old_error)
    difference = diebold_mariano(by_time(gaps, new.recording, new.origins[new_rows[scored]]), plant.horizon)
    origins, units = times[1][new_rows[scored]].sort_values(), [plant.details[sensor].unit for sensor in sums]
    return Comparison(table.assign(new_over_old=ratio(new_mae, old_mae)), difference, origins, units)
