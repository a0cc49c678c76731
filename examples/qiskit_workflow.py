"""Five of qiskit-machine-learning's models on rholink: `python examples/qiskit_workflow.py`.

Each function is a plain program for that library. Its argument is the one thing that changes.
"""

from collections.abc import Callable

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import efficient_su2, real_amplitudes, z_feature_map, zz_feature_map
from qiskit.primitives import BaseEstimatorV2, BaseSamplerV2
from qiskit_machine_learning.algorithms import QSVC, VQC, VQR
from qiskit_machine_learning.circuit.library import raw_feature_vector
from qiskit_machine_learning.kernels import BaseKernel, TrainableKernel
from qiskit_machine_learning.kernels.algorithms import QuantumKernelTrainer, QuantumKernelTrainerResult
from qiskit_machine_learning.neural_networks import SamplerQNN
from qiskit_machine_learning.optimizers import COBYLA, L_BFGS_B, SPSA
from qiskit_machine_learning.utils import algorithm_globals
from sklearn.datasets import load_digits, load_iris, load_wine
from sklearn.preprocessing import minmax_scale

from rholink.quantum import Estimator, FidelityKernel, Sampler

IRIS, SPECIES = minmax_scale(load_iris().data), load_iris().target
WINE, CULTIVARS = minmax_scale(load_wine().data[:, :8]), load_wine().target
DIGITS = load_digits(n_class=2).data[:40]
PLACES = np.random.default_rng(0).uniform(-0.5, 0.5, (40, 3))
HEIGHTS = np.sin(2 * PLACES.sum(axis=1)) / 2


def classify(sampler: BaseSamplerV2) -> VQC:
    """Learns the species from the even rows of the iris table."""
    model = VQC(
        feature_map=z_feature_map(4),
        ansatz=real_amplitudes(4, reps=3),
        output_shape=3,
        optimizer=COBYLA(maxiter=100),
        initial_point=np.full(16, 0.5),
        sampler=sampler,
    )
    return model.fit(IRIS[::2], SPECIES[::2])


def regress(estimator: BaseEstimatorV2) -> VQR:
    """Learns a wave from the even rows of `PLACES`, with the library's parameter-shift gradients."""
    model = VQR(
        feature_map=z_feature_map(3, reps=1),
        ansatz=efficient_su2(3, reps=1),
        optimizer=L_BFGS_B(maxiter=12),
        initial_point=np.full(12, 0.5),
        estimator=estimator,
    )
    return model.fit(PLACES[::2], HEIGHTS[::2])


def separate(kernel: Callable[..., BaseKernel]) -> QSVC:
    """Learns the cultivar from the even rows of the wine table."""
    model = QSVC(quantum_kernel=kernel(feature_map=zz_feature_map(8, entanglement="linear")))
    return model.fit(WINE[::2] / 4, CULTIVARS[::2])


def align(kernel: Callable[..., TrainableKernel], iterations: int = 20) -> QuantumKernelTrainerResult:
    """Trains a kernel to tell two similar species of iris apart."""
    turns, circuit = ParameterVector("turn", 4), QuantumCircuit(4)
    for qubit, turn in enumerate(turns):
        circuit.ry(turn, qubit)
    circuit.compose(zz_feature_map(4), inplace=True)
    algorithm_globals.random_seed = 0
    trainer = QuantumKernelTrainer(
        kernel(feature_map=circuit, training_parameters=turns),
        optimizer=SPSA(maxiter=iterations, learning_rate=0.05, perturbation=0.05),
        initial_point=np.full(4, 0.5),
    )
    return trainer.fit(IRIS[50::2], SPECIES[50::2])


def compress(sampler: BaseSamplerV2) -> tuple[SamplerQNN, np.ndarray]:
    """An autoencoder: it learns to move the even `DIGITS` from six qubits into four, leaving two in |00⟩."""
    features, encoder = raw_feature_vector(64), real_amplitudes(6, reps=2)
    circuit = features.compose(encoder)
    circuit.add_register(ClassicalRegister(2, "meas"))
    circuit.measure([4, 5], [0, 1])
    network = SamplerQNN(
        circuit=circuit,
        input_params=features.parameters,
        weight_params=encoder.parameters,
        interpret=lambda outcome: int(outcome > 0),
        output_shape=2,
        sampler=sampler,
    )
    found = COBYLA(maxiter=60).minimize(
        lambda weights: network.forward(DIGITS[::2], weights)[:, 1].mean(), np.zeros(network.num_weights)
    )
    return network, found.x


if __name__ == "__main__":
    print(f"VQC, test accuracy: {classify(Sampler(seed=0)).score(IRIS[1::2], SPECIES[1::2]):.2f}")
    print(f"VQR, test R²: {regress(Estimator()).score(PLACES[1::2], HEIGHTS[1::2]):.2f}")
    print(f"QSVC, test accuracy: {separate(FidelityKernel).score(WINE[1::2] / 4, CULTIVARS[1::2]):.2f}")
    aligned = QSVC(quantum_kernel=align(FidelityKernel).quantum_kernel).fit(IRIS[50::2], SPECIES[50::2])
    print(f"Trained kernel, test accuracy: {aligned.score(IRIS[51::2], SPECIES[51::2]):.2f}")
    network, weights = compress(Sampler(seed=0))
    print(
        f"Autoencoder, share kept of test digits: {network.forward(DIGITS[1::2], weights)[:, 0].mean():.2f}"
    )
