"""The forecast from one window of readings, in tensor operations whose shapes never change, as ONNX requires.

The rules are those of `Ranges`, `Scaler` and `Forecaster`, called on tensors. NaN is a missing reading.
"""

import numpy as np
import torch
from torch import Tensor, nn

from stgraph.data.batch import GraphBatch
from stgraph.data.ranges import RANGES, Signature
from stgraph.data.scaler import glitches
from stgraph.data.seasonal import EARLY
from stgraph.data.windows import time_of_day as clock_at
from stgraph.export.soft_sensor import FrozenSoftSensor
from stgraph.forecasting.forecaster import Forecaster
from stgraph.io.codes import CODES


class WindowForecast(nn.Module):
    def __init__(self, forecaster: Forecaster) -> None:
        super().__init__()
        self.forecaster, self.graph, plant = forecaster, forecaster.graph, forecaster.plant
        self.parts = nn.ModuleList([*(member.model for member in forecaster.members), forecaster.what_if])  # type: ignore[list-item]
        self.soft_sensors = [FrozenSoftSensor(sensor, self.graph.scaler) for sensor in forecaster.soft_sensors]
        self.lookback = max([forecaster.lookback, *(sensor.lookback for sensor in self.soft_sensors)])
        normal = forecaster.normal_operation
        self.ranges, self.knows_stops = normal.ranges, normal.includes_stops(self.graph.targets)
        valid = np.array([plant.details[sensor].valid or (-np.inf, np.inf) for sensor in plant.sensors], float)
        self.low, self.high = (nn.Buffer(torch.tensor(end)) for end in valid.T)
        self.tags = nn.Buffer(torch.zeros(len(plant.sensors), len(plant.derived)))
        self.derived = nn.Buffer(torch.zeros(len(plant.derived), len(plant.sensors)))
        for place, (sensor, formula) in enumerate(plant.derived.items()):
            self.tags[plant.indices(plant.tags_for([sensor])), place] = float(not formula.latest)
            self.derived[place, plant.position[sensor]] = 1

    def forward(
        self,
        history: Tensor,
        time_of_day: Tensor,
        age: Tensor | None = None,
        controls: Tensor | None = None,
        known: Tensor | None = None,
        weekday: Tensor | None = None,
    ) -> Tensor:
        graph, scaler, rows = self.graph, self.graph.scaler, len(history)
        history = self._in_states(history, list(range(graph.nodes)))
        history = history.where((self.low <= history) & (history <= self.high) & ~self._faulty(history), torch.nan)
        mask = ~history.isnan() & ~glitches(scaler.z_scores(torch, history), _running_max)
        filled = _forward_filled(_forward_filled(history.where(mask, torch.nan)).flip(0)).flip(0)
        filled = torch.asarray(scaler.centre).where(filled.isnan(), filled)
        if age is None:
            newest = (mask * torch.arange(1, rows + 1)[:, None]).amax(dim=0)
            age = torch.where(newest > 0, rows - newest, graph.window)
        steps, day_per_step = torch.arange(1 - rows, graph.horizon + 1), graph.plant.step.total_seconds() / 86400
        clock = clock_at(time_of_day, steps, day_per_step) * scaler.daily
        plan, known = self._future(filled, controls, graph.controls), self._future(filled, known, graph.known)
        days = time_of_day + steps.double() * day_per_step + (0 if weekday is None else weekday)
        calendar = self._calendar(days).split([rows, graph.horizon])
        parts = (scaler.z_scores(torch, filled), mask, age.float(), plan, clock[:rows], clock[rows:], known, *calendar)
        change = self.forecaster(GraphBatch(*(part[None] for part in parts)), planned=True)
        if not self.knows_stops:  # see `Forecaster.in_unknown_stop`
            change = change * ~self.ranges.in_stop(history[-graph.window :], graph.targets, torch).any()
        forecast = filled[-1, graph.targets] + change[0].double() * torch.asarray(scaler.spread[graph.targets])
        for soft in self.soft_sensors:
            estimate = soft(filled, parts[0], age[soft.sensor.column], mask[:, soft.sensor.column].any())
            forecast = forecast.where(torch.tensor(graph.targets) != soft.sensor.column, estimate)
        return forecast.maximum(self.low[graph.targets]).minimum(self.high[graph.targets])

    def _future(self, past: Tensor, given: Tensor | None, columns: list[int]) -> Tensor:
        """In standard units. NaN holds a value."""
        future = past[-1:, columns].expand(self.graph.horizon, -1)
        if given is not None:
            future = _forward_filled(torch.cat([future[:1], self._in_states(given, columns)]))[1:]
        return self.graph.scaler.z_scores(torch, future, columns)

    def _in_states(self, values: Tensor, columns: list[int]) -> Tensor:
        """NaN for a code that the plant does not have, as in a file."""
        plant = self.graph.plant
        for place, name in enumerate(plant.sensors[column] for column in columns):
            if plant.details[name].category:
                listed = (values[..., None] == values.new_tensor(list(plant.categories[name]))).any(2)
                values = values.where(listed | (torch.arange(len(columns)) != place), torch.nan)
        return values

    def _calendar(self, days: Tensor) -> Tensor:
        """As `Windows` gives it, at so many days from Monday."""
        profiles = torch.asarray(self.graph.scaler.encoding.profiles).float()
        if not profiles.numel():
            return torch.zeros(len(days), 0)
        return profiles[(days * (len(profiles) // 7) + EARLY).floor().long() % len(profiles)]

    def _faulty(self, history: Tensor) -> Tensor:
        """One window shows no drift and no response of other sensors, so a reading that is merely far off passes."""
        shown = self.ranges.signatures(history, apart=RANGES.far, xp=torch)
        running = ~self.ranges.in_stop(history, self.graph.targets, torch)[:, None]
        low, high = map(torch.asarray, self.ranges.coded)
        code = ((history < low) | (history > high)) & (history[..., None] == torch.asarray(CODES)).any(2)
        bad = code | shown[Signature.UNIT] | running & (shown[Signature.ZERO] | shown[Signature.TEMPERATURE_UNIT])
        return bad | (bad.float() @ self.tags @ self.derived > 0) if len(self.derived) else bad


def _running_max(values: Tensor) -> Tensor:
    """Down the rows, in strides that double: ONNX has no cumulative maximum."""
    for power in range((len(values) - 1).bit_length()):
        values = values.maximum(torch.cat([values[: 2**power], values[: -(2**power)]]))
    return values


def _forward_filled(values: Tensor) -> Tensor:
    return values.gather(0, _running_max(~values.isnan() * torch.arange(len(values))[:, None]))
