"""Matching the plant file's names and patterns to columns."""

import re
import unicodedata
from collections.abc import Iterable

from natsort import natsorted


def fold(name: str) -> str:
    """A name without the differences that nobody means: letter case, Unicode form, stray spaces, a guarding quote."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().removeprefix("'").split())


def printable(text: str) -> str:
    """Text in which no tag's name can break the line or steer a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def may_overlap(name: str, other: str) -> bool:
    """Whether some column could match both of two names or patterns."""
    if "*" not in name or "*" not in other:
        plain, pattern = sorted((name, other), key=lambda text: "*" in text)
        return bool(NameIndex([plain]).match(pattern))
    (head, *_, tail), (other_head, *_, other_tail) = fold(name).split("*"), fold(other).split("*")
    heads_agree = head.startswith(other_head) or other_head.startswith(head)
    return heads_agree and (tail.endswith(other_tail) or other_tail.endswith(tail))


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
        first, *middle, last = map(re.escape, fold(pattern).split("*"))
        # Atomic groups keep a pattern with many stars from backtracking.
        regex = re.compile(first + "".join(f"(?>.*?{part})" for part in middle) + f".*{last}")
        return natsorted(name for folded, names in self.by_fold.items() if regex.fullmatch(folded) for name in names)
