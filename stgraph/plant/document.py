"""YAML text to plain data in which every scalar is a string and every item has a line."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import ValidationError

from stgraph.errors import StgraphError
from stgraph.files.encoding import encoding_of
from stgraph.plant.fields import FieldError, YamlSection

MAX_BYTES = 2_000_000
MAX_DEPTH = 20
MAX_ITEMS = 200_000  # counted with aliases expanded

Location = tuple[str | int, ...]
Parsed = TypeVar("Parsed", bound=YamlSection)


@dataclass
class Document:
    """Where a description came from, so that a message can name the line."""

    name: str = "plant"
    lines: dict[Location, int] = field(default_factory=dict)
    dataset: str | None = None  # the built-in name that it was loaded by
    labels: dict[Location, str] = field(default_factory=dict)  # of items that stand on no line

    def validate(self, kind: type[Parsed], content: Any) -> Parsed:
        try:
            return kind.model_validate(content)
        except ValidationError as error:
            raise self.error(*_explain(error)) from None

    def error(self, at: Location, message: str) -> StgraphError:
        if label := self.labels.get(at[:2]):
            return StgraphError(f"{self.name}, {label}: {message}")
        found: Location = ()
        for part in at:  # a part is absent where one item stands for a list, or a key is missing
            found = (*found, part) if (*found, part) in self.lines else found
        return self.error_at_line(self.lines[found] if found else None, message)

    def error_at_line(self, line: int | None, message: str) -> StgraphError:
        return StgraphError(f"{self.name}{f', line {line}' if line else ''}: {message}")


def read_document(path: Path) -> tuple[Any, Document]:
    if path.stat().st_size > MAX_BYTES:
        raise StgraphError(f"{path}: a plant file may hold {MAX_BYTES // 10**6} MB at most")
    raw = path.read_bytes()
    if not (encoding := encoding_of(raw)):
        raise StgraphError(f"{path}: this is not a text file; save the plant file as UTF-8")
    # Text pasted from a page or a mail brings no-break spaces, which YAML takes for letters.
    return parse_document(raw.decode(encoding).replace("\N{NO-BREAK SPACE}", " "), str(path))


def parse_document(text: str, name: str = "plant") -> tuple[Any, Document]:
    document = Document(name)
    try:
        root = yaml.compose(text, yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        mark = error.context_mark if "flow" in (error.context or "") else error.problem_mark
        hint = "indent with spaces" if "'\\t'" in str(error.problem) else "quote names that hold * : , # [ ] { } % or @"
        raise document.error_at_line(mark.line + 1 if mark else None, f"{error.problem}; {hint}") from None
    except yaml.reader.ReaderError as error:
        raise document.error_at_line(text.count("\n", 0, error.position) + 1, error.reason) from None
    except RecursionError:
        raise document.error((), f"nested more than {MAX_DEPTH} levels deep") from None
    return (_plain(root, (), document) if root else None), document


def _plain(node: yaml.Node, at: Location, document: Document) -> Any:
    document.lines.setdefault(at, node.start_mark.line + 1)
    if len(at) > MAX_DEPTH:
        raise document.error(at, f"nested more than {MAX_DEPTH} levels deep")
    if len(document.lines) > MAX_ITEMS:
        raise document.error(at, f"more than {MAX_ITEMS:,} items once aliases are expanded")
    if isinstance(node, yaml.ScalarNode):
        listed = bool(at) and isinstance(at[-1], int)  # there, null is a tag's name
        return None if not node.style and node.value in (("",) if listed else ("", "~", "null")) else node.value
    if isinstance(node, yaml.SequenceNode):
        return [_plain(item, (*at, index), document) for index, item in enumerate(node.value)]
    own: dict[str, Any] = {}
    for key, value in node.value:
        line = key.start_mark.line + 1
        if not isinstance(key, yaml.ScalarNode):
            raise document.error_at_line(line, "a key must be a name; quote names that hold [ ] { or }")
        if key.value in own:
            first = document.lines[(*at, key.value)]
            raise document.error_at_line(line, f"{key.value!r} is repeated; it first stands on line {first}")
        document.lines[(*at, key.value)] = line
        own[key.value] = _plain(value, (*at, key.value), document)
    bases = own.pop("<<", [])
    for base in bases if isinstance(bases, list) else [bases]:
        if not isinstance(base, dict):
            raise document.error((*at, "<<"), "<< merges mappings only")
        own = base | own
    return own


def _explain(error: ValidationError) -> tuple[Location, str]:
    first = error.errors()[0]
    at, cause = tuple(first["loc"]), first.get("ctx", {}).get("error")
    key = next((part for part in reversed(at) if isinstance(part, str)), "")
    if isinstance(cause, FieldError):
        return (*at, cause.key), str(cause) if repr(cause.key) in str(cause) else f"{cause.key}: {cause}"
    if first["type"] == "missing":
        return at, f"{key!r} is missing"
    if first["type"] == "too_short":
        return at, f"{key}: name at least one"
    if first["type"] == "string_type":
        return at, f"{key}: expected one name; quote names that hold : [ ] {{ or }}"
    if first["type"] in ("model_type", "dict_type"):
        return at, f"{key}: expected `key: value` pairs"
    return at, f"{key}: {cause or first['msg'][0].lower() + first['msg'][1:]}"
