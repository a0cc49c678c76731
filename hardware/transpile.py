"""Compiling a template to a set of gates, or routing it onto as few qubits of a device as it has itself."""

import functools
import math
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import CircuitInstruction, Instruction, Qubit
from qiskit.circuit.library import UnitaryGate, get_standard_gate_name_mapping
from qiskit.quantum_info import Kraus
from qiskit.transpiler import PassManager, Target, TranspilerError, generate_preset_pass_manager
from qiskit.transpiler.preset_passmanagers import generate_translation_passmanager

from rholink.quantum.conditions import refuse_branches
from rholink.quantum.errors import InputError
from rholink.quantum.written import as_written

from .device import Template

# Where a circuit lands on a chip is part of its noise, and must not change with the seed of the shots.
_LAYOUT_SEED = 0
# A pass manager keeps state while it runs.
_compiling = threading.Lock()
_KEPT_ROUTINGS = 8
_routings: dict[int, tuple[Target, PassManager]] = {}


def standard_gates(names: Iterable[str]) -> tuple[str, ...]:
    """Those of `names` that `translate` can write a circuit in."""
    return tuple(sorted({"unitary", *get_standard_gate_name_mapping()}.intersection(names)))


def without_custom_gates(circuit: QuantumCircuit) -> QuantumCircuit:
    """Spells out a user's own gates. The transpiler would go by their names, and not read their matrices."""
    if all(step.is_standard_gate() or step.name == "kraus" for step in circuit.data):
        return circuit
    plain = circuit.copy_empty_like()
    for gate in as_written(circuit, None):
        gate.append_to(plain)
    return plain


def translate(circuit: QuantumCircuit, gates: Sequence[str]) -> QuantumCircuit:
    """Rewrites each gate in terms of `gates`. Nothing is merged or cancelled, and no qubit moves."""
    return _compile(without_custom_gates(circuit), *_translation(frozenset(gates)))


@functools.cache
def _translation(gates: frozenset[str]) -> tuple[Target, PassManager]:
    # Instructions of any width are given to a target as classes.
    known = get_standard_gate_name_mapping() | {"unitary": UnitaryGate, "kraus": Instruction}
    target = Target(num_qubits=None)
    for name in sorted({*gates, "reset", "measure", "delay", "kraus"}):
        target.add_instruction(known[name], name=name)
    # A preset pass manager would import every installed plugin, which takes most of a second.
    return target, generate_translation_passmanager(target, list(target.operation_names))


def basis_change(letter: str) -> QuantumCircuit:
    """The one-qubit circuit after which a measurement reads the Pauli `letter`."""
    circuit = QuantumCircuit(1)
    if letter == "X":
        circuit.rz(math.pi / 2, 0)
    if letter != "Z":
        circuit.sx(0)
    return circuit


def has_layout_for(template: Template, target: Target) -> bool:
    """Whether the circuit's qubits are the device's. A layout for a chip of another size says nothing."""
    return template.layout_width in (0, target.num_qubits)


def route(template: Template, target: Target, *, in_place: bool = False) -> Template:
    """Lays the template out on a device, unless it has a layout or is to stay `in_place`.

    The result's qubits are the device's.
    """
    refuse_branches(template.source)
    width = template.circuit.num_qubits
    if width > target.num_qubits:
        raise InputError(
            f"The circuit has {width} qubits and the device has {target.num_qubits}. Choose a larger device."
        )
    template = replace(template, circuit=without_custom_gates(template.circuit))
    if in_place or has_layout_for(template, target):
        return _in_place(template, target)
    routed = _lay_out(template, target)
    if len(active_qubits(routed)) <= width:
        return routed
    # Each qubit that routing borrows would make the density matrix four times as large.
    patch = _busiest_patch(routed.circuit, target, width)
    inside = _lay_out(template, restrict(target, patch))
    circuit = QuantumCircuit(target.num_qubits).compose(inside.circuit, patch)
    return replace(template, circuit=circuit, measured=tuple(patch[qubit] for qubit in inside.measured))


def active_qubits(template: Template) -> list[int]:
    """The qubits that a gate acts on or that are measured. A scheduled circuit delays all others too."""
    circuit = template.circuit
    acting = (step for step in circuit.data if not step.is_directive() and step.name != "delay")
    touched = {qubit for step in acting for qubit in step.qubits}
    return sorted({circuit.find_bit(qubit).index for qubit in touched}.union(template.measured))


def drop_idle_qubits(template: Template) -> Template:
    """Renumbers the active qubits from zero, in order, and drops barriers, delays and the global phase."""
    active = active_qubits(template)
    circuit = QuantumCircuit(len(active))
    renamed = {template.circuit.qubits[old]: new for old, new in zip(active, circuit.qubits, strict=True)}
    for step in template.circuit.data:
        if not step.is_directive() and step.name != "delay":
            _append(circuit, step, renamed)
    return replace(template, circuit=circuit, measured=tuple(map(active.index, template.measured)))


def without_idle_qubits(template: Template) -> Template:
    """Renumbers the active qubits from zero, and keeps the barriers and delays that a device is to run."""
    source, active = template.circuit, active_qubits(template)
    circuit = QuantumCircuit(len(active), source.num_clbits)
    place = {source.qubits[qubit]: index for index, qubit in enumerate(active)}
    for step in source.data:
        qubits = [place[qubit] for qubit in step.qubits if qubit in place]
        if qubits and step.is_directive():
            circuit.barrier(qubits)
        elif qubits:
            circuit.append(step.operation, qubits, [source.find_bit(bit).index for bit in step.clbits])
    return replace(template, circuit=circuit, measured=tuple(map(active.index, template.measured)))


def restrict(target: Target, qubits: Sequence[int]) -> Target:
    """The part of a device that `qubits` make up, renumbered from zero."""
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


def unsupported_steps(circuit: QuantumCircuit, target: Target) -> list[tuple[str, tuple[int, ...]]]:
    """Each distinct gate, with its qubits, that the device cannot run as it is written."""
    place = {qubit: index for index, qubit in enumerate(circuit.qubits)}
    steps = dict.fromkeys((step.name, tuple(map(place.__getitem__, step.qubits))) for step in circuit.data)
    return [step for step in steps if step[0] != "barrier" and not target.instruction_supported(*step)]


def _routing(target: Target) -> PassManager:
    """Setting the passes up takes longer than running them. A kept target keeps its id."""
    with _compiling:
        if id(target) in _routings:
            _, passes = _routings.pop(id(target))
        else:
            passes = generate_preset_pass_manager(2, target=target, seed_transpiler=_LAYOUT_SEED)
        _routings[id(target)] = target, passes
        if len(_routings) > _KEPT_ROUTINGS:
            del _routings[next(iter(_routings))]
        return passes


def _compile(circuit: QuantumCircuit, target: Target, passes: PassManager) -> QuantumCircuit:
    try:
        with _compiling:
            return passes.run(circuit)
    except TranspilerError as error:
        raise InputError(
            f"The circuit ({', '.join(circuit.count_ops())}) cannot be written in the gates of this noise or "
            f"device ({', '.join(sorted(target.operation_names))}). Change the one or the other."
        ) from error


def _in_place(template: Template, target: Target) -> Template:
    """Gates that the device has run as written. Others are translated, and nothing is merged."""
    source = template.circuit
    blank = QuantumCircuit(target.num_qubits, source.num_clbits)
    circuit = blank.compose(source, range(source.num_qubits))
    if not unsupported_steps(circuit, target):
        return replace(template, circuit=circuit)
    passes = generate_preset_pass_manager(
        0, target=target, initial_layout=list(range(target.num_qubits)), seed_transpiler=_LAYOUT_SEED
    )
    compiled = _compile(circuit, target, passes)
    ends = compiled.layout.final_index_layout()
    return replace(
        template, circuit=blank.compose(compiled), measured=tuple(ends[qubit] for qubit in template.measured)
    )


def _lay_out(template: Template, target: Target) -> Template:
    # The layout must see the measurements to weigh readout errors, and they say where each qubit ends up.
    measuring = template.circuit.copy()
    bits = ClassicalRegister(len(template.measured))
    measuring.add_register(bits)
    if set("".join(template.bases)) != {"Z"}:
        measuring.barrier()  # Or else a last RZ is dropped, as if no change of basis followed.
    measuring.measure(template.measured, bits)
    routed = _compile(measuring, target, _routing(target))
    circuit, ends = QuantumCircuit(routed.num_qubits), {}
    renamed = dict(zip(routed.qubits, circuit.qubits, strict=True))
    for step in routed.data:
        if step.name == "measure" and step.clbits[0] in bits:
            ends[step.clbits[0]] = routed.find_bit(step.qubits[0]).index
        else:
            _append(circuit, step, renamed)
    return replace(template, circuit=circuit, measured=tuple(ends[bit] for bit in bits))


def _append(circuit: QuantumCircuit, step: CircuitInstruction, renamed: dict[Qubit, Qubit]) -> None:
    """A measurement in mid-circuit whose result nothing reads is the channel that erases coherence."""
    if step.name == "measure":
        step = CircuitInstruction(Kraus([np.diag([1, 0]), np.diag([0, 1])]).to_instruction(), step.qubits)
    circuit._append(step.replace(qubits=[renamed[qubit] for qubit in step.qubits]))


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
