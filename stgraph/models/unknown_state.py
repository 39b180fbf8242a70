"""What a member forecasts while a category's state is unknown: a grade that is new, or a tag that has gone blank.

A member pulls a target towards the level of the last state that it knew. Where that level matters, it does better to
keep the last value, and add only what the member makes of the plan.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.data.encoder import Indicators
from stgraph.data.indicators import Indicator
from stgraph.data.windows import Examples

Forecast = Float[Tensor, "batch horizon target"]
Member = Callable[[GraphBatch], Forecast]


@dataclass(frozen=True)
class UnknownStateSettings:
    categories: int = 8  # at most, since each costs a trial; those whose future is given come first
    windows: int = 200  # of a trial
    blank_rows: int = 2  # after a single blank, the state before it is still the best guess
    seldom_blank: float = 0.2  # of the windows; a tag that is blank more often is logged only now and then


SETTINGS = UnknownStateSettings()


class UnknownState(nn.Module):
    def __init__(self, graph: PlantGraph) -> None:
        super().__init__()
        self.graph, codes = graph, graph.scaler.encoding.codes
        self.nodes = sorted(codes, key=lambda node: node not in graph.controls + graph.known)[: SETTINGS.categories]
        self.states = Indicators(
            graph, [Indicator(graph.plant.sensors[n], code) for n in self.nodes for code in codes[n]]
        )
        self.members = nn.Buffer(
            (self.states.categories[:, None] == torch.tensor(self.nodes)).float(), persistent=False
        )
        self.matters = nn.Buffer(torch.zeros(len(self.nodes), len(graph.targets)))

    def forward(self, batch: GraphBatch, future: Tensor, forecast: Forecast, member: Member) -> Forecast:
        """`future` has every sensor over the horizon. From a switch to a known state on, the `forecast` stands."""
        now = batch.past[:, -1:]
        unknown = ~batch.mask[:, -SETTINGS.blank_rows :, self.nodes].any(dim=1, keepdim=True) | ~self._is_known(now)
        switched = ((future[..., self.nodes] != now[..., self.nodes]) & self._is_known(future)).float().cumsum(
            dim=1
        ) > 0
        adrift = (unknown & ~switched).float() @ self.matters > 0
        if not torch.compiler.is_exporting() and not adrift.any():
            return forecast
        return self._from_last(batch, forecast, member).where(adrift, forecast)

    def _is_known(self, rows: Tensor) -> Tensor:
        return self.states(rows) @ self.members > 0

    def _from_last(self, batch: GraphBatch, forecast: Forecast, member: Member) -> Forecast:
        graph, now = self.graph, batch.past[:, -1:].expand(-1, self.graph.horizon, -1)
        held = replace(batch, controls=now[..., graph.controls], known=now[..., graph.known])
        return now[..., graph.targets] + forecast - member(held)

    @torch.no_grad()
    def fit(self, validation: Examples, lookback: int, member: Member) -> None:
        """A category matters where the member, shown its states at random, errs more than from the last value."""
        examples, graph = validation.thinned(SETTINGS.windows), self.graph
        batch, generator = examples.batch(lookback), torch.Generator().manual_seed(0)

        def error(forecast: Forecast) -> Tensor:
            return (forecast - examples.labels).abs().nanmean(dim=(0, 1))

        for place, node in enumerate(self.nodes):
            levels = self.states.levels[self.states.categories == node]
            state = levels[torch.randint(len(levels), (len(batch), 1, 1), generator=generator)]
            parts = {"past": range(graph.nodes), "controls": graph.controls, "known": graph.known}
            here = {name: state.new_tensor(list(nodes)) == node for name, nodes in parts.items()}
            wrong = replace(batch, **{name: state.where(here[name], getattr(batch, name)) for name in parts})
            blank = (~batch.mask[:, -SETTINGS.blank_rows :, node].any(dim=1)).float().mean()
            forecast = member(wrong)
            worse = error(forecast) > error(self._from_last(wrong, forecast, member))
            self.matters[place] = worse & (blank < SETTINGS.seldom_blank)
