"""docs/models.md stays true."""

import re
from pathlib import Path

import stgraph
from stgraph.models.registry import MODELS

MANUAL = (Path(__file__).parents[2] / "docs" / "models.md").read_text(encoding="utf-8")


def test_it_names_every_model():
    first_table = MANUAL.partition("\n## ")[0]
    assert [name for name in MODELS if f"`{name}`" not in first_table] == []


def test_its_example_conforms(tmp_path, monkeypatch):
    (tmp_path / "my_models.py").write_text(re.search(r"`my_models.py`:\s+```python\n(.*?)```", MANUAL, re.S)[1])
    monkeypatch.syspath_prepend(tmp_path)
    assert "gradients" in stgraph.check_model("my_models:Neighbours", ["model.units=8"])
