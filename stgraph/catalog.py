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


def is_blend(name: str) -> bool:
    """Whether a suite is one model, made of its members, and not a list of models to compare."""
    return name == AUTO or bool(entry("baselines/suites", name).get("blend"))


def members(models: Iterable[str]) -> list[str]:
    """The models that have to be fitted for these: a blend stands for its members."""
    return list(dict.fromkeys(part for name in models for part in (members(suite(name)) if is_blend(name) else [name])))
