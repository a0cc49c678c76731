"""Gate folding: G becomes G·G†·G, which does the same and meets its error three times."""

import math
from dataclasses import replace
from weakref import WeakKeyDictionary

from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, Delay
from qiskit.circuit.library import RZGate

from rholink.quantum.errors import InputError

from .device import Template

# A device runs rz in no time and without error. The others have no inverse.
_UNFOLDED = ("rz", "barrier", "reset", "measure", "kraus")
_OWN_INVERSE = ("id", "x", "y", "z", "h", "cx", "cy", "cz", "ecr", "swap", "ccx")
_ROTATIONS = ("rx", "ry", "u")
_templates: WeakKeyDictionary[Template, dict[int, Template]] = WeakKeyDictionary()


def with_folds(template: Template, folds: int) -> Template:
    """The same object each time, so that it is compiled once."""
    if folds == 1:
        return template
    return _templates.setdefault(template, {}).setdefault(folds, replace(template, folds=folds))


def folded(circuit: QuantumCircuit, folds: int) -> QuantumCircuit:
    """Takes a circuit that is compiled already, since a compiler would undo this. `folds` is odd."""
    if folds == 1:
        return circuit
    longer = circuit.copy_empty_like()
    for step in circuit.data:
        if isinstance(delay := step.operation, Delay):
            slower = Delay(delay.duration * folds, delay.unit)
            slower.label = delay.label
            steps = [step.replace(operation=slower)]
        else:
            steps = [step] if step.name in _UNFOLDED else [step, *[*_inverse(step), step] * (folds // 2)]
        for each in steps:
            longer._append(each)
    return longer


def _inverse(step: CircuitInstruction) -> list[CircuitInstruction]:
    """By the same gate, so that it has the same error."""
    if step.is_standard_gate() and step.name in _OWN_INVERSE:
        return [step]
    if step.is_standard_gate() and step.name == "sx":
        half_turn = CircuitInstruction(RZGate(math.pi), step.qubits)
        return [half_turn, step, half_turn]
    if step.is_standard_gate() and step.name in _ROTATIONS and not step.label:
        return [step.replace(operation=step.operation.inverse())]
    raise InputError(
        f"Extrapolation cannot fold {step.name}: this noise has no gate that undoes it with the same error. "
        "Run without extrapolation."
    )
