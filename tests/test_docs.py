"""Every page's shell and Python examples run, top to bottom, in a folder of their own."""

import re
import shlex
import shutil
from contextlib import chdir
from dataclasses import fields, replace
from importlib import import_module
from io import BytesIO
from pathlib import Path

import pytest
from typer.main import get_command

import stgraph
from stgraph import catalog, settings
from stgraph.cli import app, main
from tests.plants import plant_from

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)

# The only lines that are left out: they install, need a cluster or a plant's server, or are a whole benchmark script.
NOT_RUN = re.compile(
    r"^(make|pip|python3 -m venv|ray|torchrun|export STGRAPH_TOKEN)\b|--workers ray|--opcua |python -m benchmarks\."
)
# The others run small: settings are capped, histories and suites are short, and these options follow the page's own.
CAPS = {"max_steps": 2, "seeds": 1, "windows": 100}
CAPS |= dict.fromkeys(["batch_size", "validation_windows", "units", "channels", "skip_channels", "end_channels"], 8)
HISTORIES = {
    "SinterSettings": {"rows": 300},
    "FurnaceSettings": {"rows": 8000},
    "ExtrusionSettings": {"runs": 8, "shortest": 8, "longest": 8},
}
SUITES = {"auto": {"models": ["ridge"], "trust": [1]}, "default": {"models": ["last", "auto"]}}
BUILDERS = ["training.recipe", "simulate.registry", "evaluation.experiment", "api.classifying"]
OPTIONS = {
    "benchmark": "--seeds 1",
    "tune": "--trials 1",
    "run": "--workers 1",
    "serve": "--steps 2 --pace 0s --port 0 --opcua-port 0",
}


def blocks(page):
    """Each block's file name, if the words before it end in one; its language; and its text."""
    return re.findall(r"(?:`([\w.]+)`:\n\n)?^```(\w*)\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def build_small(kind, values, group):
    built = settings.build(kind, values, group)
    caps = HISTORIES.get(kind.__name__, CAPS)
    return replace(built, **{name: cap for name, cap in caps.items() if vars(built).get(name, 0) > cap})


def entry_small(group, name, entry=catalog.entry):
    return SUITES.get(name, {}) if group == "baselines/suites" else entry(group, name)


def save_blank(figure, target, **options):
    """Rendering figures is slow, and the reports' own tests do it."""
    target.write(b"<svg/>" if isinstance(target, BytesIO) else "<svg/>")


def run_line(line):
    words = shlex.split(line.removeprefix("PYTHONPATH=. "), comments=True)
    if words[:2] == ["python", "-c"]:
        exec(words[2], {})
        return
    assert words[0] == "stgraph", line
    with pytest.raises(SystemExit, match=r"^0$"):
        main([*words[1:], *OPTIONS.get(words[1], "").split()])
    assert all(Path(name).exists() for name in re.findall(r"--out (\S+)", line))


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    """The files that the pages take their reader to have: the README's plant, its history, a model and two plans."""
    folder = tmp_path_factory.mktemp("given")
    with pytest.MonkeyPatch.context() as patch:
        for module in BUILDERS:
            patch.setattr(import_module(f"stgraph.{module}"), "build", build_small)
        patch.setattr(catalog, "entry", entry_small)
        patch.setattr("matplotlib.figure.Figure.savefig", save_blank)
        with chdir(folder):
            Path("plant.yaml").write_text(next(text for _, language, text in blocks(PAGES[0]) if language == "yaml"))
            Path("controls.csv").write_text("water_valve\n50\n")
            Path("mine.csv").write_text("coal_rate\n180\n")
            history = stgraph.simulate("sinter")
            Path("exports").mkdir()
            parts = {"export": history, "normal": history[:240], "today": history[240:]}
            for name, rows in (parts | {"exports/all": history}).items():
                rows.to_csv(f"{name}.csv", index=False)
            stgraph.train("plant.yaml", "export.csv", out="model")
        yield folder


@each_page
def test_the_examples_run(page, given, tmp_path, monkeypatch):
    written = re.findall(r"^stgraph .*--out (\S+)", page.read_text(), re.MULTILINE)
    shutil.copytree(given, tmp_path, ignore=shutil.ignore_patterns(*written), dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    plant = stgraph.load_plant(given / "plant.yaml")
    names = {"stgraph": stgraph, "plant": plant, "data": "export.csv", "model": stgraph.load(given / "model")}
    for file, language, text in blocks(page):
        if "." in file:
            Path(file).write_text(text)
        elif language == "python":
            exec(compile(text, page.name, "exec"), names)
        elif language == "sh":
            for line in text.splitlines():
                if not NOT_RUN.search(line):
                    run_line(line)
        else:
            assert language in ("yaml", "text", "powershell"), (
                "say what each block holds, so that no example is passed over"
            )


@each_page
def test_a_page_names_only_what_exists(page):
    text, commands = page.read_text(), get_command(app).commands
    for link, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", text):
        target = page.parent / link if link else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), f"{link}#{anchor}"
    for name, rest in re.findall(r"(?:^|`)stgraph ([a-z]+) ([^`#\n]*)", text, re.MULTILINE):
        if "--" in rest:
            known = {spelling for option in commands[name].params for spelling in option.opts + option.secondary_opts}
            assert set(re.findall(r"--[\w-]+", rest)) <= known, f"{name} {rest}"
    for script in re.findall(r"python -m benchmarks\.(\w+)", text):
        assert (ROOT / "benchmarks" / f"{script}.py").exists(), script
    assert not re.search(r"python benchmarks/", text), "scripts are run as python -m benchmarks.NAME"
    for _, language, block in blocks(page):
        if language == "yaml" and block.startswith("name:"):
            assert plant_from(block).targets


def test_the_readme_links_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT).as_posix()})" not in readme] == []


@pytest.mark.parametrize("given_to_a_model", [stgraph.PlantGraph, stgraph.GraphBatch])
def test_the_guide_names_every_field_that_a_model_receives(given_to_a_model):
    guide = (ROOT / "docs/guides/own-model.md").read_text()
    assert [field.name for field in fields(given_to_a_model) if f"`{field.name}`" not in guide] == []
