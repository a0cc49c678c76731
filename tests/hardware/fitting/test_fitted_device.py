"""A fitted device: its schedule, its file, its place on a chip, and one answer from all that simulate it."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import SparsePauliOp

from rholink.hardware import get_backend
from rholink.hardware.device import Template
from rholink.hardware.fitting.fit import PartFit, fitted_device, parts_of
from rholink.hardware.fitting.forecast import Forecast
from rholink.hardware.fitting.results import MeasuredCircuit
from rholink.hardware.folding import with_folds
from rholink.hardware.ibm.account import is_rehearsal
from rholink.hardware.ibm.device import Settings
from rholink.hardware.ibm.packing import Packer
from rholink.hardware.ibm.shot_requests import digest_of
from rholink.hardware.noise.fitted.file import fitted_device_text, read_fitted_device
from rholink.hardware.noise.fitted.patch import Patch
from rholink.hardware.noise.fitted.timeline import Timeline
from rholink.hardware.transpile import active_qubits
from rholink.quantum import Estimator
from rholink.quantum.backend import Request
from rholink.quantum.errors import InputError
from rholink.quantum.experiment import Experiment
from tests.hardware.fitting.chips import device_on, line, native_circuit
from tests.hardware.ibm.programs import lopsided, request

STORED = Path(__file__).with_name("fitted-format-1")


def saved(device, folder):
    folder.mkdir(exist_ok=True)
    (folder / "fitted-device.json").write_text(fitted_device_text(device))
    return folder


def z_values(circuit, reads, backend):
    terms = [SparsePauliOp.from_sparse_list([("Z" * len(on), on, 1)], circuit.num_qubits) for on in reads]
    nothing = torch.zeros(0, dtype=torch.float64)
    asked = Request(Experiment(circuit, [], observables=terms), nothing[None], nothing)
    return backend.run([asked])[0].values[0].numpy()


def unread(circuit, qubits):
    return MeasuredCircuit(circuit, qubits, 1000, np.zeros(len(qubits)), np.eye(len(qubits)))


def test_a_schedule_worked_by_hand():
    circuit = QuantumCircuit(4)
    circuit.sx([0, 2])
    circuit.barrier()
    circuit.cx(0, 1)
    circuit.rz(1, 1)
    circuit.delay(100, 1)
    circuit.x(2)
    events = Timeline(line(), range(4)).events(circuit, [2])
    # In ns: both sx from -450, cx from -400 to -100, and x from -50. Qubit 3 has no pulse, and so no error.
    assert sorted((str(each.source), each.exposure) for each in events if each.source) == [
        ("crosstalk 0,1,2", 1),
        ("cx 0,1", 1),
        ("measure 2", 1),
        ("sx 0", 1),
        ("sx 2", 1),
        ("wait 0", 0.1),
        ("wait 1", 0.1),
        ("wait 2", 0.35),
        ("x 2", 1),
        ("zz 0,1", 0.1),
        ("zz 1,2", 0.05),
    ]
    on_two = [each.source.kind for each in events if each.source and 2 in each.qubits]
    assert on_two == ["sx", "wait", "crosstalk", "zz", "x", "measure"]


def test_the_stored_file_of_format_1_gives_closed_forms():
    device = read_fitted_device(STORED)
    assert (device.patch.device, device.patch.qubits) == ("ibm_line", (1, 2))
    ramsey, exact = QuantumCircuit(3), get_backend("exact", noise=STORED)
    ramsey.sx(1)
    ramsey.x(2)
    ramsey.delay(2, [1, 2], "us")
    ramsey.sx(1)
    ramsey.x(2)
    # Qubit 1 is detuned by 0.3 a µs, and by 0.1 more beside a 1. It dephases at 0.05, and decays at 0.02.
    fringe = -np.cos(2 * (0.3 + 0.1)) * np.exp(-2 * (2 * 0.05 + 0.02 / 2))
    # As it is read, qubit 2 is excited at a rate of 0.01, and decays at 0.03.
    read = 0.5 + 0.5 * np.exp(-0.04)
    np.testing.assert_allclose(z_values(ramsey, [[1], [2]], exact), [fringe, read], atol=1e-12)
    assert json.loads(fitted_device_text(device)) == json.loads((STORED / "fitted-device.json").read_text())


@pytest.mark.parametrize(
    ("damage", "words"),
    [
        (lambda text: text[:-20], "JSONDecodeError"),
        (lambda text: "[]", "not a fitted device"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "has format 2"),
        (lambda text: text.replace('"qubits": [1, 2]', '"qubits": [1, 7]'), "qubits 0 to 2"),
        (lambda text: text.replace('"qubits": [1, 2]', '"qubits": [1, 1.5]'), "not a fitted device"),
        (lambda text: text.replace('"wait 1"', '"wait 9"'), "wait 1"),
        (lambda text: text.replace("[0.02,", "[-0.02,"), "negative"),
        (lambda text: text.replace("[0.3,", "[NaN,"), "not a number"),
        (lambda text: text.replace("[0.3,", "[1e300,"), "huge"),
        (lambda text: text.replace('"cx": [[[', '"cx": [[[0, '), "not a fitted device"),
    ],
)
def test_a_damaged_file_gets_one_line(tmp_path, damage, words):
    (tmp_path / "fitted-device.json").write_text(damage((STORED / "fitted-device.json").read_text()))
    with pytest.raises(InputError, match=words) as raised:
        get_backend("exact", noise=tmp_path)
    assert "\n" not in str(raised.value)


@pytest.mark.parametrize("gate", ["cx", "ecr", "cz"])
def test_the_fit_and_both_simulators_agree_under_the_saved_file(tmp_path, gate):
    target, qubits = line(gate), (1, 2, 3, 4)
    device, circuit = device_on(target, qubits), native_circuit(target, qubits, 3)
    forecast, folder = Forecast([unread(circuit, (3, 1, 2, 4))], device.patch), saved(device, tmp_path)
    rates = np.concatenate([device.rates[source] for source in forecast.sources])
    values, slopes = forecast.values_and_slopes(rates)
    assert len(values) == 7 and np.abs(values - forecast.values(0 * rates)).max() > 0.05
    np.testing.assert_allclose(
        z_values(circuit, forecast.qubits, get_backend("exact")), forecast.values(0 * rates), atol=1e-10
    )
    exact = pickle.loads(pickle.dumps(get_backend("exact", noise=str(folder))))
    np.testing.assert_allclose(z_values(circuit, forecast.qubits, exact), values, atol=1e-10)
    aer = get_backend("aer", noise=folder / "fitted-device.json", shots=10**10)
    np.testing.assert_allclose(z_values(circuit, forecast.qubits, aer), values, atol=5e-5)
    step = np.random.default_rng(0).normal(0, 1e-7, len(rates))
    moved = (forecast.values(rates + step) - forecast.values(rates - step)) / 2
    np.testing.assert_allclose(slopes @ step, moved, atol=1e-11)


def test_a_model_has_one_noise_in_the_engine_an_estimator_and_the_rehearsal(tmp_path):
    folder, asked = saved(device_on(line("ecr"), (1, 2, 3, 4)), tmp_path), request(2)
    exact = get_backend("exact", noise=folder)
    expected, (rehearsed,) = (
        exact.run([asked])[0].values,
        get_backend("ibm", device=folder, shots=50_000, progress=False).run([asked]),
    )
    assert "simulated" in rehearsed.origin and "ibm_line as fitted" in rehearsed.origin
    assert ((rehearsed.raw.values - expected).abs() < 4 * rehearsed.raw.errors).all()
    found = Estimator(exact).run([(lopsided(), "IIZ", asked.inputs.numpy())]).result()[0].data.evs
    assert np.abs(found - get_backend("exact").run([asked])[0].values[:, 0].numpy()).max() > 0.01
    with pytest.raises(InputError, match="the fit covers qubits 1–4"):
        get_backend("ibm", device=folder, qubits=[0, 1, 2])


def test_a_device_is_not_mistaken_for_a_folder_of_its_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(read_fitted_device(STORED), tmp_path / "ibm_fez")
    assert not is_rehearsal("ibm_fez") and is_rehearsal("./ibm_fez")
    assert get_backend("ibm", device=Path("ibm_fez")).device.simulated


def test_a_circuit_on_the_device_runs_as_written_or_is_refused():
    target = line()
    patch, circuit = Patch("ibm_line", target, (1, 2, 3)), native_circuit(target, (1, 2, 3), 0)
    assert patch.place(Template(circuit, (3, 1), ("ZZ",))).circuit.data == circuit.data
    with pytest.raises(InputError, match="on qubits 4, 5, and the fit covers qubits 1–3 of ibm_line"):
        patch.place(Template(native_circuit(target, (3, 4, 5), 0), (3,), ("Z",)))
    with pytest.raises(InputError, match=r"has 4 qubits.*of which 3 are connected"):
        patch.place(Template(lopsided(4), (0,), ("Z",)))
    with pytest.raises(InputError, match=r"has 4 qubits.*of which 2 are connected"):
        Patch("ibm_line", target, (0, 1, 3, 4)).place(Template(lopsided(4), (0,), ("Z",)))


def steps_of(circuit):
    wires = [[circuit.find_bit(qubit).index for qubit in step.qubits] for step in circuit.data]
    return [(step.name, on, str(step.params)) for step, on in zip(circuit.data, wires, strict=True)]


@pytest.mark.parametrize("gate", ["cx", "ecr"])
@pytest.mark.parametrize("width", [3, 4])
def test_a_circuit_keeps_its_place_on_another_day_and_under_a_fit_of_its_own_qubits(gate, width):
    template = Template(lopsided(width), tuple(range(width)), ("Z" * width,))
    first = Patch("ibm_line", line(gate, 8), tuple(range(1, 8))).place(template)
    for seed, qubits in enumerate([tuple(range(1, 8)), *[tuple(active_qubits(first))] * 3], start=1):
        patch = Patch("ibm_line", line(gate, 8, seed), qubits)
        packing = Packer(patch.target, patch=patch).pack(template)
        for placed in (patch.place(template), packing.routed(0, template.bases)):
            assert placed.measured == first.measured
            for qubit in qubits:
                own, theirs = ([s for s in steps_of(t.circuit) if qubit in s[1]] for t in (first, placed))
                assert own == theirs


def test_a_fit_of_islands_keeps_circuits_off_the_couplers_that_it_never_saw(tmp_path):
    target, islands = line("cz", 7), [(0, 1), (2, 3, 4), (5, 6)]
    circuits = [unread(native_circuit(target, on, 1, steps=16), on) for on in islands]
    parts = parts_of(circuits, "ibm_line", target)
    assert [patch.qubits for patch in parts] == islands
    device = fitted_device([PartFit(own, patch) for patch, own in parts.items()], "3 circuits", "today")
    patch = read_fitted_device(saved(device, tmp_path)).patch
    assert patch.avoid == ((1, 2), (4, 5))
    taken = [
        active_qubits(patch.place(Template(lopsided(n), tuple(range(n)), ("Z" * n,)))) for n in (2, 3, 4)
    ]
    assert taken[:2] == [[0, 1], [2, 3, 4]] and len(taken[2]) == 4
    rehearsal = get_backend("ibm", device=tmp_path, shots=10, progress=False)
    rehearsal.run([request(1)])
    assert rehearsal.device.record()["qubits"] == [2, 3, 4]


def test_ledger_keys_tell_qubits_and_folds_apart_and_old_ones_stay():
    old = (0, False, False, True, 2)
    texts = [Settings(*old, *more).text for more in [(), [(0, 1)], [(1, 2)], [(1, 2), ((1, 2),)]]]
    assert texts[0] == "0 False False True 2" and len(set(texts)) == 4
    circuit = QuantumCircuit(1)
    circuit.rx(ParameterVector("x", 1)[0], 0)
    digests = [digest_of(with_folds(Template(circuit, (0,), ("Z",)), folds)) for folds in (1, 3, 5)]
    assert digests[0] == "819ebf0f2c2980b96402a4fa4499f831" and len(set(digests)) == 3
