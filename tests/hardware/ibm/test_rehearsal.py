"""Packing and the rehearsal on fake_fez."""

import itertools
import json
import pickle

import numpy as np
import pytest
import torch

from rholink.hardware.device import Template
from rholink.hardware.ibm.jobs import list_jobs
from rholink.hardware.ibm.packing import Packer
from rholink.hardware.noise.fake_devices import fake_target
from rholink.hardware.noisy_engine import NoisyEngine
from rholink.pipelines import load_model
from rholink.pipelines.data.source import load_split
from rholink.quantum import ansatz, embedding
from rholink.quantum.backend import Request
from rholink.quantum.experiment import Experiment
from rholink.quantum.states.link import StateLink
from tests.hardware.ibm.programs import backend, lopsided, measure, request, truth


def rehearsal(**options):
    return backend(**{"device": "fake_fez", "shots": 1024} | options)


def qnn(name, layers, rows):
    features, circuit = embedding("angle", qubits=10), ansatz(name, qubits=10, layers=layers)
    generator = torch.Generator().manual_seed(0)
    inputs, weights = (
        torch.randn(size, generator=generator) for size in ((rows, 10), circuit.num_parameters)
    )
    return Request(
        Experiment(features.compose(circuit), features.parameters, circuit.parameters), inputs, weights
    )


@pytest.mark.parametrize("name, layers", [("mps", 3), ("s2d", 1)])
def test_a_whole_test_set_fits_the_default_budget(name, layers):
    packed, alone = (rehearsal(pack=pack).plan([qnn(name, layers, 1040)]) for pack in (True, False))
    assert packed.rows_per_shot >= 9 and alone.executions >= 8 * packed.executions
    assert packed.device_seconds < 60 and alone.device_seconds == pytest.approx(375, rel=0.02)
    assert (packed.jobs, packed.two_qubit_gates, packed.shots) == (1, 9 * layers, 1040 * 1024)


def test_packing_costs_the_built_in_model_at_most_two_points():
    model, test = load_model("poses"), load_split(None).test
    features, labels = test.features[::3], test.labels[::3]
    packed, alone = (
        np.mean(model.predict(features, backend=rehearsal(pack=pack, max_qpu_seconds=200)) == labels)
        for pack in (True, False)
    )
    assert alone > 0.8 and packed >= alone - 0.02


@pytest.mark.parametrize("epsilon", [0.1, 0.9])
def test_the_transcoders_load_packs_twenty_times(epsilon):
    factors = torch.randn(3200, 8, 8, dtype=torch.complex128, generator=torch.Generator().manual_seed(0))
    factors /= torch.linalg.matrix_norm(factors, keepdim=True)
    requests = StateLink(8).circuits(factors, epsilon, copies=128).requests
    packed, alone = (rehearsal(pack=pack).plan(requests) for pack in (True, False))
    assert packed.rows_per_shot >= 20 and packed.jobs == 1
    assert packed.shots == 3200 * 128 and packed.shots >= 15 * packed.executions
    assert alone.executions >= 20 * packed.executions


@pytest.mark.parametrize("device", ["fake_fez", "fake_brisbane", "fake_miami"])
@pytest.mark.parametrize("qubits", [1, 3, 10])
def test_parts_are_separated_and_sound(device, qubits):
    target = fake_target(device)
    circuit = ansatz("mps", qubits) if qubits > 1 else embedding("angle", qubits=1)
    packing = Packer(target).pack(Template(circuit, tuple(range(qubits)), ("Z" * qubits,)))
    distance = target.build_coupling_map().distance_matrix
    assert len(packing.parts) >= 3
    assert all(distance[np.ix_(*pair)].min() >= 2 for pair in itertools.combinations(packing.parts, 2))
    packed = packing.packed(len(packing.parts), "Z" * qubits)
    for step in packed.data:
        assert target[step.name][tuple(packed.find_bit(qubit).index for qubit in step.qubits)].error < 0.2


def test_a_qubit_that_goes_bad_is_left_out(ibm):
    used = []
    for seed in range(2):
        sampler = backend(seed=seed)
        sampler.run([request(40)])
        used.append(set(sampler.device.record(counts=False)["qubits"]))
        ibm.broken = {min(used[0])}
    assert min(used[0]) not in used[1]


def test_the_calibration_predicts_the_rehearsal_and_packing_costs_little():
    asked = request(30, qubits=4, observables=["IIIZ", "IIZI", "IXII", "ZIII", "ZZII"])
    sampler = rehearsal(shots=8000)
    (result,), exact = sampler.run([asked]), truth(asked)

    def contrast(values):
        return float((values.numpy() * exact).sum() / (exact**2).sum())

    # Another backend's experiment, as a report would make it, must be predicted alike.
    twin = request(30, qubits=4, observables=asked.experiment.observables)
    for measured, readout in ((result.raw, True), (result, False)):
        (predicted,) = NoisyEngine(sampler.device.noise(readout=readout)).run([twin])
        assert contrast(measured.values) == pytest.approx(contrast(predicted.values), abs=0.012)
    alone = measure(asked, device="fake_fez", shots=8000, pack=False, max_qpu_seconds=200)
    assert contrast(result.raw.values) < contrast(result.values) < 1
    assert contrast(result.values) > contrast(alone) - 0.04


def test_a_rehearsal_says_so_everywhere_and_leaves_the_ledger_alone(ibm, tmp_path):
    lines = []
    sampler = backend(device="fake_guadalupe", progress=lines.append, ledger=tmp_path / "ledger")
    (result,) = sampler.run([request()])
    record = json.loads(json.dumps(sampler.device.record()))
    assert record["simulated"] and record["seconds_estimated"]
    assert all("simulated" in text.lower() for text in [result.origin, *record["job_ids"], *lines])
    assert not ibm.requests and list_jobs() == []


def test_a_rehearsal_repeats_with_its_seed():
    first, again, other = (measure(device="fake_guadalupe", seed=seed) for seed in (0, 0, 1))
    assert torch.equal(first, again) and not torch.equal(first, other)
    copied = pickle.loads(pickle.dumps(backend(device="fake_guadalupe")))
    assert torch.equal(copied.run([request()])[0].values, first)


def test_a_circuit_without_parameters_is_rehearsed_and_predicted():
    circuit = lopsided().assign_parameters([0.1, 0.2, 0.3])
    asked, sampler = Request(Experiment(circuit), torch.empty(1, 0), torch.empty(0)), rehearsal(shots=20_000)
    measured, predicted = (each.run([asked])[0] for each in (sampler, NoisyEngine(sampler.device.noise())))
    np.testing.assert_allclose(measured.raw.values, predicted.values, atol=0.03)
    np.testing.assert_allclose(measured.values, truth(asked), atol=0.08)
