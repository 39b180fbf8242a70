"""The built-in YAML files: plants, data sets and baselines."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

PACKAGE = Path(__file__).parent
AUTO = "auto"


def files(group: str) -> dict[str, Path]:
    """A group's files by name. A wheel holds the groups inside the package, a checkout beside it."""
    folder = PACKAGE / group if (PACKAGE / group).is_dir() else PACKAGE.parent / group
    return {file.stem: file for file in sorted(folder.glob("*.yaml"))}


def entry(group: str, name: str) -> dict[str, Any]:
    """A built-in file's content, empty if there is no such file."""
    file = files(group).get(name)
    return yaml.safe_load(file.read_bytes()) if file else {}


def suite(name: str) -> list[str]:
    return entry("baselines/suites", name)["models"]


def members(models: Iterable[str]) -> list[str]:
    """The models that have to be fitted for these: `auto` stands for those that it blends."""
    return list(dict.fromkeys(part for name in models for part in (suite(AUTO) if name == AUTO else [name])))
