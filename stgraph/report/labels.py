"""Tags' names where there is little room."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import takewhile
from operator import eq
from unicodedata import east_asian_width


def one_line(name: object) -> str:
    """SVG holds no control characters."""
    return "".join(char if char >= " " else "?" for char in " ".join(str(name).split()))


def shorten(name: object, most: int = 28) -> str:
    """One line of about `most` characters at most. Tags differ at either end, so the middle goes, but no half of a
    number does: `10` must not read as `0`."""
    text = one_line(name)
    head, tail = most // 2, len(text) - (most - 1) // 2
    for digits in re.finditer(r"\d{2,6}", text):
        head = digits.end() if digits.start() < head < digits.end() else head
        tail = digits.start() if digits.start() < tail < digits.end() else tail
    return text if tail - head <= 1 else f"{text[:head]}…{text[tail:]}"


def distinct_labels(names: Iterable[object], most: int = 28) -> list[str]:
    """Shortened names. Those that would read alike show the part in which they differ, or else all."""
    texts, alike, labels = list(map(one_line, names)), defaultdict(list), dict[str, str]()
    for text in dict.fromkeys(texts):
        alike[shorten(text, most)].append(text)
    for label, group in alike.items():
        labels |= {text: _where_it_differs(text, group, most) if group[1:] else label for text in group}
    uses = Counter(labels.values())
    return [labels[text] if uses[labels[text]] == 1 else text for text in texts]


def _where_it_differs(text: str, group: list[str], most: int) -> str:
    ends = (min(group), max(group)), (min(each[::-1] for each in group), max(each[::-1] for each in group))
    before, after = (len(list(takewhile(bool, map(eq, *pair)))) for pair in ends)  # letters that all have in common
    head, start, stop = most // 4, max(0, before - most // 2), max(before, len(text) - after) + most // 8
    return (f"{text[:head]}…{text[start:stop]}" if start > head else text[:stop]) + "…" * (stop < len(text))


def text_width(text: str) -> float:
    """In font sizes, roughly, and rather too much."""
    return sum(map(_letter_width, text))


def _letter_width(letter: str) -> float:
    if east_asian_width(letter) in "WF" or letter in "MWm%…→":
        return 1.0
    return 0.38 if letter in " .,:;()fijlrtI" else 0.72 if letter.isupper() else 0.63
