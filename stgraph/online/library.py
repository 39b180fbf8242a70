"""A store of past rows that gives each new row its nearest neighbours, from those up to itself."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from stgraph.arrays import Flags, Table

CELLS = 200_000  # distances that are worked out together, so that they stay in the cache
ROUNDING = 1e-8  # added under the root, which would magnify the rounding of a distance near zero


@dataclass(eq=False)
class Library:
    """Keys and what went with them, (target, entry, part). An entry from training stays; a later one expires."""

    keys: np.ndarray
    values: np.ndarray
    usable: Flags  # (target, entry)
    age: Table  # (entry,), in rows before the newest
    lasting: int  # the first so many entries are from training
    size: int

    @classmethod
    def of(cls, keys: Table, values: Table, usable: Flags, size: int) -> Self:
        stored = [each.swapaxes(0, 1).astype(np.float32) for each in (keys, values)]
        return cls(stored[0], stored[1], usable.T, size + np.arange(len(keys), 0.0, -1), len(keys), size)

    def forget(self, rows: float) -> None:
        self.age = np.append(self.age[: self.lasting], self.age[self.lasting :] + rows)

    def add(self, keys: Table, values: Table, usable: Flags) -> None:
        kept = (self.age < self.size) | (np.arange(len(self.age)) < self.lasting)
        self.forget(len(keys))
        self.age = np.append(self.age[kept], np.arange(len(keys))[::-1])
        for name, new in (("keys", keys), ("values", values), ("usable", usable)):
            old = getattr(self, name).compress(kept, axis=1)
            setattr(self, name, np.concatenate([old, new.swapaxes(0, 1).astype(old.dtype)], axis=1))

    def nearest(self, queries: Table, count: int, age_cost: float) -> tuple[Table, Table]:
        """Distances and values, for `queries` (row, target, query, part) from the rows last added.

        They come in no order. A row finds only entries up to itself; if those are too few, a distance is infinite.
        """
        rows, targets, asked, _ = queries.shape
        count, lasting = min(count, len(self.age)), np.arange(len(self.age)) < self.lasting
        distances, entries = np.empty((targets, rows, asked, count)), np.empty((targets, rows, asked, count), np.int64)
        # Double precision, so that the size of a block cannot change which entry is nearer.
        keys, queries = self.keys.astype(float), queries.swapaxes(0, 1)
        squares = np.where(self.usable, np.vecdot(keys, keys), np.inf)[:, None]
        at_once = max(1, CELLS // (targets * asked * min(len(self.age), self.lasting + self.size)))
        for start in range(0, rows, at_once):
            part = slice(start, start + at_once)
            age = self.age - (rows - 1 - np.arange(rows)[part, None]) * ~lasting
            visible = lasting | ((age >= 0) & (age < self.size))
            first, last = np.flatnonzero(visible.any(axis=0))[[0, -1]]
            shown = slice(max(0, min(first, last + 1 - count)), max(last + 1, count))
            asking = queries[:, part].reshape(targets, -1, queries.shape[-1])
            apart = -2 * asking @ keys[:, shown].mT
            apart += squares[..., shown]
            apart += np.vecdot(asking, asking)[..., None] + ROUNDING
            apart = np.sqrt(apart.clip(0, out=apart), out=apart).reshape(targets, len(age), asked, -1)
            apart += np.where(visible, age_cost * np.log1p(age.clip(0) / 4), np.inf)[:, None, shown]
            found = apart.argpartition(count - 1)[..., :count]
            distances[:, part], entries[:, part] = np.take_along_axis(apart, found, axis=-1), shown.start + found
        values = self.values[np.arange(targets)[:, None, None, None], entries]
        return distances.swapaxes(0, 1), values.swapaxes(0, 1)
