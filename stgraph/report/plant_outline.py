"""A plant reduced to what fits on a page: boxes of sensors, and the arrows between them."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

import networkx as nx

from stgraph.plant.plant import Link, Plant
from stgraph.report.figures import duration, shorten

ROLES = ("control", "target", "context")
MOST_SENSORS, MOST_LINKS = 14, 24  # beyond either, a box is a stage and not a sensor
MOST_CHIPS, MOST_NOTES, SMALLEST_FAMILY = 6, 3, 4


@dataclass(frozen=True)
class Box:
    stage: str
    chips: list[tuple[str, str]]  # text and role
    notes: list[str] = field(default_factory=list)  # the links inside it


@dataclass(frozen=True)
class Arrow:
    source: int
    target: int
    label: str

    @property
    def upstream(self) -> bool:
        return self.target < self.source


def outline(plant: Plant, links: list[Link]) -> tuple[list[Box], list[Arrow]]:
    detailed = len(plant.sensors) <= MOST_SENSORS and len(links) <= MOST_LINKS
    groups = [(stage, members) for stage, members in plant.stages.items() if members]
    if detailed:
        groups = [(stage, [sensor]) for stage, members in groups for sensor in members]
    box_of = {sensor: place for place, (_, members) in enumerate(groups) for sensor in members}
    between = defaultdict(list)
    for link in links:
        between[box_of[link.source], box_of[link.target]].append(link)
    describe = _LinkLabels(plant, links, by_stage=not detailed)
    boxes = []
    for place, (stage, members) in enumerate(groups):
        chips = [
            (text, role)
            for role in ROLES
            for text in _chips([sensor for sensor in members if plant.roles.get(sensor, "context") == role])
        ]
        boxes.append(Box(stage, chips, describe.inside(between.pop((place, place), []))))
    return boxes, [Arrow(*ends, describe(joined)) for ends, joined in sorted(between.items())]


def _family(sensor: str) -> str:
    return re.sub(r"\d+", "*", sensor)


def _chips(sensors: list[str]) -> list[str]:
    """Numbered sensors fold into one chip, and what is still too much into a count."""
    sizes = Counter(map(_family, sensors))
    chips = Counter(_family(name) if sizes[_family(name)] >= SMALLEST_FAMILY else name for name in sensors)
    shown = list(chips.items())[: MOST_CHIPS - (len(chips) > MOST_CHIPS)]
    rest = len(sensors) - sum(count for _, count in shown)
    return [shorten(name, 40) + f" ×{count}" * (count > 1) for name, count in shown] + [f"{rest} more"] * bool(rest)


class _LinkLabels:
    """Words for a bundle of links: their ends, their lags, and whether they lie on a loop."""

    def __init__(self, plant: Plant, links: list[Link], by_stage: bool) -> None:
        self.by_stage = by_stage
        self.unstated = {(link.source, link.target) for link in plant.links if link.lag is None}
        parts = nx.strongly_connected_components(nx.DiGraph([(link.source, link.target) for link in links]))
        self.part = {sensor: number for number, part in enumerate(parts) for sensor in part}

    def __call__(self, links: list[Link]) -> str:
        source, target = _one_name([link.source for link in links]), _one_name([link.target for link in links])
        ends = f"{source} → {target}" if self.by_stage else f"from {source}"
        signs = {link.sign for link in links}
        sign = {"positive": " (+)", "negative": " (−)"}.get(signs.pop() or "", "") if len(signs) == 1 else ""
        loop = any(self.part[link.source] == self.part[link.target] for link in links)
        return f"{ends}: {self._lags(links)}{sign}{', loop' * loop}"

    def inside(self, links: list[Link]) -> list[str]:
        bundles = defaultdict(list)
        for link in links:
            bundles[_family(link.source), _family(link.target)].append(link)
        shown = sorted(bundles.values(), key=len, reverse=True)[: MOST_NOTES - (len(bundles) > MOST_NOTES)]
        rest = len(links) - sum(map(len, shown))
        return [self(bundle) for bundle in shown] + [f"and {rest:,} more links inside"] * bool(rest)

    def _lags(self, links: list[Link]) -> str:
        # Training gives a default to an unknown lag that the data does not show, and that is no estimate.
        guessed = [(link.source, link.target) in self.unstated and not (link.strength or link.speed) for link in links]
        lags = [link.lag for link, guess in zip(links, guessed, strict=True) if link.lag is not None and not guess]
        follows = any(link.speed for link in links)
        if not lags:
            return "lag follows speed" if follows else "lag unknown"
        estimated = sum((link.source, link.target) in self.unstated for link in links) > sum(guessed)
        span = " to ".join(dict.fromkeys(duration(lag, 2 if estimated else 3) for lag in (min(lags), max(lags))))
        return f"{'≈ ' * estimated}{span}{' by speed' * follows}{' or unknown' * any(guessed)}"


def _one_name(sensors: list[str]) -> str:
    first, *others = dict.fromkeys(sensors)
    if others and all(_family(other) == _family(first) for other in others):
        return shorten(_family(first), 18)
    return f"{len(others) + 1} sensors" if len(others) > 2 else shorten(first, 18) + f" +{len(others)}" * bool(others)
