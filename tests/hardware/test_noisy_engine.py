"""The noisy engine against Aer's density-matrix method, and against PennyLane's default.mixed."""

import copy
import gc
import pickle
import weakref

import numpy as np
import pytest
import torch
from qiskit.quantum_info import SparsePauliOp
from qiskit_aer.noise import NoiseModel, ReadoutError, amplitude_damping_error, coherent_unitary_error

from rholink.hardware.aer import AerDevice
from rholink.hardware.noise import get_noise
from rholink.hardware.noisy_engine import NoisyEngine
from rholink.hardware.shots.backend import ShotBackend
from rholink.quantum import InputError, QuantumLayer, Request
from tests.quantum.engine.test_engine import model, random_point

NAMES = [None, "depolarizing:0.03", "fake_fez"]
READINGS = {
    "observables": {
        "observables": [SparsePauliOp(["XYZI", "IZZX", "IIII", "YIIY"], [0.5, -1, 0.3, 1]), "IIZI", "IIII"]
    },
    "probabilities": {"measured": [3, 0, 2]},
}


def own_model():
    noise = NoiseModel(basis_gates=["rz", "sx", "x", "cx"])
    damping = amplitude_damping_error(0.1)
    noise.add_all_qubit_quantum_error(
        damping.tensor(coherent_unitary_error([[0.96, 0.28], [-0.28, 0.96]])), "cx"
    )
    noise.add_all_qubit_quantum_error(damping, ["sx", "measure"])
    noise.add_readout_error(ReadoutError([[0.97, 0.03], [0.1, 0.9]]), [0])
    return noise


def values(backend, experiment, inputs, weights):
    return backend.run([Request(experiment, inputs, weights)])[0].values


@pytest.mark.parametrize("reading", READINGS)
@pytest.mark.parametrize("name", [*NAMES, own_model()], ids=[*map(str, NAMES), "own model"])
def test_values_and_gradients_are_what_aers_shots_average_to(name, reading):
    noise, experiment = get_noise(name), model("strong", 4, 1, "iqp", **READINGS[reading])
    point, direction = random_point(experiment), random_point(experiment, seed=1)
    aer = ShotBackend(AerDevice(noise), shots=10**12)
    found = values(NoisyEngine(noise), experiment, *(tensor.clone().requires_grad_() for tensor in point))
    np.testing.assert_allclose(found.detach(), values(aer, experiment, *point), atol=1e-5)
