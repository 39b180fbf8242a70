"""Hydra overrides, and the typed settings that they change."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import fields
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from stgraph.errors import StgraphError, nearest

if TYPE_CHECKING:
    from hydra.core.override_parser.types import Override

Overrides = Iterable[str] | Mapping[str, Any]
Groups = dict[str, Any]
T = TypeVar("T")


def nest_overrides(overrides: Overrides) -> Groups:
    """`["trainer.max_steps=50"]`, or `{"trainer.max_steps": 50}`, as `{"trainer": {"max_steps": 50}}`."""
    if isinstance(overrides, str):
        overrides = overrides.split()
    pairs = overrides.items() if isinstance(overrides, Mapping) else map(_parse_word, overrides)
    nested = (reduce(lambda inner, part: {part: inner}, reversed(key.split(".")), value) for key, value in pairs)
    return merge(*nested)


def parse_overrides(overrides: Overrides, valid_groups: Iterable[str]) -> Groups:
    """Nested overrides, each of which lies in one of `valid_groups`."""
    groups, valid = nest_overrides(overrides), list(valid_groups)
    for group, content in groups.items():
        if group not in valid:
            raise StgraphError(f"no override starts with {group!r} here; {nearest(group, valid)}")
        if not isinstance(content, Mapping):
            raise StgraphError(f"{group} is a group of settings; write {group}.SETTING={content}")
    return groups


def parse_override(word: str) -> "Override":
    if "=" not in word and not word.startswith("~"):
        hint = f"give data as --data {word}" if Path(word).exists() else "join a list with commas, as in last,ridge"
        raise StgraphError(f"{word!r} is neither an option nor an override such as trainer.max_steps=500; {hint}")
    from hydra.core.override_parser.overrides_parser import OverridesParser
    from hydra.errors import HydraException

    try:
        return OverridesParser.create().parse_override(word)
    except HydraException:
        raise StgraphError(f"{word!r} is not an override; write key=value, such as trainer.max_steps=500") from None


def _parse_word(word: str) -> tuple[str, Any]:
    if (override := parse_override(word)).is_sweep_override():
        raise StgraphError(f"{word!r} gives several values; write a list in square brackets")
    return override.key_or_group, override.value()


def as_words(overrides: Overrides) -> list[str]:
    """Overrides as they would be typed."""
    if isinstance(overrides, Mapping):
        return [f"{key}={spell(value)}" for key, value in overrides.items()]
    return overrides.split() if isinstance(overrides, str) else list(overrides)


def spell(value: Any) -> str:
    """A value in Hydra's syntax, which is JSON's but for bare keys."""
    if isinstance(value, Mapping):
        return "{" + ",".join(f"{key}:{spell(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{','.join(map(spell, value))}]"
    return json.dumps(value, ensure_ascii=False, default=lambda scalar: scalar.item())


def merge(*layers: Mapping[str, Any]) -> Groups:
    """Nested mappings laid over each other; later ones win."""
    merged: Groups = {}
    for layer in layers:
        for key, value in layer.items():
            both_nest = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
            merged[key] = merge(merged[key], value) if both_nest else value
    return merged


def build(kind: type[T], values: Mapping[str, Any], group: str) -> T:
    """A settings dataclass from checked values. `group` is its name in overrides."""
    names = [field.name for field in fields(kind)]  # type: ignore[arg-type]
    for key in values:
        if key not in names:
            hint = nearest(key, names) if names else f"{group} has no settings"
            raise StgraphError(f"there is no setting {group}.{key}; {hint}")
    try:
        return TypeAdapter(kind).validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        raise StgraphError(f"{'.'.join(map(str, (group, *first['loc'])))}: {first['msg']}") from None
