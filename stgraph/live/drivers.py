"""What drives a sensor and what it drives, from what the model keeps: its links and its process model.

Where the process model has judged a pair, its word stands, since it alone allows for feedback.
"""

from dataclasses import dataclass

from stgraph.forecasting.forecaster import Forecaster
from stgraph.identification.process_model import ProcessModel
from stgraph.identification.response import IDENTIFIED, NO_EFFECT, Response
from stgraph.plant.plant import Link


@dataclass(frozen=True)
class Effect:
    source: str
    target: str
    basis: str  # how it is known, or why it is not
    sign: str | None = None
    lag_seconds: float | None = None
    gain: tuple[float, float, float] | None = None  # with the two ends of its interval
    unit: str = ""


def effects_around(forecaster: Forecaster, sensor: str) -> dict[str, list[Effect]]:
    """Identified gains come first, and then the links by their strength."""
    process, plant = forecaster.process_model, forecaster.plant
    unstated = {(link.source, link.target) for link in plant.links if link.lag is None}
    links = [link for link in forecaster.graph.links if sensor in (link.source, link.target)]
    found = {
        (link.source, link.target): _of_link(link, (link.source, link.target) in unstated)
        for link in sorted(links, key=lambda link: -link.strength)
    }
    if process:
        for loop in process.feedback:
            if (pair := (loop.control, loop.sensor)) in found:
                found[pair] = Effect(*pair, f"not identified: {loop.control} follows {loop.sensor}")
        for response in (*process.responses, *process.disturbances):
            pair = response.source, response.target
            if pair in found or (sensor in pair and response.status == IDENTIFIED):
                found[pair] = _of_response(process, response)
    ranked = sorted(found.values(), key=lambda each: (each.gain is None, each.sign is None))
    return {
        "drivers": [each for each in ranked if each.target == sensor],
        "drives": [each for each in ranked if each.source == sensor],
    }


def _of_link(link: Link, unstated: bool) -> Effect:
    """Training gives a default to an unknown lag that the data does not show, and that is no estimate."""
    ends, lag = (link.source, link.target), None if unstated and not (link.strength or link.speed) else link.lag
    if not link.strength:
        return Effect(*ends, "declared; not seen in the data", link.sign, lag)
    basis = "declared, and seen in the data" if link.declared else "predicts it; may not be a cause"
    if {link.sign, link.found_sign} == {"positive", "negative"}:
        return Effect(*ends, f"declared {link.sign}, but looks {link.found_sign}", None, lag)
    return Effect(*ends, basis, link.sign or link.found_sign, lag)


def _of_response(process: ProcessModel, response: Response) -> Effect:
    ends, step = (response.source, response.target), process.plant.step.total_seconds()
    if response.status == NO_EFFECT:
        return Effect(*ends, "no lasting effect")
    if response.status != IDENTIFIED:
        return Effect(*ends, f"not identified: {response.reason}")
    each, sign = response.per_second(step), "positive" if response.gain > 0 else "negative"
    lag = None if each.untimed else each.dead_time * step
    return Effect(*ends, "identified gain", sign, lag, (each.gain, each.low, each.high), process.unit(each))
