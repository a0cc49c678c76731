"""One training step in rholink and in each peer.

A step is the mean squared error of ⟨Z⟩ on every qubit, with its gradients for inputs and weights, in
single precision. Each library is imported only in the process that times it.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from benchmarks.cases import Case

Step = Callable[[], tuple[Any, ...]]

_PENNYLANE_GATES = {
    **{name: name.upper() for name in ("rx", "ry", "rz", "h", "s", "t", "cz", "swap", "crx", "cry", "crz")},
    **{"cx": "CNOT", "ccx": "Toffoli", "p": "PhaseShift", "rxx": "IsingXX", "rzz": "IsingZZ"},
    "unitary": "QubitUnitary",
}


def _gates(case: Case) -> Callable[[Any, Any], Iterator[tuple[str, list[int], list[Any]]]]:
    """A function that lists the case's gates, with a library's own tensors as angles."""
    import sympy
    from qiskit.quantum_info import Operator

    listed = []
    for part, circuit in enumerate(case.circuits()):
        place = {parameter: index for index, parameter in enumerate(circuit.parameters)}
        for instruction in circuit.data:
            formulas = []
            for angle in instruction.operation.params:
                if not hasattr(angle, "parameters"):
                    # A matrix's first qubit is the lowest bit in Qiskit, and the highest in the peers.
                    fixed = Operator(angle).reverse_qargs().data if np.ndim(angle) else angle
                    formulas.append((lambda fixed=fixed: fixed, []))
                    continue
                used = list(angle.parameters)
                formula = sympy.lambdify([parameter.sympify() for parameter in used], angle.sympify())
                formulas.append((formula, [place[parameter] for parameter in used]))
            wires = [circuit.find_bit(qubit).index for qubit in instruction.qubits]
            listed.append((part, instruction.name, wires, formulas))

    def bind(*values: Any) -> Iterator[tuple[str, list[int], list[Any]]]:
        for part, name, wires, formulas in listed:
            yield (
                name,
                wires,
                [formula(*(values[part][..., k] for k in places)) for formula, places in formulas],
            )

    return bind


def _z_signs(qubits: int) -> np.ndarray:
    """Probabilities times this matrix are all ⟨Z⟩, where wire 0 is the highest bit."""
    return (1 - 2 * (np.arange(2**qubits)[:, None] >> np.arange(qubits)[::-1] & 1)).astype(np.float32)


def _torch_step(case: Case, model: Callable[..., Any], weights: Any, device: str) -> Step:
    import torch

    inputs, _, targets = (torch.tensor(array, device=device) for array in case.data())
    inputs.requires_grad_()

    def step() -> tuple[Any, ...]:
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        slopes = torch.autograd.grad(loss, (inputs, weights))
        if device == "cuda":
            torch.cuda.synchronize()
        return loss, *slopes

    return step


def _jax_step(case: Case, model: Callable[..., Any]) -> Step:
    import jax

    inputs, weights, targets = map(jax.numpy.asarray, case.data())
    gradient = jax.value_and_grad(lambda x, w, y: ((model(x, w) - y) ** 2).mean(), argnums=(0, 1))
    compiled = jax.jit(gradient).lower(inputs, weights, targets).compile()

    def step() -> tuple[Any, ...]:
        loss, slopes = compiled(inputs, weights, targets)
        return loss.block_until_ready(), *slopes

    return step


def rholink(case: Case, device: str = "cpu") -> Step:
    from rholink.quantum import QuantumLayer

    features, trained = case.circuits()
    circuit, roles = features.compose(trained), (features.parameters, trained.parameters)
    layer = QuantumLayer(circuit, *roles, initial_weights=case.data()[1]).to(device)
    return _torch_step(case, layer, layer.weight, device)


def stock_connector(case: Case) -> Step:
    from qiskit.quantum_info import SparsePauliOp
    from qiskit_machine_learning.connectors import TorchConnector
    from qiskit_machine_learning.neural_networks import EstimatorQNN

    features, trained = case.circuits()
    network = EstimatorQNN(
        circuit=features.compose(trained),
        observables=[
            SparsePauliOp.from_sparse_list([("Z", [q], 1)], case.qubits) for q in range(case.qubits)
        ],
        input_params=list(features.parameters),
        weight_params=list(trained.parameters),
        input_gradients=True,
        default_precision=0,
    )
    layer = TorchConnector(network, case.data()[1])
    return _torch_step(case, layer, layer.weight, "cpu")


def _contraction_order(inputs: Any, output: Any, sizes: Any, **limits: Any) -> Any:
    """TensorCircuit's default greedy order, or cotengra's where that is clearly cheaper: up to 30× faster."""
    import cotengra
    import opt_einsum

    default = opt_einsum.paths.greedy(inputs, output, sizes)
    searched = cotengra.RandomGreedyOptimizer(max_repeats=64, parallel=False, seed=0)(inputs, output, sizes)
    default_cost, searched_cost = (
        cotengra.ContractionTree.from_path(inputs, output, sizes, path=path).combo_cost()
        for path in (default, searched)
    )
    return searched if 1.5 * searched_cost < default_cost else default


def tensorcircuit_builder(case: Case, qubits: int) -> Callable[..., Any]:
    """Inputs and weights → the circuit, or only its gates in the light cone of one qubit."""
    import jax
    import tensorcircuit as tc

    jax.config.update("jax_cpu_enable_async_dispatch", False)  # Saves 30 to 100 µs a step.
    tc.set_backend("jax")
    tc.set_contractor("custom", optimizer=_contraction_order, preprocessing=True)
    gates = _gates(case)

    def build(x: Any, weights: Any, read: int | None = None) -> Any:
        circuit, kept, alive = tc.Circuit(qubits), [], set(range(qubits)) if read is None else {read}
        for gate in reversed(list(gates(x, weights))):
            if alive.intersection(gate[1]):
                alive.update(gate[1])
                kept.append(gate)
        for name, wires, angles in reversed(kept):
            values = {"unitary" if name == "unitary" else "theta": angles[0]} if angles else {}
            getattr(circuit, "phase" if name == "p" else name)(*wires, **values)
        return circuit

    return build


def tensorcircuit(case: Case) -> Step:
    import jax

    build, signs = tensorcircuit_builder(case, case.qubits), _z_signs(case.qubits)

    def probabilities(x: Any, weights: Any) -> Any:
        state = build(x, weights).state()
        return state.real**2 + state.imag**2

    return _jax_step(case, lambda x, weights: jax.vmap(probabilities, (0, None))(x, weights) @ signs)


def _pennylane_circuit(case: Case) -> Callable[[Any, Any], None]:
    from benchmarks.templates import apply_template

    if case.ansatz not in ("su2", "gates"):
        return partial(apply_template, case.embedding, case.ansatz, case.qubits, case.layers)
    return pennylane_gates(case)


def pennylane_gates(case: Case) -> Callable[[Any, Any], None]:
    import pennylane as qml

    gates = _gates(case)

    def apply(x: Any, weights: Any) -> None:
        for name, wires, angles in gates(x, weights):
            getattr(qml, _PENNYLANE_GATES[name])(*angles, wires=wires)

    return apply


def default_qubit_model(
    circuit: Callable[[Any, Any], None], qubits: int, device: str = "cpu"
) -> Callable[[Any, Any], Any]:
    """Inputs and weights → ⟨Z⟩ on every qubit, on default.qubit in its best settings."""
    import pennylane as qml
    import torch

    signs = torch.tensor(_z_signs(qubits), device=device)
    start = torch.eye(1, 2**qubits, dtype=torch.complex64, device=device)[0]

    @qml.qnode(qml.device("default.qubit", wires=qubits), interface="torch", diff_method="backprop")
    def node(x: Any, weights: Any) -> Any:
        if start.is_cuda:  # Its own first state would be on the CPU.
            qml.StatePrep(start, range(qubits))
        circuit(x, weights)
        return qml.probs()

    return lambda x, weights: node(x, weights).float() @ signs


def default_qubit(case: Case, device: str = "cpu") -> Step:
    import torch

    model = default_qubit_model(_pennylane_circuit(case), case.qubits, device)
    weights = torch.tensor(case.data()[1], device=device, requires_grad=True)
    return _torch_step(case, lambda x: model(x, weights), weights, device)


def lightning_model(
    circuit: Callable[[Any, Any], None], qubits: int, read: Sequence[int] = ()
) -> Callable[[Any, Any], Any]:
    """Inputs and weights → ⟨Z⟩ on the qubits in `read` or on all, on lightning.qubit in its best settings."""
    import pennylane as qml
    import torch

    device = qml.device("lightning.qubit", wires=qubits, c_dtype=np.complex64)

    # Left to itself, the device expands the batch of an IQPEmbedding twice over.
    @qml.transforms.broadcast_expand
    @qml.qnode(device, interface="torch", diff_method="adjoint", device_vjp=True)
    def node(x: Any, weights: Any) -> Any:
        circuit(x, weights)
        return [qml.expval(qml.Z(wire)) for wire in read or range(qubits)]

    return lambda x, weights: torch.stack(node(x, weights), dim=-1).float().view(*x.shape[:-1], -1)


def lightning_qubit(case: Case) -> Step:
    import torch

    model = lightning_model(_pennylane_circuit(case), case.qubits)
    weights = torch.tensor(case.data()[1], requires_grad=True)
    return _torch_step(case, lambda x: model(x, weights), weights, "cpu")
