"""Compiling a template once, and laying copies of it side by side, so that one shot serves several rows."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister, transpile
from qiskit.circuit import Clbit, Parameter, ParameterVector
from qiskit.transpiler import Target, TranspilerError

from rholink.hardware.device import Template
from rholink.hardware.folding import folded
from rholink.hardware.noise.fitted.patch import Patch
from rholink.hardware.transpile import (
    active_qubits,
    basis_change,
    has_layout_for,
    restrict,
    route,
    without_custom_gates,
    without_idle_qubits,
)
from rholink.quantum.conditions import refuse_branches
from rholink.quantum.errors import InputError

from .parts import Part, PartFinder, couplers_of, is_connected

REGISTER = "bits"


@dataclass(frozen=True, eq=False)
class Packing:
    """A template in a device's gates, on each of some separated parts of the chip, the best part first.

    Attributes:
        circuits: One for each part, whose qubit i is `part[i]`. They differ only where gates have a
            direction, and they all have the same parameters, at least one.
        measured: The qubits of those circuits that end up holding the template's measured qubits.
        columns: For each of their parameters, its place among the template's.
        width: The qubits of the whole chip.
        seconds: How long one of the circuits would take if all its layers held two-qubit gates.
    """

    parts: list[Part]
    circuits: list[QuantumCircuit]
    measured: tuple[int, ...]
    columns: list[int]
    width: int
    seconds: float

    def read_qubits(self, part: int) -> list[int]:
        return [self.parts[part][qubit] for qubit in self.measured]

    def routed(self, part: int, bases: tuple[str, ...]) -> Template:
        """What one part runs, on the device's qubits."""
        circuit = QuantumCircuit(self.width).compose(self.circuits[part], self.parts[part])
        return Template(circuit, tuple(self.read_qubits(part)), bases)

    def in_basis(self, part: int, basis: str) -> QuantumCircuit:
        """The same with its changes of basis, so that only the measurements are left."""
        circuit = QuantumCircuit(self.width, self.circuits[part].num_clbits)
        self._lay(circuit, self.circuits[part], part, basis, circuit.clbits)
        return circuit

    def packed(self, parts: int, basis: str) -> QuantumCircuit:
        """The first `parts` parts in one circuit. Parameters and measured bits go part by part."""
        bits = ClassicalRegister(parts * len(self.measured), REGISTER)
        packed = QuantumCircuit(QuantumRegister(self.width, "q"), bits)
        values = iter(ParameterVector("value", parts * len(self.columns)))
        for part, circuit in enumerate(self.circuits[:parts]):
            unread = ClassicalRegister(circuit.num_clbits, f"unread{part}")
            if len(unread):
                packed.add_register(unread)
            own = circuit.assign_parameters([next(values) for _ in self.columns])
            self._lay(packed, own, part, basis, unread[:])
        packed.measure([qubit for part in range(parts) for qubit in self.read_qubits(part)], bits)
        return packed

    def _lay(
        self, chip: QuantumCircuit, own: QuantumCircuit, part: int, basis: str, bits: list[Clbit]
    ) -> None:
        """Puts a part's circuit on its qubits, and then its changes of basis."""
        chip.compose(own, self.parts[part], bits, inplace=True)
        for qubit, letter in zip(self.read_qubits(part), basis, strict=True):
            chip.compose(basis_change(letter), [qubit], inplace=True)


class Packer:
    """Packs templates onto one calibration of one chip. Without `several`, it uses the best part alone.

    A template with a layout for the chip has one part, its own qubits, and is not optimised. With a
    `patch`, every template has one part, and lies as it does under the noise that was fitted there.
    """

    def __init__(
        self, target: Target, *, several: bool = True, optimization_level: int = 2, patch: Patch | None = None
    ) -> None:
        self.target, self._finder = target, PartFinder(target)
        self._several, self._level, self._patch = several, optimization_level, patch

    def pack(self, template: Template) -> Packing:
        refuse_branches(template.source)
        if template.circuit.has_control_flow_op():
            raise InputError("Circuits with control flow do not run on IBM's devices here. Remove it.")
        if placed := bool(self._patch) or has_layout_for(template, self.target):
            routed = self._patch.place(template) if self._patch else route(template, self.target)
            patch, compact = tuple(active_qubits(routed)), without_idle_qubits(routed)
            compiled, ends = compact.circuit, list(range(len(patch)))
        else:
            compact = without_idle_qubits(replace(template, circuit=without_custom_gates(template.circuit)))
            patch, compiled = self._compile(compact)
            ends = compiled.layout.final_index_layout()
        circuit = QuantumCircuit(len(patch), compiled.num_clbits).compose(compiled)
        circuit.global_phase = 0
        place = {parameter: index for index, parameter in enumerate(template.circuit.parameters)}
        columns = [place[parameter] for parameter in circuit.parameters]
        if not columns:
            circuit, columns = with_idle_parameter(circuit), [0]

        shape = couplers_of(restrict(self.target, patch))
        if placed or not is_connected(len(patch), shape):
            parts = [patch]
        else:
            # Rounded, so that templates of like size share one search.
            load = 2 ** (two_qubit_gates(circuit) // max(1, len(shape))).bit_length() // 2
            parts = self._finder.find(len(patch), shape, load, several=self._several) or [patch]
        measured = tuple(ends[qubit] for qubit in compact.measured)
        circuits = [folded(each, template.folds) for each in self._directed(circuit, parts)]
        seconds = template.folds * circuit.depth() * self._finder.gate_seconds
        return Packing(parts, circuits, measured, columns, self.target.num_qubits, seconds)

    def _compile(self, template: Template) -> tuple[Part, QuantumCircuit]:
        """Lines pack best, so a branched patch is taken only if it saves two-qubit gates."""
        size = template.circuit.num_qubits
        line = tuple(itertools.pairwise(range(size)))
        lines = self._finder.find(size, line, 1, several=False) if size <= self.target.num_qubits else []
        options = [
            (patch, self._transpile(template.circuit, restrict(self.target, patch))) for patch in lines
        ]
        if not options or (size > 3 and two_qubit_gates(options[0][1]) > two_qubit_gates(template.circuit)):
            patch = tuple(active_qubits(route(template, self.target)))
            target = restrict(self.target, patch)
            if not options or (len(patch) == size and is_connected(size, couplers_of(target))):
                options.append((patch, self._transpile(template.circuit, target)))
        return min(options, key=lambda option: two_qubit_gates(option[1]))

    def _directed(self, circuit: QuantumCircuit, parts: Sequence[Part]) -> list[QuantumCircuit]:
        """Turns gates round on the parts whose couplers point the other way."""
        gates = sorted(
            {
                (step.name, *(circuit.find_bit(qubit).index for qubit in step.qubits))
                for step in circuit.data
                if len(step.qubits) == 2 and not step.is_directive()
            }
        )
        versions = {(True,) * len(gates): circuit}
        circuits = []
        for part in parts:
            fits = tuple(self.target.instruction_supported(name, (part[a], part[b])) for name, a, b in gates)
            if fits not in versions:
                turned = self._transpile(circuit, restrict(self.target, part), in_place=True)
                versions[fits] = circuit.copy_empty_like().compose(turned)
                versions[fits].global_phase = 0
            circuits.append(versions[fits])
        return circuits

    def _transpile(
        self, circuit: QuantumCircuit, target: Target, *, in_place: bool = False
    ) -> QuantumCircuit:
        # Without its measurements, so that no gate is dropped which only a reading in X or Y would see.
        try:
            return transpile(
                circuit,
                target=target,
                optimization_level=min(self._level, 1) if in_place else self._level,
                initial_layout=list(range(circuit.num_qubits)) if in_place else None,
                seed_transpiler=0,
            )
        except TranspilerError as error:
            raise InputError(
                f"The circuit ({', '.join(circuit.count_ops())}) cannot be written in the device's gates "
                f"({', '.join(sorted(target.operation_names))}). Use gates, resets and measurements only."
            ) from error


def with_idle_parameter(circuit: QuantumCircuit) -> QuantumCircuit:
    """A job repeats a circuit by binding it again, which takes a parameter. RZ does nothing to |0⟩."""
    start = circuit.copy_empty_like()
    start.rz(Parameter("idle"), circuit.data[0].qubits[0] if circuit.data else 0)
    return start.compose(circuit)


def two_qubit_gates(circuit: QuantumCircuit) -> int:
    return circuit.num_nonlocal_gates()
