"""What each column of a table is: time, tag, value or quality."""

import re
from dataclasses import dataclass, field
from datetime import timedelta
from itertools import pairwise

from stgraph.errors import StgraphError, nearest
from stgraph.io.sources import numbers
from stgraph.io.sources.cells import ambiguous_number
from stgraph.io.sources.headings import is_heading
from stgraph.io.sources.layout import TIMES, Layout
from stgraph.io.sources.quality import are_flags, is_opc
from stgraph.plant.fields import SECONDS_IN
from stgraph.plant.names import fold
from stgraph.plant.sources import Format

_JOINT = r"[ ._:/|(\[-]+"
_ALSO_OF_A_SENSOR = ("status", "qc", "qual")  # after its name, as in `pump status`
_ALSO_A_SENSOR = re.compile(r"^(quality|status|flag|good|valid|qualität|calidad|质量)$")


@dataclass
class Roles:
    """The columns of one table, by their place in the grid. A long table has `tag` and a single value column."""

    time: list[int]  # none, one, or a date and a time of day
    values: dict[int, str]
    tag: int | None = None
    machine: int | None = None
    quality: dict[int, tuple[int, ...]] = field(default_factory=dict)  # by value column
    doubtful: set[int] = field(default_factory=set)  # read as sensors, and as flags if later rows show that they are
    reports: dict[str, int] = field(default_factory=dict)  # by folded name
    unit: timedelta | None = None  # of a time column that counts up


def find_roles(layout: Layout, settings: Format, reports: set[str], where: str) -> list[Roles]:
    """One entry for each of the tables that stand side by side."""
    names, kinds = layout.names, layout.kinds
    stamped = [
        place for place, kind in enumerate(kinds) if kind in ("stamp", "date") and fold(names[place]) not in reports
    ]
    starts = [
        place
        for place in stamped[1:]
        if not (names[place - 1] or kinds[place - 1]) or fold(names[place]) in ("", fold(names[stamped[0]]))
    ]
    spans = list(pairwise([0, *starts, layout.width]))
    if settings.table:
        if settings.table > len(spans):
            raise StgraphError(
                f"{where} holds {len(spans)} table(s) side by side, so `table: {settings.table}` is none"
            )
        spans = [spans[settings.table - 1]]
    return [_Columns(layout, range(*span), settings, where).roles(reports) for span in spans]


class _Columns:
    """Hands out a table's columns, each to one role."""

    def __init__(self, layout: Layout, places: range, settings: Format, where: str) -> None:
        self.layout, self.settings, self.where = layout, settings, where
        self.names, self.kinds = layout.names, layout.kinds
        self.free = dict.fromkeys(place for place in places if self.names[place] or self.kinds[place])

    def roles(self, reports: set[str]) -> Roles:
        reported = {fold(self.names[place]): place for place in self.free if fold(self.names[place]) in reports}
        self.take(*reported.values())
        fleet = fold(self.settings.fleet_column or "")
        machine = self.take(*[place for place in self.free if fleet and fold(self.names[place]) == fleet][:1])
        time = self.take(*self.time())
        unit = (
            re.search(r"[(\[_ ]([a-z]+)[)\]]?$", f" {self.names[time[0]]} {self.layout.units[time[0]]}".strip().lower())
            if time
            else None
        )
        seconds = SECONDS_IN.get(unit[1]) if unit else None
        roles = Roles(
            time, {}, reports=reported, unit=self.settings.interval or (timedelta(seconds=seconds) if seconds else None)
        )
        roles.machine = machine[0] if machine else None
        flags = self.named("quality") or self.headed("quality")
        flags += [place for place in self.headed("questionable") if place not in flags]
        if long := self.long(time, machine, flags):
            roles.tag, value = long
            roles.values = {value: ""}
            roles.quality = {value: self.deciding(flags)} if flags and self.settings.quality != "none" else {}
            return roles
        roles.quality = self.wide_quality(flags, roles.doubtful)
        headless = not any(self.names)
        roles.values = {
            place: self.names[place] or f"column{place + 1}"
            for place in self.free
            if self.names[place] or headless or self.free.keys() == {place}
        }
        return roles

    def take(self, *places: int) -> list[int]:
        for place in places:
            self.free.pop(place, None)
        return list(places)

    def headed(self, role: str) -> list[int]:
        return [place for place in self.free if is_heading(role, self.names[place])]

    def named(self, setting: str) -> list[int]:
        """The columns that a setting names."""
        given = getattr(self.settings, setting)
        places = (
            {fold(self.names[place] or f"column{place + 1}"): place for place in reversed(self.free)} if given else {}
        )
        wanted = [given] if isinstance(given, str) else given or []
        for name in wanted:
            if fold(name) not in places and name != "none":
                hint = nearest(name, filter(None, self.names))
                raise StgraphError(f"{self.where} has no column {name!r}, which `{setting}` names; {hint}")
        return [places[fold(name)] for name in wanted if fold(name) in places]

    def time(self) -> list[int]:
        if self.settings.time:
            return self.named("time")
        headed = self.headed("time")
        stamps, days, clocks = (
            sorted((place for place in self.free if self.kinds[place] == kind), key=lambda place: place not in headed)
            for kind in TIMES
        )
        midnights = [
            p for p in stamps if all(re.search(r"[T ]0?0:00[:0.]*$|^$", cell) for cell in self.layout.sample[p])
        ]
        if clocks and (days or midnights) and len(midnights) == len(stamps):
            return [(days or midnights)[0], clocks[0]]
        found = sorted(stamps + days, key=lambda place: place not in headed) or [*filter(self.may_be_time, headed)]
        return (found or clocks)[:1]

    def may_be_time(self, place: int) -> bool:
        """Numbers under a heading such as Time or TS are a sensor, unless they run one way or are too large for one."""
        counts = [min(found.values()) for cell in self.layout.sample[place] if (found := numbers.readings(cell))]
        moves = [later - earlier for earlier, later in pairwise(counts)]
        return min(counts, default=1e9) > 30_000 or sum(move < 0 for move in moves) <= len(moves) / 8

    def long(self, time: list[int], machine: list[int], flags: list[int]) -> tuple[int, int] | None:
        """The tag and the value column, if the table has a row for each tag and time."""
        if self.settings.tag == "none" or not time:
            return None
        runs = [p for p in self.free if self.settings.runs and fold(self.names[p]) == fold(self.settings.runs)]
        others = [p for p in self.free if p not in flags + runs and not is_heading("unit", self.names[p])]
        texts, numeric = ([place for place in others if self.kinds[place] == kind] for kind in ("text", "number"))
        tags = self.named("tag") or sorted(self.headed("tag"), key=lambda place: place not in texts)
        values = self.named("value") or self.headed("value")
        if not self.settings.tag and not values:
            tags = [place for place in tags if place in texts]
        tags = tags or [place for place in self.headed("series") if place in others]
        if not tags and len(texts) == 1:
            stamps = list(zip(*(self.layout.sample[place] for place in time + machine), strict=True))
            if len(set(stamps)) <= len(stamps) / 2 or (values and len(set(self.layout.sample[texts[0]])) == 1):
                tags = texts
        values = values or [place for place in numeric if place not in tags[:1]]
        if self.settings.tag and len(values) != 1:
            raise StgraphError(f"{self.where}: name the column that holds the values, as `value` under `data`")
        return (tags[0], values[0]) if tags and len(values) == 1 else None

    def deciding(self, flags: list[int]) -> tuple[int, ...]:
        """Of the columns that speak for one value, the least ambiguous, and then PI's `Questionable`."""
        doubts = [place for place in flags if is_heading("questionable", _last_word(self.names[place]))]
        others = [place for place in flags if place not in doubts]
        opc = [place for place in others if is_opc(self.names[place]) and not self.settings.good]
        return *(opc or others)[:1], *doubts[:1]

    def wide_quality(self, headed: list[int], doubtful: set[int]) -> dict[int, tuple[int, ...]]:
        """Takes the columns of flags. `TI101 Quality` speaks for TI101, and a bare `Quality` for the whole row."""
        if self.settings.quality == "none":
            return {}
        names = {place: fold(self.names[place]) for place in self.free}
        owners = {re.sub(rf"{_JOINT}(value|val)$", "", name): place for place, name in names.items()}
        owners |= {name: place for place, name in names.items()}
        flags: dict[int, list[int]] = {}
        unsure: dict[int, int] = {}
        for place, name in names.items():
            word, owner = _flag_heading(name, owners) or ("", place)
            if owner != place and self.holds_flags(place, word not in _ALSO_OF_A_SENSOR):
                flags.setdefault(owner, []).append(place)
            elif owner != place and self.holds_flags(place, True):
                unsure[owner] = place
        lone = bool(self.headed("value"))
        bare = [
            place
            for place in headed
            if self.settings.quality or self.holds_flags(place, lone or not _ALSO_A_SENSOR.search(names[place]))
        ]
        self.take(*bare, *(place for places in flags.values() for place in places))
        for place in [place for place in headed if place not in bare and self.holds_flags(place, True)][:1]:
            unsure = dict.fromkeys(self.free.keys() - {place}, place) | unsure
        doubtful.update(unsure.values())
        if len(bare) > 1 and bare[-1] - bare[0] >= len(bare) and len(self.headed("value")) != 1:
            flags |= {place - 1: [place] for place in bare}  # one after each value
        elif bare:
            flags = dict.fromkeys(self.free, bare) | flags
        flags = {owner: [place] for owner, place in unsure.items()} | flags
        return {owner: self.deciding(places) for owner, places in flags.items()}

    def holds_flags(self, place: int, expected: bool) -> bool:
        return are_flags(set(self.layout.sample[place]), expected or bool(self.settings.good))


def _flag_heading(name: str, owners: dict[str, int]) -> tuple[str, int] | None:
    """The word and the value column of a heading such as `TI101.Quality`, `TI101Quality` or `Quality TI101`."""
    for end in range(len(name) - 1, 0, -1):
        if name[:end] in owners:
            word = re.sub(rf"^{_JOINT}|[)\]]$", "", name[end:])
            short = word in ("q", "qc", "qual") and not name[end].isalpha()
            if short or is_heading("quality", word) or is_heading("questionable", word):
                return word, owners[name[:end]]
    found = re.fullmatch(rf"(quality|status){_JOINT}(.+?)[)\]]?", name)
    return (found[1], owners[found[2]]) if found and found[2] in owners else None


def _last_word(name: str) -> str:
    return re.split(_JOINT, fold(name).rstrip(")]"))[-1]


def find_decimal(layout: Layout, settings: Format, where: str) -> str | None:
    """The table's decimal mark, as far as its first rows show it."""
    columns = [cells for cells, kind in zip(layout.sample, layout.kinds, strict=True) if kind not in TIMES]
    cells = [cell for column in columns for cell in column[: max(3, 600 // len(columns))]]
    if mark := settings.decimal or numbers.decimal_mark(cells):
        return mark
    for column in columns:
        # 987 beside 1.234: a point that parts thousands, or a reading that fell by a factor of a thousand.
        pointed = [cell for cell in column if re.fullmatch(r"[1-9]\.\d{3}", cell)]
        if pointed and any(re.fullmatch(r"[1-9]\d\d", cell) for cell in column):
            raise ambiguous_number(pointed[0], where)
    return None
