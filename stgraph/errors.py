"""The one exception that users see."""

from collections.abc import Iterable
from difflib import get_close_matches


class StgraphError(ValueError):
    """Bad input. The message is one line that names the cause and what to do next."""


def nearest(name: str, valid: Iterable[str]) -> str:
    """The end of a message about a wrong name: the closest valid one, or the first few."""
    folded = {option.casefold(): option for option in valid}
    if close := get_close_matches(name.casefold(), folded, n=1):
        return f"did you mean {folded[close[0]]!r}?"
    options = list(folded.values())
    return f"choose from {', '.join(options[:12])}{', ...' if len(options) > 12 else ''}"
