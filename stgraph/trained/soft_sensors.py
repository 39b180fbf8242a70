"""Giving a forecaster a soft sensor for each target with horizon 0."""

from dataclasses import replace

import numpy as np

from stgraph.data.split import Split
from stgraph.forecasting.forecaster import Forecaster
from stgraph.progress import log
from stgraph.soft_sensors.fit import fit_soft_sensor
from stgraph.soft_sensors.readout import training_assays
from stgraph.soft_sensors.remarks import warn_of_assays


def with_soft_sensors(forecaster: Forecaster, split: Split) -> Forecaster:
    """They learn from all of the split's rows. If every target has one, the validation score is theirs."""
    plant, recording, scaler = forecaster.plant, split.recording, forecaster.graph.scaler
    machines = [recording.machines[name] for name in forecaster.machines] or [slice(0, len(recording))]
    fitted = (fit_soft_sensor(recording, scaler, name, machines) for name, ahead in plant.horizons.items() if not ahead)
    sensors = tuple(sensor for sensor in fitted if sensor)
    for sensor in sensors:
        if np.isfinite(sensor.relative_mae):
            note = "soft sensor for %s: %.3f of the last assay's error on the later half of the assays"
            log.info(note, plant.sensors[sensor.column], sensor.relative_mae)
        if not forecaster.machines:
            warn_of_assays(plant, sensor.column, training_assays(sensor, forecaster.graph, forecaster.trained_on[0]))
    if len(sensors) < len(plant.targets):
        return replace(forecaster, soft_sensors=sensors)
    scores = [sensor.relative_mae for sensor in sensors if np.isfinite(sensor.relative_mae)]
    return replace(
        forecaster,
        soft_sensors=sensors,
        relative_mae=float(np.mean(scores)) if scores else None,
        machines={name: replace(each, relative_mae=np.nan) for name, each in forecaster.machines.items()},
    )
