"""Tags' names where there is little room."""

import re
from collections import Counter
from collections.abc import Iterable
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
    """Shortened names. Those that would read alike are left as long as it takes to tell them apart."""
    texts = list(map(one_line, names))
    labels = {text: shorten(text, most) for text in texts}
    for length in range(most + 1, max(map(len, texts), default=0) + 1):
        uses = Counter(labels.values())
        labels |= {text: shorten(text, length) for text, label in labels.items() if uses[label] > 1}
    return [labels[text] for text in texts]


def text_width(text: str) -> float:
    """In font sizes, roughly, and rather too much."""
    return sum(map(_letter_width, text))


def _letter_width(letter: str) -> float:
    if east_asian_width(letter) in "WF" or letter in "MWm%…→":
        return 1.0
    return 0.38 if letter in " .,:;()fijlrtI" else 0.72 if letter.isupper() else 0.63
