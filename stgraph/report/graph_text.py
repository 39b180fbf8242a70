"""What drives each target, in words, for the terminal and the page."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from stgraph.data.scaler import Scaler
from stgraph.errors import some
from stgraph.formatting import duration, number
from stgraph.identification.process_model import ProcessModel
from stgraph.identification.response import IDENTIFIED, LEVEL, NO_EFFECT, NOT_IDENTIFIED, Response
from stgraph.interpret.evidence import BACKWARDS, MEASURED, PREDICTIVE, SUPPORTED
from stgraph.interpret.step_response import relative_size
from stgraph.plant.names import printable
from stgraph.plant.plant import Plant

MOST_TARGETS, MOST_LINES, LEAST_WEIGHT = 20, 6, 0.01
OTHER_SIGN = "Declared with the other sign"
SIGNS = {"positive": "rises with", "negative": "moves against", "mixed": "varies with"}


@dataclass(frozen=True, eq=False)
class Findings:
    """In the order in which an engineer asks: what can I move, what else moves it, and what only warns of it."""

    process: ProcessModel
    scaler: Scaler
    edges: pd.DataFrame

    def summary(self) -> str:
        lines = ["What drives each target."]
        if any(each.status == IDENTIFIED for each in self.process.responses):
            lines[0] += f" Gains are at steady state, with {LEVEL:.0%} intervals."
        targets = self.process.plant.targets
        for target in targets[:MOST_TARGETS]:
            lines += ["", target]
            for heading, words in self.of(target, MOST_LINES).items():
                lines += [f"  {heading * (not place):<18}{each}" for place, each in enumerate(words)]
        lines += ["", f"and {len(targets) - MOST_TARGETS:,} more targets"] * (len(targets) > MOST_TARGETS)
        for heading, words in self.remarks.items():
            lines += ["", heading, *(f"  {each}" for each in _first(words, 2 * MOST_LINES))]
        return "\n".join(map(printable, lines))

    def of(self, target: str, most: int) -> dict[str, list[str]]:
        """Lines of text under headings, the largest effects first."""
        controls, responses = self.process.plant.controls, self._responses[target]
        identified, states = self._identified(target), self.process.states
        responses = [each for each in responses if (each.source, target) not in states]
        by_state = [line for line in self._by_state if line[1].target == target]
        told = {*controls, *(each.source for each in identified)}
        edges = [edge for edge in self._edges[target] if edge.source not in told]
        upstream = [edge for edge in edges if edge.verdict in MEASURED]
        slow = [edge.source for edge in edges if edge.verdict == SUPPORTED]
        foretelling = [edge.source for edge in edges if edge.verdict == PREDICTIVE and edge.weight >= LEAST_WEIGHT]
        groups = {
            "controls": _first([self._effect(each) for each in identified if each.source in controls], most),
            "by state": _first([self._state_effect(*line) for line in by_state], 2 * most),
            NOT_IDENTIFIED: _names([each.source for each in responses if each.status == NOT_IDENTIFIED], most),
            NO_EFFECT: _names([each.source for each in responses if each.status == NO_EFFECT], most),
            "disturbances": _first([self._effect(each) for each in identified if each.source not in controls], most),
            "upstream sensors": _names(list(map(_follows, upstream)), most // 2)
            + [f"slowly or indirectly: {names}" for names in _names(slow, most)],
            "only foretold by": _names(foretelling, most),
        }
        return {heading: lines for heading, lines in groups.items() if lines} or {"": ["no driver shows clearly"]}

    def strongest(self, target: str) -> str | None:
        """Its largest identified gain, or else its strongest measured edge."""
        if identified := self._identified(target):
            return self._effect(identified[0])
        return next((_follows(edge) for edge in self._edges[target] if edge.verdict in MEASURED), None)

    def _identified(self, target: str) -> list[Response]:
        plain = (each for each in self._responses[target] if (each.source, target) not in self.process.states)
        identified = [each for each in plain if each.status == IDENTIFIED]
        return sorted(identified, key=lambda each: -relative_size(each, self.process, self.scaler))

    @cached_property
    def remarks(self) -> dict[str, list[str]]:
        """What concerns the whole plant."""
        backwards = self.edges[self.edges.verdict == BACKWARDS]
        groups = {
            "Feedback": list(self._feedback()),
            "Step tests that would identify the missing gains": list(map(str, self.process.step_tests.values())),
            "Declared backwards": [f"{edge.source} → {edge.target}: {edge.reason}" for edge in backwards.itertuples()],
            OTHER_SIGN: [
                f"{edge.source} → {edge.target} is declared {edge.declared_sign} but looks {edge.sign}"
                for edge in self.edges[self.edges.verdict.isin([*MEASURED, SUPPORTED])].itertuples()
                if {edge.sign, edge.declared_sign} == {"positive", "negative"}
            ],
        }
        return {heading: lines for heading, lines in groups.items() if lines}

    def _feedback(self) -> Iterator[str]:
        for loop in self.process.feedback:
            details = " within one step" * loop.within_step + f", to hold it at {loop.setpoint}" * bool(loop.setpoint)
            yield f"{loop.control} follows {loop.sensor}{details}{' (declared)' * loop.declared}"

    def _effect(self, response: Response) -> str:
        step = self.process.plant.step.total_seconds()
        each, unit = response.per_second(step), self.process.unit(response).removeprefix("unit ")
        sign, delay = "positive" if each.gain > 0 else "negative", each.dead_time * step * (each.dead_time >= 0.5)
        start = f"{SIGNS[sign]} {each.source}" + f" {_when(delay)}" * (not each.untimed)
        words = [
            f"{start}: {number(each.gain, 3, signed=True)} {unit} ({number(each.low, 3)} to {number(each.high, 3)})"
        ]
        if each.untimed:
            words.append("timing not identified")
        elif each.integrating:
            words.append("and does not settle")
        elif each.settling > each.dead_time + 1:
            words.append(f"settled after {duration(each.settling * step, 2)}")
        words += ["at first the other way"] * each.inverse
        words += [f"varies with {each.varies_with}"] * bool(each.local_gains)
        return ", ".join(words)

    def _state_effect(self, name: str, response: Response, unit: str) -> str:
        if response.status != IDENTIFIED:
            return f"{name}: {response.status}"
        each = response.per_second(self.process.plant.step.total_seconds())
        gain = f"{number(each.gain, 3, signed=True)} {unit.removeprefix('unit ')}"
        return f"{name}: {gain} ({number(each.low, 3)} to {number(each.high, 3)})"

    @cached_property
    def _by_state(self) -> list[tuple[str, Response, str]]:
        return [line for line in self.process.lines() if line[0] != line[1].source]

    @cached_property
    def _responses(self) -> dict[str, list[Response]]:
        return _by_target([*self.process.responses, *self.process.disturbances])

    @cached_property
    def _edges(self) -> dict[str, list[Any]]:
        return _by_target(list(self.edges.itertuples()))


def _by_target(items: list[Any]) -> dict[str, list[Any]]:
    groups = defaultdict(list)
    for each in items:
        groups[each.target].append(each)
    return groups


def _first(lines: list[str], most: int) -> list[str]:
    return lines[:most] + [f"and {len(lines) - most:,} more"] * (len(lines) > most)


def _names(names: list[str], most: int) -> list[str]:
    return [some(names, most)] if names else []


def _follows(edge: Any) -> str:
    return f"{SIGNS[edge.sign]} {edge.source} {_when(edge.lag_seconds)}"


def _when(seconds: float) -> str:
    return f"after {duration(seconds, 2)}" if seconds else "at once"


def lag_text(plant: Plant, seconds: float) -> str:
    return duration(seconds) if seconds else f"< {duration(plant.step.total_seconds())}"
