"""Compiling a template to a set of gates, or routing it onto as few qubits of a device as it has itself."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from qiskit import ClassicalRegister, QuantumCircuit, transpile
from qiskit.transpiler import Target, TranspilerError

from rholink.quantum.errors import InputError

from .device import Template

# Where a circuit lands on a chip is part of its noise, and must not change with the seed of the shots.
_LAYOUT_SEED = 0


def translate(circuit: QuantumCircuit, gates: Sequence[str]) -> QuantumCircuit:
    """Rewrites each gate in terms of `gates`. Nothing is merged or cancelled, and no qubit moves."""
    try:
        return transpile(circuit, basis_gates=[*gates, "reset"], optimization_level=0)
    except TranspilerError as error:
        raise InputError(
            f"The circuit cannot be written in the gates {', '.join(gates)}. Use standard gates in the "
            "circuit, and a universal set of basis gates in a noise model."
        ) from error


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
    routed = _transpile(template, target)
    if len(active_qubits(routed)) <= width:
        return routed
    # Each qubit that routing borrows would make the density matrix four times as large.
    patch = _busiest_patch(routed.circuit, target, width)
    inside = _transpile(template, restrict(target, patch))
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
            circuit.append(step.operation, qubits, copy=False)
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


def _transpile(template: Template, target: Target) -> Template:
    # The layout must see the measurements to weigh readout errors, and they say where each qubit ends up.
    measuring = template.circuit.copy()
    bits = ClassicalRegister(len(template.measured))
    measuring.add_register(bits)
    measuring.measure(template.measured, bits)
    routed = transpile(measuring, target=target, optimization_level=2, seed_transpiler=_LAYOUT_SEED)
    circuit, ends = QuantumCircuit(routed.num_qubits), {}
    for step in routed.data:
        qubits = [routed.find_bit(qubit).index for qubit in step.qubits]
        if step.name == "measure":
            ends[step.clbits[0]] = qubits[0]
        else:
            circuit.append(step.operation, qubits, copy=False)
    return replace(template, circuit=circuit, measured=tuple(ends[bit] for bit in bits))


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
