import numpy as np
import pytest
import torch
from qiskit import qasm3
from qiskit.quantum_info import Pauli, Statevector

from rholink.hardware import get_backend
from rholink.pipelines import load_model
from rholink.pipelines.sensing.circuits import read_own_circuit
from rholink.pipelines.sensing.model import SensingModel
from rholink.pipelines.sensing.network import QNN
from rholink.pipelines.sensing.problem import Problem
from rholink.pipelines.sensing.settings import QNNArchitecture
from rholink.quantum.errors import InputError


@pytest.fixture(scope="module")
def model(split, own_circuit):
    problem = Problem.of(split.train)
    architectures = [
        QNNArchitecture(ansatz="mps", qubits=11, angle_scale=1),
        QNNArchitecture(embedding="iqp", ansatz="random", ansatz_seed=5, qubits=4, layers=2, head="dnn"),
        QNNArchitecture(ansatz="own", qasm=read_own_circuit(own_circuit), qubits=3, layers=2, angle_scale=1),
    ]
    return SensingModel(problem, [QNN(one, *problem.shape, seed=7) for one in architectures])


def test_the_papers_winner_has_54_circuit_parameters_and_512_in_all(split):
    network = QNN(QNNArchitecture(ansatz="mps", qubits=10, layers=3), 36, 8)
    described = SensingModel(Problem.of(split.train), [network]).describe()
    assert (described["circuit_parameters"], described["total_parameters"]) == (54, 512)


def test_an_ensemble_comes_back_from_its_files(model, split, tmp_path):
    model.save(tmp_path / "model")
    loaded, rows = load_model(tmp_path / "model"), split.test.features.copy()
    rows[0, 1] = np.nan
    assert np.array_equal(loaded.classify(rows).probabilities, model.classify(rows).probabilities)
    assert (loaded.classes, loaded.feature_names) == (model.classes, tuple("abcd"))


def test_the_exported_circuits_give_the_models_answer_in_qiskit(model, split):
    row, answers = split.test.features[:1], []
    for text, request, member in zip(model.to_qasm(), model.requests(row), model.members, strict=True):
        circuit = qasm3.loads(text).remove_final_measurements(inplace=False)
        state = Statevector(circuit.assign_parameters(request.inputs[0].tolist()))
        z = [state.expectation_value(Pauli("Z"), [qubit]).real for qubit in range(circuit.num_qubits)]
        answers.append(member.head(torch.tensor(z).float()).softmax(0).detach().numpy())
    np.testing.assert_allclose(model.classify(row).probabilities[0], np.mean(answers, axis=0), atol=1e-5)


def test_aer_agrees_within_its_shots(model, split):
    rows = split.test.features[:3]
    exact, sampled = model.classify(rows), model.classify(rows, backend=get_backend("aer", shots=20_000))
    np.testing.assert_allclose(sampled.probabilities, exact.probabilities, atol=0.01)
    assert sampled.origin != exact.origin


def test_a_wrong_column_count_is_refused(model):
    with pytest.raises(InputError, match="rows of 4 features"):
        model.predict(np.zeros((2, 5)))
