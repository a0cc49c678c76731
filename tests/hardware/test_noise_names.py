import json
import subprocess
import sys

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Parameter
from qiskit.circuit.library import CPhaseGate, RZZGate, UnitaryGate
from qiskit.circuit.random import random_circuit
from qiskit.quantum_info import Kraus, Pauli, Statevector, SuperOp, random_unitary
from qiskit_aer import AerSimulator
from qiskit_aer import noise as aer
from qiskit_aer.noise.device import basic_device_gate_errors
from qiskit_ibm_runtime import fake_provider

from rholink.hardware import NOISE_KINDS, predicted_epsilon
from rholink.hardware.aer.device import AerProgram
from rholink.hardware.device import Template
from rholink.hardware.noise.fake_devices import fake_target
from rholink.hardware.noise.gate_errors import CalibratedErrors
from rholink.hardware.noise.models import get_noise
from rholink.hardware.noise.names import fake_device_folders, parse_noise
from rholink.hardware.transpile import restrict, route
from rholink.quantum import Experiment, InputError, ansatz

CIRCUIT = random_circuit(3, 4, max_operands=2, seed=5)


def probabilities(noise, circuit=CIRCUIT, basis="ZZZ"):
    template = Template(circuit, tuple(range(len(basis))), (basis,))
    return AerProgram(template, get_noise(noise)).probabilities(np.empty((1, 0)))[0, 0]


def both(error):
    return error.tensor(error)


@pytest.mark.parametrize(
    ("name", "one", "two"),
    [
        ("depolarizing:0.02", aer.depolarizing_error(0.02, 1), aer.depolarizing_error(0.02, 2)),
        ("amplitude-damping:0.03", aer.amplitude_damping_error(0.03), None),
        ("amplitude-damping:1", aer.amplitude_damping_error(1), None),
        ("phase-damping:0.1", aer.phase_damping_error(0.1), None),
        *(
            (
                f"thermal:{t1},{t2}",
                aer.thermal_relaxation_error(t1, t2, 0.032),
                both(aer.thermal_relaxation_error(t1, t2, 0.068)),
            )
            for t1, t2 in [(2, 1), (2, 3), (2, 4), (np.inf, 1)]
        ),
    ],
)
def test_gate_noises_equal_aers_own_models(name, one, two):
    model = aer.NoiseModel(["rz", "sx", "x", "cx"])
    model.add_all_qubit_quantum_error(one, ["sx", "x"])
    model.add_all_qubit_quantum_error(two or both(one), "cx")
    circuit = transpile(CIRCUIT, basis_gates=model.basis_gates, optimization_level=0)
    circuit.sx(1)
    circuit.save_probabilities()
    expected = AerSimulator(method="density_matrix", noise_model=model).run(circuit).result().data()
    np.testing.assert_allclose(probabilities(name, basis="ZYZ"), expected["probabilities"], atol=1e-10)


@pytest.mark.parametrize("probability", [0.1, 1])
@pytest.mark.parametrize("basis", ["ZZZ", "XYZ", "YXX"])
def test_depolarizing_each_qubit_shrinks_a_pauli_by_its_weight(basis, probability):
    found = probabilities(f"qubit-depolarizing:{probability}", basis=basis)
    for subset in range(8):
        label = "".join(letter if subset >> qubit & 1 else "I" for qubit, letter in enumerate(basis))
        ideal = Statevector(CIRCUIT).expectation_value(Pauli(label[::-1])).real
        value = found @ [(-1) ** (outcome & subset).bit_count() for outcome in range(8)]
        assert value == pytest.approx((1 - probability) ** subset.bit_count() * ideal, abs=1e-10)


@pytest.mark.parametrize(("name", "up", "down"), [("readout:0.1", 0.1, 0.1), ("readout:0,0.3", 0, 0.3)])
def test_readout_error_follows_its_closed_form(name, up, down):
    one = np.array([[1 - up, up], [down, 1 - down]])
    expected = Statevector(CIRCUIT).probabilities() @ np.kron(np.kron(one, one), one)
    np.testing.assert_allclose(probabilities(name), expected, atol=1e-12)


@pytest.mark.parametrize("device", ["Fez", "Sherbrooke", "Kingston", "CambridgeV2", "FractionalBackend"])
def test_a_fake_device_is_the_one_that_ibm_builds_with_the_errors_that_aer_builds(device):
    backend = getattr(fake_provider, f"Fake{device}")()
    ours, theirs = fake_target(backend.backend_name), backend.target
    assert set(ours.operation_names) == set(theirs.operation_names)
    for name in theirs:
        assert ours[name].keys() == theirs[name].keys()
        for qubits, entry in theirs[name].items():
            for field in ("error", "duration"):
                assert getattr(ours[name][qubits], field, 0) == pytest.approx(getattr(entry, field, 0))
    template = Template(ansatz("strong", qubits=4, layers=2), (0, 1, 2, 3), ("ZZZZ",))
    assert route(template, ours).circuit == route(template, theirs).circuit

    # The worst coupler is often dead, which takes the formulas to their limits.
    pairs = [(entry.error, on) for name in theirs for on, entry in theirs[name].items() if len(on or ()) == 2]
    for _, pair in (min(pairs), max(pairs)):
        for name, qubits, error in basic_device_gate_errors(target=restrict(theirs, pair)):
            channel = CalibratedErrors(ours).after(name, tuple(pair[qubit] for qubit in qubits))
            np.testing.assert_allclose(SuperOp(Kraus(channel.params)).data, SuperOp(error).data, atol=1e-9)


def test_every_fake_device_is_listed():
    names = {getattr(each, "backend_name", None) for each in vars(fake_provider).values()}
    assert set(fake_device_folders()) == names - {None}


def test_a_saved_model_reads_back(tmp_path):
    model = aer.NoiseModel(["rz", "sx", "cz", "unitary"])
    model.add_all_qubit_quantum_error(aer.thermal_relaxation_error(1, 0.5, 0.02, 0.1), "sx")
    model.add_all_qubit_quantum_error(aer.coherent_unitary_error(random_unitary(2, seed=1)), "link")
    model.add_all_qubit_quantum_error(aer.PauliError(["II", "XZ"], [0.9, 0.1]), "cz")
    turned = aer.kraus_error(Kraus(aer.amplitude_damping_error(0.2)).compose(random_unitary(2, seed=2)).data)
    model.add_quantum_error(turned.tensor(aer.depolarizing_error(0.1, 1)), "cz", [1, 2], warnings=False)
    model.add_quantum_error(aer.amplitude_damping_error(0.1), "measure", [0])
    model.add_all_qubit_readout_error(aer.ReadoutError([[0.9, 0.1], [0.2, 0.8]]))
    model.add_readout_error(aer.ReadoutError([[1, 0], [0.3, 0.7]]), [2], warnings=False)
    path = tmp_path / "Lab.json"
    path.write_text(json.dumps(model.to_dict(serializable=True)))
    circuit = CIRCUIT.copy()
    circuit.cx(1, 2)
    circuit.append(UnitaryGate([[0, 1], [1, 0]], label="link"), [0])
    np.testing.assert_allclose(probabilities(path, circuit), probabilities(model, circuit), atol=1e-10)
    assert get_noise(str(path)).description == "the noise model in Lab.json"


def gate_error(step, probability=1):
    entry = {"type": "qerror", "operations": ["sx"], "instructions": [[step]], "probabilities": [probability]}
    return json.dumps({"errors": [entry]})


@pytest.mark.parametrize(
    "text",
    [
        "",
        "[1]",
        '{"errors": [3]}',
        '{"errors": [{"type": "roerror", "probabilities": [[0.5, 0.6], [0, 1]]}]}',
        gate_error({"name": "x", "qubits": [0]}, 0.5),
        gate_error({"name": "x", "qubits": [0]}, float("nan")),
        gate_error({"name": "x", "qubits": [4]}),
        gate_error({"name": "kraus", "qubits": [0], "params": [[[2, 0], [0, 1]]]}),
    ],
)
def test_a_file_that_is_no_model_is_refused(tmp_path, text):
    (tmp_path / "model.json").write_text(text)
    with pytest.raises(InputError, match="is not a noise model"):
        get_noise(tmp_path / "model.json")


def test_names_forgive_case_and_underscores():
    assert str(parse_noise(" Amplitude_Damping: 0.10")) == "amplitude-damping:0.1"
    assert str(parse_noise("FAKE-Fez")) == "fake_fez"
    for kind in NOISE_KINDS.values():
        assert len({get_noise(kind.at(strength)).description for strength in kind.strengths}) > 3


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("depolarising:0.1", "Did you mean depolarizing:P"),
        ("ibm_fez", "Did you mean fake_fez"),
        ("?", "Use global, depolarizing"),
        ("fake_fez:0.1", "takes no numbers"),
        ("global:-0.1", "from 0 to 1"),
        ("global:0.1,0.2", "from 0 to 1"),
        ("readout:0.1,2", "from 0 to 1"),
        ("thermal:100", "two positive times"),
        ("thermal:0,0", "two positive times"),
        ("thermal:100,201", "T2 above 2·T1"),
        ("absent.json", "not a file"),
    ],
)
def test_bad_names_say_what_would_do(name, message):
    with pytest.raises(InputError, match=message):
        parse_noise(name)


def test_a_named_noise_that_touches_no_gate_is_an_error():
    circuit = QuantumCircuit(1)
    circuit.rz(0.3, 0)
    with pytest.raises(InputError, match="touches no gate"):
        probabilities("phase-damping:0.1", circuit, "Z")


def test_checking_a_name_imports_nothing_heavy():
    code = (
        "import sys; from rholink.hardware.noise.names import parse_noise; parse_noise('fake_fez');"
        "assert not {'numpy', 'torch', 'qiskit', 'qiskit_ibm_runtime'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_predictions_follow_the_closed_forms():
    circuit = QuantumCircuit(3)
    circuit.x(0)
    circuit.cx(0, 1)
    circuit.x(2)
    experiment = Experiment(circuit, observables=["IZZ", "XII"])

    def predicted(noise, experiment=experiment):
        result = predicted_epsilon(noise, experiment)
        return pytest.approx((result.gates, result.readout, result.total))

    assert predicted(None) == (0, 0, 0)
    assert predicted("global:0.3") == (0.3, 0, 0.3)
    assert predicted("depolarizing:0.1") == (0.19, 0, 0.19)
    assert predicted("qubit-depolarizing:0.1") == (0.145, 0, 0.145)
    assert predicted("readout:0.02,0.08") == (0, 0.145, 0.145)
    assert predicted("readout:0.05", Experiment(circuit, measured=[0, 2])) == (0, 0.13, 0.13)


def test_a_devices_prediction_is_near_what_aer_finds():
    circuit = QuantumCircuit(3)
    circuit.ry(1.2, 0)
    circuit.cx(0, 1)
    circuit.cx(1, 2)
    predicted = predicted_epsilon("fake_guadalupe", Experiment(circuit, observables=["XXX"]))
    value = probabilities("fake_guadalupe", circuit, "XXX") @ [(-1) ** n.bit_count() for n in range(8)]
    assert predicted.total == pytest.approx(1 - value / np.sin(1.2), rel=0.1)
    assert 0 < predicted.gates < predicted.total > predicted.readout > 0


@pytest.mark.parametrize("noise", ["depolarizing:0.1", "amplitude-damping:0.1", "fake_manila"])
def test_a_label_does_not_exempt_a_gate_from_a_named_noise(noise):
    def labelled(label):
        circuit = QuantumCircuit(2)
        circuit.x(0, label=label)
        circuit.cx(0, 1, label=label)
        return probabilities(noise, circuit, "ZZ")

    np.testing.assert_allclose(labelled("mine"), labelled(None), atol=1e-12)


@pytest.mark.parametrize(("gate", "label"), [("rzz", None), ("cp", None), ("rzz", "mine")])
def test_a_models_errors_on_a_rotation_are_placed_as_aer_places_them(gate, label):
    model = aer.NoiseModel(["rz", "sx", "cx", gate])
    model.add_all_qubit_quantum_error(aer.depolarizing_error(0.5, 2), label or gate)
    model.add_all_qubit_quantum_error(aer.depolarizing_error(0.01, 1), "x")
    circuit = QuantumCircuit(2)
    circuit.x(0)
    circuit.append({"rzz": RZZGate, "cp": CPhaseGate}[gate](Parameter("w"), label=label), [0, 1])
    nested = QuantumCircuit(2).compose(circuit.to_gate())
    bound = circuit.assign_parameters([0.3])
    for each in (circuit, nested):
        trainable = predicted_epsilon(model, Experiment(each, weights=each.parameters))
        assert trainable == pytest.approx(predicted_epsilon(model, Experiment(bound)))
    found = probabilities(model, bound, "ZZ")
    bound.save_probabilities()
    expected = AerSimulator(method="density_matrix", noise_model=model).run(bound).result().data()
    np.testing.assert_allclose(found, expected["probabilities"], atol=1e-10)
