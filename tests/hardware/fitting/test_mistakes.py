"""Results that no device gave, and probes that must not hide an error."""

import json

import numpy as np
import pytest
import torch
from qiskit import qasm2, transpile
from qiskit.circuit.library import efficient_su2
from qiskit.quantum_info import Pauli, Statevector

from rholink.hardware.fitting.forecast import Forecast
from rholink.hardware.fitting.probes import probe_batches
from rholink.hardware.fitting.results import MeasuredCircuit
from rholink.hardware.noise.fake_devices import fake_target
from rholink.hardware.noise.fitted.patch import Patch
from rholink.hardware.noise.fitted.sources import ErrorSource
from rholink.pipelines import calibrate
from rholink.quantum import Experiment, InputError, Request, ansatz, embedding


@pytest.fixture(scope="module")
def lines():
    generator, found = np.random.default_rng(0), []
    template = transpile(efficient_su2(2, reps=1), basis_gates=["rz", "sx", "cx"])
    for _ in range(60):
        circuit = template.assign_parameters(generator.uniform(-3, 3, 8))
        exact = np.array([Statevector(circuit).expectation_value(Pauli("Z"), [each]).real for each in (0, 1)])
        z = generator.binomial(4000, (1 + 0.95 * exact) / 2) / 2000 - 1
        found.append({"qasm": qasm2.dumps(circuit), "qubits": [0, 1], "z": z.tolist(), "shots": 4000})
    return found


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda lines: [each | {"z": each["z"][::-1]} for each in lines], "reverse order"),
        (lambda lines: [each | {"z": [-z for z in each["z"]]} for each in lines], "opposite sign"),
        (lambda lines: lines * 2, "60 lines repeat earlier ones to the last shot, as line 61 does line 1"),
    ],
)
def test_results_that_no_device_gave_are_refused(lines, spoil, cause, tmp_path):
    (tmp_path / "results.jsonl").write_text("\n".join(map(json.dumps, spoil(lines))))
    with pytest.raises(InputError, match=cause):
        calibrate(tmp_path / "results.jsonl", "fake_manila")


def test_probes_of_a_circuit_with_real_amplitudes_show_a_gates_phase_errors():
    features, weights = embedding("angle", qubits=2), ansatz("s2d", qubits=2, layers=1)
    experiment = Experiment(features.compose(weights), features.parameters, weights.parameters)
    request = Request(experiment, torch.ones(1, 2), torch.ones(weights.num_parameters))
    patch = Patch("fake_torino", fake_target("fake_torino"), (0, 1))
    (batch,) = probe_batches([request], patch, 30, 100, 0)
    probe = batch.template
    bound = [probe.circuit.assign_parameters(row) for row in batch.angles]
    forecast = Forecast([MeasuredCircuit(each, probe.measured, 100, np.zeros(2)) for each in bound], patch)
    _, slopes = forecast.values_and_slopes(np.zeros(len(forecast.terms)))
    for term in ("rotation ZZ", "rotation ZI"):
        assert slopes[:, forecast.terms.index((ErrorSource("cz", (0, 1)), term))].std() > 0.1
