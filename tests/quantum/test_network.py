"""Our network and `from_qnn`, against qiskit-machine-learning's own networks."""

import numpy as np
import pytest
import torch
from qiskit import ClassicalRegister, transpile
from qiskit.circuit import ParameterVector, QuantumCircuit
from qiskit.circuit.library import real_amplitudes, zz_feature_map
from qiskit.primitives import BackendEstimatorV2
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer.primitives import SamplerV2
from qiskit_machine_learning import QiskitMachineLearningError
from qiskit_machine_learning.algorithms import NeuralNetworkClassifier
from qiskit_machine_learning.connectors import TorchConnector
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from qiskit_machine_learning.optimizers import L_BFGS_B
from torch.testing import assert_close

from rholink.hardware import get_backend
from rholink.quantum import CircuitNetwork, Engine, Estimator, InputError, QuantumLayer, Sampler

FEATURES, TRAINED = zz_feature_map(3, reps=1), real_amplitudes(3, reps=1)
CIRCUIT = FEATURES.compose(TRAINED)
DEVICE = GenericBackendV2(5, coupling_map=[[0, 1], [1, 2], [2, 3], [3, 4]], seed=0)
ROUTED = transpile(CIRCUIT, DEVICE, initial_layout=[3, 1, 2], seed_transpiler=0)
PARTLY_MEASURED = CIRCUIT.copy()
PARTLY_MEASURED.add_register(ClassicalRegister(2, "meas"))
PARTLY_MEASURED.measure([2, 0], [0, 1])


def qnn(kind, circuit=CIRCUIT, **options):
    roles = {"input_params": list(FEATURES.parameters)[::-1], "weight_params": list(TRAINED.parameters)}
    return kind(circuit=circuit, **roles, **{"input_gradients": True, **options})


QNNS = {
    "parity": lambda: qnn(EstimatorQNN),
    "observables": lambda: qnn(
        EstimatorQNN, observables=[SparsePauliOp(["XYZ", "IIZ"], [1, 2]), SparsePauliOp("ZXI")]
    ),
    "layout": lambda: qnn(EstimatorQNN, ROUTED, observables=SparsePauliOp("XIZ").apply_layout(ROUTED.layout)),
    "probabilities": lambda: qnn(SamplerQNN),
    "some qubits": lambda: qnn(SamplerQNN, PARTLY_MEASURED),
    "interpret": lambda: qnn(SamplerQNN, interpret=lambda outcome: outcome % 3, output_shape=3),
}


@pytest.mark.parametrize("name", QNNS)
def test_from_qnn_and_our_network_stand_in_for_the_stock_ones(name):
    torch.manual_seed(0)
    source, weights = QNNS[name](), np.linspace(-1, 2, 6)
    stock = TorchConnector(source, weights)
    x, upstream = torch.rand(2, 3, requires_grad=True), torch.randn(2, *source.output_shape)

    def answers(layer):
        values = layer(x)
        return (
            values,
            layer(x[0]),
            layer(x.double()),
            *torch.autograd.grad(values, (x, layer.weight), upstream),
        )

    expected = answers(stock)
    for layer in (
        QuantumLayer.from_qnn(source, weights),
        TorchConnector(CircuitNetwork.from_qnn(source), weights),
    ):
        assert_close(answers(layer), expected)
        assert_close(layer.state_dict(), stock.state_dict())


def test_an_interpret_that_gives_tuples():
    # The stock connector cannot differentiate this, so the network's own Jacobians are the reference.
    source = qnn(SamplerQNN, interpret=lambda outcome: (outcome & 1, outcome % 3), output_shape=(2, 3))
    weights, x = np.linspace(-1, 2, 6), np.random.default_rng(0).uniform(size=(2, 3))
    assert_close(CircuitNetwork.from_qnn(source).backward(x, weights), source.backward(x, weights))
    values = QuantumLayer.from_qnn(source, weights)(torch.tensor(x))
    np.testing.assert_allclose(values.detach(), source.forward(x, weights), atol=1e-6)


def test_the_same_seed_gives_the_stock_weights():
    def weights(connect):
        torch.manual_seed(3)
        return connect(QNNS["parity"]()).weight

    assert_close(weights(QuantumLayer.from_qnn), weights(TorchConnector))


def test_a_routed_sampler_reads_the_original_qubits():
    weights, x = np.linspace(-1, 2, 6), torch.rand(2, 3)
    expected = TorchConnector(qnn(SamplerQNN), weights)(x)
    measured_first = transpile(CIRCUIT.measure_all(inplace=False), DEVICE, initial_layout=[3, 1, 2])
    for circuit in (ROUTED, ROUTED.measure_all(inplace=False), measured_first):
        assert_close(QuantumLayer.from_qnn(qnn(SamplerQNN, circuit), weights)(x), expected)


def test_a_device_is_not_silently_replaced_by_the_engine():
    source = qnn(EstimatorQNN, estimator=BackendEstimatorV2(backend=DEVICE))
    with pytest.raises(InputError, match="BackendEstimatorV2"):
        QuantumLayer.from_qnn(source)
    assert (
        QuantumLayer.from_qnn(source, backend=Engine()).measure(torch.zeros(3)).origin == "exact simulation"
    )


@pytest.mark.parametrize("name", ["parity", "interpret"])
def test_qiskits_classifier_trains_our_network_to_the_same_weights(name):
    features = np.random.default_rng(0).uniform(size=(4, 3))
    labels = np.array([-1, 1, 1, -1] if name == "parity" else [0, 1, 2, 1])

    def fitted(network):
        options = {"optimizer": L_BFGS_B(maxiter=2), "initial_point": np.linspace(0, 1, 6)}
        return NeuralNetworkClassifier(network, **options).fit(features, labels)

    ours, stock = fitted(CircuitNetwork.from_qnn(QNNS[name]())), fitted(QNNS[name]())
    np.testing.assert_allclose(ours.weights, stock.weights, atol=1e-6)
    np.testing.assert_array_equal(ours.predict(features), stock.predict(features))


@pytest.mark.parametrize("final_register", [None, "meas"])
def test_bits_from_mid_circuit_and_from_branches_are_read_as_on_aer(final_register):
    x = ParameterVector("x", 3)
    circuit = QuantumCircuit(3, 3)
    for qubit in range(3):
        circuit.ry(x[qubit], qubit)
    circuit.measure(0, 1)
    circuit.reset(0)
    with circuit.if_test((1, 1)):
        circuit.cx(1, 2)
        circuit.measure(2, 0)
    circuit.measure(1, 2)
    if final_register:
        circuit.measure_all()
    point = np.array([1.9, 0.8, 2.3])
    result = SamplerV2(seed=0).run([circuit.assign_parameters(point)], shots=10_000).result()[0]
    counts = result.data[final_register or "c"].get_int_counts()
    expected = [counts.get(outcome, 0) / 10_000 for outcome in range(8)]
    for backend in (Engine(), get_backend("aer", shots=10_000)):
        source = SamplerQNN(
            circuit=circuit, input_params=x, sampler=Sampler(backend, 0, default_shots=10_000)
        )
        for network in (source, CircuitNetwork.from_qnn(source)):
            np.testing.assert_allclose(network.forward(point, None)[0], expected, atol=0.025)


@pytest.mark.parametrize("name", ["layout", "some qubits"])
def test_our_network_describes_its_circuit_as_the_stock_one_does(name):
    source = QNNS[name]()
    network = CircuitNetwork.from_qnn(source)
    for attribute in ("circuit", "input_params", "weight_params", "num_virtual_qubits"):
        assert getattr(network, attribute) == getattr(source, attribute)


def test_a_handler_for_the_librarys_errors_catches_ours():
    with pytest.raises(QiskitMachineLearningError, match=r"^The input must have shape") as caught:
        QuantumLayer.from_qnn(qnn(EstimatorQNN))(torch.zeros(2, 5))
    assert isinstance(caught.value, InputError) and caught.value.message == str(caught.value)


def test_sparse_asks_for_a_sparse_output():
    source, x = qnn(SamplerQNN), torch.ones(2, 3)
    dense, sparse = (QuantumLayer.from_qnn(source, np.ones(6), sparse=each)(x) for each in (False, True))
    assert sparse.is_sparse and not dense.is_sparse
    assert_close(sparse.to_dense(), dense)


def test_a_qnn_on_our_primitive_keeps_its_backend():
    backend = get_backend("aer")
    for source in (
        qnn(EstimatorQNN, estimator=Estimator(backend)),
        qnn(SamplerQNN, sampler=Sampler(backend)),
    ):
        assert QuantumLayer.from_qnn(source).backend is backend
