"""Under any NoiseModel, both backends give what Aer gives alone, or refuse."""

import json
from functools import reduce

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Delay, Gate, Measure, Parameter, Reset
from qiskit.circuit.library import DiagonalGate, UnitaryGate, get_standard_gate_name_mapping
from qiskit.quantum_info import random_unitary
from qiskit_aer import AerSimulator
from qiskit_aer import noise as aer
from qiskit_ibm_runtime.fake_provider import FakeManilaV2

from rholink.hardware import get_backend
from rholink.quantum import Experiment, InputError, Request

STANDARD = get_standard_gate_name_mapping()
both_backends = pytest.mark.parametrize("backend", ["exact", "aer"])
pytestmark = pytest.mark.filterwarnings("ignore:.*(all-qubit|already exists)")


def run(backend, noise, circuit, values=None, **outputs):
    values = values or {}
    weights = torch.tensor(list(values.values()), dtype=torch.float64)
    request = Request(Experiment(circuit, weights=values, **outputs), torch.empty(1, 0).double(), weights)
    return get_backend(backend, noise=noise, shots=10**12).run([request])[0].values[0].numpy()


def aer_alone(model, circuit):
    """Outcome probabilities. Aer draws the outcomes of measurements, so their channel stands in for them."""
    width, dephasing = circuit.num_qubits, aer.phase_damping_error(1)
    exact = QuantumCircuit(width)
    for step in circuit.measure_all(inplace=False).data:
        qubits = [circuit.find_bit(qubit).index for qubit in step.qubits]
        if step.name != "measure":
            exact.append(step.operation, qubits)
            continue
        local = model._local_quantum_errors.get("measure", {})
        if error := local.get(tuple(qubits), model._default_quantum_errors.get("measure")):
            exact.append(error, qubits)
        exact.append(dephasing, qubits)
    exact.save_probabilities()
    result = AerSimulator(method="density_matrix", noise_model=model).run(exact, shots=1).result()
    readouts = [model._local_readout_errors.get((q,), model._default_readout_error) for q in range(width)]
    confusion = reduce(np.kron, [np.eye(2) if r is None else r.probabilities for r in readouts[::-1]])
    return result.data()["probabilities"] @ confusion


@pytest.fixture(scope="module")
def manila():
    return aer.NoiseModel.from_backend(FakeManilaV2(), readout_error=False)


def random_error(generator, width):
    strength = generator.uniform(0.05, 0.3)
    if width > 1:
        sides = reduce(lambda a, b: a.tensor(b), [random_error(generator, 1) for _ in range(width)])
        return sides if generator.random() < 0.7 else aer.depolarizing_error(strength, width)
    return [
        aer.amplitude_damping_error(strength),
        aer.pauli_error([("X", strength), ("I", 1 - strength)]),
        aer.reset_error(strength, strength / 2),
        aer.coherent_unitary_error(random_unitary(2, seed=generator)),
    ][generator.integers(4)]


def random_case(seed):
    """Unlabelled gates are among the model's basis gates, so Aer needs no transpiler."""
    generator = np.random.default_rng(seed)
    names = "x h sx id rz rx ry p u u2 r cx cz swap ecr rzz cp rxx unitary reset delay measure".split()  # noqa: SIM905
    names = generator.choice(names, 9, replace=False).tolist()
    model = aer.NoiseModel(["rz", "sx", "cx", *names])
    circuit, values, places = QuantumCircuit(3, 1), {}, {}
    circuit.sx(range(3))
    for name in generator.choice([*names, "y", "cy", "rzx", "u3"], 12):
        if name == "unitary":
            operation = UnitaryGate(random_unitary(2 ** generator.integers(1, 3), seed=generator))
        elif name in ("reset", "delay", "measure"):
            operation = {"reset": Reset(), "delay": Delay(20, "us"), "measure": Measure()}[name].to_mutable()
        else:
            angles = generator.normal(size=len(STANDARD[name].params)).tolist()
            if angles and generator.random() < 0.6:
                values[weight := Parameter(f"w{len(values)}")] = angles[0]
                angles[0] = 2 * weight - 0.3
            operation = STANDARD[name].base_class(*angles).to_mutable()
        if name not in names or generator.random() < 0.25:
            operation.label = f"{generator.choice(['this', 'that'])} on {operation.num_qubits}"
        qubits = generator.permutation(3)[: operation.num_qubits].tolist()
        circuit.append(operation, qubits, [0] * operation.num_clbits)
        if name == "measure":
            circuit.sx(qubits)
        for key in filter(None, (operation.name, operation.label)):
            places.setdefault(key, []).append(tuple(qubits))
    circuit.append(random_error(generator, 1), [seed % 3])
    for key, used in {"sx": [(0,), (1,)], "measure": [(2,)], **places}.items():
        width, kind = len(used[0]), generator.choice(["none", "all", "chosen", "both"])
        if kind in ("all", "both"):
            model.add_all_qubit_quantum_error(random_error(generator, width), key, warnings=False)
        for qubits in dict.fromkeys(used) if kind in ("chosen", "both") else ():
            if len(qubits) == width and generator.random() < 0.8 + 0.08 * width:
                model.add_quantum_error(random_error(generator, width), key, qubits, warnings=False)
    if generator.random() < 0.5:
        model._custom_noise_passes.append(
            aer.RelaxationNoisePass([5e-5] * 3, [3e-5, 4e-5, 8e-5], None, Delay)
        )
    if generator.random() < 0.5:
        model.add_all_qubit_readout_error([[0.97, 0.03], [0.1, 0.9]])
    if generator.random() < 0.5:
        model.add_readout_error([[0.8, 0.2], [0.05, 0.95]], [seed % 3], warnings=False)
    return model, circuit, values


def test_random_models_agree_with_aer_alone_and_are_seldom_refused():
    seeds, refused = range(40), 0
    for seed in seeds:
        model, circuit, values = random_case(seed)
        try:
            found = [run(each, model, circuit, values, measured=range(3)) for each in ("exact", "aer")]
        except InputError:
            refused += 1
            continue
        expected = aer_alone(model, circuit.assign_parameters(values))
        np.testing.assert_allclose(found, [expected] * 2, atol=1e-5, err_msg=f"seed {seed}")
    assert refused <= len(seeds) / 4


def block():
    circuit = QuantumCircuit(1)
    circuit.h(0)
    circuit.z(0)
    circuit.h(0)
    return circuit.to_gate(label="flip")


def nested():
    circuit = QuantumCircuit(1)
    circuit.x(0, label="flip")
    return circuit.to_gate(label="outer")


@both_backends
@pytest.mark.parametrize(
    "gate",
    [STANDARD["x"].base_class(label="flip"), UnitaryGate([[0, 1], [1, 0]], label="flip"), block(), nested()],
    ids=["gate", "unitary", "block", "nested"],
)
def test_a_labels_error_follows_its_gate_once(backend, gate):
    model = aer.NoiseModel()
    model.add_all_qubit_quantum_error(aer.depolarizing_error(0.2, 1), "flip")
    model.add_all_qubit_quantum_error(aer.depolarizing_error(0.05, 2), "cx")
    circuit = QuantumCircuit(2)
    circuit.append(gate, [0])
    circuit.cx(0, 1)
    np.testing.assert_allclose(run(backend, model, circuit), [-0.76, -0.76], atol=1e-5)


@both_backends
def test_a_labelled_cz_takes_an_error_of_its_own_size(backend):
    circuit = QuantumCircuit(2)
    circuit.cz(0, 1, label="link")
    wide, narrow = aer.NoiseModel(), aer.NoiseModel()
    wide.add_all_qubit_quantum_error(aer.depolarizing_error(0.2, 2), "link")
    np.testing.assert_allclose(run(backend, wide, circuit), [0.8, 0.8], atol=1e-5)
    narrow.add_all_qubit_quantum_error(aer.depolarizing_error(0.2, 1), "link")
    with pytest.raises(InputError, match="error for link is on 1 qubit"):
        run(backend, narrow, circuit)


@both_backends
def test_a_measurement_in_mid_circuit_takes_its_error_as_in_aers_shots(backend):
    model = aer.NoiseModel(["rz", "sx", "x", "h", "cx"])
    model.add_all_qubit_quantum_error(aer.coherent_unitary_error([[0.8, -0.6], [0.6, 0.8]]), "measure")
    circuit = QuantumCircuit(2, 1)
    circuit.h(0)
    circuit.measure(0, 0)
    circuit.cx(0, 1)
    simulator = AerSimulator(noise_model=model, seed_simulator=0)
    counts = simulator.run(circuit.measure_all(inplace=False), shots=10_000).result().get_counts()
    shares = np.bincount([int(key[:2], 2) for key in counts], list(counts.values())) / 10_000
    np.testing.assert_allclose(run(backend, model, circuit, measured=[0, 1]), shares, atol=0.02)


@pytest.mark.parametrize(
    "name", [n for n, gate in STANDARD.items() if gate.params and gate.num_qubits and n != "delay"]
)
def test_a_gate_is_as_noisy_with_weights_as_qiskit_makes_it_with_numbers(name):
    model = aer.NoiseModel()
    model.add_all_qubit_quantum_error(aer.amplitude_damping_error(0.1), "sx")
    model.add_all_qubit_quantum_error(aer.depolarizing_error(0.1, 2), "cx")
    gate = STANDARD[name]
    values = {each: 0.4 + index for index, each in enumerate(gate.params)}
    circuit = QuantumCircuit(2)
    circuit.sx([0, 1])
    circuit.append(gate, range(gate.num_qubits))
    circuit.sx([0, 1])
    bound = transpile(circuit.assign_parameters(values), basis_gates=model.basis_gates, optimization_level=0)
    found = run("exact", model, circuit, values, measured=[0, 1])
    np.testing.assert_allclose(found, aer_alone(model, bound), atol=1e-9)
    named = [run("exact", "amplitude-damping:0.1", *each) for each in ((circuit, values), (bound, {}))]
    np.testing.assert_allclose(*named, atol=1e-9)


@both_backends
@pytest.mark.parametrize("name", ["rzz", "cry", "xx_plus_yy"])
def test_errors_on_a_trainable_gate_of_two_qubits_give_aers_values_and_slopes(backend, name):
    generator, weight = np.random.default_rng(0), Parameter("w")
    model = aer.NoiseModel(["rz", "sx", "cx", "u", "unitary"])
    model.add_all_qubit_quantum_error(random_error(generator, 1).tensor(random_error(generator, 1)), "link")
    model.add_all_qubit_quantum_error(aer.depolarizing_error(0.1, 2), "cx")

    def around(gate):
        circuit = QuantumCircuit(2)
        circuit.u(1, 2, 3, [0, 1])
        circuit.append(gate, [1, 0])
        circuit.sx([0, 1])
        return circuit

    def link(angle):
        return STANDARD[name].base_class(*[angle, 0.5][: len(STANDARD[name].params)], label="link")

    value = torch.tensor([0.3], dtype=torch.float64, requires_grad=True)
    experiment = Experiment(around(link(weight)), weights=[weight], measured=[0, 1])
    request = Request(experiment, torch.empty(1, 0).double(), value)
    found = get_backend(backend, noise=model, shots=10**12).run([request])[0].values[0]
    found[1].backward()
    below, at, above = (
        aer_alone(model, around(UnitaryGate(link(angle), label="link"))) for angle in (0.299, 0.3, 0.301)
    )
    np.testing.assert_allclose(found.detach(), at, atol=1e-5)
    assert value.grad.item() == pytest.approx((above - below)[1] / 0.002, abs=1e-5)


@both_backends
def test_a_labelled_rotation_keeps_its_error_and_its_gradient(backend):
    model, weight, circuit = aer.NoiseModel(), Parameter("w"), QuantumCircuit(1)
    model.add_all_qubit_quantum_error(aer.depolarizing_error(0.2, 1), "turn")
    circuit.ry(2 * weight, 0, label="turn")
    value = torch.tensor([0.3], dtype=torch.float64, requires_grad=True)
    request = Request(Experiment(circuit, weights=[weight]), torch.empty(1, 0).double(), value)
    found = get_backend(backend, noise=model, shots=10**12).run([request])[0].values.sum()
    found.backward()
    assert [found.item(), value.grad.item()] == pytest.approx(
        [0.8 * np.cos(0.6), -1.6 * np.sin(0.6)], abs=1e-4
    )


@both_backends
def test_a_label_that_aer_ignores_is_refused(backend):
    model, circuit, gate = aer.NoiseModel(), QuantumCircuit(1), DiagonalGate([1, 1j])
    gate.label = "phases"
    model.add_all_qubit_quantum_error(aer.depolarizing_error(0.2, 1), gate.label)
    circuit.append(gate, [0])
    with pytest.raises(InputError, match="error for phases on a diagonal"):
        run(backend, model, circuit)


class Flip(Gate):
    def __array__(self, dtype=None, copy=None):
        return np.array([[0, 1], [1, 0]], dtype)


@pytest.mark.parametrize("name", ["mine", "z"])
@pytest.mark.parametrize(
    "options",
    [
        {"name": "aer"},
        {"name": "aer", "noise": "depolarizing:0.001"},
        {"name": "exact", "noise": "fake_manila"},
        {"name": "ibm", "device": "fake_manila"},
    ],
    ids=str,
)
def test_a_users_gate_acts_as_its_matrix_whatever_its_name(options, name):
    inner = QuantumCircuit(1)
    inner.append(Flip(name, 1, []), [0])
    for circuit in (inner, QuantumCircuit(1).compose(inner.to_gate())):
        request = Request(Experiment(circuit), torch.empty(1, 0), torch.empty(0))
        assert get_backend(**options).run([request])[0].values.item() < -0.8


def waiting(*delay, **unit):
    circuit = QuantumCircuit(1)
    circuit.x(0)
    circuit.delay(*delay, **unit)
    return circuit


@both_backends
def test_a_qubit_relaxes_during_a_delay(backend, manila):
    assert run(backend, manila, waiting(450_000, 0)) == pytest.approx([0.065], abs=5e-4)
    gate_and_delay = 1 - 2 * np.exp(-20.032 / 50)
    assert run(backend, "thermal:50,30", waiting(20, 0, unit="us")) == pytest.approx(
        [gate_and_delay], abs=1e-5
    )
    with pytest.raises(InputError, match="units of time"):
        run(backend, "thermal:50,30", waiting(160, 0))


@both_backends
@pytest.mark.parametrize(("duration", "unit"), [(450_000, "dt"), (100, "us")])
def test_a_fake_device_relaxes_a_delayed_qubit_where_it_lands(backend, duration, unit):
    target = FakeManilaV2().target
    expected = [
        (1 - 2 * np.exp(-1e-4 / each.t1)) * (1 - 2 * target["measure"][qubit,].error)
        for qubit, each in enumerate(target.qubit_properties)
    ]
    assert np.abs(run(backend, "fake_manila", waiting(duration, 0, unit=unit)) - expected).min() < 1e-3


def test_a_saved_device_model_refuses_the_delay_that_it_has_forgotten(manila, tmp_path):
    path = tmp_path / "manila.json"
    path.write_text(json.dumps(manila.to_dict(serializable=True)))
    with pytest.raises(InputError, match="during a delay"):
        run("exact", path, waiting(450_000, 0))


@both_backends
def test_a_pair_that_the_model_lacks_is_refused(backend, manila):
    circuit = QuantumCircuit(3)
    circuit.h(0)
    circuit.cx(0, 2)
    with pytest.raises(InputError, match=r"none on \(0, 2\)"):
        run(backend, manila, circuit)


@pytest.mark.parametrize("name", ["erasure:0.5", "erasure", "crosstalk:0.1", "fake_nowhere"])
def test_an_unknown_noise_suggests_no_unrelated_device(name):
    with pytest.raises(InputError, match="Use global, depolarizing"):
        get_backend("exact", noise=name)
