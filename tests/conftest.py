import os
from pathlib import Path
from unittest.mock import Mock

import pytest
import torch
from hypothesis import settings
from threadpoolctl import threadpool_limits

from stgraph.evaluation.local_workers import THREAD_LIMITS
from stgraph.nn.kernels import product
from tests.browser import browser, page  # noqa: F401

SHARED = Path(__file__).parents[2] / "shared"

settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
# Two test processes share the cores, so neither they nor the commands that they start may spread their algebra.
os.environ |= dict.fromkeys(THREAD_LIMITS, "1")
threadpool_limits(1)
torch.set_num_threads(1)


@pytest.fixture(scope="session")
def shared():
    """Real plant data, which has no open licence and so lies outside the project."""
    if not SHARED.is_dir():
        pytest.skip("the real plant data is not beside the checkout")
    return SHARED


@pytest.fixture
def onednn(monkeypatch):
    """Prefers oneDNN for products of any size, on any processor, and counts its calls."""
    if not torch.backends.mkldnn.is_available():
        pytest.skip("this build of torch has no oneDNN")
    for name, value in {"PREFER_ONEDNN": True, "FEWEST": 1, "NARROWEST": 1}.items():
        monkeypatch.setattr(product, name, value)
    monkeypatch.setattr(product, "_by_onednn", calls := Mock(wraps=product._by_onednn))
    return calls
