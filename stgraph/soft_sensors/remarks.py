"""Telling the user of assays that were not taken as they came."""

from stgraph.formatting import count, number, quantity
from stgraph.plant.plant import Plant
from stgraph.progress import log
from stgraph.soft_sensors.checks import Verdict
from stgraph.soft_sensors.estimator import CheckedAssay

MOST_NAMED = 3
OUTCOMES = {
    Verdict.SUSPECT: "no later assay bears it out, so it is not learned from",
    Verdict.CONFIRMED: "a neighbouring assay agrees, so the bias has taken the step",
    Verdict.REJECTED: "that is no possible reading, so it is not learned from",
}


def warn_of_assays(plant: Plant, column: int, assays: list[CheckedAssay]) -> None:
    name, odd = plant.sensors[column], [each for each in assays if each.verdict in OUTCOMES]
    for each in odd[-MOST_NAMED:]:
        value, expected = quantity(each.value, plant.details[name].unit or ""), number(each.estimate, 4)
        note = "the assay of %s sampled at %s reads %s, where about %s was expected; %s"
        log.warning(note, name, each.sampled, value, expected, OUTCOMES[each.verdict])
    if earlier := len(odd[:-MOST_NAMED]):
        log.warning("and %s of %s; `stgraph soft-sensor` lists them", count(earlier, "earlier odd assay"), name)
