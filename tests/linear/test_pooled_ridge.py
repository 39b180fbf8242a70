import numpy as np
import torch

from stgraph.linear import pooled_ridge as module


def test_it_agrees_with_one_large_ridge_regression(monkeypatch):
    monkeypatch.setattr(module, "AT_ONCE", 2)
    rng, group, features, rows = np.random.default_rng(0), np.array([0, 3, 0, 1, 0, 1]), 4, 9
    tables, own = rng.normal(size=(6, rows, features + 1)), rng.uniform(0.5, 50, (6, features))
    shared = np.arange(features) < np.array([3, 4, 0, 1])[group, None]
    # Columns: each member's deviation, then each group's weights.
    spread = np.kron(np.eye(4)[group], np.eye(features)) * shared.reshape(-1, 1)
    to_weights = np.hstack([np.eye(6 * features), spread])
    design = np.vstack([table[:, :-1] @ part for table, part in zip(tables, np.split(to_weights, 6), strict=True)])
    penalty = np.diag([*own.ravel(), *[2.0] * 4 * features])
    expected = to_weights @ np.linalg.solve(design.T @ design + penalty, design.T @ tables[..., -1].ravel())

    grams = torch.tensor(tables.mT @ tables).float()
    found = module.pooled_ridge(grams, torch.tensor(group), torch.tensor(shared), torch.tensor(own).float(), 2.0)
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-5)
