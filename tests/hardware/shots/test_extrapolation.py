"""Zero-noise extrapolation, against Qiskit's operators and the closed form of depolarizing noise."""

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.circuit.library import CXGate, RZGate, UnitaryGate, XGate
from qiskit.quantum_info import Operator
from qiskit_aer.noise import NoiseModel, depolarizing_error

from rholink.hardware import get_backend
from rholink.hardware.folding import folded
from rholink.pipelines.noise.fit import fit_expectations
from rholink.pipelines.noise.verdicts import epsilon_text
from rholink.quantum import Estimator, Sampler
from rholink.quantum.backend import Request
from rholink.quantum.errors import InputError
from rholink.quantum.experiment import Experiment
from tests.hardware.fitting.chips import line, native_circuit
from tests.hardware.ibm.programs import request, truth

MANY = 10**10


def turn(angles, *gates):
    """Without further gates, ⟨Z⟩ is −cos x, after two sx."""
    circuit = QuantumCircuit(2)
    circuit.sx(0)
    circuit.rz(Parameter("x"), 0)
    circuit.sx(0)
    for gate in gates:
        circuit.append(gate, range(gate.num_qubits))
    inputs = torch.tensor(angles, dtype=torch.float64)[:, None].requires_grad_()
    return Request(Experiment(circuit, circuit.parameters, observables=["IZ"]), inputs, inputs.new_empty(0))


def model_with(key, qubits):
    model = NoiseModel(basis_gates=["rz", "sx", "x", "cx"])
    model.add_all_qubit_quantum_error(depolarizing_error(0.1, qubits), [key])
    return model


@pytest.mark.parametrize("gate", ["cx", "cz", "ecr"])
@pytest.mark.parametrize("folds", [3, 5])
def test_a_folded_circuit_does_the_same_with_more_gates(gate, folds):
    circuit = native_circuit(line(gate, 3), (0, 1, 2), folds)
    circuit.ry(0.3, 0)
    circuit.u(0.4, 0.5, 0.6, 1)
    circuit.delay(16, 0)
    longer = folded(circuit, folds)
    assert Operator(longer).equiv(Operator(circuit))
    for name in (gate, "sx", "ry", "u"):
        assert longer.count_ops()[name] == folds * circuit.count_ops()[name]
    assert longer.data[-1].operation.duration == 16 * folds


@pytest.mark.parametrize(
    ("folds", "weights"), [(True, {1: 1.5, 3: -0.5}), ((1, 3, 5), {1: 15 / 8, 3: -10 / 8, 5: 3 / 8})]
)
@pytest.mark.parametrize("correct_readout", [False, True])
def test_values_gradients_and_price_follow_the_closed_form(folds, weights, correct_readout):
    options = {"extrapolate": folds, "correct_readout": correct_readout, "shots": MANY}
    backend, asked = get_backend("aer", noise="depolarizing:0.05", **options), turn([0.4, 2.0])
    kept, x = sum(weight * 0.95 ** (2 * fold) for fold, weight in weights.items()), asked.inputs.detach()
    (result,) = backend.run([asked])
    np.testing.assert_allclose(result.values.detach(), -kept * x.cos(), atol=2e-4)
    np.testing.assert_allclose(result.raw.values.detach(), -(0.95**2) * x.cos(), atol=2e-4)
    assert "extrapolated" in result.origin and "extrapolated" not in result.raw.origin
    for values in (result.values, *backend.linearized([asked])):
        (slopes,) = torch.autograd.grad(values.sum(), asked.inputs)
        np.testing.assert_allclose(slopes, kept * x.sin(), atol=2e-4)
    assert backend.plan([asked]).executions == 2 * len(weights) * MANY
    assert backend.plan([asked], gradients=True).executions == 6 * len(weights) * MANY


def test_error_bars_are_the_spread_of_repeats():
    backend = get_backend("aer", noise="fake_manila", shots=400, extrapolate=True)
    with torch.no_grad():
        (result,) = backend.run([turn([1.0] * 2000, CXGate())])
    assert result.values.std().item() == pytest.approx(result.errors.square().mean().item() ** 0.5, rel=0.05)


def test_it_halves_the_bias_of_expectations_and_of_probabilities():
    backend = get_backend("aer", noise="depolarizing:0.01", shots=MANY, extrapolate=True)
    for asked in (request(), request(measured=[0, 1, 2])):
        (result,) = backend.run([asked])
        mended, raw = (np.linalg.norm(each.values.numpy() - truth(asked)) for each in (result, result.raw))
        assert mended < raw / 2
    np.testing.assert_allclose(result.values.sum(dim=1), 1)


def test_an_estimator_extrapolates_and_a_sampler_gives_raw_shots():
    backend, flip = (
        get_backend("aer", noise=model_with("x", 1), shots=10**6, extrapolate=True),
        QuantumCircuit(1),
    )
    flip.x(0)
    data = Estimator(backend).run([(flip, "Z")]).result()[0].data
    assert (data.evs, data.raw_evs) == pytest.approx((0.5 * 0.9**3 - 1.5 * 0.9, -0.9), abs=0.004)
    flip.measure_all()
    counts = Sampler(backend).run([flip]).result()[0].data.meas.get_counts()
    assert counts["1"] / 10**6 == pytest.approx(0.95, abs=0.002)


def test_an_error_on_a_label_is_folded_with_its_gate():
    backend = get_backend("aer", noise=model_with("weak", 1), shots=MANY, extrapolate=True)
    (result,) = backend.run([turn([0.0], XGate(label="weak"))])
    assert result.values.item() == pytest.approx(1.5 * 0.9 - 0.5 * 0.9**3, abs=1e-4)


@pytest.mark.parametrize(
    ("options", "gates", "words"),
    [
        ({"noise": "global:0.1"}, [], "does not multiply global"),
        ({"noise": "qubit-depolarizing:0.1"}, [], "does not multiply"),
        ({"noise": model_with("rz", 1)}, [], "error on rz"),
        ({"noise": model_with("weak", 1)}, [RZGate(1, label="weak")], "error on weak"),
        ({"noise": model_with("weak", 2)}, [UnitaryGate(np.eye(4), label="weak")], "error on weak"),
        ({"rescale": 0.1}, [], "Choose one"),
        *(
            ({"extrapolate": each}, [], "odd numbers")
            for each in [(), (1,), (3, 5), (1, 2), (1, 3, 3), (1, 11)]
        ),
        ({"extrapolate": "1,3"}, [], "True, False or folds"),
        ({"name": "exact"}, [], "Use the backend 'aer'"),
    ],
)
def test_what_folding_cannot_undo_is_refused(options, gates, words):
    with pytest.raises(InputError, match=words):
        get_backend(**{"name": "aer", "extrapolate": True} | options).run([turn([0.0], *gates)])


def test_an_overshoot_shows_as_a_negative_epsilon():
    exact = np.linspace(-0.9, 0.9, 40).reshape(20, 2)
    fit = fit_expectations(exact, 1.05 * exact, np.full(exact.shape, 0.01), overshoot=True)
    assert fit.epsilon == pytest.approx(-0.05) and epsilon_text([fit]) == "-0.050 (-0.056 to -0.044)"
