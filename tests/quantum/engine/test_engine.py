import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Gate, Parameter, ParameterVector
from qiskit.circuit.library import (
    PauliEvolutionGate,
    QFTGate,
    RYGate,
    UnitaryGate,
    efficient_su2,
    real_amplitudes,
    zz_feature_map,
)
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import Operator, SparsePauliOp, random_clifford, random_hermitian, random_unitary
from qiskit_aer import AerSimulator

from rholink.hardware import get_backend
from rholink.quantum import Engine, Experiment, InputError, QuantumLayer, Request, ansatz, embedding
from tests.quantum.reference import qiskit_slope, qiskit_values


def run(experiment, inputs, weights):
    return Engine().run([Request(experiment, inputs, weights)])[0].values


def random_point(experiment, rows=2, seed=0):
    generator = torch.Generator().manual_seed(seed)
    shapes = ((rows, len(experiment.inputs)), (len(experiment.weights),))
    return [torch.rand(shape, dtype=torch.float64, generator=generator) * 0.8 + 0.1 for shape in shapes]


def assert_matches_qiskit(experiment, reference=None, rows=2):
    reference = reference or experiment
    point, direction = random_point(experiment, rows), random_point(experiment, rows, seed=1)
    arrays = [tensor.numpy().copy() for tensor in (*point, *direction)]
    values = run(experiment, *(tensor.requires_grad_() for tensor in point))
    np.testing.assert_allclose(values.detach(), qiskit_values(reference, *arrays[:2]), atol=1e-10)
    upstream = np.linspace(-1, 2, experiment.outputs)
    gradients = torch.autograd.grad((values @ torch.tensor(upstream)).sum(), point)
    slope = sum((gradient * along).sum() for gradient, along in zip(gradients, direction, strict=True))
    assert slope.item() == pytest.approx(
        qiskit_slope(reference, *arrays[:2], upstream, *arrays[2:]), abs=1e-7
    )


def model(name, qubits, layers, embedding_name="angle", **reading):
    features, circuit = embedding(embedding_name, qubits), ansatz(name, qubits, layers)
    return Experiment(features.compose(circuit), features.parameters, circuit.parameters, **reading)


@pytest.mark.parametrize("library_ansatz", [efficient_su2, real_amplitudes])
def test_library_circuits_with_reuploaded_inputs(library_ansatz):
    features, circuit = zz_feature_map(4), library_ansatz(4, reps=2)
    whole = features.compose(circuit).compose(features)
    assert_matches_qiskit(Experiment(whole, features.parameters, circuit.parameters))


class MatrixOnlyGate(Gate):
    def __init__(self):
        super().__init__("matrix_only", 2, [])

    def __array__(self, dtype=None, copy=None):
        return random_unitary(4, seed=3).data


def test_nested_custom_and_controlled_gates():
    x, w = Parameter("x"), ParameterVector("w", 2)
    inner = QuantumCircuit(2, name="rx", global_phase=w[1])
    inner.rxx(x * w[0], 0, 1)
    inner.p(w[1], 1)
    circuit = QuantumCircuit(4)
    circuit.initialize([0.6, 0.8j], 3)
    circuit.h(range(3))
    circuit.append(inner.to_gate(), [2, 0])
    inner.name = "block"
    circuit.append(inner.to_gate().control(1, ctrl_state=0, annotated=False), [1, 3, 0])
    circuit.barrier()
    circuit.append(UnitaryGate(random_unitary(8, seed=1)), [3, 1, 2])
    circuit.append(MatrixOnlyGate(), [3, 0])
    circuit.append(random_clifford(2, seed=2), [0, 2])
    circuit.append(RYGate(w[0]).control(2, annotated=True), [0, 1, 2])
    circuit.append(QFTGate(3), [1, 0, 3])
    circuit.append(PauliEvolutionGate(SparsePauliOp(["XYZ", "ZZZ"], [0.5, 2]), x), [0, 1, 2])
    circuit.mcx([0, 1, 2], 3)
    circuit.delay(10, 0)
    observables = [Operator(random_hermitian(16, seed=4)), "XYIZ"]
    assert_matches_qiskit(Experiment(circuit, [x], w, observables=observables))


def test_every_function_that_an_expression_can_hold():
    a, b = Parameter("a b"), Parameter("import")
    circuit = QuantumCircuit(2)
    for angle in (
        *(a.sin(), b.cos(), a.tan(), a.arcsin(), b.arccos(), (a * b).arctan(), b.exp(), a.log()),
        *(abs(a - 2), (b - 2).sign() * a, a / b, a**b, a**0.5, b**3, 2**a, (a * b).conjugate(), a * a / a),
    ):
        circuit.rxx(angle, 0, 1)
        circuit.ry(0.3, 0)
    # Qiskit's own second derivative of this does not finish in minutes.
    circuit.ry(2 * (a**0.5 / ((1 - a) ** 0.5 + ((1 - a) + a * b) ** 0.5)).arctan(), 1)
    assert_matches_qiskit(Experiment(circuit, [a], [b]))


@pytest.mark.parametrize("level", [1, 3])
def test_a_transpiled_circuit_reads_its_original_qubits(level):
    original = model("strong", 4, 2, "iqp")
    line = [[qubit, qubit + 1] for qubit in range(59)]
    device = GenericBackendV2(60, ["cz", "rz", "sx", "x"], coupling_map=line, seed=0)
    routed = transpile(
        original.circuit, device, initial_layout=[41, 38, 40, 37], optimization_level=level, seed_transpiler=0
    )
    roles = (original.inputs, original.weights)
    assert_matches_qiskit(Experiment(routed, *roles), original)
    reference = Experiment(original.circuit, *roles, observables="XIZY")
    assert_matches_qiskit(Experiment(routed, *roles, observables="XIZY"), reference)


@pytest.mark.parametrize("rows", [1, 9])
@pytest.mark.parametrize(("name", "embedding_name"), [("strong", "iqp"), ("ttn", "angle")])
def test_states_larger_than_a_block(name, embedding_name, rows):
    assert_matches_qiskit(model(name, 13, 3, embedding_name), rows=rows)


def test_float32_marginals_of_a_large_state_keep_their_precision():
    experiment = model("strong", 18, 3, measured=[17, 2])
    inputs, weights = random_point(experiment, rows=1)
    found = run(experiment, inputs.float(), weights.float())
    np.testing.assert_allclose(found, qiskit_values(experiment, inputs, weights), atol=2e-6)


def matrix_product_values(experiment, row, weights):
    values = dict(
        zip(experiment.inputs + experiment.weights, [*row.tolist(), *weights.tolist()], strict=True)
    )
    circuit = experiment.circuit.assign_parameters(values)
    for number, operator in enumerate(experiment.observables):
        ((label, qubits, _),) = operator.to_sparse_list()
        circuit.save_expectation_value(SparsePauliOp(label[::-1]), qubits, label=str(number))
    simulator = AerSimulator(method="matrix_product_state", matrix_product_state_truncation_threshold=0.0)
    data = simulator.run(circuit, shots=1).result().data()
    return np.array([data[str(number)] for number in range(experiment.outputs)])


@pytest.mark.parametrize(("name", "layers"), [("mps", 3), ("s2d", 2)])
def test_a_hundred_qubits_match_aers_matrix_product_states(name, layers):
    experiment = model(name, 100, layers)
    (inputs, weights), (_, direction) = random_point(experiment, 1), random_point(experiment, 1, seed=1)
    values = run(experiment, inputs, weights.requires_grad_())
    np.testing.assert_allclose(
        values[0].detach(), matrix_product_values(experiment, inputs[0], weights), atol=1e-8
    )
    up, down = (
        matrix_product_values(experiment, inputs[0], weights + h * direction).sum() for h in (1e-4, -1e-4)
    )
    slope = torch.autograd.grad(values.sum(), weights)[0] @ direction
    assert slope.item() == pytest.approx((up - down) / 2e-4, abs=1e-3)


def test_a_wide_ghz_state_by_its_closed_form():
    angle, circuit = Parameter("angle"), QuantumCircuit(150)
    circuit.ry(angle, 0)
    circuit.cx(range(149), range(1, 150))
    x = torch.tensor([[0.7]])
    layer = QuantumLayer(circuit, [angle], observables=["X" * 150, "Z" * 150, "Y" * 2 + "X" * 148])
    torch.testing.assert_close(layer(x), torch.tensor([[np.sin(0.7), 1, -np.sin(0.7)]]).float())
    probabilities = QuantumLayer(circuit, [angle], measured=[3, 149])(x)
    torch.testing.assert_close(
        probabilities, torch.tensor([[np.cos(0.35) ** 2, 0, 0, np.sin(0.35) ** 2]]).float()
    )
    assert (probabilities >= 0).all()


@pytest.mark.parametrize(("qubits", "size"), [(38, r"4,096\.0 GiB"), (100, r"about 10\^31 bytes")])
def test_a_circuit_that_cannot_fit_is_refused_with_its_size(qubits, size):
    experiment = model("strong", qubits, 6)
    with pytest.raises(InputError, match=f"{qubits} qubits needs {size} of memory"):
        run(experiment, *(tensor.float() for tensor in random_point(experiment)))


def test_more_probabilities_than_fit_are_refused():
    experiment = model("basic", 20, 1, measured=range(20))
    with pytest.raises(InputError, match=r"1,000,000 rows needs 7,81\d\.\d GiB"):
        run(experiment, *random_point(experiment, rows=1_000_000))


def test_a_plan_shows_that_memory_does_not_grow_with_the_batch():
    experiment = model("strong", 18, 4)
    small, large = (
        Engine().plan([Request(experiment, *random_point(experiment, rows))], gradients=True)
        for rows in (1024, 9000)
    )
    assert 2 * 16 * 2**18 < small.memory_bytes < large.memory_bytes < 1.05 * small.memory_bytes


@pytest.mark.parametrize("name", ["measure", "reset"])
def test_measurements_and_resets_in_mid_circuit_run_as_on_aer(name):
    angle, circuit = Parameter("angle"), QuantumCircuit(2, 1)
    circuit.h(1)
    circuit.measure(1, 0) if name == "measure" else circuit.reset(1)
    circuit.h(1)
    circuit.ry(angle, 0)
    layer, x = QuantumLayer(circuit, [angle]), torch.tensor([[1.0]])
    np.testing.assert_allclose(layer(x).detach(), [[np.cos(1), 0]], atol=1e-6)
    layer.backend = get_backend("aer", shots=20_000, seed=0)
    np.testing.assert_allclose(layer(x).detach(), [[np.cos(1), 0]], atol=0.03)


def test_tensors_of_mixed_precision_are_refused():
    experiment = model("mps", 2, 1)
    inputs, weights = random_point(experiment)
    with pytest.raises(InputError, match="both be float32 or float64"):
        run(experiment, inputs, weights.float())
