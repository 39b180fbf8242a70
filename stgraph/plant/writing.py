"""Values as they are written in a plant file."""

import re
from typing import Any

import yaml


def flow(value: Any) -> str:
    """YAML on one line. Text is quoted unless it can only be a name."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{flow(key)}: {flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(flow, value))}]"
    if value is None:
        return "null"
    if not isinstance(value, str):
        return str(value).lower() if isinstance(value, bool) else f"{value:.12g}"
    if re.fullmatch(r"\w([\w./ -]*\w)?", value) and value != "null":
        return value
    return yaml.dump(value, default_style='"', allow_unicode=True, width=2**31).strip()
