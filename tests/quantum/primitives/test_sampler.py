"""`Sampler` against Qiskit's `StatevectorSampler` and state vectors."""

import pickle
import traceback

import numpy as np
import pytest
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, generate_preset_pass_manager
from qiskit.circuit.library import PauliEvolutionGate, real_amplitudes, zz_feature_map
from qiskit.primitives import BitArray, StatevectorSampler
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import SparsePauliOp, Statevector
from qiskit_machine_learning import QiskitMachineLearningError
from qiskit_machine_learning.algorithms import VQC, QBayesian
from qiskit_machine_learning.neural_networks import SamplerQNN
from qiskit_machine_learning.state_fidelities import ComputeUncompute

from rholink.hardware import get_backend
from rholink.quantum import Engine, InputError, Sampler
from tests.quantum.reference import random_experiment

FEATURES, TRAINED = zz_feature_map(3, reps=1), real_amplitudes(3, reps=1)
CIRCUIT = FEATURES.compose(TRAINED)
MEASURED = CIRCUIT.measure_all(inplace=False)
VALUES = np.random.default_rng(0).uniform(-1, 1, (4, 9))
MANY = 10**10


def frequencies(bits, loc=None):
    counts = bits.get_int_counts(loc)
    return np.array([counts.get(outcome, 0) for outcome in range(2**bits.num_bits)]) / sum(counts.values())


@pytest.mark.parametrize("seed, backend", [(0, "exact"), (1, "exact"), (2, "exact"), (3, "aer")])
def test_registers_agree_with_qiskits(seed, backend):
    rng, circuit = np.random.default_rng(seed), random_experiment(seed, 4, 15).circuit
    circuit.add_register(ClassicalRegister(9, "long"), ClassicalRegister(2, "short"))
    circuit.measure(rng.permutation(4).tolist(), [8, 0, 10, 3])
    values = rng.normal(size=(2, 1, circuit.num_parameters))
    pubs = [(circuit, values), (circuit.assign_parameters(values[0, 0]), None, 3000)]
    ours = Sampler(get_backend(backend), seed).run(pubs, shots=2000).result()
    theirs = StatevectorSampler(seed=rng).run(pubs, shots=2000).result()
    for mine, stock in zip(ours, theirs, strict=True):
        assert list(mine.data) == list(stock.data) and mine.metadata["shots"] == stock.metadata["shots"]
        for loc in np.ndindex(stock.data.shape):
            counts = {name: bits.get_counts(loc) for name, bits in mine.data.items()}
            joint = [frequencies(each.join_data(), loc) for each in (mine, stock)]
            np.testing.assert_allclose(*joint, atol=0.06)
            for name, bits in mine.data.items():
                assert bits.array.shape == stock.data[name].array.shape
                assert counts[name] == BitArray(bits.array, bits.num_bits).get_counts(loc)


def test_counts_follow_the_exact_probabilities():
    bits = Sampler(seed=0).run([(MEASURED, VALUES.reshape(2, 2, 9), MANY)]).result()[0].data.meas
    for row, loc in zip(VALUES, [(0, 0), (0, 1), (-1, 0), (1, -1)], strict=True):
        expected = Statevector(CIRCUIT.assign_parameters(row)).probabilities()
        np.testing.assert_allclose(frequencies(bits, loc), expected, atol=3e-5)


def test_a_seed_fixes_a_sequence_of_fresh_shots_in_no_order():
    def shots(sampler):
        result = sampler.run([(MEASURED, VALUES[[0, 0]])]).result()
        return pickle.loads(pickle.dumps(result))[0].data.meas.array

    sampler = Sampler(seed=5)
    first, second = shots(sampler), shots(sampler)
    assert first.shape == (2, 1024, 1) and (first == shots(Sampler(seed=5))).all()
    assert (first != second).any() and (first[0] != first[1]).any()
    assert abs(np.corrcoef(np.arange(1024), first[0, :, 0])[0, 1]) < 0.12


def test_noise_reaches_the_shots():
    circuit = QuantumCircuit(1)
    circuit.x(0)
    circuit.measure_all()
    for name in ("exact", "aer"):
        result = Sampler(get_backend(name, noise="readout:0.1"), 0).run([circuit], shots=10**6).result()[0]
        np.testing.assert_allclose(frequencies(result.data.meas), [0.1, 0.9], atol=2e-3)
        assert "readout" in result.metadata["origin"] and "1,000,000 shots" in result.metadata["origin"]


def test_unlinked_qubits_are_sampled_apart():
    circuit = QuantumCircuit(100)
    for first in range(20):
        circuit.ry(0.1 * first, first)
        circuit.cx(first, first + 50)
    circuit.measure_all()
    bits = Sampler(seed=0).run([circuit], shots=4000).result()[0].data.meas.to_bool_array("little")
    assert (bits[:, :50] == bits[:, 50:]).all() and not bits[:, 20:50].any()
    np.testing.assert_allclose(bits[:, :20].mean(axis=0), np.sin(0.05 * np.arange(20)) ** 2, atol=0.03)
    assert abs(np.corrcoef(bits[:, 18], bits[:, 19])[0, 1]) < 0.06


def test_an_unlinked_part_holds_only_its_own_gates():
    circuit = QuantumCircuit(30, 30)
    circuit.x(range(0, 30, 4))
    circuit.h([1, 29])
    circuit.measure(1, 0)  # This bit is measured again, and the qubit has collapsed all the same.
    circuit.h([1, 29])
    circuit.measure(range(30), range(30))
    widths = []

    class Watching(Engine):
        def run(self, requests):
            widths.append(requests[0].experiment.circuit.num_qubits)
            return super().run(requests)

    counts = Sampler(Watching(), seed=0).run([circuit]).result()[0].data.c.get_int_counts()
    assert counts.keys() == {0x11111111, 0x11111113} and max(widths) <= 6


def test_a_wait_after_the_final_measurement_changes_nothing():
    circuit = QuantumCircuit(1, 1)
    circuit.x(0)
    circuit.measure(0, 0)
    scheduled = circuit.copy()
    scheduled.delay(100_000, 0)
    samplers = [Sampler(get_backend("exact", noise="fake_manila"), seed=0) for _ in range(2)]
    plain, waiting = (
        s.run([c]).result()[0].data.c for s, c in zip(samplers, (circuit, scheduled), strict=True)
    )
    assert plain.get_counts() == waiting.get_counts()


def test_the_samplers_seed_counts_on_aer():
    first, again, other = (
        Sampler(get_backend("aer"), seed).run([(MEASURED, VALUES)]).result()[0].data.meas.get_counts()
        for seed in (1, 1, 2)
    )
    assert first == again != other


def test_a_gradient_that_the_library_would_misread_is_refused():
    manager = generate_preset_pass_manager(1, GenericBackendV2(5, seed=0), initial_layout=[3, 4, 1])
    roles = {"input_params": FEATURES.parameters, "weight_params": TRAINED.parameters}
    qnn = SamplerQNN(circuit=manager.run(CIRCUIT), sampler=Sampler(), interpret=bool, output_shape=2, **roles)
    qnn.forward(np.ones(3), np.ones(6))
    with pytest.raises(QiskitMachineLearningError) as caught:
        qnn.backward(np.ones(3), np.ones(6))
    assert "from_qnn" in "".join(traceback.format_exception(caught.value))


def test_a_bit_keeps_what_was_measured_in_mid_circuit():
    circuit = QuantumCircuit(1, 2)
    circuit.ry(1.0, 0)
    circuit.measure(0, 0)
    circuit.ry(2.0, 0)
    circuit.measure(0, 1)
    first, turned = np.sin([0.5, 1.0]) ** 2
    expected = [(1 - first) * (1 - turned), first * turned, (1 - first) * turned, first * (1 - turned)]
    bits = Sampler(seed=0).run([circuit], shots=MANY).result()[0].data.c
    np.testing.assert_allclose(frequencies(bits), expected, atol=3e-5)
    bits = Sampler(get_backend("aer")).run([circuit], shots=10**5).result()[0].data.c
    np.testing.assert_allclose(frequencies(bits), expected, atol=0.008)
    with pytest.raises(InputError, match="does not run on a device"):
        Sampler(get_backend("aer", noise="fake_manila")).run([circuit])


def test_a_branch_links_its_qubits_to_those_that_it_tests():
    circuit, flip = QuantumCircuit(14, 14), QuantumCircuit(1)
    flip.x(0)
    circuit.h(range(13))
    circuit.measure(0, 0)
    circuit.if_test((circuit.clbits[0], 1), flip, [13], [])
    circuit.measure(range(1, 14), range(1, 14))
    bits = Sampler(seed=0).run([circuit]).result()[0].data.c.to_bool_array("little")
    assert (bits[:, 0] == bits[:, 13]).all() and 0.4 < bits[:, 0].mean() < 0.6


def qnn(circuit, **options):
    roles = {"input_params": FEATURES.parameters, "weight_params": TRAINED.parameters}
    return SamplerQNN(circuit=circuit, **roles, input_gradients=True, **options)


@pytest.mark.parametrize(
    "form", ["plain", "register c", "measured, then laid out", "laid out, then measured"]
)
def test_sampler_qnn_reads_each_row_however_the_circuit_is_measured(form):
    device = GenericBackendV2(20, seed=0)
    passes = generate_preset_pass_manager(1, device, initial_layout=[17, 1, 6], seed_transpiler=0)
    own_register = QuantumCircuit(3, 3).compose(CIRCUIT)
    own_register.measure(range(3), range(3))
    circuit = {
        "plain": CIRCUIT,
        "register c": own_register,
        "measured, then laid out": passes.run(MEASURED),
        "laid out, then measured": passes.run(CIRCUIT),
    }[form]
    ours = qnn(circuit, sampler=Sampler(seed=0, default_shots=MANY)).forward(VALUES[:, :3], VALUES[0, 3:])
    np.testing.assert_allclose(ours, qnn(CIRCUIT).forward(VALUES[:, :3], VALUES[0, 3:]), atol=3e-5)


def test_sampler_qnn_gradients():
    ours, stock = qnn(CIRCUIT, sampler=Sampler(seed=0, default_shots=MANY)), qnn(CIRCUIT)
    for mine, theirs in zip(
        *(each.backward(VALUES[0, :3], VALUES[0, 3:]) for each in (ours, stock)), strict=True
    ):
        np.testing.assert_allclose(mine, theirs, atol=3e-4)


def test_compute_uncompute_and_bayesian_inference():
    sampler = Sampler(seed=0, default_shots=MANY)
    fidelity = ComputeUncompute(sampler)
    found = fidelity.run([FEATURES] * 4, [FEATURES] * 4, VALUES[:, :3], VALUES[:, 3:6]).result().fidelities
    states = [[Statevector(FEATURES.assign_parameters(x)) for x in (row[:3], row[3:6])] for row in VALUES]
    np.testing.assert_allclose(found, [abs(a.inner(b)) ** 2 for a, b in states], atol=3e-5)
    assert not vars(fidelity.options)

    network = QuantumCircuit(QuantumRegister(1, "rain"), QuantumRegister(1, "wet"))
    network.ry(2 * np.arcsin(np.sqrt(0.2)), 0)
    network.ry(2 * np.arcsin(np.sqrt(0.1)), 1)
    network.cry(2 * np.arcsin(np.sqrt(0.9)) - 2 * np.arcsin(np.sqrt(0.1)), 0, 1)
    ours, stock = (
        QBayesian(network, sampler=each).inference({"rain": 1}, {"wet": 1}) for each in (sampler, None)
    )
    assert ours == pytest.approx(stock, abs=1e-4) and ours == pytest.approx(0.18 / 0.26, abs=0.01)


def test_a_model_on_the_sampler_can_be_stored(tmp_path):
    model = VQC(feature_map=FEATURES, ansatz=TRAINED, sampler=Sampler(seed=0))
    model.to_dill(str(tmp_path / "model"))
    loaded = VQC.from_dill(str(tmp_path / "model"))
    outputs = [each.neural_network.forward(VALUES[0, :3], VALUES[0, 3:]) for each in (model, loaded)]
    np.testing.assert_array_equal(*outputs)


def trotterized():
    circuit = QuantumCircuit(13)
    circuit.append(PauliEvolutionGate(SparsePauliOp(["X", "Z"])), [0])
    return circuit.measure_all(inplace=False)


def wide():
    circuit = real_amplitudes(60, reps=30).assign_parameters(np.ones(60 * 31))
    circuit.measure_all()
    return circuit


@pytest.mark.parametrize(
    "pubs, cause",
    [
        (MEASURED, "list of PUBs"),
        ([(CIRCUIT, VALUES)], "measure something"),
        ([(MEASURED, VALUES, 0)], "Shots"),
        ([(MEASURED, VALUES, 2.5)], "Shots"),
        ([MEASURED], "9 parameter"),
        ([trotterized()], "only approximate"),
        ([wide()], "60 linked qubits.*Aer"),
    ],
)
def test_bad_pubs_are_refused(pubs, cause):
    with pytest.raises(InputError, match=cause):
        Sampler().run(pubs)
