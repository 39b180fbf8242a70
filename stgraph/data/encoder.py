"""Categories, known inputs and the calendar as plain sensors and controls, which is all that a member need know of."""

from dataclasses import replace

import numpy as np
import torch
from jaxtyping import Float
from torch import Tensor, nn

from stgraph.data.batch import GraphBatch, PlantGraph
from stgraph.data.indicators import STAGE, Indicator, with_indicators
from stgraph.data.scaler import Scaler
from stgraph.plant.sensor import Sensor

ON = 2.0  # what an indicator reads in its state, so that it has a deviation of about 1
ROUNDING = 1e-3  # in deviations; a reading this near to a code is that code


class Indicators(nn.Module):
    """Their readings, from the sensors' in standard units. A category that has no reading yet is in no state."""

    def __init__(self, graph: PlantGraph, indicators: list[Indicator]) -> None:
        super().__init__()
        plant, scaler, numbers = graph.plant, graph.scaler, []
        for each in indicators:
            column, others = plant.position[each.category], plant.categories[each.category].keys() - {each.code}
            level, *rest = scaler.standardise(np.array([each.code, *others])[:, None], [column])[:, 0].tolist()
            centre = (
                0
                if each.centre is None
                else scaler.standardise(np.array([each.centre]), plant.indices([each.source]))[0]
            )
            numbers.append((level, min([ROUNDING, *(abs(other - level) / 2 for other in rest)]), float(centre)))
        categories = torch.tensor(plant.indices([each.category for each in indicators]), dtype=torch.long)
        sources = torch.tensor(plant.indices([each.parent for each in indicators]), dtype=torch.long)
        self.categories, self.sources, self.levels, self.tolerances, self.centres = (
            nn.Buffer(each.clone(), persistent=False)
            for each in (categories, sources, *torch.tensor(numbers).view(-1, 3).T)
        )

    def forward(self, rows: Float[Tensor, "*rows node"]) -> Float[Tensor, "*rows indicator"]:
        on = (rows.index_select(-1, self.categories) - self.levels).abs() <= self.tolerances
        return on * (rows.index_select(-1, self.sources) - self.centres).where(self.sources != self.categories, 1)


class Encoder(nn.Module):
    """From a batch of the plant to one of `graph`, in which every input whose future is given is a control.

    Sensors keep their places, and the plant's own controls come first. A category of more than two states stands for
    its commonest. After the sensors come the other states, the interactions, and the calendar's profiles.
    """

    def __init__(self, graph: PlantGraph, calendar: bool = True) -> None:
        super().__init__()
        plant, encoding = graph.plant, graph.scaler.encoding
        names, codes = plant.sensors, encoding.codes
        several = {column: each for column, each in codes.items() if len(each) > 2}
        first = [Indicator(names[column], each[0]) for column, each in several.items()]
        added = [Indicator(names[column], code) for column, each in several.items() for code in each[1:]]
        for column, source in encoding.interactions:
            added += [Indicator(names[column], code, names[source]) for code in several.get(column, codes[column][1:])]
        profiles = [f"calendar {n + 1}" for n in range(encoding.profiles.shape[1] * calendar)]
        self.profiles, self.encodes = len(profiles), bool(added)
        self.changes_nothing = not (added or profiles or plant.known)

        wide = with_indicators(plant, graph.links, added)
        wide = replace(
            wide,
            stages=wide.stages | {STAGE: wide.stages[STAGE] + profiles},
            controls=wide.controls + wide.known + profiles,
            known=[],
            broadcast=wide.broadcast + profiles,
            details=wide.details
            | dict.fromkeys(profiles, Sensor())
            | {names[n]: Sensor(category=True) for n in several},
        )
        more, scaler = (0, len(added) + len(profiles)), graph.scaler
        scaler = Scaler(np.pad(scaler.centre, more), np.pad(scaler.spread, more, constant_values=1), scaler.daily)
        scaler.encoding.ratios.extend(encoding.ratios)
        self.graph, self.indicators = PlantGraph(wide, wide.links, scaler), Indicators(graph, added + first)

        def buffer(values: np.ndarray) -> Tensor:
            return nn.Buffer(torch.tensor(values), persistent=False)

        nodes, given, kept = graph.nodes, graph.controls + graph.known, np.arange(graph.nodes + len(added))
        future = np.arange(nodes)
        future[given], kept[list(several)] = nodes + np.arange(len(given)), len(kept) + np.arange(len(first))
        self.future, self.kept = buffer(future), buffer(kept)
        self.parents = buffer(np.array([*range(nodes), *plant.indices([each.parent for each in added])]))
        self.planned = buffer(np.array(self.graph.controls, np.int64))
        shares = [(not each.source) / len(codes[plant.position[each.category]]) for each in added + first]
        self.shares = buffer(np.array(shares, np.float32))
        self.sizes = buffer(np.array([1 if each.source else ON for each in added + first], np.float32))

    def rows(
        self, readings: Float[Tensor, "*rows node"], calendar: Float[Tensor, "*rows profile"]
    ) -> Float[Tensor, "*rows encoded"]:
        if self.encodes:
            indicators = (self.indicators(readings) - self.shares) * self.sizes
            readings = torch.cat([readings, indicators], dim=-1).index_select(-1, self.kept)
        return torch.cat([readings, calendar], dim=-1) if self.profiles else readings

    def over_horizon(self, batch: GraphBatch) -> Float[Tensor, "batch horizon node"]:
        """A sensor that is neither a control nor known is taken to stay as it is."""
        held = batch.past[:, -1:].expand(-1, self.graph.horizon, -1)
        return torch.cat([held, batch.controls, batch.known], dim=-1).index_select(-1, self.future)

    def forward(self, batch: GraphBatch) -> GraphBatch:
        if self.changes_nothing:
            return batch
        controls = self.rows(self.over_horizon(batch), batch.future_calendar).index_select(-1, self.planned)
        mask, age = batch.mask.index_select(-1, self.parents), batch.age.index_select(-1, self.parents)
        if self.profiles:
            mask = torch.cat([mask, torch.ones_like(batch.past_calendar, dtype=torch.bool)], dim=-1)
            age = torch.cat([age, torch.zeros_like(batch.past_calendar[:, 0])], dim=-1)
        past = self.rows(batch.past, batch.past_calendar)
        return GraphBatch(past, mask, age, controls, batch.past_clock, batch.future_clock)
