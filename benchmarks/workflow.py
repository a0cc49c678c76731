"""`python -m benchmarks.workflow`: qiskit-machine-learning's models and kernels, on its classes and ours."""

import argparse
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import zz_feature_map
from qiskit_aer.primitives import SamplerV2
from qiskit_aer.quantum_info import AerStatevector
from qiskit_machine_learning.kernels import FidelityStatevectorKernel, TrainableFidelityStatevectorKernel
from qiskit_machine_learning.primitives import QMLEstimator, QMLSampler

from benchmarks.recording import recorded
from benchmarks.steps import Step, _contraction_order
from benchmarks.timing import milliseconds, time_step
from examples import qiskit_workflow as example
from rholink.quantum import Estimator, FidelityKernel, Sampler, embedding

# Enough to compare a sampler with exact probabilities.
_MANY_SHOTS = 10**10
# Qubits, layers and points.
_TRAINING_CASES = ((5, 6, 100), (6, 2, 100), (10, 2, 100), (10, 2, 400))


def report(label: str, peer: str, theirs: float, ours: float) -> None:
    print(
        f"| {label} | {peer} | {milliseconds(theirs)} | {milliseconds(ours)} | {theirs / ours:,.1f}× |",
        flush=True,
    )


def race(
    label: str, run: Callable[[Any], Any], ours: Any, peers: dict[str, Any], agree: Callable[..., None]
) -> None:
    """Times one run on each, compiling the circuit included, and reports the fastest peer if all agree."""

    def timed(contender: Any) -> tuple[float, Any]:
        start = time.perf_counter()
        result = run(contender)
        return time.perf_counter() - start, result

    (own_seconds, own_result), seconds = timed(ours), {}
    for name, peer in peers.items():
        seconds[name], result = timed(peer)
        agree(result, own_result)
    fastest = min(seconds, key=seconds.__getitem__)
    report(label, fastest, seconds[fastest], own_seconds)


def stock_kernels(kind: type) -> dict[str, Any]:
    name = f"`{kind.__name__}`"
    return {name: kind, f"{name} on Aer": partial(kind, statevector_type=AerStatevector)}


def agreeing_in(answer: Callable[[Any], Any], tolerance: float) -> Callable[[Any, Any], None]:
    return lambda stock, ours: np.testing.assert_allclose(answer(ours), answer(stock), rtol=0, atol=tolerance)


def require_same_probabilities(stock: Any, ours: Any, rows: np.ndarray, weights: np.ndarray) -> None:
    """Shots send an optimizer down a path of its own, so the networks are compared at the same weights."""
    ours.sampler = Sampler(seed=0, default_shots=_MANY_SHOTS)
    shots = _MANY_SHOTS if isinstance(stock.sampler, QMLSampler) else stock.sampler.default_shots
    expected = stock.forward(rows, weights)
    np.testing.assert_allclose(ours.forward(rows, weights), expected, atol=5 * 0.5 / shots**0.5)


def models() -> None:
    """The library's own primitives draw no shots, so they beat Qiskit's state-vector ones."""
    race(
        "`VQC`, 4 qubits, 75 rows, COBYLA",
        example.classify,
        Sampler(seed=0),
        {"`QMLSampler`": QMLSampler(), "Aer's `SamplerV2`": SamplerV2(seed=0)},
        lambda stock, ours: require_same_probabilities(
            stock.neural_network, ours.neural_network, example.IRIS, ours.weights
        ),
    )
    # Aer's estimator takes twice as long here, and adds noise of the QNN's precision.
    race(
        "`VQR`, 3 qubits, 20 rows, L-BFGS",
        example.regress,
        Estimator(),
        {"`QMLEstimator`": QMLEstimator()},
        agreeing_in(lambda model: model.weights, 1e-6),
    )
    race(
        "`QSVC`, 8 qubits, 89 rows",
        example.separate,
        FidelityKernel,
        stock_kernels(FidelityStatevectorKernel),
        agreeing_in(lambda model: model.decision_function(example.WINE / 4), 1e-3),
    )
    race(
        "`QuantumKernelTrainer`, 4 qubits, 50 rows, SPSA",
        example.align,
        FidelityKernel,
        stock_kernels(TrainableFidelityStatevectorKernel),
        agreeing_in(lambda result: result.optimal_point, 1e-3),
    )
    # Aer's sampler does not take `raw_feature_vector`.
    race(
        "Amplitude autoencoder, 6 qubits, 20 rows, COBYLA",
        example.compress,
        Sampler(seed=0),
        {"`QMLSampler`": QMLSampler()},
        lambda stock, ours: require_same_probabilities(stock[0], ours[0], example.DIGITS, ours[1]),
    )


def matrix() -> None:
    features, points = zz_feature_map(10), np.random.default_rng(0).uniform(0, 0.3, (1000, 10))
    race(
        "1,000 × 1,000 kernel, `zz_feature_map(10)`",
        lambda kernel: kernel(feature_map=features).evaluate(points),
        FidelityKernel,
        stock_kernels(FidelityStatevectorKernel),
        agreeing_in(np.asarray, 1e-10),
    )


def _gates(
    x: Any, weights: Any, qubits: int, layers: int
) -> Iterator[tuple[str, tuple[int, ...], tuple[Any, ...]]]:
    """Each layer has H, RZ(x) and a trained RY on every qubit, then a ring of trained CRZs."""
    for layer in range(layers):
        first = 2 * qubits * layer
        for qubit in range(qubits):
            yield "h", (qubit,), ()
            yield "rz", (qubit,), (x[qubit],)
            yield "ry", (qubit,), (weights[first + qubit],)
        for qubit in range(qubits):
            yield "crz", (qubit, (qubit + 1) % qubits), (weights[first + qubits + qubit],)


def _data(qubits: int, layers: int, points: int) -> list[np.ndarray]:
    """Points, weights, and the matrix that is 1 for equal labels and −1 for others."""
    rng = np.random.default_rng(0)
    labels = rng.choice([-1, 1], points)
    arrays = (
        rng.uniform(0, 1, (points, qubits)),
        rng.normal(size=2 * qubits * layers),
        np.outer(labels, labels),
    )
    return [array.astype(np.float32) for array in arrays]


def _misalignment(kernel: Any, target: Any) -> Any:
    return -(kernel * target).sum() / (kernel * kernel).sum() ** 0.5 / len(target)


def our_step(qubits: int, layers: int, points: int) -> Step:
    trained, circuit = ParameterVector("w", 2 * qubits * layers), QuantumCircuit(qubits)
    for name, wires, angles in _gates(ParameterVector("x", qubits), trained, qubits, layers):
        getattr(circuit, name)(*angles, *wires)
    kernel = FidelityKernel(circuit, training_parameters=trained)
    x, weights, target = map(torch.from_numpy, _data(qubits, layers, points))
    weights.requires_grad_()

    def step() -> tuple[Any, ...]:
        loss = _misalignment(kernel.evaluate(x, weights=weights), target)
        return loss, *torch.autograd.grad(loss, weights)

    return step


def tensorcircuit_step(qubits: int, layers: int, points: int) -> Step:
    """It too computes each state once, and the kernel by one matrix product."""
    import jax
    import tensorcircuit as tc

    jax.config.update("jax_cpu_enable_async_dispatch", False)
    tc.set_backend("jax")
    tc.set_contractor("custom", optimizer=_contraction_order, preprocessing=True)

    def state(x: Any, weights: Any) -> Any:
        circuit = tc.Circuit(qubits)
        for name, wires, angles in _gates(x, weights, qubits, layers):
            getattr(circuit, name)(*wires, **({"theta": angles[0]} if angles else {}))
        return circuit.state()

    def loss(x: Any, weights: Any, target: Any) -> Any:
        states = jax.vmap(state, (0, None))(x, weights)
        overlaps = states @ states.conj().T
        return _misalignment(overlaps.real**2 + overlaps.imag**2, target)

    data = list(map(jax.numpy.asarray, _data(qubits, layers, points)))
    compiled = jax.jit(jax.value_and_grad(loss, argnums=1)).lower(*data).compile()
    return lambda: jax.block_until_ready(compiled(*data))


def training() -> None:
    """A step is the kernel's alignment with the labels, and its gradient for the weights, in float32."""
    for case in _TRAINING_CASES:
        ours, theirs = time_step(our_step(*case)), time_step(tensorcircuit_step(*case))
        for mine, other in zip(ours.answer, theirs.answer, strict=True):
            np.testing.assert_allclose(mine, other, atol=1e-7 + 1e-3 * np.abs(other).max())
        label = "A step of kernel training, {} qubits, {} layers, {} points".format(*case)
        report(label, "TensorCircuit-NG", theirs.seconds, ours.seconds)


def warm_up() -> None:
    """Loads the engine's kernels and the libraries' lazy parts, on circuits that are not timed."""
    for qubits in (2, 8):
        circuit, points = embedding("iqp", qubits), np.ones((20, qubits))
        for kernel in (FidelityKernel, *stock_kernels(FidelityStatevectorKernel).values()):
            kernel(feature_map=circuit).evaluate(points)
        for estimator in (Estimator(), QMLEstimator()):
            estimator.run([(circuit, "X" * qubits, points)]).result()
        for sampler in (Sampler(), QMLSampler(), SamplerV2()):
            sampler.run([(circuit.measure_all(inplace=False), points)]).result()


PARTS = {"models": models, "matrix": matrix, "training": training}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.workflow", description=__doc__)
    parser.add_argument("part", nargs="?", choices=PARTS, help="run only this part")
    chosen = parser.parse_args().part
    warnings.simplefilter("ignore")
    warm_up()
    with recorded("workflow", "python -m benchmarks.workflow", whole=chosen is None):
        print("| Work | Peer | Peer, ms | rholink, ms | Ratio |\n|---|---|--:|--:|--:|")
        for name, part in PARTS.items():
            if chosen in (None, name):
                part()
