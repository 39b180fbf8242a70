"""The state of a fit on disk, so that a killed one goes on where it stopped."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor

from stgraph.files import atomic
from stgraph.training.devices import from_leader

Tensors = dict[str, Tensor]


def save_tensors(groups: dict[str, Tensors], path: Path, notes: Any = None) -> None:
    flat = {f"{group}/{name}": tensor for group, tensors in groups.items() for name, tensor in tensors.items()}
    own = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in flat.items()}
    with atomic(path) as draft:
        save_file(own, draft, {"notes": json.dumps(notes), "groups": json.dumps(list(groups))})


def load_tensors(path: Path) -> tuple[dict[str, Tensors], Any]:
    with safe_open(path, "pt") as file:
        groups: dict[str, Tensors] = {group: {} for group in json.loads(file.metadata()["groups"])}
        for key in file.keys():  # noqa: SIM118
            group, _, name = key.partition("/")
            groups[group][name] = file.get_tensor(key).clone()
        return groups, json.loads(file.metadata()["notes"])


@dataclass(frozen=True)
class Checkpoint:
    """A file whose name stands for the data, settings and seed. Without a path nothing is kept."""

    path: Path | None = None

    def stage(self, name: str) -> "Checkpoint":
        return Checkpoint(self.path and self.path.with_name(f"{self.path.name}-{name}"))

    def save(self, groups: dict[str, Tensors], notes: Any) -> None:
        if self.path:
            save_tensors(groups, self.path, notes)

    def load(self) -> tuple[dict[str, Tensors], Any] | None:
        return from_leader(lambda: load_tensors(self.path) if self.path and self.path.exists() else None)

    def exists(self) -> bool:
        return bool(self.path and self.path.exists())
