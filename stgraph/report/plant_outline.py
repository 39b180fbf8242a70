"""A plant reduced to what fits on a page: boxes of sensors, and the arrows between them."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from itertools import groupby

import networkx as nx

from stgraph.errors import some
from stgraph.formatting import duration
from stgraph.plant.plant import Link, Plant
from stgraph.report.labels import distinct_labels, shorten

ROLES = ("control", "target", "context")
MOST_SENSORS, MOST_LINKS = 14, 24  # beyond either, a box is a stage and not a sensor
MOST_CHIPS, MOST_NOTES, SMALLEST_FAMILY = 12, 3, 4
LONGEST_NAME = 52


@dataclass(frozen=True)
class Chip:
    text: str
    role: str
    sensors: list[str]


@dataclass(frozen=True)
class Box:
    stage: str
    chips: list[Chip]
    notes: list[str] = field(default_factory=list)  # the links inside it


@dataclass(frozen=True, eq=False)
class Arrow:
    source: int
    target: int
    label: str
    title: str  # in more words
    sensors: list[str]  # at either end

    @property
    def upstream(self) -> bool:
        return self.target < self.source


def outline(plant: Plant, links: list[Link], live: bool = False) -> tuple[list[Box], list[Arrow]]:
    """If `live`, no sensors share a chip, and to make room for that, links are told more briefly."""
    detailed = len(plant.sensors) <= MOST_SENSORS and len(links) <= MOST_LINKS and not live
    groups = [(stage, members) for stage, members in plant.stages.items() if members]
    if detailed:
        groups = [(stage, [sensor]) for stage, members in groups for sensor in members]
    box_of = {sensor: place for place, (_, members) in enumerate(groups) for sensor in members}
    between = defaultdict(list)
    for link in links:
        between[box_of[link.source], box_of[link.target]].append(link)
    describe = _LinkLabels(plant, links, by_stage=not detailed)
    labels = dict(zip(plant.sensors, distinct_labels(plant.sensors, LONGEST_NAME), strict=True))
    boxes, arrows = [], []
    for place, (stage, members) in enumerate(groups):
        inside = between.pop((place, place), [])
        chips = [Chip(labels[name], plant.roles.get(name, "context"), [name]) for name in members]
        chips.sort(key=lambda chip: ROLES.index(chip.role))
        boxes.append(Box(stage, chips) if live else Box(stage, _folded(chips), describe.inside(inside)))
    for ends, joined in sorted(between.items()):
        title = some(f"{link.source} → {link.target}" for link in joined)
        sensors = list(dict.fromkeys(name for link in joined for name in (link.source, link.target)))
        arrows.append(Arrow(*ends, describe.lags(joined) if live else describe(joined), title, sensors))
    return boxes, arrows


def _family(sensor: str) -> str:
    return re.sub(r"\d+", "*", sensor)


def _folded(chips: list[Chip]) -> list[Chip]:
    """Within each role, numbered sensors fold into one chip, and what is still too much into a count."""
    folded = []
    for role, alike in groupby(chips, lambda chip: chip.role):
        names = {chip.sensors[0]: chip.text for chip in alike}
        sizes, groups = Counter(map(_family, names)), defaultdict(list)
        for name, text in names.items():
            size = sizes[family := _family(name)]
            groups[f"{shorten(family, LONGEST_NAME)} ×{size}" if size >= SMALLEST_FAMILY else text].append(name)
        shown = list(groups.items())[: MOST_CHIPS - (len(groups) > MOST_CHIPS)]
        rest = [name for members in list(groups.values())[len(shown) :] for name in members]
        folded += [Chip(text, role, members) for text, members in [*shown, (f"{len(rest)} more", rest)] if members]
    return folded


class _LinkLabels:
    """Words for a bundle of links: their ends, their lags, and whether they lie on a loop."""

    def __init__(self, plant: Plant, links: list[Link], by_stage: bool) -> None:
        self.by_stage = by_stage
        self.unstated = {(link.source, link.target) for link in plant.links if link.lag is None}
        self.short = dict(zip(plant.sensors, distinct_labels(plant.sensors, 18 if by_stage else 26), strict=True))
        parts = nx.strongly_connected_components(nx.DiGraph([(link.source, link.target) for link in links]))
        self.part = {sensor: number for number, part in enumerate(parts) for sensor in part}

    def __call__(self, links: list[Link]) -> str:
        source, target = self._name([link.source for link in links]), self._name([link.target for link in links])
        ends = f"{source} → {target}" if self.by_stage else f"from {source}"
        signs = {link.sign for link in links}
        sign = {"positive": " (+)", "negative": " (−)"}.get(signs.pop() or "", "") if len(signs) == 1 else ""
        loop = any(self.part[link.source] == self.part[link.target] for link in links)
        return f"{ends}: {self.lags(links)}{sign}{', loop' * loop}"

    def inside(self, links: list[Link]) -> list[str]:
        bundles = defaultdict(list)
        for link in links:
            bundles[_family(link.source), _family(link.target)].append(link)
        shown = sorted(bundles.values(), key=len, reverse=True)[: MOST_NOTES - (len(bundles) > MOST_NOTES)]
        rest = len(links) - sum(map(len, shown))
        return [self(bundle) for bundle in shown] + [f"and {rest:,} more links inside"] * bool(rest)

    def lags(self, links: list[Link]) -> str:
        # Training gives a default to an unknown lag that the data does not show, and that is no estimate.
        guessed = [(link.source, link.target) in self.unstated and not (link.strength or link.speed) for link in links]
        lags = [link.lag for link, guess in zip(links, guessed, strict=True) if link.lag is not None and not guess]
        follows = any(link.speed for link in links)
        if not lags:
            return "lag follows speed" if follows else "lag unknown"
        estimated = sum((link.source, link.target) in self.unstated for link in links) > sum(guessed)
        span = " to ".join(dict.fromkeys(duration(lag, 2 if estimated else 3) for lag in (min(lags), max(lags))))
        return f"{'≈ ' * estimated}{span}{' by speed' * follows}{' or unknown' * any(guessed)}"

    def _name(self, sensors: list[str]) -> str:
        first, *others = dict.fromkeys(sensors)
        if others and all(_family(other) == _family(first) for other in others):
            return shorten(_family(first), 18)
        return f"{len(others) + 1} sensors" if others[2:] else self.short[first] + f" +{len(others)}" * bool(others)
