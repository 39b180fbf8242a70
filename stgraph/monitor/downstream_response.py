"""Whether other sensors responded to a jump in one of them as their ARX models predict."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from stgraph.arrays import Rows, Table, forward_filled
from stgraph.data.derived import evaluate
from stgraph.data.ranges import Ranges, Signature
from stgraph.data.validation import MEMORY
from stgraph.identification.arx import SparseArx
from stgraph.monitor.ewma import INNOVATION
from stgraph.plant.plant import Plant


@dataclass(frozen=True)
class DownstreamSettings:
    response_rows: int = 12  # over which the response is estimated
    min_response: float = 4  # in standard deviations of the innovation; a smaller predicted response tells nothing


SETTINGS = DownstreamSettings()


class OneStepModel(Protocol):
    """These parts of `NormalOperation`."""

    @property
    def one_step(self) -> SparseArx: ...
    @property
    def ranges(self) -> Ranges: ...
    @property
    def centre(self) -> Table: ...
    @property
    def spread(self) -> Table: ...
    @property
    def noise(self) -> Table: ...


def response_share(
    plant: Plant, normal: OneStepModel, values: Table, column: int, rows: Rows, onset: int, usual: float
) -> Table:
    """For each of the rising `rows`: 1 if the others moved as the tag's leaving `usual` at `onset` implies, 0 if not.

    It is the weighted least-squares coefficient of the predicted response in the other sensors' innovations, taken as
    if the tag had not moved. This assumes that their ARX models still hold. NaN if no clear response is predicted.
    """
    model, first = normal.one_step, max(0, rows[0] - MEMORY)
    values, units = values[first : rows[-1] + 1], np.where(normal.spread > 0, normal.spread, np.inf)
    now = np.arange(len(values))
    unmoved = _unmoved(plant, values, column, np.where(first + now < onset, values[:, column], usual))
    in_reach = (model.weights != 0) & (model.lags < MEMORY - SETTINGS.response_rows)
    moved = in_reach & np.isin(model.sources, list(unmoved))
    # A sensor that depends on it at lag 0 may be computed from it, or share its fault.
    others = np.flatnonzero(moved.any(axis=1) & ~(moved & (model.lags == 0)).any(axis=1))

    def reading(source: int) -> Table:
        """Another tag's code, zero or other unit is no evidence."""
        readings = forward_filled(values[:, source])
        bad = (normal.ranges.classify(readings, source) > Signature.FAR) & (source not in unmoved)
        return np.where(bad, np.nan, readings)

    found, size = np.zeros((2, len(values)))
    for other in np.setdiff1d(others, list(unmoved)):
        error = (reading(other) - normal.centre[other]) / units[other] - model.constant[other]
        expected, terms = np.zeros(len(values)), (other, in_reach[other])
        for source, lag, weight in zip(model.sources[terms], model.lags[terms], model.weights[terms], strict=True):
            actual, then = reading(source), (now - lag).clip(0)
            without = unmoved.get(source, actual)
            error -= weight * (without[then] - normal.centre[source]) / units[source]
            expected += weight * (actual - without)[then] / units[source]
        found += np.nan_to_num(error * expected) / normal.noise[INNOVATION, other] ** 2
        size += np.where(np.isnan(error * expected), 0, expected**2) / normal.noise[INNOVATION, other] ** 2
    found, size = (np.convolve(each, np.ones(SETTINGS.response_rows))[rows - first] for each in (found, size))
    return found / np.where(size > SETTINGS.min_response**2 * SETTINGS.response_rows, size, np.nan)


def _unmoved(plant: Plant, values: Table, column: int, usual: Table) -> dict[int, Table]:
    """The tag and all that is computed from it, had it stayed at `usual`."""
    unmoved = {column: usual}
    for sensor, formula in plant.derived.items():
        if unmoved.keys() & (inputs := plant.indices(formula.inputs)):
            table = np.column_stack([unmoved.get(each, values[:, each]) for each in inputs])
            unmoved[plant.position[sensor]] = table[:, 0] * np.nan if formula.latest else evaluate(formula, table)
    return unmoved
