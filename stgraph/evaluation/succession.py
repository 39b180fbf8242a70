"""An old model against its successor, on rows that neither has seen."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from stgraph.data.recording import Recording
from stgraph.errors import StgraphError
from stgraph.evaluation.changes import successors
from stgraph.evaluation.folds import default_test_start
from stgraph.evaluation.significance import Difference, diebold_mariano, origin_losses
from stgraph.evaluation.verdict import spell_p
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.forecasts import Forecasts
from stgraph.training.metrics import mean, ratio


@dataclass(frozen=True, eq=False)
class Comparison:
    table: pd.DataFrame  # sensor, old_mae, new_mae, last_mae, new_over_old
    difference: Difference  # as a share of the old model's error
    origins: pd.DatetimeIndex

    def __str__(self) -> str:
        gap = self.difference
        return (
            f"{self.table.to_string(index=False, float_format='{:.4g}'.format, na_rep='-')}\n"
            f"On {len(self.origins):,} origins from {self.origins[0]}, which neither had seen, the new model errs "
            f"{abs(gap.mean):.1%} {'less' if gap.mean <= 0 else 'more'} than the old. That is "
            f"{'more than' if gap.significant else 'within'} chance ({spell_p(gap.p)})."
        )


def holdout_start(old: Forecaster, recording: Recording) -> int:
    """The first row to hold out: the last fifth, less any rows that the old model learned from."""
    if recording.plant.file.step != old.plant.file.step:
        raise StgraphError("the step has changed, so the two models forecast different things")
    seen, last = old.seen(recording), old.trained_on[1]
    start = default_test_start(recording)
    if seen.start < len(recording):
        start = max(start, seen.stop + 1)
    if not len(recording.scored_origins(start)):
        raise StgraphError(f"the old model learned from rows up to {last}, and too few come after that")
    return start


def compare(old: Forecasts, new: Forecasts) -> Comparison:
    """Both are scored against the new recording, on the origins, steps and targets that they share."""
    plant = new.recording.plant
    renamed = successors(old.recording.plant, plant)
    before, after = old.to_frame(), new.to_frame()
    before["sensor"] = before["sensor"].map(renamed)
    keys = ["origin", "step", "sensor"]
    places = np.arange(len(new.origins)).repeat(len(after) // len(new.origins))
    after["last"] = new.last[places, 0, pd.Index(plant.targets).get_indexer(after["sensor"])]
    shared = after.merge(before[[*keys, "forecast"]].dropna(), on=keys, suffixes=("", "_old")).dropna(subset="actual")
    if shared.empty:
        raise StgraphError("the two models share no target that was measured in those rows")
    (origin, origins), (step, steps), (sensor, sensors) = (pd.factorize(shared[key]) for key in keys)
    errors = np.full((3, len(origins), len(steps), len(sensors)), np.nan)
    errors[:, origin, step, sensor] = abs(shared[["forecast_old", "forecast", "last"]].sub(shared["actual"], axis=0)).T
    old_mae, new_mae, last_mae = mean(errors, (1, 2))
    table = pd.DataFrame({"sensor": sensors, "old_mae": old_mae, "new_mae": new_mae, "last_mae": last_mae})
    gaps = origin_losses(errors[1], errors[0]) - origin_losses(errors[0], errors[0])
    return Comparison(table.assign(new_over_old=ratio(new_mae, old_mae)), diebold_mariano(gaps, plant.horizon), origins)
