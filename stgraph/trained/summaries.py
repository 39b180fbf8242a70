"""Giving a trained model the summary of its training rows."""

from dataclasses import replace

import numpy as np

from stgraph.arrays import Table
from stgraph.data.ranges import Ranges
from stgraph.data.recording import Recording
from stgraph.data.split import Split
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.training_summary import TrainingSummary, validation_skill
from stgraph.monitor.normal_operation import NormalOperation


def summarised(forecaster: Forecaster, rows: Recording, split: Split, errors: Table | None) -> Forecaster:
    """`errors` are those of `split.scored` with the controls held, in standard units, if they are known."""
    normal, origins = NormalOperation.of(forecaster), split.scored.origins.cpu().numpy()
    (actual, last), unit = split.truth(), split.scaler.spread[split.windows.targets]
    model_errors = np.full(actual.shape, np.nan) if errors is None else errors

    def summary(own: slice, ranges: Ranges, offset: Table | float = 0) -> TrainingSummary | None:
        scored = (own.start <= origins) & (origins < own.stop)
        skill = validation_skill(model_errors[scored] * unit, (actual - last)[scored] * unit)
        return TrainingSummary.fit(rows[own], ranges, normal.centre + offset, normal.spread, normal.cross_sensor, skill)

    if not forecaster.machines:
        return replace(forecaster, summary=summary(slice(0, len(rows)), normal.ranges))
    machines = {
        name: replace(each, summary=summary(rows.machines[name], each.ranges, each.offset))
        for name, each in forecaster.machines.items()
    }
    return replace(forecaster, machines=machines)
