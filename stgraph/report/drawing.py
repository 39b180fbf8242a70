"""A diagram as plain shapes, in pixels from the top left. It becomes SVG here, and a figure in `figures.py`."""

from dataclasses import dataclass, field

from markupsafe import Markup

from stgraph.report.colours import INK
from stgraph.report.labels import text_width
from stgraph.report.templating import templates

FONT = 12
Point = tuple[float, float]


@dataclass(frozen=True)
class Rectangle:
    x: float
    y: float
    width: float
    height: float
    fill: str
    line: str


@dataclass(frozen=True)
class Polyline:
    points: list[Point]
    colour: str
    width: float = 1.2
    dashed: bool = False
    filled: bool = False


@dataclass(frozen=True)
class Text:
    x: float
    y: float  # of its middle
    text: str
    colour: str = INK
    anchor: str = "start"  # or `middle` or `end`
    bold: bool = False
    kind: str = "name"  # its class in a page


@dataclass(frozen=True)
class Part:
    """Shapes that a page treats as one thing: `kind` gives its classes, `title` its tooltip and `data` its hooks."""

    kind: str
    shapes: list[Rectangle | Polyline | Text]
    title: str = ""
    data: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Drawing:
    width: float
    height: float
    parts: list[Part]

    def svg(self) -> Markup:
        """An element of a page, and also a whole file."""
        return Markup(templates.get_template("drawing.svg").render(drawing=self, font=FONT))


def width_of(text: str) -> float:
    return FONT * text_width(text)


def arrowhead(x: float, y: float, direction: float, colour: str) -> Polyline:
    """With its tip at the point: to the right if `direction` is 1, and to the left if -1."""
    return Polyline([(x, y), (x - 8 * direction, y - 4), (x - 8 * direction, y + 4)], colour, 0, filled=True)


def backed(text: Text) -> list[Rectangle | Polyline | Text]:
    """Text on a blank patch, which hides the lines under it."""
    width = width_of(text.text) + 4
    left = text.x - (width / 2 if text.anchor == "middle" else 2)
    return [Rectangle(left, text.y - 7, width, 14, "white", "none"), text]
