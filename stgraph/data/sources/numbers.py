"""Numbers as people and locales spell them."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

_GROUPED = r"[1-9]\d{{0,2}}(?:[{0} '’]\d{{3}})+|[1-9]\d?(?:{0}\d\d)+{0}\d{{3}}"
_BY_MARK = {
    mark: re.compile(rf"(?:\d+|{_GROUPED.format(re.escape(other))})(?:[{mark}]\d*)?(?:e[+-]?\d+)?|[{mark}]\d+")
    for mark, other in (".,", ",.")
}
_DRESSED = re.compile(r"(\(|-|\+)? ?([\d.,][\d.,'’ ]*?(?:e[+-]?\d+)?) ?(\)|-)? ?(?:%|°[cf]?)?")


def readings(text: str) -> dict[str, float]:
    """What a cell means under each decimal mark that fits it. Only forms such as 1,234 have two meanings."""
    match = _DRESSED.fullmatch(unicodedata.normalize("NFKC", text).lower().replace("−", "-").replace("–", "-"))
    if not match or (match[1] == "(") != (match[3] == ")"):
        return {}
    sign, digits = -1 if match[1] == "-" or match[3] else 1, match[2]
    return {
        mark: sign * float(re.sub(rf"[^\de+\-{mark}]", "", digits).replace(",", "."))
        for mark, pattern in _BY_MARK.items()
        if pattern.fullmatch(digits)
    }


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that the unambiguous cells use, if there are any."""
    # A point with an exponent says nothing: it is how a workbook's own numbers are passed on.
    marked = (readings(cell) for cell in cells if "," in cell or ("." in cell and "e" not in cell))
    votes = Counter(next(iter(found)) for found in marked if len(found) == 1)
    return votes.most_common(1)[0][0] if votes else None
