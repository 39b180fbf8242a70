"""A store of past rows that gives each new row its nearest neighbours, from those up to itself."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from stgraph.arrays import Flags, Table

AT_ONCE = 64  # rows whose distances are held together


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
        self.age = self.age + rows * (np.arange(len(self.age)) >= self.lasting)

    def add(self, keys: Table, values: Table, usable: Flags) -> None:
        kept = (self.age < self.size) | (np.arange(len(self.age)) < self.lasting)
        self.forget(len(keys))
        self.age = np.append(self.age[kept], np.arange(len(keys))[::-1])
        for name, new in (("keys", keys), ("values", values), ("usable", usable)):
            old = getattr(self, name)[:, kept]
            setattr(self, name, np.concatenate([old, new.swapaxes(0, 1).astype(old.dtype)], axis=1))

    def nearest(self, queries: Table, count: int, age_cost: float) -> tuple[Table, Table]:
        """For `queries` (row, target, query, part) of the rows last added: the distances and values of the nearest.

        A row finds only the entries up to itself. Where there are too few, the distance is infinite.
        """
        rows, targets, asked, _ = queries.shape
        count, lasting = min(count, len(self.age)), np.arange(len(self.age)) < self.lasting
        distances, entries = np.empty((rows, targets, asked, count)), np.empty((rows, targets, asked, count), np.int64)
        for start in range(0, rows, AT_ONCE):
            part = slice(start, start + AT_ONCE)
            age = self.age - (rows - 1 - np.arange(rows)[part, None]) * ~lasting
            visible = lasting | ((age >= 0) & (age < self.size))
            shown = np.flatnonzero(visible.any(axis=0) | (np.arange(len(self.age)) < count))
            cost = np.where(visible, age_cost * np.log1p(age.clip(0) / 4), np.inf)[:, None, shown]
            for target in range(targets):
                # Double precision, so that the size of a block cannot change which entry is nearer.
                keys = torch.from_numpy(self.keys[target, shown].astype(float))
                asking = torch.from_numpy(queries[part, target]).flatten(0, 1)
                apart = torch.cdist(asking, keys).view(-1, asked, len(shown)).numpy()
                apart += cost
                apart[..., ~self.usable[target, shown]] = np.inf
                least, found = torch.from_numpy(apart).topk(count, largest=False)
                distances[part, target], entries[part, target] = least.numpy(), shown[found.numpy()]
        return distances, self.values[np.arange(targets)[:, None, None], entries]
