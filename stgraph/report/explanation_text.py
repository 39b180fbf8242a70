"""A forecast's explanation in sentences."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from stgraph.forecasting.contributions import LEVELS, LIMIT, ONLINE, PLANNED, SENSOR
from stgraph.formatting import quantity
from stgraph.plant.names import printable
from stgraph.plant.plant import MACHINE, Plant

MOST_TARGETS, MOST_PARTS = 8, 5
UNLIKE = 0.5  # an episode that is further off than this share of the usual distance says little
WORDS = {
    SENSOR: "how {} has moved",
    PLANNED: "the planned move of {}",
    LEVELS: "where the plant stood before these moves, and the time of day",
    ONLINE: "what the latest rows have taught the model",
    LIMIT: "the end of its valid range",
}


def explanation_text(plant: Plant, contributions: pd.DataFrame, episodes: pd.DataFrame) -> str:
    """Each target at the step where it is furthest from its last value."""
    keys = list(contributions.filter([MACHINE, "plan", "sensor"]))
    groups, followed = list(contributions.groupby(keys, sort=False)), dict(list(episodes.groupby(keys)))
    lines = []
    for key, parts in groups[:MOST_TARGETS]:
        about = dict(zip(keys, map(str, key), strict=True))
        name = about["sensor"] + "".join(
            f" {word} {about[by]}" for by, word in ((MACHINE, "of"), ("plan", "under")) if by in about
        )
        lines += ["", *_target(name, plant.details[about["sensor"]].unit, parts, followed.get(key, episodes[:0]))]
    if len(groups) > MOST_TARGETS:
        lines += ["", f"The tables have {len(groups) - MOST_TARGETS:,} more."]
    if not groups:
        return "No target is forecast ahead, so there is nothing to explain."
    lines += ["", "This is how the model reasons. For what a setting really does, see the gains."]
    return "\n".join(map(printable, lines[1:]))


def _target(name: str, unit: str, parts: pd.DataFrame, episodes: pd.DataFrame) -> Iterator[str]:
    changes, amount = parts.groupby("step").contribution.sum(), partial(quantity, unit=unit, digits=3, signed=True)
    step = changes.abs().idxmax()
    yield f"{name} changes by {amount(changes[step])} up to step {step}:"
    parts = parts[parts.step == step].sort_values("contribution", key=abs, ascending=False)
    shown = [(each.contribution, WORDS[each.kind].format(each.source)) for each in parts[:MOST_PARTS].itertuples()]
    shown += [(parts.contribution[MOST_PARTS:].sum(), "all else")] * (len(parts) > MOST_PARTS)
    width = max(len(amount(value)) for value, _ in shown)
    yield from (f"  {amount(value):>{width}}  {words}" for value, words in shown)
    if episodes.empty:
        yield "  The data has no earlier episode to compare with; give it more history."
    for each in episodes[episodes.step == step].itertuples():
        how = "Like" if each.unlikeness <= UNLIKE else "Only a little like"
        then = "was not measured then" if pd.isna(each.change) else f"then changed by {amount(each.change)}"
        yield f"  {how} {each.origin}: it stood at {quantity(each.start, unit)}, and {then}."
