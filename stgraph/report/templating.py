"""The templates beside this file, which escape all that goes into them."""

import re

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from stgraph.formatting import count, duration, number
from stgraph.report.labels import one_line


def prose(text: str) -> Markup:
    """Words in backticks are a command, an option or a file."""
    return Markup(re.sub(r"(?<= )`([a-z._ -]+)`", r"<code>\1</code>", str(escape(text))))


templates = Environment(
    loader=PackageLoader("stgraph.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters |= {"prose": prose, "one_line": one_line, "number": number, "duration": duration, "counted": count}
templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
