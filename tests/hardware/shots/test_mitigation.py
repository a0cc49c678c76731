import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.quantum_info import SparsePauliOp

from rholink.hardware import Rescaling, ShotBackend, get_backend
from rholink.hardware.aer.device import AerDevice
from rholink.hardware.device import Counts, Readout
from rholink.hardware.noise.models import get_noise
from rholink.hardware.shots import grouping
from rholink.quantum import Engine, Experiment, InputError, Request

W = ParameterVector("w", 3)
MIXED = SparsePauliOp(["IIZ", "IIX", "IZZ", "III"], [1, 1, -0.5, 2])
OUTPUTS = [{"observables": [MIXED, "ZZZ", "IZI"]}, {"measured": [2, 0]}]


def request(outputs, rows=1):
    circuit = QuantumCircuit(3)
    circuit.ry(W[0], 0)
    circuit.cx(0, 1)
    circuit.rx(W[1], 2)
    circuit.cry(W[2], 2, 0)
    weights = torch.tensor([0.6, 0.9, 0.5], dtype=torch.float64, requires_grad=True)
    return Request(Experiment(circuit, (), W, **outputs), torch.empty(rows, 0).double(), weights)


def value_and_gradient(backend, asked, pick=lambda result: result.values):
    values = pick(backend.run([asked])[0])
    (gradient,) = torch.autograd.grad((values * torch.arange(1, 1 + values.shape[1])).sum(), asked.weights)
    return torch.cat([values.detach().ravel(), gradient])


def coverage(result, exact):
    return ((result.values - exact).abs() <= 1.96 * result.errors).double().mean(0)


@pytest.mark.parametrize("outputs", OUTPUTS)
@pytest.mark.parametrize(
    ("noise", "mitigation"),
    [
        ("readout:0.05,0.2", {"correct_readout": True}),
        ("readout:0.9,0.7", {"correct_readout": True}),
        ("global:0.4", {"rescale": 0.4}),
        ("global:0.4", {"rescale": 0.4, "correct_readout": True}),
    ],
)
def test_values_and_gradients_come_back_and_the_raw_ones_stay(outputs, noise, mitigation):
    asked, backend = request(outputs), get_backend("aer", noise=noise, shots=10**12, **mitigation)
    close = {"atol": 1e-4, "rtol": 0}
    torch.testing.assert_close(
        value_and_gradient(backend, asked), value_and_gradient(Engine(), asked), **close
    )
    raw = value_and_gradient(backend, asked, lambda result: result.raw.values)
    plain = value_and_gradient(get_backend("aer", noise=noise, shots=10**12), asked)
    torch.testing.assert_close(raw, plain, **close)


class Calibrated:
    """Reports each row's readout errors as a calibration of its own would have found them."""

    description = "a test device"

    def __init__(self, shots):
        self.aer, self.shots = AerDevice(get_noise("readout:0.06,0.15")), shots
        self.generator = np.random.default_rng(1)

    def sample(self, batches):
        for index, counts in enumerate(self.aer.sample(batches)):
            if index % len(batches[0].template.bases) == 0:
                found = self.generator.multinomial(self.shots, counts.readout.confusion) / self.shots
            yield Counts(counts.bits, counts.counts, Readout(found, self.shots))


@pytest.mark.parametrize("outputs", OUTPUTS)
@pytest.mark.parametrize(("shots", "calibration"), [(1000, 10**9), (10**9, 1000), (1000, 1000)])
def test_error_bars_cover_the_truth(outputs, shots, calibration):
    backend = ShotBackend(Calibrated(calibration), shots=shots, correct_readout=True)
    asked = request(outputs, rows=1000)
    (result,) = backend.run([asked])
    np.testing.assert_allclose(coverage(result, Engine().run([asked])[0].values), 0.95, atol=0.025)
    spread = result.values.detach().std(0)
    np.testing.assert_allclose(result.errors.square().mean(0).sqrt(), spread, rtol=0.08)


@pytest.mark.parametrize("outputs", OUTPUTS)
def test_error_bars_include_the_error_of_epsilon(outputs):
    asked = request(outputs, rows=1000)
    exact, measurement = Engine().run([asked])[0].values.detach(), grouping.measurement_of(asked.experiment)
    (raw,) = get_backend("aer", noise="global:0.3", shots=4000).run([asked])
    covered = []
    for row, epsilon in enumerate(np.random.default_rng(0).normal(0.3, 0.015, 1000)):
        estimate = grouping.Estimate(raw.values[row].detach().numpy(), raw.errors[row].numpy() ** 2)
        fixed = Rescaling(epsilon, 0.015).apply(estimate, measurement.mixed_values)
        covered.append(np.abs(fixed.values - exact[row].numpy()) <= 1.96 * np.sqrt(fixed.variances))
    np.testing.assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.025)


def test_local_observables_of_many_qubits_are_corrected_without_their_distribution():
    class Guessing:
        description = "a test device"

        def sample(self, batches):
            flips = np.linspace(0.02, 0.2, 80)
            readout = Readout(np.array([[[1 - p, p], [0, 1]] for p in flips]), 10**6)
            for row in range(len(batches[0].shots)):
                bits = np.random.default_rng(row).random((2000, 80)) < flips
                yield Counts(bits.astype(np.uint8), np.ones(2000, np.int64), readout)

    asked = Request(Experiment(QuantumCircuit(80)), torch.empty(3, 0), torch.empty(0))
    (result,) = ShotBackend(Guessing(), shots=2000, correct_readout=True).run([asked])
    assert ((result.values - 1) / result.errors).std() == pytest.approx(1, abs=0.15)
    assert result.values.mean() == pytest.approx(1, abs=0.005)
    assert result.raw.values.mean() == pytest.approx(0.78, abs=0.005)


def test_the_origin_says_what_was_corrected():
    backend = get_backend("aer", noise="readout:0.1", correct_readout=True, rescale=Rescaling(0.2, 0.01))
    (result,) = backend.run([request({})])
    assert result.raw.origin == "simulated on Aer with readout error of 0.1, 4,096 shots"
    assert (
        result.origin == f"{result.raw.origin}, corrected for readout error and rescaled for ε = 0.2 ± 0.01"
    )
    assert get_backend("aer", noise="readout:0.1").run([request({})])[0].raw is None
    assert backend.run([request({}, rows=0)])[0].raw.values.shape == (0, 3)


def test_what_cannot_be_undone_is_refused():
    with pytest.raises(InputError, match="too near guessing"):
        get_backend("aer", noise="readout:0.3,0.68", correct_readout=True).run([request({})])
    for rescale in (0.999, -0.1, float("nan"), True, "0.1"):
        with pytest.raises(InputError, match="ε"):
            get_backend("aer", rescale=rescale)
    with pytest.raises(InputError, match="too near 1"):
        Rescaling(0.9, 0.05)


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("aer", {"device": "fake_fez"}),
        ("aer", {"twirling": True}),
        ("exact", {"correct_readout": True}),
        ("exact", {"rescale": 0.0}),
        ("ibm", {"noise": "fake_fez"}),
    ],
)
def test_an_option_that_would_be_ignored_is_an_error(name, option):
    with pytest.raises(InputError, match=f"does not take the option {next(iter(option))!r}"):
        get_backend(name, **option)


def test_a_budget_hears_of_both_passes_before_the_first():
    class Frugal(AerDevice):
        def reserve(self, batches):
            raise InputError(f"{[len(batch.shots) for batch in batches()]} rows")

    backend, asked = ShotBackend(Frugal(get_noise(None)), shots=10), request({}, rows=2)
    with pytest.raises(InputError, match=r"\[2, 16\] rows"):
        backend.run([asked])
    with torch.no_grad():
        assert backend.run([asked])[0].values.shape == (2, 3)
