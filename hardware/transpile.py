"""Compiling a template to a set of gates, or routing it onto as few qubits of a device as it has itself."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit, transpile
from qiskit.circuit import Instruction
from qiskit.circuit.library import UnitaryGate, get_standard_gate_name_mapping
from qiskit.quantum_info import Kraus
from qiskit.transpiler import Target, TranspilerError

from rholink.quantum.errors import InputError

from .device import Template

# Where a circuit lands on a chip is part of its noise, and must not change with the seed of the shots.
_LAYOUT_SEED = 0


def translate(circuit: QuantumCircuit, gates: Sequence[str]) -> QuantumCircuit:
    """Rewrites each gate in terms of `gates`. Nothing is merged or cancelled, and no qubit moves."""
    # Instructions of any width are given to a target as classes.
    known = get_standard_gate_name_mapping() | {"unitary": UnitaryGate, "kraus": Instruction}
    target = Target(num_qubits=None)
    for name in sorted({*gates, "reset", "measure", "delay", "kraus"}):
        target.add_instruction(known[name], name=name)
    return _compile(circuit, target, optimization_level=0)


def basis_change(letter: str) -> QuantumCircuit:
    """The one-qubit circuit after which a measurement reads the Pauli `letter`."""
    circuit = QuantumCircuit(1)
    if letter == "X":
        circuit.rz(math.pi / 2, 0)
    if letter != "Z":
        circuit.sx(0)
    return circuit


def route(template: Template, target: Target) -> Template:
    """Lays the template out on a device. The result's qubits are the device's."""
    width = template.circuit.num_qubits
    if width > target.num_qubits:
        raise InputError(
            f"The circuit has {width} qubits and the device has {target.num_qubits}. Choose a larger device."
        )
    routed = _lay_out(template, target)
    if len(active_qubits(routed)) <= width:
        return routed
    # Each qubit that routing borrows would make the density matrix four times as large.
    patch = _busiest_patch(routed.circuit, target, width)
    inside = _lay_out(template, restrict(target, patch))
    circuit = QuantumCircuit(target.num_qubits).compose(inside.circuit, patch)
    return replace(template, circuit=circuit, measured=tuple(patch[qubit] for qubit in inside.measured))


def active_qubits(template: Template) -> list[int]:
    """The qubits that a gate acts on or that are measured."""
    circuit = template.circuit
    touched = {qubit for step in circuit.data if not step.is_directive() for qubit in step.qubits}
    return sorted({circuit.find_bit(qubit).index for qubit in touched}.union(template.measured))


def drop_idle_qubits(template: Template) -> Template:
    """Renumbers the active qubits from zero, in order, and drops barriers and the global phase."""
    place = {qubit: index for index, qubit in enumerate(active_qubits(template))}
    circuit = QuantumCircuit(len(place))
    for step in template.circuit.data:
        if not step.is_directive():
            qubits = [place[template.circuit.find_bit(qubit).index] for qubit in step.qubits]
            circuit.append(_without_record(step.operation), qubits, copy=False)
    return replace(template, circuit=circuit, measured=tuple(place[qubit] for qubit in template.measured))


def restrict(target: Target, qubits: Sequence[int]) -> Target:
    """The part of a device that `qubits` make up, with its calibration, renumbered from zero."""
    place = {qubit: index for index, qubit in enumerate(qubits)}
    properties = target.qubit_properties and [target.qubit_properties[qubit] for qubit in qubits]
    part = Target(num_qubits=len(qubits), dt=target.dt, qubit_properties=properties)
    for name in target.operation_names:
        calibration = {
            tuple(place[qubit] for qubit in on): entry
            for on, entry in target[name].items()
            if on is not None and all(qubit in place for qubit in on)
        }
        if calibration:
            part.add_instruction(target.operation_from_name(name), calibration, name=name)
    return part


def _compile(circuit: QuantumCircuit, target: Target, *, optimization_level: int) -> QuantumCircuit:
    try:
        return transpile(
            circuit, target=target, optimization_level=optimization_level, seed_transpiler=_LAYOUT_SEED
        )
    except TranspilerError as error:
        raise InputError(
            f"The circuit ({', '.join(circuit.count_ops())}) cannot be written in the gates of this noise or "
            f"device ({', '.join(sorted(target.operation_names))}). Change the one or the other."
        ) from error


def _lay_out(template: Template, target: Target) -> Template:
    # The layout must see the measurements to weigh readout errors, and they say where each qubit ends up.
    measuring = template.circuit.copy()
    bits = ClassicalRegister(len(template.measured))
    measuring.add_register(bits)
    measuring.measure(template.measured, bits)
    routed = _compile(measuring, target, optimization_level=2)
    circuit, ends = QuantumCircuit(routed.num_qubits), {}
    for step in routed.data:
        qubits = [routed.find_bit(qubit).index for qubit in step.qubits]
        if step.name == "measure" and step.clbits[0] in bits:
            ends[step.clbits[0]] = qubits[0]
        else:
            circuit.append(_without_record(step.operation), qubits, copy=False)
    return replace(template, circuit=circuit, measured=tuple(ends[bit] for bit in bits))


def _without_record(operation: Instruction) -> Instruction:
    """A measurement in mid-circuit whose result nothing reads is the channel that erases coherence."""
    if operation.name != "measure":
        return operation
    return Kraus([np.diag([1, 0]), np.diag([0, 1])]).to_instruction()


def _busiest_patch(circuit: QuantumCircuit, target: Target, size: int) -> list[int]:
    """Grows a connected set of qubits along the couplers that the circuit uses most."""
    traffic = Counter(
        frozenset(circuit.find_bit(qubit).index for qubit in step.qubits)
        for step in circuit.data
        if len(step.qubits) == 2
    )
    couplers = [frozenset(edge) for edge in sorted(target.build_coupling_map().get_edges())]
    patch = set(traffic.most_common(1)[0][0])
    while len(patch) < size:
        patch |= max((pair for pair in couplers if len(pair - patch) == 1), key=traffic.__getitem__)
    return sorted(patch)
