"""A training step on Qiskit's library circuits, against the differentiable peers and Aer's forward pass.

python -m benchmarks.library [--only WORD …] [--patience SECONDS]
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
from benchmarks.steps import Step
from benchmarks.timing import LIMIT_SECONDS, Contender, Timing, milliseconds

_WARM_UP = LibraryCase("RY", "real_amplitudes", 2)
_MOST_STATE_QUBITS, _MOST_DENSITY_QUBITS = 20, 10
_SHOTS = 1024


def _whole(case: LibraryCase) -> tuple[QuantumCircuit, list[Any], list[Any]]:
    features, trained = case.written()
    return trained.compose(features, front=True), list(features.parameters), list(trained.parameters)


def rholink(case: LibraryCase) -> Step:
    """The first step also makes the layer."""
    import torch

    from rholink.quantum import QuantumLayer

    whole, (inputs, weights, targets) = _whole(case), map(torch.tensor, case.data())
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
    """The forward pass alone. A pure state must sample the measurements and resets in a circuit."""
    from qiskit_aer import AerSimulator

    sampled = not case.is_unitary and method != "density_matrix"
    # Without a state vector there is no single precision, and no binding inside a run.
    dense = {
        "precision": "single",
        "runtime_parameter_bind_enable": not sampled,
        "shot_branching_enable": sampled,
    }
    simulator = AerSimulator(method=method, **({} if method == "matrix_product_state" else dense))
    (circuit, inputs, weights), (x, w, targets) = _whole(case), case.data()
    circuit = in_gates(circuit, ["rx", "ry", "rz", "p", "h", "cx", "cz", "swap", "rzz", "rxx", "ryy"])
    for qubit in case.outputs:
        circuit.save_expectation_value(Pauli("Z"), [qubit], label=str(qubit))
    binds = dict(zip(inputs + weights, np.hstack([x, np.tile(w, (len(x), 1))]).T.tolist(), strict=True))

    def step() -> tuple[Any, ...]:
        result = simulator.run(circuit, parameter_binds=[binds], shots=_SHOTS if sampled else 1).result()
        values = [[result.data(row)[str(qubit)] for qubit in case.outputs] for row in range(len(x))]
        return (np.square(values - targets).mean(),)

    return step


_STEPS = {
    "TensorCircuit": partial(tensorcircuit, whole_state=True),
    "TensorCircuit, light cones": partial(tensorcircuit, whole_state=False),
    "lightning.qubit": lightning,
    **{
        f"Aer {each}": partial(aer, method=each)
        for each in ("statevector", "matrix_product_state", "density_matrix")
    },
}


def _suitable(case: LibraryCase) -> tuple[list[str], list[str]]:
    """The differentiable peers, and Aer's methods, that can be the fastest at this width."""
    narrow = case.qubits <= _MOST_STATE_QUBITS
    peers = ["TensorCircuit", "lightning.qubit"] if narrow else ["TensorCircuit, light cones"]
    methods = ["statevector"] * narrow + ["matrix_product_state"]
    methods += ["density_matrix"] * (case.ansatz.startswith("reset") and case.qubits <= _MOST_DENSITY_QUBITS)
    return peers, [f"Aer {method}" for method in methods]


def run(cases: list[LibraryCase], patience: float) -> None:
    ours = Contender(rholink, _WARM_UP)
    others = {name: Contender(step, _WARM_UP, patience) for name, step in _STEPS.items()}
    print("ms\n\n| Circuit | First gradient | Step | Fastest peer | Ratio | Aer's best forward | Ratio |")
    print("|---|--:|--:|---|--:|---|--:|")
    ratios: tuple[list[float], list[float]] = ([], [])
    for case in cases:
        mine = ours.time(case)
        cells = [str(case), milliseconds(mine.first_seconds), str(mine)]
        for names, found in zip(_suitable(case), ratios, strict=True):
            best, fastest = "", Timing(failure="none finished")
            for name in names:
                if not (timing := others[name].time(case, fastest.seconds)).failure:
                    _check(case, name, mine, timing)
                    if timing.seconds < fastest.seconds:
                        best, fastest = f" ({name.removeprefix('Aer ')})", timing
            finished = math.isfinite(ratio := fastest.seconds / mine.seconds)
            found += [ratio] * finished
            cells += [f"{fastest}{best}", f"{ratio:,.1f}×" if finished else ""]
        print(f"| {' | '.join(cells)} |", flush=True)
    for contender in (ours, *others.values()):
        contender.stop()
    for name, found in zip(("the fastest peer", "Aer's forward pass"), ratios, strict=True):
        mean = statistics.geometric_mean(found)
        print(f"\nAgainst {name}: {mean:.1f}× over {len(found)} circuits, and {min(found):.1f}× at least.")


def _check(case: LibraryCase, name: str, mine: Timing, theirs: Timing) -> None:
    if name.startswith("Aer"):
        tolerance = 1e-4 if case.is_unitary else 1 / _SHOTS**0.5
        np.testing.assert_allclose(
            mine.answer[0], theirs.answer[0], atol=tolerance, err_msg=f"{case}, {name}"
        )
    else:
        mine.require_agreement(theirs, f"{case}, {name}")


if __name__ == "__main__":
    parser = ArgumentParser(prog="python -m benchmarks.library", description=__doc__)
    parser.add_argument("--only", nargs="+", default=[""], metavar="WORD")
    parser.add_argument(
        "--patience", type=float, default=LIMIT_SECONDS, help="for a peer, compiling included"
    )
    args = parser.parse_args()
    run([case for case in CASES if any(word in str(case) for word in args.only)], args.patience)
