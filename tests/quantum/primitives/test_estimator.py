"""`Estimator` against Qiskit's `StatevectorEstimator`."""

import numpy as np
import pytest
from qiskit import QuantumCircuit, transpile
from qiskit.circuit import Gate, Parameter
from qiskit.circuit.library import (
    GlobalPhaseGate,
    HGate,
    MCPhaseGate,
    MCXGate,
    PauliEvolutionGate,
    RYGate,
    StatePreparation,
    UnitaryGate,
    XGate,
    YGate,
    real_amplitudes,
    zz_feature_map,
)
from qiskit.primitives import StatevectorEstimator
from qiskit.primitives.containers.estimator_pub import EstimatorPub
from qiskit.providers.fake_provider import GenericBackendV2
from qiskit.quantum_info import (
    SparsePauliOp,
    Statevector,
    random_clifford,
    random_statevector,
    random_unitary,
)
from qiskit_machine_learning import QiskitMachineLearningError
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.gradients import LinCombEstimatorGradient, ParamShiftEstimatorGradient
from qiskit_machine_learning.neural_networks import EstimatorQNN

from rholink.hardware import get_backend
from rholink.quantum import Engine, Estimator, InputError, embedding
from tests.quantum.reference import random_experiment

FEATURES, TRAINED = zz_feature_map(2, reps=1), real_amplitudes(2, reps=1)
CIRCUIT = FEATURES.compose(TRAINED)
VALUES = np.random.default_rng(0).uniform(-1, 1, (4, 6))


class Watched(Engine):
    def __init__(self):
        self.calls = []

    def run(self, requests):
        self.calls.append(list(requests))
        return super().run(requests)


def assert_as_qiskit(pubs, estimator=None):
    ours, theirs = ((each).run(pubs).result() for each in (estimator or Estimator(), StatevectorEstimator()))
    for mine, stock in zip(ours, theirs, strict=True):
        assert mine.data.shape == stock.data.shape
        np.testing.assert_allclose(mine.data.evs, stock.data.evs, atol=1e-9, strict=True)
        np.testing.assert_array_equal(mine.data.stds, stock.data.stds, strict=True)


@pytest.mark.parametrize("seed", range(4))
def test_pubs_broadcast_as_qiskits_do(seed):
    rng, pubs = np.random.default_rng(seed), []
    for experiment in [random_experiment(2 * seed + k, 3, 12) for k in range(2)]:
        circuit, (a, b, c, d) = experiment.circuit, experiment.observables

        def values(*shape, count=circuit.num_parameters):
            return rng.normal(size=(*shape, count))

        pubs += [
            (circuit, a, values()),
            (circuit, [a, b, c], values()),
            (circuit, [[a], [d]], values(3)),
            (circuit.copy(), [b, c, b], values(2, 3).tolist()),
            (circuit, {"XIZ": 2, "IYI": -1}, dict(zip(circuit.parameters, values(2).T, strict=True))),
            (circuit, a, values(0)),
            (circuit.assign_parameters(values()), ["ZZI", "XYZ"]),
            (circuit.assign_parameters(values()), "IZI"),
            EstimatorPub.coerce((circuit, [c, d], values(1)), 0.0),
        ]
    assert_as_qiskit([pubs[place] for place in rng.permutation(len(pubs))])


def test_one_parameter_needs_no_last_axis_and_projectors_work():
    circuit = QuantumCircuit(1, metadata={"mine": 1})
    circuit.ry(Parameter("t"), 0)
    angles = np.array([0.1, 0.7, 2.0])
    result = Estimator().run([(circuit, "1", angles)], precision=0.1).result()[0]
    np.testing.assert_allclose(result.data.evs, np.sin(angles / 2) ** 2)
    assert result.metadata == {
        "origin": "exact simulation",
        "shots": None,
        "target_precision": 0.1,
        "circuit_metadata": {"mine": 1},
    }


def test_copies_and_bound_copies_share_a_request_and_a_program():
    backend, nested = Watched(), QuantumCircuit(2)
    nested.append(CIRCUIT.to_gate(), [1, 0])
    for circuit in (CIRCUIT, nested):
        for scale in (1, 2):
            assert_as_qiskit([(circuit.copy(), "XZ", scale * row) for row in VALUES], Estimator(backend))
        assert_as_qiskit([(circuit.assign_parameters(row), "XZ") for row in VALUES], Estimator(backend))
        assert_as_qiskit([(circuit.assign_parameters(3 * VALUES[0]), "XZ")], Estimator(backend))
        [first], [second], [bound], [bound_again] = backend.calls[-4:]
        assert first.experiment is second.experiment and bound.experiment is bound_again.experiment


def named(name, angle):
    gate = Gate(name, 1, [])
    gate.definition = QuantumCircuit(1)
    gate.definition.ry(angle, 0)
    return gate


@pytest.mark.parametrize(
    "make",
    [
        lambda k: RYGate(0.3 + 1e-7 * k),
        lambda k: RYGate(k * np.pi / 2),
        lambda k: named("h", k),
        lambda k: UnitaryGate(random_unitary(4, seed=k)),
        lambda k: StatePreparation(random_statevector(4, seed=k)),
        lambda k: random_clifford(2, seed=k),
        lambda k: RYGate(0.4 + k).control(1, annotated=True),
        lambda k: RYGate(0.4).control(1, ctrl_state=k % 2, annotated=True),
        lambda k: GlobalPhaseGate(0.4 + k).control(1, annotated=True),
        lambda k: PauliEvolutionGate(SparsePauliOp(["XY", "YZ", "ZZ"][k]), 0.4),
    ],
)
@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_a_changed_gate_never_gets_the_old_program(make):
    circuit = CIRCUIT.copy()
    for k in range(3):
        circuit.append(gate := make(k), range(gate.num_qubits))
        assert_as_qiskit([(circuit, ["XZ", "ZY"], VALUES[0])])
        circuit.data.pop()


@pytest.mark.parametrize(
    "make",
    [
        lambda k: StatePreparation(random_statevector(256, seed=k)),
        lambda k: MCXGate(7, ctrl_state=k),
        lambda k: MCPhaseGate(1.0 + k, 7),
        lambda k: [XGate(), YGate(), HGate()][k].control(7, annotated=False),
    ],
)
def test_nor_does_a_changed_gate_that_is_applied_whole(make):
    for k in range(3):
        circuit, gate = QuantumCircuit(8), make(k)
        if not (prepares := isinstance(gate, StatePreparation)):
            circuit.ry(1.3, range(8))
            circuit.rx(1.0, range(8))
        circuit.append(gate, range(8))
        labels = ["XIIIIIII", "IIIIIIIY", "ZIIIIIXI"]
        state = Statevector(gate.params if prepares else circuit)
        expected = [state.expectation_value(SparsePauliOp(label)).real for label in labels]
        np.testing.assert_allclose(
            Estimator().run([(circuit, labels)]).result()[0].data.evs, expected, atol=1e-9
        )


@pytest.mark.parametrize("features", [raw_feature_vector(8), embedding("amplitude", qubits=3)])
def test_an_amplitude_embedding_is_compiled_once(features):
    backend, rows = Watched(), np.random.default_rng(0).normal(size=(4, 8))
    expected = [Statevector(row).expectation_value(SparsePauliOp("XZX")).real / (row @ row) for row in rows]
    for _ in range(2):
        found = Estimator(backend).run([(features.copy(), "XZX", rows)]).result()[0].data.evs
        np.testing.assert_allclose(found, expected, atol=1e-9)
    assert backend.calls[0][0].experiment is backend.calls[1][0].experiment


def test_changes_in_place_are_seen():
    circuit, observable = CIRCUIT.copy(), SparsePauliOp(["XZ", "ZI"], [1, 2])
    circuit.append(named("mine", 0.3), [0])
    for change in (
        lambda: None,
        lambda: circuit.data[-1].operation.definition.rx(0.5, 0),
        lambda: circuit.data.__setitem__(0, circuit.data[0].replace(qubits=circuit.qubits[1:])),
        lambda: circuit.assign_parameters({TRAINED.parameters[0]: Parameter("a")}, inplace=True),
        lambda: observable.coeffs.__setitem__(0, 5),
    ):
        change()
        assert_as_qiskit([(circuit, observable, VALUES)])


def test_a_transpiled_circuit_runs_on_its_own_qubits():
    routed = transpile(CIRCUIT, GenericBackendV2(60, seed=0), initial_layout=[50, 3], seed_transpiler=0)
    result = Estimator().run([(routed, SparsePauliOp("XZ").apply_layout(routed.layout), VALUES)]).result()
    expected = StatevectorEstimator().run([(CIRCUIT, "XZ", VALUES)]).result()
    np.testing.assert_allclose(result[0].data.evs, expected[0].data.evs, atol=1e-9)


@pytest.mark.parametrize("gradient", [ParamShiftEstimatorGradient, LinCombEstimatorGradient])
def test_estimator_qnn_and_its_gradients(gradient):
    def answers(estimator):
        qnn = EstimatorQNN(
            circuit=CIRCUIT,
            estimator=estimator,
            gradient=gradient(estimator),
            observables=[SparsePauliOp("XZ"), SparsePauliOp("IZ")],
            input_params=FEATURES.parameters,
            weight_params=TRAINED.parameters,
            input_gradients=True,
            **({} if isinstance(estimator, Estimator) else {"default_precision": 0}),
        )
        return qnn.forward(VALUES[:2, :2], VALUES[0, 2:]), *qnn.backward(VALUES[:2, :2], VALUES[0, 2:])

    for ours, theirs in zip(answers(Estimator()), answers(StatevectorEstimator()), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-9)


def test_shots_follow_the_precision_and_scatter_as_the_stds_say():
    noise, rows = "depolarizing:0.02", np.tile(VALUES[0], (100, 1))
    pubs = [(CIRCUIT, "XZ", rows), (CIRCUIT, "IZ", rows), (CIRCUIT, "XZ", rows), (CIRCUIT, "XZ", rows, 0.01)]
    sampled = Estimator(get_backend("aer", noise=noise, shots=400)).run(pubs).result()
    exact = Estimator(get_backend("exact", noise=noise)).run(pubs).result()
    assert [each.metadata["shots"] for each in sampled] == [400, 400, 400, 10_000]
    assert "Aer" in sampled[0].metadata["origin"] and "depolarizing" in exact[0].metadata["origin"]
    assert (sampled[0].data.evs != sampled[2].data.evs).any()
    for drawn, truth in zip(sampled, exact, strict=True):
        scores = (drawn.data.evs - truth.data.evs) / drawn.data.stds
        assert abs(scores.mean()) < 0.4 and 0.75 < scores.std() < 1.25


def test_shots_go_only_on_the_pairs_that_are_asked_for():
    backend, batches = get_backend("aer", shots=100), []
    sample = backend.device.sample
    backend.device.sample = lambda given: batches.extend(given) or sample(given)
    Estimator(backend).run([(CIRCUIT, ["XX", "YY", "ZZ", "XX"], VALUES)])
    assert sum(len(each.shots) * len(each.template.bases) for each in batches) == 4
    batches.clear()
    Estimator(backend).run([(CIRCUIT, "ZI", VALUES), (CIRCUIT, "IZ", VALUES)])
    assert sum(len(each.shots) * len(each.template.bases) for each in batches) == 4


def trotterized(time=1.0):
    circuit = QuantumCircuit(1)
    circuit.append(PauliEvolutionGate(SparsePauliOp(["X", "Z"]), time), [0])
    return circuit


@pytest.mark.parametrize(
    "pubs, cause",
    [
        ((CIRCUIT, "ZZ", VALUES), "list of PUBs"),
        (CIRCUIT, "list of PUBs"),
        ([("circuit", "ZZ")], "QuantumCircuit"),
        ([(CIRCUIT, "ZZ")], "6 parameter"),
        ([(CIRCUIT, "ZZ", VALUES[:, :5])], "6 parameter"),
        ([(CIRCUIT, "ZZ", VALUES * 1j)], "real"),
        ([(CIRCUIT, "ZZ", VALUES * np.nan)], "not finite"),
        ([(CIRCUIT, "ZZZ", VALUES)], "3 qubits"),
        ([(CIRCUIT, "ZQ", VALUES)], "observables"),
        ([(CIRCUIT, ["ZZ"] * 3, VALUES)], "broadcast"),
        ([(CIRCUIT, "ZZ", VALUES, -1)], "precision"),
        ([(QuantumCircuit(40), "0" * 40)], "projects 40"),
        ([(trotterized(), "Z")], "exact exponential"),
        ([(trotterized(time), "Z") for time in (2.0, 3.0)], "exact exponential"),
    ],
)
def test_bad_pubs_are_refused(pubs, cause):
    with pytest.raises(InputError, match=cause) as caught:
        Estimator().run(pubs)
    assert isinstance(caught.value, QiskitMachineLearningError)
