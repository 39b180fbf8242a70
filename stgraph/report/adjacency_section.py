"""The learned adjacency on the graph page, as `adjacency.html` sets it. A matrix that is noise is not drawn."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from stgraph.formatting import duration
from stgraph.interpret.agreement import INFLUENCE, REPEATS, UNCHECKED
from stgraph.interpret.learned_adjacency import LearnedAdjacency
from stgraph.plant.plant import Plant
from stgraph.report.charts import Chart, heatmap, heatmaps
from stgraph.report.labels import distinct_labels
from stgraph.report.tables import Table, titled

MOST_PROFILES = 15
MEANINGS = {
    INFLUENCE: "What the forecasts depend on. A target's own past is left out.",
    "static": "Learned once, and the same in every window.",
    "static change": "What training added (red) or took away (blue).",
    "messages": "Each edge's share in what reaches a sensor from the others.",
    "dynamic": "Formed anew in each window from sensors that look alike; this is its average.",
    "routes": "The upstream sensors and controls that LagNet lines up for each target, by the size of their weights.",
    "mixed": "The learned blend of the static and dynamic graphs, which the model uses.",
}


@dataclass(frozen=True, eq=False)
class Matrix:
    name: str
    weights: pd.DataFrame  # rows act on columns

    @property
    def table(self) -> pd.DataFrame:
        return self.weights.rename_axis(index="from (source)", columns="to (target)")

    @property
    def title(self) -> str:
        return (self.name[0].upper() + self.name[1:]).replace("_", " ")

    @property
    def caption(self) -> str:
        return next((text for kind, text in MEANINGS.items() if self.title.lower().endswith(kind)), "")

    @property
    def scale(self) -> dict[str, Any]:
        """A sensor's weight on itself is left out, since it would wash out all the others."""
        values = self.weights.to_numpy()
        between = values[self.weights.index.to_numpy()[:, None] != self.weights.columns.to_numpy()]
        signed = "change" in self.name or (values < 0).any()
        return {"centre": 0 if signed else None, "reach": float(np.nan_to_num(abs(between)).max(initial=0))}

    def chart(self, prior: "Matrix | None" = None) -> Chart:
        """With the same cells of the `prior` beside it."""
        panels = [Matrix(prior.name, prior.weights[self.weights.columns]), self] if prior else [self]
        return heatmaps(self.table, {each.title: heatmap(each.weights, **each.scale) for each in panels})


@dataclass(frozen=True, eq=False)
class AdjacencySection:
    learned: LearnedAdjacency
    plant: Plant

    @cached_property
    def prior(self) -> Matrix:
        return Matrix("prior", self.learned.matrices["prior"])

    @cached_property
    def influence(self) -> Matrix:
        square = self.learned.matrices[INFLUENCE]
        return Matrix(INFLUENCE, square.mask(np.eye(len(square), dtype=bool))[self.plant.targets])

    @property
    def reads_others(self) -> bool:
        return bool((self.influence.weights > 0).any(axis=None))

    @cached_property
    def verdicts(self) -> dict[str, str]:
        """An influence without any strong link has none."""
        table = self.learned.agreement
        return {
            name: said
            for name, said in zip(table.matrix, table.verdict, strict=True)
            if name != INFLUENCE or len(self.learned.links)
        }

    @property
    def has_links(self) -> bool:
        return self.verdicts.get(INFLUENCE) in (REPEATS, UNCHECKED)

    @property
    def shown(self) -> list[Matrix]:
        return [self.influence] * self.has_links + self._own(REPEATS)

    @property
    def unchecked(self) -> list[Matrix]:
        return self._own(UNCHECKED)

    def _own(self, verdict: str) -> list[Matrix]:
        names = [name for name, said in self.verdicts.items() if said == verdict and name != INFLUENCE]
        return [Matrix(name, self.learned.matrices[name]) for name in names]

    @cached_property
    def profiles(self) -> pd.DataFrame:
        """A row for each of the strongest links, as shares of its peak."""
        links = self.learned.links if self.has_links else self.learned.links[:0]
        table = self.learned.lags.pivot(index=["source", "target"], columns="lag_seconds", values="influence")
        table = table.reindex(pd.MultiIndex.from_frame(links[["source", "target"]]))
        table = table.div(table.max(axis=1), axis=0).dropna(how="all").head(MOST_PROFILES)
        short = dict(zip(self.plant.sensors, distinct_labels(self.plant.sensors, 24), strict=True))
        table.index = pd.Index([f"{short[source]} → {short[target]}" for source, target in table.index])
        return table.set_axis(pd.Index([duration(lag, 4) for lag in table.columns], name="lag"), axis=1)

    def lag_chart(self) -> Chart:
        return heatmaps(self.profiles, {"Share of the peak": heatmap(self.profiles)}, longest=60)

    def links(self) -> Table:
        columns = {"source": "From", "target": "To", "influence": "Influence", "lag_seconds": "Lag"}
        columns |= {
            "forecast_loss": "Forecast loss",
            "halves": "Halves",
            "prior": "Prior",
            "plant_file": "In the plant file",
        }
        formats = {"Influence": ".2f", "Forecast loss": "+z.0%", "Prior": ".2f"}
        return Table(titled(self.learned.links, columns), {"Lag": duration, **formats}, file="learned_links.csv")

    def agreement(self) -> Table:
        table = self.learned.agreement[self.learned.agreement.matrix.isin(list(self.verdicts))]
        columns = {"matrix": "Matrix", "agreement": "Agreement", "learned": "Learned"}
        columns |= {"shared_links": "Strongest links shared", "verdict": "Verdict"}
        return Table(titled(table, columns), {"Agreement": "z.2f", "Learned": "z.2f", "Strongest links shared": ".0%"})
