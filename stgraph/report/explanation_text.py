"""A forecast's explanation in sentences."""

from collections.abc import Iterator
from functools import partial

import pandas as pd

from stgraph.forecasting.contributions import KNOWN, LEVELS, LIMIT, ONLINE, PLANNED, SENSOR
from stgraph.formatting import quantity
from stgraph.plant.names import printable
from stgraph.plant.plant import MACHINE, Plant

MOST_TARGETS, MOST_PARTS = 8, 5
SLIGHT = 0.02  # of the largest part; a smaller one is not named
UNLIKE = 0.5  # an episode that is further off than this share of the usual distance says little
OWN = "own"
WORDS = {
    SENSOR: "how {} has moved",
    PLANNED: "the planned move of {}",
    KNOWN: "the coming change in {}",
    OWN: "its own movement, where no other sensor explains it",
    LEVELS: "where the plant was already heading, and the time of day",
    ONLINE: "what the latest rows have taught the model",
    LIMIT: "the end of its valid range",
}


def explanation_text(plant: Plant, contributions: pd.DataFrame, episodes: pd.DataFrame) -> str:
    """Each target at the step where it is furthest from its last value. A grade has no amounts to tell."""
    contributions = contributions.loc[[len(plant.categories.get(name, ())) <= 2 for name in contributions.sensor]]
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
        return "No amount is forecast ahead, so there is nothing to explain."
    lines += ["", "This is how the model reasons. For what a setting really does, see the gains."]
    return "\n".join(map(printable, lines[1:]))


def largest_parts(parts: pd.DataFrame) -> list[tuple[str, str, float]]:
    """The source, words and amount of a target's contributions at one step. The rest are one, so they still add up."""
    parts = parts.sort_values("contribution", key=abs, ascending=False)
    kinds, amounts = parts.kind.mask(parts.source == parts.sensor, OWN), parts.contribution.tolist()
    named = sum(abs(each) >= SLIGHT * abs(amounts[0]) for each in amounts[:MOST_PARTS])
    words = [WORDS[kind].format(source) for kind, source in zip(kinds, parts.source, strict=True)]
    found = list(zip(parts.source, words[:named], amounts, strict=False))
    return found + [("", "all else", sum(amounts[named:]))] * (len(parts) > named)


def _target(name: str, unit: str, parts: pd.DataFrame, episodes: pd.DataFrame) -> Iterator[str]:
    changes, amount = parts.groupby("step").contribution.sum(), partial(quantity, unit=unit, digits=3, signed=True)
    step = changes.abs().idxmax()
    yield f"{name} changes by {amount(changes[step])} up to step {step}:"
    shown = [(value, words) for _, words, value in largest_parts(parts[parts.step == step])]
    width = max(len(amount(value)) for value, _ in shown)
    yield from (f"  {amount(value):>{width}}  {words}" for value, words in shown)
    if episodes.empty:
        yield "  The data has no earlier episode to compare with; give it more history."
    for each in episodes[episodes.step == step].itertuples():
        how = "Like" if each.unlikeness <= UNLIKE else "Only a little like"
        then = "was not measured then" if pd.isna(each.change) else f"then changed by {amount(each.change)}"
        yield f"  {how} {each.origin}: it stood at {quantity(each.start, unit)}, and {then}."
