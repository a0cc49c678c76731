"""The circuits and data that the engine is timed on."""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector
from qiskit.circuit.library import efficient_su2, zz_feature_map

from rholink.quantum import ANSATZ_NAMES, EMBEDDING_NAMES, ansatz, embedding

# Gates that every peer has natively: their qubits and their angles.
_RANDOM_GATES = {
    **dict.fromkeys(("rx", "ry", "rz"), (1, 1)),
    **dict.fromkeys(("h", "s", "t"), (1, 0)),
    **dict.fromkeys(("cx", "cz", "swap"), (2, 0)),
    **dict.fromkeys(("crx", "cry", "crz", "rxx", "rzz"), (2, 1)),
    "ccx": (3, 0),
}


@dataclass(frozen=True)
class Case:
    """Beside the built-in names there are the embedding `zz`, and the ansätze `su2` and `gates`."""

    embedding: str
    ansatz: str
    qubits: int
    layers: int
    batch: int = 100

    def __str__(self) -> str:
        return f"{self.embedding} + {self.ansatz}, {self.qubits} × {self.layers}, batch {self.batch}"

    def circuits(self) -> tuple[QuantumCircuit, QuantumCircuit]:
        """The circuit that holds the inputs, and the one that holds the weights."""
        features = (
            zz_feature_map(self.qubits) if self.embedding == "zz" else embedding(self.embedding, self.qubits)
        )
        if self.ansatz == "su2":
            return features, efficient_su2(self.qubits, reps=self.layers)
        if self.ansatz == "gates":
            return features, _random_gates(self.qubits, 3 * self.qubits * self.layers)
        return features, ansatz(self.ansatz, self.qubits, self.layers)

    def data(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Inputs, weights and targets, in float32."""
        rng, rows = np.random.default_rng(0), (self.batch, self.qubits)
        shapes = (rows, (self.circuits()[1].num_parameters,), rows)
        inputs, weights, targets = (rng.uniform(-1, 1, shape).astype(np.float32) for shape in shapes)
        return inputs, weights, targets


def _random_gates(qubits: int, count: int) -> QuantumCircuit:
    rng = np.random.default_rng([qubits, count])
    circuit, weights = QuantumCircuit(qubits), iter(ParameterVector("w", count))
    for name in rng.choice(list(_RANDOM_GATES), count):
        width, angles = _RANDOM_GATES[name]
        wires = rng.choice(qubits, width, replace=False).tolist()
        getattr(circuit, name)(*(next(weights) for _ in range(angles)), *wires)
    return circuit


QUICK = [
    Case("angle", "s2d", 10, 1),
    Case("angle", "mps", 10, 3),
    Case("angle", "strong", 6, 2),
    Case("angle", "strong", 10, 3),
    Case("angle", "strong", 15, 5),
]
_OTHER_BATCHES = [
    Case("angle", "s2d", 5, 1),
    Case("iqp", "qaoa", 5, 5),
    Case("angle", "mps", 10, 5),
    Case("iqp", "strong", 10, 5),
    Case("iqp", "ttn", 10, 1),
]
FULL = [
    *QUICK[1:4],
    *(
        Case(features, name, qubits, layers)
        for qubits, layers, features, name in product((5, 10, 15), (1, 5), EMBEDDING_NAMES, ANSATZ_NAMES)
    ),
    *(Case("zz", "su2", qubits, 3) for qubits in (5, 10, 13)),
    *(Case("angle", "gates", qubits, layers) for qubits, layers in ((5, 2), (10, 1), (10, 4), (14, 2))),
    *(replace(case, batch=batch) for batch in (1, 2000) for case in _OTHER_BATCHES),
    Case("angle", "strong", 15, 5, batch=1),
    Case("iqp", "s2d", 15, 1, batch=1),
]
