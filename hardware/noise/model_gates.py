"""Writing a circuit in a noise model's gates, without breaking up a gate that the model knows as one."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from qiskit import QuantumCircuit
from qiskit.circuit import Delay, Gate, Instruction, Operation

from rholink.hardware.device import Template
from rholink.hardware.transpile import standard_gates, translate
from rholink.quantum.errors import InputError
from rholink.quantum.written import Written, as_written

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

_NOT_GATES = ("measure", "reset", "delay", "kraus")
# Aer does not look at the labels of these.
_KNOWN_BY_NAME = ("diagonal", "multiplexer", "initialize", "pauli")


def error_key(operation: Operation) -> str:
    """Aer knows a gate or a delay by its label, if it has one, and anything else by its name."""
    return (isinstance(operation, Gate | Delay) and operation.label) or operation.name


class ModelGates:
    """A template in a model's basis gates. A gate stays whole if the model names it, or if it has a label.

    Attributes:
        circuit: Holds an empty `kraus` instruction, which the transpiler leaves alone, for each whole gate.
        whole: Those gates, by the label of their stand-in.
    """

    def __init__(self, template: Template, model: "NoiseModel") -> None:
        from qiskit_aer.backends.backend_utils import BASIS_GATES

        self._basis, self._noisy = set(model.basis_gates), set(model.noise_instructions)
        self._in_aer = set(BASIS_GATES["automatic"])
        self._gates = standard_gates(self._basis)
        self.whole: dict[str, Written] = {}
        self.circuit = QuantumCircuit(template.circuit.num_qubits, template.circuit.num_clbits)
        self._add(as_written(template.circuit, template.source))
        self.circuit = translate(self.circuit, self._gates)

    def _add(self, gates: Iterable[Written]) -> None:
        for gate in gates:
            operation = gate.operation
            if getattr(operation, "_directive", False):
                continue
            if operation.name in _NOT_GATES or (gate.parts is None and operation.name in self._gates):
                self.circuit.append(operation, gate.qubits, gate.clbits, copy=False)
            elif operation.name == "quantum_channel":  # An error takes no other, even if it is unitary.
                self._add_whole(gate, "kraus")
            elif self._stays_whole(operation):
                self._add_whole(gate, self._key(operation))
            elif gate.parts is not None:
                self._add(gate.parts)
            else:
                self.circuit.append(operation, gate.qubits, gate.clbits, copy=False)

    def _stays_whole(self, operation: Operation) -> bool:
        name, label = operation.name, getattr(operation, "label", None)
        if self._key(operation) in self._noisy or name in self._basis:
            return True
        # Qiskit labels blocks such as a feature map too, and Aer needs those in pieces.
        return bool(label) and isinstance(operation, Gate) and name.partition("_o")[0] in self._in_aer

    def _key(self, operation: Operation) -> str:
        name, label = operation.name, getattr(operation, "label", None)
        if name not in _KNOWN_BY_NAME:
            return label if label and label in self._noisy else error_key(operation)
        if label in self._noisy or (
            name == "pauli" and not self._noisy.isdisjoint([name, *operation.params])
        ):
            raise InputError(
                f"Aer does not place the noise model's error for {label or name} on a {name} instruction. "
                "Write it in standard gates, or as a UnitaryGate with a label."
            )
        return name

    def _add_whole(self, gate: Written, key: str) -> None:
        label = f"whole gate {len(self.whole)}"
        named = Instruction(key, len(gate.qubits), 0, [])
        self.whole[label] = Written(named, gate.qubits, parts=[gate])
        self.circuit.append(Instruction("kraus", len(gate.qubits), 0, [], label), gate.qubits, copy=False)
