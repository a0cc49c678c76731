"""A training step on Qiskit's library circuits, against the differentiable peers and Aer's forward pass.

python -m benchmarks.library [--only WORD …] [--every N] [--patience SECONDS]

TensorCircuit takes about half a minute to compile each circuit, so by default it gets every fourth.
"""

import math
import statistics
from argparse import ArgumentParser
from functools import cache, partial
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.quantum_info import Pauli, SparsePauliOp

from benchmarks import steps
from benchmarks.library_cases import CASES, LibraryCase, in_gates
from benchmarks.recording import recorded
from benchmarks.steps import Step
from benchmarks.timing import SLOWER, Contender, Timing, milliseconds, seconds_of

_WARM_UP = LibraryCase("RY", "real_amplitudes", 2)
# Loads the kernels that only chains need.
_WIDE_WARM_UP = LibraryCase("zz linear", "real_amplitudes × 1", 44, (0,))
_COMPILING, _COMPILING_PATIENCE = ("TensorCircuit", "TensorCircuit, light cones"), 3
_MOST_STATE_QUBITS = 20
_AER: dict[str, list[dict[str, Any]]] = {
    "statevector": [{"precision": "single", "runtime_parameter_bind_enable": True}],
    # Aer's guess at the state's size would refuse circuits that it can run.
    "matrix_product_state": [{"max_memory_mb": -1, "mps_lapack": lapack} for lapack in (True, False)],
}


def _whole(features: QuantumCircuit, trained: QuantumCircuit) -> tuple[QuantumCircuit, list[Any], list[Any]]:
    return trained.compose(features, front=True), list(features.parameters), list(trained.parameters)


def rholink(case: LibraryCase) -> Step:
    """The first step also makes the layer."""
    import torch

    from rholink.quantum import QuantumLayer

    whole, (inputs, weights, targets) = _whole(*case.written()), map(torch.tensor, case.data())
    observables = [SparsePauliOp.from_sparse_list([("Z", [each], 1)], case.qubits) for each in case.outputs]
    make = cache(partial(QuantumLayer, *whole, observables=observables, initial_weights=weights))
    inputs.requires_grad_()

    def step() -> tuple[Any, ...]:
        layer = make()
        loss = torch.nn.functional.mse_loss(layer(inputs), targets)
        return loss, *torch.autograd.grad(loss, (inputs, layer.weight))

    return step


def tensorcircuit(case: LibraryCase, *, whole_state: bool) -> Step:
    """From the state vector, or else by contracting each output's light cone."""
    import jax

    qubits = case.circuits()[1].num_qubits
    build = steps.tensorcircuit_builder(case, qubits)
    signs = steps._z_signs(qubits)[:, case.outputs] if whole_state else None

    def outputs(x: Any, weights: Any) -> Any:
        if whole_state:
            state = build(x, weights).state()
            return (state.real**2 + state.imag**2) @ signs
        each = (build(x, weights, qubit).expectation_ps(z=[qubit], reuse=False) for qubit in case.outputs)
        return jax.numpy.stack([value.real for value in each])

    return steps._jax_step(case, jax.vmap(outputs, (0, None)))


def lightning(case: LibraryCase) -> Step:
    import torch

    qubits = case.circuits()[1].num_qubits
    model = steps.lightning_model(steps.pennylane_gates(case), qubits, case.outputs)
    weights = torch.tensor(case.data()[1], requires_grad=True)
    return steps._torch_step(case, lambda x: model(x, weights), weights, "cpu")


def aer(case: LibraryCase, *, method: str) -> Step:
    """The forward pass alone, in whichever settings run one row fastest."""
    from qiskit_aer import AerSimulator

    (circuit, inputs, weights), (x, w, targets) = _whole(*case.deferred()), case.data()
    circuit = in_gates(circuit, ["rx", "ry", "rz", "p", "h", "cx", "cz", "cp", "swap", "rzz", "rxx", "ryy"])
    for qubit in case.outputs:
        circuit.save_expectation_value(Pauli("Z"), [qubit], label=str(qubit))
    binds = dict(zip(inputs + weights, np.hstack([x, np.tile(w, (len(x), 1))]).T.tolist(), strict=True))
    one_row = {parameter: values[:1] for parameter, values in binds.items()}

    def simulate(simulator: Any, rows: dict[Any, list[float]]) -> Any:
        return simulator.run(circuit, parameter_binds=[rows], shots=1).result()

    choices = [AerSimulator(method=method, max_parallel_experiments=0, **each) for each in _AER[method]]
    simulator = min(choices, key=lambda choice: seconds_of(partial(simulate, choice, one_row)))

    def step() -> tuple[Any, ...]:
        rows = map(simulate(simulator, binds).data, range(len(x)))
        values = [[row[str(qubit)] for qubit in case.outputs] for row in rows]
        return (np.square(values - targets).mean(),)

    return step


_STEPS = {
    "TensorCircuit": partial(tensorcircuit, whole_state=True),
    "TensorCircuit, light cones": partial(tensorcircuit, whole_state=False),
    "lightning.qubit": lightning,
    **{f"Aer {each}": partial(aer, method=each) for each in _AER},
}


def _suitable(case: LibraryCase) -> tuple[list[str], list[str]]:
    """The differentiable peers, and Aer's methods, that can be the fastest at this width."""
    narrow = case.qubits <= _MOST_STATE_QUBITS
    peers = ["TensorCircuit", "lightning.qubit"] if narrow else ["TensorCircuit, light cones"]
    methods = ["statevector"] * narrow + ["matrix_product_state"]
    return peers, [f"Aer {method}" for method in methods]


def _fastest(
    case: LibraryCase, mine: Timing, peers: dict[str, Contender], untried: list[str]
) -> tuple[str, float, bool]:
    """A cell of the table, the least time, and whether every peer was timed or lost the race."""
    best, fastest, gaps = "", Timing(failure="none"), [f"{name} not tried" for name in untried]
    for name, peer in peers.items():
        timing = peer.time(case, fastest.seconds)
        if name.startswith("Aer") and not (timing.failure or mine.failure):
            # Its matrix-product method can lose the state, and then answers about 0 for every observable.
            timing = timing if abs(mine.answer[0] - timing.answer[0]) < 1e-5 else Timing(failure="disagrees")
        elif not (timing.failure or mine.failure):
            mine.require_agreement(timing, f"{case}, {name}")
        if timing.failure == SLOWER:
            peer.stop()  # Aer's thread would run on.
        elif timing.failure:
            gaps.append(f"{name} {timing}")
        if timing.seconds < fastest.seconds:
            best, fastest = name, timing
    return f"{fastest} ({'; '.join(filter(None, [best, *gaps]))})", fastest.seconds, not gaps


def run(cases: list[LibraryCase], every: int, patience: float) -> None:
    ours = Contender(rholink, _WARM_UP)
    ours.time(_WIDE_WARM_UP)
    others = {
        name: Contender(step, _WARM_UP, patience * (_COMPILING_PATIENCE if name in _COMPILING else 1))
        for name, step in _STEPS.items()
    }
    print("ms\n\n| Circuit | First gradient | Step | Fastest peer | Ratio | Aer's best forward | Ratio |")
    print("|---|--:|--:|---|--:|---|--:|")
    ratios: tuple[list[float], list[float]] = ([], [])
    for number, case in enumerate(cases):
        mine = ours.time(case)
        cells = [str(case), "" if mine.failure else milliseconds(mine.first_seconds), str(mine)]
        for names, found in zip(_suitable(case), ratios, strict=True):
            untried = [name for name in names if name in _COMPILING and number % every]
            peers = {name: others[name] for name in names if name not in untried}
            cell, seconds, complete = _fastest(case, mine, peers, untried)
            ratio = seconds / mine.seconds
            found += [ratio] * (complete and not mine.failure)
            cells += [cell, f"{ratio:,.1f}×" if 0 < ratio < math.inf else ""]
        print(f"| {' | '.join(cells)} |", flush=True)
    for contender in (ours, *others.values()):
        contender.stop()
    for name, found in zip(("the fastest peer", "Aer's forward pass"), ratios, strict=True):
        if found:
            print(
                f"\nAgainst {name}, on the {len(found)} of {len(cases)} circuits where every one was timed: "
                f"{statistics.geometric_mean(found):.1f}×, and {min(found):.1f}× at least."
            )


if __name__ == "__main__":
    parser = ArgumentParser(prog="python -m benchmarks.library", description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD")
    parser.add_argument("--every", type=int, default=4, metavar="N", help="1 for TensorCircuit on all")
    parser.add_argument(
        "--patience", type=float, default=20, metavar="SECONDS", help="for a peer's two steps"
    )
    args = parser.parse_args()
    cases = [case for case in CASES if any(word in str(case) for word in args.only)]
    with recorded("library", f"python -m benchmarks.library --every {args.every}", whole=cases == CASES):
        run(cases, args.every, args.patience)
