"""The templates beside this file, which escape all that goes into them."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from stgraph.formatting import count, duration, number
from stgraph.report.labels import one_line

templates = Environment(
    loader=PackageLoader("stgraph.report"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
templates.filters |= {"one_line": one_line, "number": number, "duration": duration, "counted": count}
templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
