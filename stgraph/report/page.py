"""Self-contained HTML pages from the templates beside this file."""

import math
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from stgraph.files.staging import atomic
from stgraph.formatting import duration
from stgraph.report.figures import to_svg

MISSING = "–"


def number(value: float | None, digits: int = 3) -> str:
    """`digits` significant figures, with an exponent only where a number is unreadable without one."""
    if value is None or math.isnan(value):
        return MISSING
    if not 1e-4 <= abs(value) < 1e9:
        return f"{value:.{digits}g}"
    return f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"


def fixed(value: float | None, spec: str = ".3f") -> str:
    """A number in a format such as `.1%`, or a dash if there is none."""
    return MISSING if value is None or math.isnan(value) else format(value, spec)


_templates = Environment(
    loader=PackageLoader("stgraph.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters |= {"svg": to_svg, "number": number, "fixed": fixed, "duration": duration}


def write_page(template: str, path: Path, **context: Any) -> None:
    """Fill a template that extends `base.html`. The filters above show its figures and numbers."""
    with atomic(path) as draft:
        draft.write_text(_templates.get_template(template).render(context), encoding="utf-8")
