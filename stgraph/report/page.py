"""Pages that need no other file: each carries Plotly, our scripts and its own data."""

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from markupsafe import Markup

from stgraph.data.recording import Recording
from stgraph.errors import some
from stgraph.files.staging import atomic
from stgraph.formatting import count, duration
from stgraph.report.assets import PLOTLY, STATIC
from stgraph.report.explorer import Explorer
from stgraph.report.templating import templates


@dataclass(frozen=True)
class Linked:
    """A sentence that leads to its evidence."""

    text: str
    link: str


Answers = dict[str, Sequence[str | Linked]]  # what a page opens with: a few sentences under each question


def write_page(template: str, path: Path, recording: Recording, answers: Answers, **context: Any) -> None:
    """Fill a template that extends `base.html`. Series are packed as they are written, one at a time."""
    context |= {
        "plant": recording.plant,
        "origin": origin(recording),
        "answers": answers,
        "explorers": [each for each in context.values() if isinstance(each, Explorer)],
        "version": version("stgraph"),
        "style": Markup("".join(map(_read, [STATIC / "base.css", STATIC / "report.css"]))),
        "plotly": Markup(_read(PLOTLY)),
        "modules": {f"stgraph/{script.name}": _address(script) for script in sorted(STATIC.glob("*.js"))},
    }
    with atomic(path) as draft, draft.open("w", encoding="utf-8") as file:
        file.writelines(templates.get_template(template).generate(context))


def origin(recording: Recording) -> dict[str, str]:
    """The data's files, period and zone. Folders are left out, since a page gets passed around."""
    times, plant = recording.times, recording.plant
    files = some(dict.fromkeys(source.name for source in recording.sources), 6)
    apart = f"{'about ' * (plant.file.step == 'event')}{duration(plant.step.total_seconds())} apart"
    return {
        "Data": files or ("simulated, or a table in memory" if plant.file.dataset else "a table in memory"),
        "Period": f"{times.min():%Y-%m-%d %H:%M} to {times.max():%Y-%m-%d %H:%M}",
        "Time zone": "none given; times are as in the data" if times.tz is None else str(times.tz),
        "Size": f"{count(len(plant.sensors), 'sensor')}, {count(len(times), 'row')}, {apart}",
    }


def _read(file: Path) -> str:
    return file.read_text(encoding="utf-8")


def _address(script: Path) -> str:
    """A module as a data URL. Such a one has no folder, so it finds the others through the page's import map."""
    source = _read(script).replace('from "./', 'from "stgraph/')
    return f"data:text/javascript;charset=utf-8;base64,{b64encode(source.encode()).decode()}"
