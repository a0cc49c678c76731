"""Known states read right through the real client, whatever the layout."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit.quantum_info import SparsePauliOp, random_unitary

from rholink.hardware.device import Batch, Template
from rholink.hardware.ibm import orders
from rholink.quantum.backend import Request
from rholink.quantum.experiment import Experiment
from tests.hardware.ibm.programs import assert_right, backend, lopsided, measure, request, truth

TURNED = ["IIX", "IYZ", "ZXI", "YII", SparsePauliOp(["ZZI", "III"], [0.5, 0.2])]


def read_both_ways(**options):
    requests = [request(5, measured=[2, 0, 1]), request(5, observables=TURNED)]
    for asked, result in zip(requests, backend(**options).run(requests), strict=True):
        assert_right(result.values, asked)


@pytest.mark.parametrize("pack", [True, False])
@pytest.mark.parametrize("level", range(4))
def test_every_level_and_packing(ibm, level, pack):
    read_both_ways(optimization_level=level, pack=pack)
    assert len(ibm.jobs) == 1


@pytest.mark.parametrize("twirling, decoupling", [(True, False), (False, True), (True, True)])
def test_twirling_and_decoupling(ibm, twirling, decoupling):
    read_both_ways(twirling=twirling, decoupling=decoupling)
    item = ibm.jobs[0].program.items[0]
    assert hasattr(item, "samplex") == twirling
    assert ("delay" in item.circuit.count_ops()) == decoupling


@pytest.mark.parametrize(
    "device, gate, options",
    [
        ("ibm_fez", "cz", {}),
        ("ibm_brisbane", "ecr", {"optimization_level": 0}),
        ("ibm_brisbane", "ecr", {"twirling": True, "decoupling": True}),
    ],
)
def test_whole_chips(ibm, device, gate, options):
    ibm.devices[device] = 0
    asked, sampler = request(12, qubits=4, observables=["IIIX", "IIZI", "IYII", "ZIII"]), backend(**options)
    assert sampler.plan([asked]).rows_per_shot >= 12
    assert_right(sampler.run([asked])[0].values, asked)
    assert gate in ibm.jobs[0].program.items[0].circuit.count_ops()


def test_a_branched_circuit_takes_a_branched_part(ibm):
    circuit = QuantumCircuit(4)
    circuit.ry(1, 1)
    for leaf in (0, 2, 3) * 2:
        circuit.cx(1, leaf)
        circuit.ry(0.4 + leaf, [1, leaf])
    asked = Request(Experiment(circuit), torch.empty(1, 0), torch.empty(0))
    assert backend().plan([asked]).two_qubit_gates <= 6
    assert_right(measure(asked), asked)


def test_idle_qubits_resets_and_measurements_on_the_way(ibm):
    circuit = QuantumCircuit(40, 1)
    circuit.x([3, 30, 39])
    circuit.reset(30)
    circuit.h(7)
    circuit.barrier()
    circuit.measure(7, 0)
    circuit.h(7)
    asked = Request(Experiment(circuit, measured=[3, 30, 7]), torch.empty(1, 0), torch.empty(0))
    np.testing.assert_allclose(measure(asked)[0], [0, 0.5, 0, 0, 0, 0.5, 0, 0], atol=0.07)


@pytest.mark.parametrize("twirling", [False, True])
def test_readout_is_corrected_for_the_qubits_that_read_each_row(ibm, twirling):
    ibm.misread = lambda qubit: (0.02 * (qubit % 4), 0.3 * (qubit % 3 == 1))
    asked = request(9)
    (result,) = backend(shots=4000, twirling=twirling).run([asked])
    assert np.abs((result.raw.values.numpy() - truth(asked)) / result.raw.errors.numpy()).max() > 8
    assert np.abs((result.values.numpy() - truth(asked)) / result.errors.numpy()).max() < 4
    assert len(ibm.jobs) == 1


@pytest.mark.parametrize("twirling", [False, True])
def test_each_row_gets_exactly_its_own_shots(ibm, twirling):
    generator = np.random.default_rng(0)
    bits, shots = generator.integers(2, size=(300, 3)), generator.integers(1, 131, 300)
    circuit = QuantumCircuit(3)
    for qubit, angle in enumerate(lopsided().parameters):
        circuit.ry(angle, qubit)
    template = Template(circuit, (0, 1, 2), ("ZZZ",))
    empty = Batch(template, np.zeros((0, 3)), shots[:0])
    batches = [
        Batch(template, np.pi * bits[:100], shots[:100]),
        empty,
        Batch(template, np.pi * bits[100:], shots[100:]),
    ]
    counts = list(backend(twirling=twirling).device.sample(batches))
    assert [each.counts.tolist() for each in counts] == shots[:, None].tolist()
    assert [each.bits[0].tolist() for each in counts] == bits.tolist()
    assert len(ibm.jobs[0].program.items) == 3


def test_identical_rows_get_different_shots(ibm):
    asked = request(1)
    asked.inputs = asked.inputs.repeat(200, 1)
    values = measure(asked, shots=50).numpy()
    np.testing.assert_allclose(values.std(axis=0), np.sqrt((1 - truth(asked)[0] ** 2) / 50), rtol=0.25)


@pytest.mark.parametrize("limit, value", [("MAX_EXECUTIONS", 3000), ("MAX_VALUES", 40)])
def test_a_run_too_large_for_one_job_is_split(ibm, monkeypatch, limit, value):
    monkeypatch.setattr(orders, limit, value)
    asked = request(9, shots=range(500, 1400, 100))
    plan = backend().plan([asked])
    assert_right(measure(asked), asked, shots=500)
    assert len(ibm.jobs) == plan.jobs > 1
    assert sum(job.executions for job in ibm.jobs) == plan.executions
    assert max(job.executions for job in ibm.jobs) <= orders.MAX_EXECUTIONS


def test_gradients(ibm):
    asked = request(2)
    steps = 1e-5 * torch.eye(3, dtype=torch.float64)
    slopes = [truth(replace(asked, inputs=asked.inputs + step)) - truth(asked) for step in steps]
    asked.inputs.requires_grad_()
    measure(asked, shots=4000)[:, 0].sum().backward()
    np.testing.assert_allclose(asked.inputs.grad, np.array(slopes)[:, :, 0].T / 1e-5, atol=0.05)
    assert len(ibm.jobs) == 2


def test_the_record(ibm):
    circuit = QuantumCircuit(3)
    circuit.x(0)
    circuit.h(2)
    sampler = backend(shots=100)
    (result,) = sampler.run(
        [Request(Experiment(circuit, observables=["XZZ"]), torch.empty(1, 0), torch.empty(0))]
    )
    record = sampler.device.record()
    ((row,),) = record["counts"]
    assert (row["basis"], row["counts"]) == ("XZZ", {"001": 100})
    assert sum(part["shots"] for part in row["read_on"]) == 100
    assert set(row["read_on"][0]["qubits"]) <= set(record["qubits"])
    assert (record["device"], record["simulated"], record["job_ids"]) == ("ibm_guadalupe", False, ["job-0"])
    assert (record["seconds"], record["seconds_estimated"]) == (ibm.charged_seconds, False)
    assert record["calibrated"].startswith("20")
    assert result.origin == "measured on ibm_guadalupe, 100 shots, corrected for readout error"


def test_circuits_that_differ_only_in_a_unitary_are_not_pooled(ibm):
    requests = []
    for seed in range(2):
        circuit = lopsided(2)
        circuit.unitary(random_unitary(4, seed=seed), [0, 1])
        experiment = Experiment(circuit, circuit.parameters, measured=[0, 1])
        requests.append(replace(request(qubits=2), experiment=experiment))
    for asked, result in zip(requests, backend().run(requests), strict=True):
        assert_right(result.values, asked)
