"""What the training rows show of the inputs that are no plain terms of a sum: categories, calendar and ratios."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from stgraph.arrays import Table


@dataclass(frozen=True, eq=False)
class Encoding:
    """`Encoder` applies it. That of a model which was saved before there was one is empty."""

    codes: dict[int, list[float]] = field(default_factory=dict)  # by column: a category's, the commonest first
    interactions: list[tuple[int, int]] = field(default_factory=list)  # a category, and a sensor whose gain it changes
    profiles: Table = field(default_factory=lambda: np.zeros((1, 0)))  # (slot, profile), over a week from Monday
    ratios: list[tuple[int, int]] = field(default_factory=list)  # a target, and the control that it scales with

    @property
    def weekly(self) -> bool:
        """Whether the weekday matters, and not only the time of day."""
        days = np.array_split(self.profiles, 7)
        return bool(self.profiles.size) and not np.allclose(days, days[0], atol=1e-3)

    def content(self) -> dict[str, Any]:
        """Plain data that `parse` reads back."""
        return vars(self) | {"codes": list(self.codes.items()), "profiles": self.profiles.tolist()}

    @classmethod
    def parse(cls, content: dict[str, Any]) -> Self:
        interactions, ratios = (list(map(tuple, content.get(key, ()))) for key in ("interactions", "ratios"))
        return cls(dict(content["codes"]), interactions, np.array(content["profiles"]), ratios)
