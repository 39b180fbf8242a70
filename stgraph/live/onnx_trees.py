"""LightGBM's trees as an ONNX operator."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from lightgbm import Booster
from torch import Tensor


def tree_ensemble(booster: Booster, table: Tensor) -> Tensor:
    """What `booster.predict(table)` becomes in an exported graph."""
    columns: dict[str, Any] = defaultdict(list)
    for number, tree in enumerate(booster.dump_model()["tree_info"]):
        nodes = list(_nodes(tree["tree_structure"]))
        place = {id(node): n for n, node in enumerate(nodes)}
        for n, node in enumerate(nodes):
            leaf = "leaf_value" in node
            row = {
                "nodes_treeids": number,
                "nodes_nodeids": n,
                "nodes_modes": "LEAF" if leaf else "BRANCH_LEQ",
                "nodes_featureids": node.get("split_feature", 0),
                "nodes_values": _rounded_down(node.get("threshold", 0.0)),
                "nodes_truenodeids": 0 if leaf else place[id(node["left_child"])],
                "nodes_falsenodeids": 0 if leaf else place[id(node["right_child"])],
            }
            if leaf:
                row |= {"target_treeids": number, "target_nodeids": n, "target_ids": 0}
                row |= {"target_weights": float(node["leaf_value"])}
            for name, value in row.items():
                columns[name].append(value)
    operator, attributes = "ai.onnx.ml::TreeEnsembleRegressor", {**columns, "n_targets": 1}
    shape = (len(table), 1)
    return torch.onnx.ops.symbolic(operator, [table], attributes, dtype=torch.float32, shape=shape, version=3)[:, 0]


def _nodes(node: dict) -> Iterator[dict]:
    yield node
    for side in ("left_child", "right_child"):
        if side in node:
            yield from _nodes(node[side])


def _rounded_down(threshold: float) -> float:
    """The single-precision threshold that sends every single-precision feature the same way."""
    single = np.float32(threshold)
    return float(single if float(single) <= threshold else np.nextafter(single, np.float32(-np.inf)))
