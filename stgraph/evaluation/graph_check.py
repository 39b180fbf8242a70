"""Whether the plant file's edges help: an ablation, with the graph as declared, with none, and reversed.

All three go through the whole fit, so each gets the links that are found in the training rows. What is measured is
therefore what a user would lose by deleting the edges, or by writing them backwards.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from stgraph import catalog
from stgraph.arrays import Table
from stgraph.errors import StgraphError, some
from stgraph.evaluation.benchmark import Benchmark, Entry
from stgraph.evaluation.scorecard import Scorecard
from stgraph.evaluation.significance import Difference, diebold_mariano, independent_comparisons, paired_t_test
from stgraph.evaluation.summary import format_p
from stgraph.plant.plant import Link, Plant
from stgraph.plant.rewiring import with_edges_reversed, without_edges

DECLARED, NONE, REVERSED = "declared", "none", "reversed"
BETTER, WORSE, TIE = "declared is better", "declared is worse", "tie"
COLUMNS = ["model", "graph", "relative_mae", "difference", "low", "high", "p", "p_seeds", "verdict", "found_links"]
# The test allows for chance in the errors, not in training, which another graph sends down another path.
LEAST_CHANGE = 0.02  # as a share of the error


def graph_entries(entries: Mapping[str, Entry]) -> dict[str, Entry]:
    """Those that say that they use the graph, or that have a member which does."""
    chosen = {
        name: entry
        for name, entry in entries.items()
        if any(entry.by_seed[0][member].kind.uses_graph for member in catalog.members([entry.model]))
    }
    if not chosen:
        raise StgraphError(
            f"the graph check needs a model that uses the graph, and none of {some(entries)} does; "
            "add auto, or set uses_graph = True in your own model's class"
        )
    return chosen


def other_graphs(plant: Plant) -> dict[str, Plant]:
    """A graph whose edges all run both ways is its own reverse, which is then left out."""
    if not plant.links:
        raise StgraphError(f"{plant.name} has no `edges`, so there is no graph to check")
    turned = with_edges_reversed(plant)
    return {NONE: without_edges(plant)} | ({} if set(turned.links) == set(plant.links) else {REVERSED: turned})


@dataclass(frozen=True, eq=False)
class Outcome:
    """One model on one graph."""

    losses: Table  # (seed, origin), relative to the same last values on every graph
    links: list[Link]  # of the last fold

    @classmethod
    def of(cls, cards: list[Scorecard]) -> "Outcome":
        return cls(np.stack([card.losses["recorded"] for card in cards]), cards[0].forecasters[-1].graph.links)


@dataclass(frozen=True, eq=False)
class GraphCheck:
    outcomes: dict[str, dict[str, Outcome]]  # by model, the best first, and by graph
    failures: dict[str, str]  # such as "gwnet (graph: none)", and why
    horizon: int
    notes: list[str]

    @cached_property
    def table(self) -> pd.DataFrame:
        """`difference` is the declared graph's relative MAE less that of the row's graph."""
        gaps = {
            (model, graph): own[DECLARED].losses - own[graph].losses
            for model, own in self.outcomes.items()
            for graph in own
            if graph != DECLARED
        }
        comparisons = independent_comparisons(np.stack([gap.mean(axis=0) for gap in gaps.values()])) if gaps else 1
        rows = []
        for model, own in self.outcomes.items():
            for graph, outcome in own.items():
                score, found = outcome.losses.mean(), sum(not link.declared for link in outcome.links)
                row = {"model": model, "graph": graph, "relative_mae": score, "found_links": found}
                if (gap := gaps.get((model, graph))) is not None:
                    test, by_seed = diebold_mariano(gap.mean(axis=0), self.horizon, comparisons), gap.mean(axis=1)
                    row |= {"difference": test.mean, "low": test.low, "high": test.high, "p": test.p}
                    row |= {"p_seeds": paired_t_test(by_seed), "verdict": _verdict(test, by_seed, score)}
                rows.append(row)
        return pd.DataFrame(rows, columns=COLUMNS)

    def models(self, graph: str, verdict: str) -> list[str]:
        return list(self.table["model"][(self.table["graph"] == graph) & (self.table["verdict"] == verdict)])

    @cached_property
    def headline(self) -> str:
        helped, harmed, tied = (self.models(NONE, verdict) for verdict in (BETTER, WORSE, TIE))
        if helped and harmed:
            text = f"Your graph helps {some(helped)}, but harms {some(harmed)}."
        elif helped:
            text = f"Your graph helps {some(helped)}."
        elif harmed:
            text = f"Your graph does harm: {some(harmed)} would forecast better without it."
        elif tied:
            return f"A tie: no model is clearly better or worse with your graph than without it.{self._direction()}"
        else:
            return "The graph could not be checked."
        return text + f" For {some(tied)} it is a tie." * bool(tied) + self._direction()

    def _direction(self) -> str:
        if backwards := self.models(REVERSED, WORSE):
            return f" The reversed graph does better for {some(backwards)}: check which way your edges point."
        if right := self.models(REVERSED, BETTER):
            return f" Reversing it harms {some(right)}."
        return " Against the reversed graph it is a tie." * bool(self.models(REVERSED, TIE))

    @cached_property
    def overview(self) -> pd.DataFrame:
        """A row for each model, with its scores and its comparisons in words."""
        rows: dict[str, dict] = {model: {"model": model} for model in self.outcomes}
        words: dict[str, dict] = {model: {} for model in self.outcomes}
        for row in self.table.itertuples():
            rows[row.model][row.graph] = row.relative_mae
            if row.graph != DECLARED:
                change = row.difference / row.relative_mae if row.relative_mae else 0.0
                word = row.verdict.removeprefix("declared is ")
                words[row.model][f"against {row.graph}"] = f"{word} ({change:+.1%}, {format_p(row.p)})"
        return pd.DataFrame(rows.values()).join(pd.DataFrame(words.values()).fillna("failed"))

    @property
    def caveats(self) -> list[str]:
        return self.notes + [f"{name} failed: {why}" for name, why in self.failures.items()]

    def __str__(self) -> str:
        table = self.overview.to_string(index=False, na_rep="-", float_format="%.3f")
        return "\n".join(["Graph check: relative MAE with each graph", table, "", self.headline, *self.caveats])


def _verdict(test: Difference, by_seed: Table, score: float) -> str:
    """A difference must be more than chance, large enough to matter, and of the same sign for every seed."""
    if not test.significant or abs(test.mean) < LEAST_CHANGE * score or (by_seed * test.mean <= 0).any():
        return TIE
    return BETTER if test.mean < 0 else WORSE


def check_graph(
    benchmark: Benchmark, plants: Mapping[str, Plant], entries: Mapping[str, Entry], cards: dict[str, list[Scorecard]]
) -> GraphCheck:
    """Fit `entries` again on each of the other `plants`. `cards` are the benchmark's, with the declared graph."""
    outcomes = {name: {DECLARED: Outcome.of(cards[name])} for name in entries if name in cards}
    outcomes = dict(sorted(outcomes.items(), key=lambda item: item[1][DECLARED].losses.mean()))
    failures: dict[str, str] = {}
    for graph, plant in plants.items():
        # Sensor validation follows the graph, and may change which value is the last.
        last, label = next(iter(cards.values()))[0].last_errors, f" (graph: {graph})"
        recording = replace(benchmark.recording, plant=plant)
        other = replace(benchmark, recording=recording, stress=False, last_errors=last, label=label)
        scored, failed = other.attempt({name: entries[name] for name in outcomes})
        failures |= {name + label: why for name, why in failed.items()}
        for name, own in scored.items():
            outcomes[name][graph] = Outcome.of(own)
    notes = _found_note(benchmark.recording.plant, outcomes)
    if REVERSED not in plants:
        notes.append("Every edge runs both ways, so there is no reversed graph.")
    if skipped := [name for name in cards if name not in entries and name != "last"]:
        notes.append(f"Not checked, since they do not use the graph: {some(skipped)}.")
    descended = (member.steps for name in outcomes for member in cards[name][0].forecasters[-1].members)
    if any(descended) and all(len(own) == 1 for own in cards.values()):
        notes.append("Each network was trained once; with --seeds 3, a verdict must hold for every seed.")
    return GraphCheck(outcomes, failures, benchmark.recording.plant.horizon, notes)


def _found_note(plant: Plant, outcomes: dict[str, dict[str, Outcome]]) -> list[str]:
    if not (bare := next((own[NONE] for own in outcomes.values() if NONE in own), None)):
        return []
    declared = {(link.source, link.target) for link in plant.links}
    again = sum((link.source, link.target) in declared for link in bare.links)
    return [
        "Links found in the training rows are added to every graph, so this is what your edges add to those. "
        f"With none declared, the search found {len(bare.links):,}, among them {again:,} of your {len(declared):,}."
    ]
