"""What a model's soft sensors are made of, and what they made of each assay."""

from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from stgraph import markup
from stgraph.data.recording import Recording
from stgraph.errors import StgraphError
from stgraph.forecasting import fleet
from stgraph.forecasting.forecaster import Forecaster
from stgraph.plant.plant import MACHINE, Plant
from stgraph.report.soft_sensor_text import soft_sensor_summary
from stgraph.soft_sensors.estimator import CheckedAssay, Estimator
from stgraph.soft_sensors.posterior import Posterior
from stgraph.soft_sensors.readout import coefficients, training_assays


@dataclass(frozen=True, eq=False, repr=False)
class SoftSensors:
    """Two tables in plant units. A fleet's start with `machine`."""

    plant: Plant
    coefficients: pd.DataFrame  # a row for each soft sensor and input, as they stand after the last assay
    assays: pd.DataFrame  # each with its estimate, its verdict and the bias that it left

    def __repr__(self) -> str:
        return soft_sensor_summary(self.plant, self.coefficients, self.assays)

    def _repr_html_(self) -> str:
        return markup.card(f"Soft sensors of {self.plant.name}", markup.lines(repr(self)))


def soft_sensors(forecaster: Forecaster, recording: Recording | None, machine: str | None) -> SoftSensors:
    if not forecaster.soft_sensors:
        raise StgraphError(
            "this model has no soft sensor; give a late target `horizon: 0` under `sensors`, and train it again as "
            "`auto` on at least 8 assays"
        )
    tables: tuple[list[pd.DataFrame], ...] = [], []
    for name, own, rows in _machines(forecaster, recording, machine):
        validated = None if rows is None else own.validated(rows)
        for sensor in own.soft_sensors:
            learned, later = training_assays(sensor, own.graph, own.trained_on[0]), list[CheckedAssay]()
            if validated is None:
                posterior = Posterior(sensor.kernel, sensor.assays, sensor.machine)
            else:
                (estimator := Estimator(sensor, own.graph.scaler, own.normal_operation.ranges)).take(validated)
                posterior, later = estimator.posterior, estimator.checked
            assays = pd.DataFrame(learned + later, columns=CheckedAssay._fields).astype({"verdict": str})
            assays.insert(0, "sensor", own.plant.sensors[sensor.column])
            assays["learned"] = assays.index < len(learned)
            for parts, table in zip(tables, (coefficients(sensor, posterior, own.graph), assays), strict=True):
                if name is not None:
                    table.insert(0, MACHINE, name)
                parts.append(table)
    return SoftSensors(forecaster.plant, *(pd.concat(parts, ignore_index=True) for parts in tables))


def _machines(
    forecaster: Forecaster, recording: Recording | None, machine: str | None
) -> Iterator[tuple[str | None, Forecaster, Recording | None]]:
    if recording is not None:
        return (each[:3] for each in fleet.latest(forecaster, recording))
    names = [fleet.asked_for(forecaster, machine)] if machine or not forecaster.machines else list(forecaster.machines)
    return ((name, fleet.by_name(forecaster, name), None) for name in names)
