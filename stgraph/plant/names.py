"""Matching the plant file's names and patterns to columns."""

import fnmatch
import glob
import unicodedata
from collections.abc import Iterable
from functools import lru_cache

from stgraph.formatting import naturally_sorted


@lru_cache(maxsize=2**15)
def fold(name: str) -> str:
    """A name normalised for matching: letter case, Unicode form, spaces and a spreadsheet's leading apostrophe."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().removeprefix("'").split())


def printable(text: str) -> str:
    """Text in which no tag's name can break the line or send control codes to a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def may_overlap(name: str, other: str) -> bool:
    """Whether some column could match both of two names or patterns."""
    parts, others = fold(name).split("*"), fold(other).split("*")
    heads_agree = parts[0].startswith(others[0]) or others[0].startswith(parts[0])
    if not (heads_agree and (parts[-1].endswith(others[-1]) or others[-1].endswith(parts[-1]))):
        return False
    plain, pattern = (name, other) if "*" in other else (other, name)
    return "*" in plain or bool(NameIndex([plain]).match(pattern))


class NameIndex:
    """Finds names by pattern. Only * is special, since tags hold brackets and question marks."""

    def __init__(self, names: Iterable[str]) -> None:
        self.by_fold: dict[str, list[str]] = {}
        for name in sorted(set(names)):
            self.by_fold.setdefault(fold(name), []).append(name)

    def __contains__(self, name: str) -> bool:
        """Whether a name is there in just this spelling."""
        return name in self.by_fold.get(fold(name), ())

    def match(self, pattern: str) -> list[str]:
        """What a name or pattern stands for, in natural order. An exact spelling wins over a loose one."""
        if same := self.by_fold.get(fold(pattern)):
            return [pattern] if pattern in same else same
        if "*" not in pattern:
            return []
        fitting = fnmatch.filter(self.by_fold, "*".join(map(glob.escape, fold(pattern).split("*"))))
        return naturally_sorted(name for folded in fitting for name in self.by_fold[folded])
