"""The plant's links with every lag settled, and the links that its file leaves out."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from statistics import median
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from stgraph.data.batch import PlantGraph
from stgraph.data.recording import Recording
from stgraph.data.scaler import Scaler
from stgraph.identification.drivers import SETTINGS, DriverSearch
from stgraph.identification.prewhitening import Prewhitened
from stgraph.plant.plant import Link, Plant

USUAL_MAX_LAG, MAX_LAG = 48, 500  # in steps: searched on every plant, and on none
BARRED = MAX_LAG + 1
STANDSTILL = 0.05  # of full speed; a stopped line seldom reads exactly zero


def nominal_links(recording: Recording) -> list[Link]:
    """The declared links, but for those into an external sensor, or from a derived one into its own inputs.

    An edge between two stages may sweep those in. A link that gives a distance gets its lag at the usual running speed.
    """
    plant, usual = recording.plant, {}
    for name in {link.speed for link in plant.links if link.speed}:
        speed = recording.measured[:, plant.position[name]]
        if len(speed := speed[speed > 0]):
            usual[name] = float(np.median(speed[speed > STANDSTILL * np.quantile(speed, 0.95)]))

    def settled(link: Link) -> Link:
        if link.travel and link.speed in usual:
            return replace(link, lag=link.travel / usual[link.speed])
        return replace(link, speed=None, travel=None) if link.speed else link

    inputs = {name: _inputs(plant, name) for name in plant.derived}
    possible = (link for link in plant.links if not plant.details[link.target].external)
    return [settled(link) for link in possible if link.target not in inputs.get(link.source, ())]


def _inputs(plant: Plant, sensor: str) -> set[str]:
    direct = plant.derived[sensor].inputs if sensor in plant.derived else []
    return set(direct).union(*(_inputs(plant, name) for name in direct))


def link_search(recording: Recording, scaler: Scaler, links: list[Link]) -> DriverSearch:
    """The search for every sensor's drivers, with lags up to twice the window or the slowest declared link.

    Within one step cause and effect look alike, so lag 0 is open only to controls and to links declared that fast.
    """
    plant, step = recording.plant, recording.plant.step.total_seconds()
    expected = np.full((len(plant.sensors),) * 2, np.nan)
    for link in links:
        expected[plant.position[link.source], plant.position[link.target]] = (link.lag or 0) / step
    earliest = np.where(expected < 1, 0, 1).astype(np.int16)
    earliest[plant.indices(plant.controls + plant.known)] = 0
    earliest[share_readings(plant)] = BARRED
    for name in plant.derived:  # the past of its inputs may say more than its own
        earliest[plant.indices(list(_inputs(plant, name))), plant.position[name]] = 1
    # The inputs of `latest` take turns to read one quantity, for which the derived sensor stands.
    turns = np.isin(plant.sensors, [name for formula in plant.derived.values() for name in formula.latest])
    earliest[(turns | turns[:, None]) & np.isnan(expected)] = BARRED
    given = {*plant.controls, *plant.known, *(name for name, words in plant.categories.items() if len(words) > 2)}
    earliest[:, [name in given or plant.details[name].external for name in plant.sensors]] = BARRED
    wanted = max(USUAL_MAX_LAG, 2 * plant.window, 2 * np.nan_to_num(expected).max())
    max_lag = int(min(wanted, MAX_LAG, len(recording) // 8))
    return DriverSearch(Prewhitened(recording, scaler, SETTINGS), expected, earliest, max_lag)


def share_readings(plant: Plant) -> NDArray[np.bool_]:
    """(sensor, sensor): whether one tag enters both, so that they are related by a formula and not by the plant."""
    related, readers = np.eye(len(plant.sensors), dtype=bool), defaultdict(list)
    for name in plant.derived:
        for tag in plant.tags_for([name]):
            readers[tag].append(name)
    for tag, derived in readers.items():
        related[np.ix_(*[plant.indices([tag, *derived])] * 2)] = True
    return related


def estimate_links(training: Recording, scaler: Scaler) -> list[Link]:
    """An unknown lag that the data does not show takes the median of those found between the same two stages."""
    plant, step = training.plant, training.plant.step.total_seconds()
    declared = nominal_links(training)
    found = {}
    for driver in link_search(training, scaler, declared).drivers():
        source, target = plant.sensors[driver.source], plant.sensors[driver.target]
        link = Link(source, target, driver.lag * step, declared=False)
        sign = "mixed" if len(plant.categories.get(source, ())) > 2 else driver.sign  # its numbers have no order
        found[source, target] = replace(link, strength=driver.strength, found_sign=sign)

    stage = {sensor: name for name, members in plant.stages.items() for sensor in members}
    between = defaultdict(list)
    for (source, target), link in found.items():
        between[stage[source], stage[target]].append(link.lag or 0.0)
    usual = {stages: median(lags) for stages, lags in between.items()}

    links = []
    for link in declared:
        seen = found.pop((link.source, link.target), None)
        estimate = seen.lag if seen else usual.get((stage[link.source], stage[link.target]), step)
        estimate = 0.0 if link.source in _inputs(plant, link.target) else estimate
        link = replace(link, strength=seen.strength, found_sign=seen.found_sign) if seen else link
        links.append(replace(link, lag=estimate) if link.lag is None else link)
    return links + list(found.values())


class NearLink(NamedTuple):
    link: Link
    source: int  # columns
    target: int
    lag: int  # rows


def near_links(graph: PlantGraph) -> Iterator[NearLink]:
    """The links whose lag a monitor can wait for."""
    plant = graph.plant
    for link in graph.links:
        if (lag := round((link.lag or 0) / plant.step.total_seconds())) < MAX_LAG:
            yield NearLink(link, plant.position[link.source], plant.position[link.target], lag)
