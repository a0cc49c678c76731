"""`python -m benchmarks.noisy [steps|device|sampled]`: the noisy engine against default.mixed and Aer, and
its sampled trajectories against its density matrix.

In a step, every CX is followed by depolarizing on each of its qubits, which gives the peer few channels
and no routing. The loss and its gradients are those of the other benchmarks.
"""

import argparse
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks import steps
from benchmarks.cases import Case
from benchmarks.steps import Step
from benchmarks.timing import Contender, time_step

CASES = [Case("angle", "mps", 6, 2), Case("angle", "strong", 6, 2), Case("angle", "mps", 8, 2)]
WINNER = Case("angle", "mps", 10, 3, batch=1000)
DEVICE, AER_ROWS = "fake_fez", 200
RING, SAMPLED_STEPS = Case("angle", "strong", 10, 3), 500
PROBABILITY = 0.01
# default.mixed is several times faster on a few rows at a time, whose states stay in the cache.
_ENTRIES_AT_ONCE = 1 << 18
_ROUNDING = 1e-5


def rholink(case: Case) -> Step:
    from qiskit_aer.noise import NoiseModel, depolarizing_error

    from rholink.hardware import get_backend

    noise, error = NoiseModel(basis_gates=["rx", "ry", "rz", "cx"]), depolarizing_error(PROBABILITY, 1)
    noise.add_all_qubit_quantum_error(error.tensor(error), "cx")
    layer = _layer(case, get_backend("exact", noise=noise))
    return steps._torch_step(case, layer, layer.weight, "cpu")


def _layer(case: Case, backend: Any) -> Any:
    from rholink.quantum import QuantumLayer

    features, trained = case.circuits()
    circuit, roles = features.compose(trained), (features.parameters, trained.parameters)
    return QuantumLayer(circuit, *roles, backend=backend, initial_weights=case.data()[1])


def _probabilities(case: Case, interface: str) -> Callable[[Any, Any], Any]:
    import pennylane as qml

    from benchmarks.templates import apply_template

    def queue(operation: Any) -> None:
        if operation.name not in ("RX", "RY", "Rot", "CNOT"):
            with qml.QueuingManager.stop_recording():
                parts = operation.decomposition()
            for part in parts:
                queue(part)
            return
        qml.apply(operation)
        for wire in operation.wires if operation.name == "CNOT" else ():
            qml.DepolarizingChannel(0.75 * PROBABILITY, wire)  # Its p is the chance of X, Y or Z.

    @qml.qnode(qml.device("default.mixed", wires=case.qubits), interface=interface, diff_method="backprop")
    def node(x: Any, weights: Any) -> Any:
        with qml.queuing.AnnotatedQueue() as clean:
            apply_template(case.embedding, case.ansatz, case.qubits, case.layers, x, weights)
        for operation in clean.queue:
            queue(operation)
        return qml.probs()

    return node


def _rows_at_once(case: Case) -> int:
    return max(1, _ENTRIES_AT_ONCE // 4**case.qubits)


def default_mixed_torch(case: Case) -> Step:
    import torch

    node, signs = _probabilities(case, "torch"), torch.tensor(steps._z_signs(case.qubits))
    inputs, weights, targets = map(torch.tensor, case.data())

    def step() -> tuple[Any, ...]:
        x, w, total = inputs.clone().requires_grad_(), weights.clone().requires_grad_(), torch.zeros(())
        for rows in torch.arange(case.batch).split(_rows_at_once(case)):
            loss = (node(x[rows], w).float() @ signs - targets[rows]).square().sum() / targets.numel()
            loss.backward()
            total += loss.detach()
        return total, x.grad, w.grad

    return step


def default_mixed_jax(case: Case) -> Step:
    import jax

    node, signs = _probabilities(case, "jax"), steps._z_signs(case.qubits)
    data = inputs, weights, targets = tuple(map(jax.numpy.asarray, case.data()))
    of_row = jax.value_and_grad(lambda x, w, y: ((node(x, w) @ signs - y) ** 2).sum() / targets.size, (0, 1))
    # A remainder would be compiled separately.
    size = max(rows for rows in range(1, _rows_at_once(case) + 1) if case.batch % rows == 0)

    def of_batch(x: Any, w: Any, y: Any) -> tuple[Any, ...]:
        losses, (dx, dw) = jax.lax.map(lambda row: of_row(row[0], w, row[1]), (x, y), batch_size=size)
        return losses.sum(), dx, dw.sum(0)

    compiled = jax.jit(of_batch).lower(inputs, weights, targets).compile()
    return lambda: jax.block_until_ready(compiled(*data))


def time_steps(cases: list[Case]) -> None:
    ours = Contender(rholink)
    peers = {"default.mixed, torch": default_mixed_torch, "default.mixed, jax.jit": default_mixed_jax}
    rivals = [Contender(step) for step in peers.values()]
    print("\nms a noisy step\n\n| circuit | rholink | " + " | ".join(peers) + " | ratio |")
    print("|---|" + "--:|" * (len(peers) + 2))
    for case in cases:
        mine, timings = ours.time(case), [rival.time(case) for rival in rivals]
        for name, timing in zip(peers, timings, strict=True):
            if not timing.failure:
                mine.require_agreement(timing, f"{case}, {name}")
        ratio = min(timing.seconds for timing in timings) / mine.seconds
        print(f"| {case} | {mine} | {' | '.join(map(str, timings))} | {ratio:,.0f}× |", flush=True)
    for contender in (ours, *rivals):
        contender.stop()


def time_device(case: Case, aer_rows: int) -> None:
    """Each time runs from a circuit to its values: routing, noise and compiling are part of it."""
    import torch

    from rholink.hardware import get_backend
    from rholink.hardware.noise.fake_devices import fake_target

    fake_target(DEVICE)
    print(f"\n{case.ansatz}, {case.qubits} × {case.layers}, with the noise of {DEVICE}\n")
    print("| backend | rows | seconds |\n|---|--:|--:|")
    inputs, results = torch.tensor(case.data()[0]), []
    for name, rows in (("exact", case.batch), ("aer", aer_rows)):
        start = time.perf_counter()
        with torch.no_grad():
            results.append(_layer(case, get_backend(name, noise=DEVICE)).measure(inputs[:rows]))
        print(f"| {name} | {rows:,} | {time.perf_counter() - start:.2f} |", flush=True)
    exact, sampled = results
    deviations = (sampled.values - exact.values[:aer_rows]) / sampled.errors
    np.testing.assert_array_less(deviations.abs(), 6)
    print(f"\nAer's shots are {deviations.square().mean().sqrt():.2f} standard errors away, RMS.")


def time_sampled(case: Case, repeats: int) -> None:
    """A step with the trainer's number of trajectories, and how far the mean of many is from exact."""
    from rholink.hardware import get_backend
    from rholink.pipelines.sensing.settings import QNNRecipe

    count = QNNRecipe.trajectories
    layers = [_layer(case, get_backend("exact", noise=DEVICE, trajectories=each)) for each in (None, count)]
    exact_step, sampled_step = (steps._torch_step(case, layer, layer.weight, "cpu") for layer in layers)
    exact, sampled = time_step(exact_step), time_step(sampled_step)
    print(f"\n{case}, with the noise of {DEVICE}\n\n| method | ms a step |\n|---|--:|")
    print(f"| density matrix | {exact} |\n| {count} trajectories a row | {sampled} |")
    print(f"\nThe mean of {repeats} sampled steps, in standard errors from exact. Unbiased, RMS is near 1.")
    print("\n| gradient | entries | RMS | largest | error of the mean / gradient |\n|---|--:|--:|--:|--:|")
    answers = [sampled_step() for _ in range(repeats)]
    for place, name in ((1, "inputs"), (2, "weights")):
        samples, truth = np.array([each[place].numpy() for each in answers], float), exact.answer[place]
        # What is zero by the circuit's form differs only by rounding.
        varied = np.abs(truth) > _ROUNDING * np.abs(truth).max()
        errors = samples.std(0, ddof=1) / np.sqrt(repeats)
        misses = np.abs(samples.mean(0) - truth)
        np.testing.assert_array_less(misses, 6 * errors + _ROUNDING * np.abs(truth).max())
        deviations, share = misses[varied] / errors[varied], np.linalg.norm(errors) / np.linalg.norm(truth)
        rms = np.sqrt(np.square(deviations).mean())
        print(f"| {name} | {varied.sum():,} | {rms:.2f} | {deviations.max():.1f} | {share:.1%} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.noisy", description=__doc__)
    parser.add_argument("part", nargs="?", choices=("steps", "device", "sampled"))
    part = parser.parse_args().part
    if part in (None, "steps"):
        time_steps(CASES)
    if part in (None, "device"):
        time_device(WINNER, AER_ROWS)
    if part in (None, "sampled"):
        time_sampled(RING, SAMPLED_STEPS)
