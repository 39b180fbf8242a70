"""What each kind of result holds, so that overwriting can tell our files from a user's."""

import csv
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path

Layout = tuple[str, ...]  # the names in a folder; the first two are always there

WEIGHTS, REPORT, REVISED_PLANT = "weights.safetensors", "report.html", "plant.revised.yaml"
MODEL = ("model.json", WEIGHTS)
CLASSIFIER = ("classifier.json", WEIGHTS, REPORT, "model-labelled.csv", "scores.csv", "ranking.csv", "runs.csv")
BENCHMARK = (
    *("leaderboard.csv", "significance.csv", "by_sensor.csv", "by_step.csv", "stress.csv", "graph_check.csv"),
    *("by_machine.csv", REPORT, "models"),
)
STUDY = ("results.csv", "by_seed.csv", "stress.csv", "searches.csv", REPORT)
TUNING = ("trials.csv", "overrides.txt")
ADJACENCY = ("adjacency", "agreement.csv", "learned_links.csv", "influence_by_lag.csv")
GRAPH = ("edges.csv", "graph.graphml", "gains.csv", "step_responses.csv", REVISED_PLANT, REPORT, "pictures", *ADJACENCY)
LAYOUTS: dict[str, Layout] = {
    "saved model": MODEL,
    "classifier": CLASSIFIER,
    "benchmark": BENCHMARK,
    "study": STUDY,
    "search": TUNING,
    "graph": GRAPH,
}
OS_FILES = (".DS_Store", "Thumbs.db", "desktop.ini")  # what file browsers leave behind


def file_name(name: str) -> str:
    """A model's or a graph's name, without what some system forbids in a file's."""
    return re.sub(r"[^\w.-]", "_", name.replace(":", "."))


def holds(folder: Path, layout: Layout) -> bool:
    """Whether we wrote this folder. One name alone, such as `results.csv`, may be a user's."""
    first, second = (folder / name for name in layout[:2])
    # A model that has lost its weights is still known by its description.
    return first.is_file() and (second.is_file() or (first.suffix == ".json" and b"step_seconds" in first.read_bytes()))


def enclosing_result(path: Path) -> tuple[str, Path] | None:
    """The kind and the folder of the result that has, or could have, a part at `path`."""
    for folder in path.parents[:3]:
        top = path.relative_to(folder).parts[0].lower()
        for kind, layout in LAYOUTS.items():
            if top in layout and holds(folder, layout) and (path.parent == folder or _is_part(folder, path)):
                return kind, folder
    return None


def foreign_files(folder: Path, layout: Layout) -> Iterator[Path]:
    """What a result holds, at any depth, that was not written as a part of it."""
    for path in sorted(folder.rglob("*")):
        place = path.relative_to(folder)
        if path.name not in OS_FILES and (
            path.is_symlink() or place.parts[0] not in layout or not _is_part(folder, path)
        ):
            yield place


def _is_part(folder: Path, path: Path) -> bool:
    match path.relative_to(folder).parts:
        case ["plant.revised.yaml"]:
            return (folder / REPORT).is_file() and _is_unedited(path, folder / REPORT)
        case ["stress.csv"] if path.is_file():  # few results have one
            return b",fault,level," in path.read_bytes()
        case ["graph_check.csv"] if path.is_file():
            return b",verdict,found_links" in path.read_bytes()
        case ["gains.csv"] if path.is_file():  # an earlier release wrote none
            return b"control,target,gain,low,high,unit," in path.read_bytes()
        case [_]:
            return True
        case ["models", name, *inside] if not inside or inside[0] in MODEL:
            return re.sub(r"(-seed\d+)?(-fold\d+)?$", "", name) in _scored_models(folder)
        case ["adjacency", _] if path.suffix == ".csv":
            return path.stem in _judged_matrices(folder) or _is_part(folder, folder / "pictures" / f"{path.stem}.svg")
        case ["pictures", _] if path.is_file() and (folder / REPORT).is_file():
            picture, report = path.read_bytes(), (folder / REPORT).read_bytes()
            noted = f"<!-- {path.name}: {checksum(path)} -->".encode() in report
            return noted or (picture.startswith(b"<svg") and picture in report)  # earlier releases held the picture
    return False


def checksum(file: Path) -> str:
    """Line endings aside, which git may change."""
    return hashlib.sha256(file.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


def _is_unedited(revised: Path, report: Path) -> bool:
    """The report holds the file's checksum, or else was written just after it, by an earlier release."""
    if noted := re.search(rb"<!-- plant.revised.yaml: (\w+) -->", report.read_bytes()):
        return noted[1].decode() == checksum(revised)
    return revised.stat().st_mtime <= report.stat().st_mtime


def _scored_models(benchmark: Path) -> set[str]:
    return {file_name(row.get("model", "")) for row in _rows(benchmark / BENCHMARK[0]) if row.get("status") == "ok"}


def _judged_matrices(graph: Path) -> set[str]:
    """One that is noise has no picture."""
    table = graph / "agreement.csv"
    return {file_name(row.get("matrix", "")) for row in _rows(table)} if table.is_file() else set()


def _rows(table: Path) -> list[dict[str, str]]:
    with table.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        return list(csv.DictReader(file))
