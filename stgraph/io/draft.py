"""The guesses behind a first plant file."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from stgraph.arrays import Table, each_column
from stgraph.errors import StgraphError, nearest
from stgraph.formatting import naturally_sorted
from stgraph.io.aligned import Aligned
from stgraph.io.parts import default_parts
from stgraph.io.relations import Relation, find_relations
from stgraph.io.survey import WINDOW, Survey
from stgraph.io.tag_profile import TagProfile, others_respond
from stgraph.plant.binding import bind
from stgraph.plant.description import PlantFile
from stgraph.plant.names import NameIndex, fold
from stgraph.threads import map_ahead

HORIZON, MOST_TARGETS = 6, 5
SETPOINT_WORDS = {"sp", "set", "setpoint", "setpt", "sv", "cmd", "command", "demand", "soll", "sollwert"}
OUTPUT_WORDS = {"y", "quality", "lab", "assay"}
ACTUATOR_WORDS = {"valve", "damper", "choke", "heater", "speed", "rpm", "op", "mv"}
SUPPLY_WORDS = {"flow", "feed", "air", "fuel", "coal", "pci", "dose", "load"}
CODE_WORDS = {"grade", "mode", "recipe", "product", "code", "sku", "state", "status", "type", "program", "phase", "id"}
QUANTITY_WORDS = {"temp", "temperature", "pressure", "level", "rate", "count", "current", "voltage", "weight"}
AHEAD_WORDS = {"forecast", "forecasted", "schedule", "scheduled", "planned", "tariff"}
ANALYSIS = re.compile(
    r"(?<![a-z\d])(lab|lims|assay|analysis|basicity|purity|viscosity|mfi|kappa|brix|ash|sul(f|ph)ur|t?fe|si|mn|cu|zn"
    r"|(fe|ca|mg|mn|k2|na2)o|(si|ti|s)o2|al2o3|co2?|h2|ch4|nox)(?![a-z\d])"
)


@dataclass(frozen=True)
class _TagSummary:
    """What the guesses need of a tag's `TagProfile`, which is too large to keep for every tag."""

    sentinels: list[float]
    spacing: int
    dead: str | None
    counts_up: bool
    held: bool
    steps: bool
    set_by_hand: bool
    coded: bool
    in_every_part: bool  # of a benchmark's split
    varied: bool
    digest: int

    @classmethod
    def of(cls, column: Table) -> Self:
        tag = TagProfile(column)
        parts = default_parts(len(column)).values()
        in_every_part = all(np.diff(tag.rows.searchsorted([part.start, part.stop])) for part in parts)
        varied = any(len(np.unique(some)) > 10 for some in (tag.values[:100], tag.values))
        behaviour = tag.spacing, tag.dead, tag.counts_up, tag.held, tag.steps, tag.set_by_hand, tag.coded
        return cls(tag.sentinels, *behaviour, in_every_part, varied, hash((tag.rows.tobytes(), tag.values.tobytes())))


@dataclass(frozen=True, eq=False)
class Draft:
    survey: Survey
    wanted: list[str]  # the targets that were asked for, as names or patterns

    @cached_property
    def summaries(self) -> dict[str, _TagSummary]:
        table = self.survey.table
        return dict(zip(table, map_ahead(_TagSummary.of, each_column(table.to_numpy())), strict=True))

    @cached_property
    def asked_for(self) -> list[str]:
        index = NameIndex(self.summaries)
        for name in self.wanted:
            if not index.match(name):
                raise StgraphError(f"the data has no column {name!r}; {nearest(name, self.summaries)}")
        return list(dict.fromkeys(tag for name in self.wanted for tag in index.match(name)))

    @cached_property
    def set_aside(self) -> dict[str, str]:
        """The tags that are left out, with the reason."""
        reasons = dict.fromkeys(self.survey.text, "is not a number")
        first_with: dict[int, str] = {}
        for tag in dict.fromkeys([*self.asked_for, *self.summaries]):
            summary = self.summaries[tag]
            original = first_with.setdefault(summary.digest, tag)
            reason = summary.dead or (f"is the same as {original}" if original != tag else None)
            if tag not in self.asked_for and (reason := reason or ("is a counter" if summary.counts_up else None)):
                reasons[tag] = reason
        if self.summaries.keys() <= reasons.keys():  # better a plant of counters than none
            return {tag: reason for tag, reason in reasons.items() if reason != "is a counter"}
        return reasons

    @cached_property
    def sensors(self) -> list[str]:
        if sensors := [tag for tag in self.summaries if tag not in self.set_aside]:
            return sensors
        raise StgraphError("no column of the data holds numbers that change, so there is nothing to forecast")

    @cached_property
    def stages(self) -> dict[str, list[str]]:
        """Tags that share their first word, or else its letters; and those that only name what is analysed."""
        first = {tag: re.split(r"[\W_]+", tag.strip("_$ "))[0] for tag in self.sensors}
        shared = Counter(map(fold, first.values()))
        prefix = {tag: word if shared[fold(word)] > 2 else word.rstrip("0123456789") for tag, word in first.items()}
        prefix |= {tag: "analysis" for tag in self.sensors if ANALYSIS.fullmatch(fold(tag))}
        groups: dict[str, list[str]] = {}
        for tag in self.sensors:
            groups.setdefault(fold(prefix[tag]), []).append(tag)
        named = [(prefix[tags[0]], naturally_sorted(tags)) for key, tags in groups.items() if key and len(tags) > 1]
        if rest := [tag for key, tags in groups.items() if not key or len(tags) == 1 for tag in tags]:
            named.append(("other" if named else "plant", rest))
        stages, taken = {}, set(map(fold, self.sensors))
        for name, tags in named:
            while fold(name) in taken:  # in an edge, the name would stand for the sensor
                name += "_stage"
            stages[name] = tags
            taken.add(fold(name))
        return stages

    @cached_property
    def categories(self) -> list[str]:
        """Those that have no words. A setpoint stays on a few whole numbers too, so the name must say so."""
        quantities = QUANTITY_WORDS | SETPOINT_WORDS | ACTUATOR_WORDS | SUPPLY_WORDS
        named = (tag for tag in self.sensors if _words(tag) & CODE_WORDS and not _words(tag) & quantities)
        plain = (tag for tag in named if tag not in self.survey.states and not self.survey.units.get(tag))
        return [tag for tag in plain if self.summaries[tag].coded]

    @cached_property
    def possibly_known(self) -> list[str]:
        return [tag for tag in self.sensors if _words(tag) & AHEAD_WORDS and tag not in (*self._tied, *self.controls)]

    @cached_property
    def _setpoints(self) -> list[str]:
        """An assay is flat and then jumps too, so that alone makes no setpoint."""

        def is_set(tag: str) -> bool:
            words, summary, table = _words(tag), self.summaries[tag], self.survey.table
            if words & SETPOINT_WORDS or (words & ACTUATOR_WORDS and summary.steps):
                return True
            if not summary.set_by_hand or ANALYSIS.search(fold(tag)):
                return False
            return others_respond(table.to_numpy(), list(table).index(tag))

        return list(filter(is_set, self.sensors))

    @cached_property
    def targets(self) -> list[str]:
        """Exports tend to end with their outputs, so without a hint in the names, the last columns."""
        if self.asked_for:
            return self.asked_for
        candidates = self.sensors
        for suits in (
            lambda tag: self.summaries[tag].in_every_part,
            lambda tag: tag not in self._setpoints and tag not in (*self.survey.states, *self.categories),
            lambda tag: bool(_words(tag) & OUTPUT_WORDS),
            lambda tag: self.summaries[tag].varied,
        ):
            candidates = list(filter(suits, candidates)) or candidates
        copies = self._lagged_copies(candidates[-4 * MOST_TARGETS :])
        candidates = [tag for tag in candidates if tag not in copies] or candidates
        count = MOST_TARGETS if _words(candidates[0]) & OUTPUT_WORDS else min(MOST_TARGETS, len(self.sensors) // 5)
        return candidates[-max(1, count) :]

    def _lagged_copies(self, tags: list[str]) -> set[str]:
        """Those computed from the row before, as a "previous assay" or its moving mean is. They need no forecast."""
        table = self.survey.table[tags].to_numpy(float)
        relations = find_relations(np.hstack([table[1:], table[:-1]]), tags + [f"{tag}, a row before" for tag in tags])
        present = ({relation.column, *relation.weights}.intersection(tags) for relation in relations)
        return {tag for members in present if len(members) == 1 for tag in members}

    @cached_property
    def _tied(self) -> set[str]:
        """A control's future is shown to the models, so none may give a target away."""
        relations = ({relation.column, *relation.weights} for relation in self.relations)
        return set(self.targets).union(*(tags for tags in relations if tags.intersection(self.targets)))

    @cached_property
    def controls(self) -> list[str]:
        return [tag for tag in self._setpoints if tag not in self._tied]

    @cached_property
    def possible_controls(self) -> list[str]:
        """Measured, but named like what operators set. Only they can say whether it is."""
        named = (tag for tag in self.sensors if _words(tag) & (ACTUATOR_WORDS | SUPPLY_WORDS))
        return [tag for tag in named if tag not in self._tied and tag not in self.controls]

    @cached_property
    def relations(self) -> list[Relation]:
        table = self.survey.table
        return find_relations(table.to_numpy(), self.sensors, table.columns.get_indexer(self.sensors).tolist())

    @cached_property
    def spans(self) -> tuple[int, int]:
        """The window and the horizon, shortened where the data or its runs are."""
        run = self.survey.run
        length = int(np.median(np.bincount(run)[run]))
        return max(2, min(WINDOW, len(run) // 12, length // 2)), max(1, min(HORIZON, len(run) // 40, length // 4))

    def detail(self, tag: str) -> dict[str, Any]:
        summary, on_change = self.summaries[tag], tag in self.survey.on_change
        detail = {
            "unit": self.survey.units.get(tag),
            "states": self.survey.states.get(tag),
            "category": tag in self.categories,
            "missing": summary.sentinels,
            "on_change": on_change,
            "held": (summary.held or summary.set_by_hand)
            and not on_change
            and tag not in (*self._setpoints, *self.categories),
            "fill": 2 * summary.spacing if summary.spacing > 1 else None,
        }
        return {key: value for key, value in detail.items() if value}

    def aligned(self) -> Aligned:
        """A copy of the data, as the draft would read it."""
        details = {tag: detail for tag in self.sensors if (detail := self.detail(tag))}
        roles = {"targets": self.targets, "controls": self.controls, "sensors": details}
        clock = {"step": self.survey.step, "window": self.spans[0], "horizon": self.spans[1]}
        plant = bind(PlantFile.parse({"name": "draft", "stages": self.stages} | clock | roles), self.sensors)
        table = self.survey.table
        readings = table.to_numpy().take(table.columns.get_indexer(plant.sensors), axis=1)
        for tag, column in zip(plant.sensors, readings.T, strict=True):
            if sentinels := self.summaries[tag].sentinels:
                column[np.isin(column, sentinels)] = np.nan
        return Aligned(plant, pd.DatetimeIndex(table.index), self.survey.run, readings, machine=self.survey.machine)


def _words(tag: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", tag)}
