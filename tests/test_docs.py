import re
import shlex
from pathlib import Path

import pytest
from typer.main import get_command

from stgraph import catalog
from stgraph.cli import app, main
from tests.plants import plant_from

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_page_names_only_what_exists(page):
    text, commands = page.read_text(), get_command(app).commands
    for link in re.findall(r"\]\(([\w./-]+)[#)]", text):
        assert (page.parent / link).exists(), link
    for name, rest in re.findall(r"(?:^|`)stgraph ([a-z]+) ([^`#\n]*)", text, re.MULTILINE):
        if "--" in rest:
            known = {spelling for option in commands[name].params for spelling in option.opts + option.secondary_opts}
            assert set(re.findall(r"--[\w-]+", rest)) <= known, f"{name} {rest}"
    for block in blocks(page, "yaml"):
        if block.startswith("name:"):
            assert plant_from(block).targets


def test_the_readme_runs_as_written(tmp_path, monkeypatch):
    published, small = catalog.entry, {"trainer": {"max_steps": 10}}
    budgets = {"lagnet": small, "lightgbm": {"model": {"trees": 10}}}
    monkeypatch.setattr(catalog, "entry", lambda group, name: budgets.get(name) or published(group, name))
    monkeypatch.chdir(tmp_path)
    Path("plant.yaml").write_text(blocks(PAGES[0], "yaml")[0])
    lines = ["stgraph simulate sinter --out export.csv simulator.rows=1500", *blocks(PAGES[0], "sh")[-1].splitlines()]
    for line in lines:
        with pytest.raises(SystemExit, match=r"^0$"):
            main(shlex.split(line)[1:])
    assert all(Path(name).exists() for name in re.findall(r"--out (\S+)", "\n".join(lines)))
    names = {}
    exec(blocks(PAGES[0], "python")[0], names)
    assert names["model"].graph(names["data"]).has_edge("water_valve", "moisture")
