"""The window as it would be had some sensors not moved: a historical decomposition (Burbidge and Harrison, 1985).

An absent sensor stays as it was at the start of the window, and the targets answer that, row by row, as the model says.
So a driver's move that has played out explains nothing more. An absent target does just what the model expected of it.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from jaxtyping import Bool, Float
from torch import Tensor

from stgraph.data.batch import GraphBatch
from stgraph.data.windows import Windows, batch_size
from stgraph.forecasting.costly import stride
from stgraph.forecasting.forecaster import Forecaster


@dataclass(frozen=True)
class CounterfactualSettings:
    most_rows: int = 256  # the latest, through which the targets are simulated
    forecasts: int = 2000  # that may be spent on following sensors one by one,
    fewest_followed: int = 8  # unless that allows fewer than these
    furthest: float = 20  # in deviations, since the model may be unstable


SETTINGS = CounterfactualSettings()


class Counterfactuals:
    """Of the last row's window, with the controls and known inputs held. Shifts are from what was read."""

    def __init__(self, forecaster: Forecaster, windows: Windows) -> None:
        self.forecaster, self.windows, self.graph = forecaster, windows, forecaster.graph
        self.origin, plant = len(windows.recording) - 1, forecaster.plant
        self.window = self._window(self.origin)
        self.still = self.window.past[0, :1] - self.window.past[0]
        # A late target's rows show its past, which the model does not forecast.
        left = plant.late | set(plant.categories) if stride(forecaster) == 1 else set(plant.targets)
        self.simulated = [n for n, target in enumerate(plant.targets) if plant.horizons[target] and target not in left]
        self.rows = min(forecaster.lookback - 1, self.origin - windows.recording.run_start[-1], SETTINGS.most_rows)

        each = torch.eye(self.graph.nodes, dtype=torch.bool, device=windows.device)
        self.followed = self._most_telling(each)
        shifts = self._simulate(torch.cat([each[self.followed], torch.ones_like(each[:1])]))
        # What is left of a sensor's shift when all are absent counts as its own.
        self.shifts, self.own = shifts[:-1], shifts[-1] - shifts[:-1].sum(dim=0)

    def changes(self, absent: Bool[Tensor, "trial node"]) -> Float[Tensor, "trial horizon target"]:
        def change(part: Tensor) -> Tensor:
            followed = torch.tensordot(part[:, self.followed].float(), self.shifts, 1)
            return self._forecast(followed + part[:, None] * self.own)

        return torch.cat([change(part) for part in self._parts(absent)])

    def _most_telling(self, each: Tensor) -> Tensor:
        """The sensors whose movement most changes the forecasts of other targets."""
        count = max(SETTINGS.fewest_followed, SETTINGS.forecasts // max(1, self.rows))
        if count >= len(each):
            return torch.arange(len(each), device=each.device)
        without = torch.cat([self._forecast(part[:, None] * self.still) for part in self._parts(each)])
        sizes = (without - self._forecast(0 * self.still[None])).abs().sum(dim=1) * ~each[:, self.graph.targets]
        return sizes.amax(dim=1).topk(count).indices

    def _simulate(self, absent: Bool[Tensor, "trial node"]) -> Float[Tensor, "trial lookback node"]:
        read, length = self.window.past[0], self.forecaster.lookback
        absent = torch.cat([torch.zeros_like(absent[:1]), absent])  # the first trial is what happened
        shifts = torch.nn.functional.pad(absent[:, None] * self.still, (0, 0, length, 0))
        nodes = np.array(self.graph.targets)[self.simulated].tolist()
        shifts[..., nodes] = 0
        for back in range(self.rows if nodes else 0, 0, -1):
            row, place, before = self.origin - back + 1, 2 * length - back, self._window(self.origin - back)
            ahead = read[-back] + shifts[:, place]
            batches = zip(self._parts(shifts[:, place - length : place]), self._parts(ahead), strict=True)
            steps = torch.cat([self._change(before, *part)[:, 0, self.simulated] for part in batches])
            steps = steps - torch.where(absent[:, nodes], (read[-back] - read[-back - 1])[nodes], steps[0])
            shifted = shifts[:, place - 1, nodes] + steps * (self.windows.age[row, nodes] == 0)
            shifts[:, place, nodes] = shifted.clamp(-SETTINGS.furthest, SETTINGS.furthest)
        return shifts[1:, length:]

    def _forecast(self, shifts: Tensor) -> Tensor:
        return self._change(self.window, shifts, self.window.past[:, -1] + shifts[:, -1])

    def _change(self, window: GraphBatch, shifts: Tensor, ahead: Float[Tensor, "trial node"]) -> Tensor:
        """From the window under each trial's shifts, if the controls and known inputs stay as they are `ahead`."""
        batch = window[shifts.new_zeros(len(shifts), dtype=torch.long)]
        held = ahead[:, None].expand(-1, self.graph.horizon, -1)
        controls, known = held[..., self.graph.controls], held[..., self.graph.known]
        return self.forecaster(replace(batch, past=batch.past + shifts, controls=controls, known=known), planned=True)

    def _window(self, origin: int) -> GraphBatch:
        return self.windows.batch(torch.tensor([origin], device=self.windows.device), self.forecaster.lookback, True)

    def _parts(self, trials: Tensor) -> tuple[Tensor, ...]:
        return trials.split(batch_size(self.forecaster.lookback, self.graph.nodes))
