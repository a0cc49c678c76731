"""Our embeddings and ansätze as PennyLane's own templates: the oracle in tests, and a peer in benchmarks."""

from typing import Any

import numpy as np
import pennylane as qml


def _tensor_block(weights: Any, wires: Any) -> None:
    qml.RY(weights[0], wires[0])
    qml.RY(weights[1], wires[1])
    qml.CNOT(wires)


def _tree(wires: list[int], blocks: Any) -> None:
    if len(wires).bit_count() == 1:
        qml.TTN(wires, 2, _tensor_block, 2, blocks)
        return
    # PennyLane's template needs 2ᵏ wires. Ours is the next larger tree without the missing leaves.
    remaining, reach = iter(blocks), 1
    while reach < len(wires):
        for left in range(reach - 1, len(wires) - 1, 2 * reach):
            _tensor_block(next(remaining), [left, min(left + reach, len(wires) - 1)])
        reach *= 2


def apply_template(embedding: str, ansatz: str, qubits: int, layers: int, x: Any, weights: Any) -> None:
    """Queues the circuit, for `x` of shape `(qubits,)` or `(rows, qubits)` and our flat weights."""
    wires, zeros = list(range(qubits)), np.zeros(qubits, dtype=np.float32)
    if embedding == "angle":
        qml.AngleEmbedding(x, wires, rotation="Y")
    else:
        qml.IQPEmbedding(x, wires)
    per_layer = weights.reshape(layers, -1)
    if ansatz == "s2d":
        _without_zero_angles(qml.SimplifiedTwoDesign, zeros, weights.reshape(layers, -1, 2), wires)
    elif ansatz == "qaoa":
        _without_zero_angles(qml.QAOAEmbedding, zeros, per_layer, wires)
    elif ansatz == "ttn":
        for layer in per_layer:
            _tree(wires, layer.reshape(-1, 2))
    elif ansatz == "mps":
        for layer in per_layer:
            qml.MPS(wires, 2, _tensor_block, 2, layer.reshape(-1, 2))
    elif ansatz == "basic":
        qml.BasicEntanglerLayers(per_layer, wires)
    elif ansatz == "strong":
        qml.StronglyEntanglingLayers(weights.reshape(layers, qubits, 3), wires)
    else:
        qml.RandomLayers(per_layer, wires, seed=42)


def _without_zero_angles(template: Any, *arguments: Any) -> None:
    """Leaves out the rotations that take the constant zeros, so that a peer does no more work than we do."""
    with qml.QueuingManager.stop_recording():
        gates = template(*arguments).decomposition()
    for gate in gates:
        if not any(isinstance(angle, np.float32) for angle in gate.data):
            qml.apply(gate)
