import copy
import sys

import numpy as np
import pytest
import torch

import stgraph
from stgraph.nn import phase_chain
from stgraph.nn.head import HeadSettings, head
from stgraph.nn.qdi import QDI, Circuit
from stgraph.nn.qdi_pennylane import PennyLaneQDI
from tests.plants import QUICK, tank, tank_history

CIRCUITS = [
    {},
    {"pauli": "y"},
    {"block_layers": 2, "qubits": 5, "groups": 1},
    {"gate": "rot", "groups": 2},
    {"gate": "rot", "block_layers": 4, "qubits": 4, "groups": 2, "pauli": "y"},
    {"gate": "rot", "block_layers": 2, "qubits": 3, "groups": 3},
]


def values_and_gradients(layer, features):
    features = features.clone().requires_grad_()
    values = layer(features)
    direction = torch.linspace(-1, 1, values.numel()).view_as(values)
    return values, *torch.autograd.grad(values, [features, layer.weight], direction)


@pytest.mark.parametrize("settings", CIRCUITS, ids=str)
def test_values_and_gradients_agree_with_pennylane(settings, monkeypatch):
    torch.manual_seed(0)
    layer = QDI(Circuit(**settings))
    features = 2 * torch.randn(32, layer.circuit.features)
    expected = values_and_gradients(PennyLaneQDI(layer), features)
    assert all(each.abs().max() > 0.05 for each in expected)
    torch.testing.assert_close(values_and_gradients(layer, features), expected, rtol=0, atol=1e-5)
    monkeypatch.setattr(phase_chain, "MAX_ADJOINT_WORK", 0)
    torch.testing.assert_close(values_and_gradients(layer, features), expected, rtol=0, atol=1e-5)


@pytest.mark.parametrize("shape", [(), (1,), (2, 3)])
def test_any_leading_axes_run_on_another_device(shape):
    torch.manual_seed(0)
    layer = QDI(Circuit(qubits=3, groups=2))
    features = torch.randn(*shape, 6)
    expected = values_and_gradients(PennyLaneQDI(layer, "lightning.qubit"), features)
    torch.testing.assert_close(values_and_gradients(layer, features), expected, rtol=0, atol=1e-5)


def test_the_adjoint_gradient_agrees_with_finite_differences():
    layer = QDI(Circuit(qubits=3, groups=2)).double()
    features = torch.randn(2, 6, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(layer.chain, (layer.weight, features), atol=1e-5)


@pytest.mark.parametrize(("inputs", "outputs"), [(143, 5), (143, 500), (60, 12)])
@pytest.mark.parametrize("settings", CIRCUITS[::3], ids=str)
def test_the_classical_head_is_as_large_to_within_half_a_unit(inputs, outputs, settings):
    quantum, classical = (
        sum(each.numel() for each in head(HeadSettings(head=kind, **settings), inputs, outputs).parameters())
        for kind in ("qdi", "classical")
    )
    assert abs(quantum - classical) <= (inputs + 1 + outputs) / 2


@pytest.fixture(scope="module")
def trained():
    return stgraph.train(tank(), tank_history(300), "lstm-qdi", overrides=QUICK | {"model.units": 8})


def test_a_trained_model_runs_on_a_device_and_still_saves(trained, tmp_path):
    history, before = tank_history(12, seed=1), copy.deepcopy(trained.forecaster.members[0].model.state_dict())
    expected, elsewhere = trained.forecast(history).forecast, stgraph.on_quantum_device(trained, "lightning.qubit")
    np.testing.assert_allclose(elsewhere.forecast(history).forecast, expected, atol=1e-4)
    elsewhere.save(tmp_path / "model")
    np.testing.assert_array_equal(stgraph.load(tmp_path / "model").forecast(history).forecast, expected)
    sampled = stgraph.on_quantum_device(elsewhere, "default.qubit", shots=2000).forecast(history).forecast
    assert 1e-4 < abs(sampled - expected).max() < 1
    torch.testing.assert_close(trained.forecaster.members[0].model.state_dict(), before)


def test_what_cannot_run_on_a_device_says_why(trained, monkeypatch):
    with pytest.raises(stgraph.StgraphError, match="no quantum circuit"):
        stgraph.on_quantum_device(stgraph.train(tank(), tank_history(300), "last"), "default.qubit")
    with pytest.raises(stgraph.StgraphError, match="no device 'abacus'"):
        stgraph.on_quantum_device(trained, "abacus")
    monkeypatch.setitem(sys.modules, "pennylane", None)
    with pytest.raises(stgraph.StgraphError, match=r"stgraph\[quantum\]"):
        stgraph.on_quantum_device(trained, "default.qubit")
