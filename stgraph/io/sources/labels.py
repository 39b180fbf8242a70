"""Columns that may say which machine or run each row belongs to."""

import re
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from stgraph.io.sources.cells import distinct
from stgraph.io.sources.headings import is_heading
from stgraph.io.sources.layout import Layout, kind_of
from stgraph.io.sources.roles import Roles
from stgraph.io.sources.words import SWITCH, is_status
from stgraph.plant.names import fold

MOST_LABELS = 3  # columns of one table that are kept in case its readings conflict; each costs reading time
MOST_MACHINES = 30
_MEASURE = re.compile(r"(?i)[°%/]|^(deg ?[cfk]|m?bar|[kmh]?pa|psi|rpm|ppm|[km]wh?|kg|mm|m3|hz)[ag]?$")
_MACHINE = re.compile(
    r"(production)?(machine|line|unit|asset|device|equipment|plant|site|station|furnace|kiln|turbine|reactor|well"
    r"|extruder|inverter|robot|strand"
    r"|maschine|linie|anlage|ligne|m[aá]quina|l[ií]nea|设备|产线)(id|no|nr|number|name|code)?"
)


@dataclass(eq=False)
class Label:
    place: int
    heading: str
    names_runs: bool  # by the plant file
    names: dict[str, int] = field(default_factory=lambda: {"": 0})

    @property
    def key(self) -> str:
        return fold(self.heading)

    @property
    def names_machines(self) -> bool:
        return bool(_MACHINE.fullmatch(re.sub(r"[\W_]", "", self.key)))

    @property
    def holds_names(self) -> bool:
        """A few, rather than keys of rows, or numbers that may count seconds or samples."""
        few = len(self.names) <= MOST_MACHINES
        return few and (self.key.endswith("id") or any(name[:1].isalpha() for name in self.names))

    def encode(self, cells: pa.Array) -> NDArray[np.unsignedinteger]:
        """Each cell's number in `names`."""
        words, places = distinct(
            pc.if_else(pc.is_nan(cells), None, cells) if pa.types.is_floating(cells.type) else cells
        )
        codes = [self.names.setdefault(word, len(self.names)) for word in words]
        return np.array(codes, np.min_scalar_type(len(self.names))).take(places)


def find_labels(layout: Layout, roles: Roles, runs: str | None) -> list[Label]:
    """The column that `runs` names; without one, the likeliest."""
    places = roles.values if roles.tag is None else range(layout.width)
    taken = {*roles.time, roles.tag, *chain(*roles.quality.values()), *roles.reports.values()} - roles.doubtful
    taken |= set() if roles.tag is None else {*roles.values, roles.machine}
    headings = {place: layout.names[place] for place in places if place not in taken and layout.names[place]}
    labels = [Label(place, heading, fold(heading) == fold(runs or "")) for place, heading in headings.items()]
    if named := [label for label in labels if label.names_runs]:
        return named[:1]
    likely = [label for label in labels if roles.time and runs != "gaps" and _may_name_machines(label, layout)]
    return sorted(likely, key=lambda label: not label.names_machines)[:MOST_LABELS]


def _may_name_machines(label: Label, layout: Layout) -> bool:
    """Words; or whole numbers that are headed like machines or come round in turn."""
    cells = layout.sample[label.place]
    mixed = label.names_machines and any(kind_of(cell) == "text" and not is_status(cell) for cell in cells)  # 1, 2, 2B
    if layout.kinds[label.place] == "text" or mixed:
        if is_heading("unit", label.heading):  # of the plant, or of measurement
            return label.names_machines and not any(map(_MEASURE.search, cells))
        return not all(is_status(cell) or fold(cell) in SWITCH for cell in cells)
    if not all(cell.removesuffix(".0").isdecimal() for cell in cells):
        return False
    turn = len(set(cells))
    if 1 < turn <= len(cells) / 2 and cells[turn:] == cells[:-turn]:
        return True
    if re.search(r"(^|[\W_])(id|no|nr|number)\W*$", label.key):
        return turn <= len(cells) / 2
    # `Furnace` may head a temperature.
    return label.names_machines and (turn <= 2 or min(map(float, cells)) <= MOST_MACHINES)
