"""A soft sensor in plant units, as people read it: its coefficients, and its training assays."""

import numpy as np
import pandas as pd

from stgraph.arrays import Table
from stgraph.data.batch import PlantGraph
from stgraph.io.times import microseconds, to_index
from stgraph.soft_sensors.checks import verdict_of
from stgraph.soft_sensors.estimator import CheckedAssay
from stgraph.soft_sensors.posterior import Posterior
from stgraph.soft_sensors.soft_sensor import SoftSensor

COLUMNS = ["sensor", "input", "coefficient", "low", "high", "unit", "dead_time_seconds", "lag_seconds", "effect"]
POINTS = 24  # the newest assays, at whose operating points the response is taken
Z90 = 1.645


def coefficients(sensor: SoftSensor, posterior: Posterior, graph: PlantGraph) -> pd.DataFrame:
    """How far the estimate moves in the end when one input moves and the others stand, with a 90% interval.

    The dead time and the lag are when the linear part's step response passes 10% and 63% of its peak. They are left
    out where the interval holds zero. `effect` is the coefficient times the input's deviation in training.
    """
    plant, inputs, rows = graph.plant, sensor.inputs, []
    target, now = plant.sensors[sensor.column], posterior.assays.sampled[-1]
    responses = sensor.terms.step_responses * sensor.weights * posterior.slopes(now)
    for place, (column, code) in enumerate(zip(inputs.column, inputs.code, strict=True)):
        name, own = plant.sensors[column], sensor.terms.source == place
        units = plant.details[target].unit or target, plant.details[name].unit or name
        mean, deviation = sensor.unit * _response(posterior, own * sensor.weights, now)
        response = abs(responses[:, own].sum(axis=1))
        lags = (response[:, None] >= response.max() * np.array([0.1, 0.63])).argmax(axis=0) * plant.step.total_seconds()
        per_unit, unit = 1 / graph.scaler.spread[column], " per ".join(units)
        if np.isfinite(code):  # an indicator goes from 0 to 2
            name, per_unit, unit = f"{name} = {plant.categories[name][code]}", 2, units[0]
        values = per_unit * (mean + Z90 * deviation * np.array([0, -1, 1]))
        rows.append((target, name, *values, unit, *(lags if abs(mean) > Z90 * deviation else [np.nan] * 2), mean))
    return pd.DataFrame(rows, columns=COLUMNS).sort_values("effect", key=abs, ascending=False, ignore_index=True)


def _response(posterior: Posterior, move: Table, now: float) -> Table:
    """The mean and deviation of the estimate's change over a `move` of the terms, averaged over recent operation."""
    points = posterior.assays.terms[-POINTS:]
    points, contrast = np.vstack([points + move / 2, points - move / 2]), np.repeat([1, -1], len(points)) / len(points)
    covariance = posterior.covariance(points, np.full(len(points), now), posterior.machine, posterior.shift)
    loadings = posterior.whitened(contrast @ covariance)
    variance = contrast @ posterior.kernel.between(points, points, 0) @ contrast - loadings @ loadings
    return np.array([loadings @ posterior.innovations[: posterior.count], np.sqrt(max(variance, 0))])


def training_assays(sensor: SoftSensor, graph: PlantGraph, like: pd.Timestamp) -> list[CheckedAssay]:
    """The machine's, each beside its estimate from all the others. Times get the zone of `like`."""
    posterior, zero = Posterior(sensor.kernel, sensor.assays, sensor.machine), sensor.zero(graph.scaler)
    assays, whitener = posterior.assays, posterior.whitener[: posterior.count, : posterior.count]
    variance = 1 / (whitener**2).sum(axis=0)
    estimate = assays.value - posterior.solved * variance
    deviation = sensor.record.error_scale * np.sqrt((variance - assays.extra_noise).clip(sensor.kernel.noise))
    step = microseconds(graph.plant.step)
    times = (
        to_index(sensor.epoch + np.round(each * step).astype(np.int64), like.tz)
        for each in (assays.sampled, assays.known)
    )
    values = zero + sensor.unit * assays.value, zero + sensor.unit * estimate, sensor.unit * deviation
    columns = *times, *values, sensor.unit * posterior.bias(assays.sampled), map(verdict_of, assays.extra_noise)
    return [CheckedAssay(*row) for *row, own in zip(*columns, assays.machine == sensor.machine, strict=True) if own]
