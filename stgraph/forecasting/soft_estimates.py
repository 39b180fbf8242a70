"""Soft sensors' estimates, in place of the members' for the targets with horizon 0."""

import numpy as np
import pandas as pd

from stgraph.arrays import Rows
from stgraph.data.validation import Validated
from stgraph.forecasting.distribution import KNOTS, Distribution
from stgraph.forecasting.forecaster import Forecaster
from stgraph.forecasting.intervals import within_valid
from stgraph.io.times import microseconds
from stgraph.soft_sensors.estimator import Estimator
from stgraph.soft_sensors.remarks import warn_of_assays
from stgraph.soft_sensors.track_record import quantile

MOST_RECALLED = 2_500_000  # readings, after a restart: under a minute's work


class SoftEstimates:
    """Of one machine, in time order."""

    def __init__(self, forecaster: Forecaster) -> None:
        self.plant, graph, ranges = forecaster.plant, forecaster.graph, forecaster.normal_operation.ranges
        self.estimators = [Estimator(sensor, graph.scaler, ranges) for sensor in forecaster.soft_sensors]
        self.places = [graph.targets.index(sensor.column) for sensor in forecaster.soft_sensors]
        self.memory = max((sensor.memory(self.plant.window) for sensor in forecaster.soft_sensors), default=0)
        self.trained_until = forecaster.trained_on[1].value // 1000

    def rows_to_recall(self, newest: int) -> int:
        """For a stream that had reached this time, in microseconds: those since training, within a limit."""
        since = max(0, newest - self.trained_until) // microseconds(self.plant.step)
        eras = max((2 * estimator.sensor.era for estimator in self.estimators), default=0)
        return self.memory + int(min(since, eras, MOST_RECALLED // max(25, len(self.plant.sensors))))

    def into(self, forecasts: Distribution, recording: Validated, origins: Rows) -> Distribution:
        """The `forecasts` are from these origins, or of several plans from one."""
        if not self.estimators:
            return forecasts
        forecast = forecasts.forecast.copy()
        scale = np.broadcast_to(forecasts.scale, forecast.shape).copy()
        shape = np.broadcast_to(forecasts.shape, (*forecasts.shape.shape[:-1], forecast.shape[-1])).copy()
        shape[..., self.places] = quantile(KNOTS)[:, None, None, None]
        for place, estimator in zip(self.places, self.estimators, strict=True):
            forecast[:, 0, place], scale[:, 0, place] = estimator.on_to(recording, origins)
        return Distribution(within_valid(forecast, self.plant), scale, shape)

    def at(self, recording: Validated, row: int) -> dict[str, float]:
        """The estimates in this row, by name. It is the last row taken, or a later one."""
        found = (estimator.on_to(recording, np.array([row]))[0] for estimator in self.estimators)
        names = [self.plant.targets[place] for place in self.places]
        return {name: float(within_valid(each, self.plant, [name])[0]) for name, each in zip(names, found, strict=True)}

    def take(self, recording: Validated) -> None:
        """Take the new rows, from which no estimate is wanted."""
        for estimator in self.estimators:
            estimator.take(recording)

    def warn(self, since: pd.Timestamp | None = None) -> None:
        """Name the odd assays that became known `since` then, or else the newest if it is one. Each is named once."""
        for estimator in self.estimators:
            checked = estimator.checked
            chosen = checked[-1:] if since is None else [each for each in checked if each.known >= since]
            warn_of_assays(self.plant, estimator.sensor.column, chosen)
            checked.clear()
