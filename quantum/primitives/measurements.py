"""Which qubit each bit of a sampled circuit reports, and the experiments that read those qubits."""

from functools import cached_property

import numpy as np
import rustworkx
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction, ControlFlowOp, Measure, Qubit

from rholink.quantum.errors import InputError
from rholink.quantum.experiment import Experiment, original_qubits

from .programs import Program

_IDLE = ("barrier", "delay")
# Up to here, all outcomes of one experiment cost less than running several.
_FEW_QUBITS = 12


class Measurements:
    """A program's measurements.

    Attributes:
        qubits: Those that are read. An outcome has a column for each, and a last one that is always 0.
        registers: The column of each register's bits, from its lowest.
        for_qnn: The columns of the number that `SamplerQNN` takes for an outcome.
    """

    def __init__(self, program: Program, clean: bool) -> None:
        self._inputs, self._clean = program.inputs, clean
        self.circuit, qubit_of = _read_at_the_end(program.circuit, clean)
        if not qubit_of:
            raise InputError("A Sampler's circuit must measure something; add measure_all().")
        self.qubits = sorted(set(qubit_of.values()))
        column = {qubit: place for place, qubit in enumerate(self.qubits)}
        source = program.circuit
        self.registers = {
            each.name: [column.get(qubit_of.get(source.find_bit(bit).index, -1), -1) for bit in each]
            for each in source.cregs
        }
        if not self.registers:
            raise InputError("A Sampler reports classical registers, and this circuit's bits are in none.")
        self.for_qnn = self.registers.get("meas") or [c for each in self.registers.values() for c in each]
        # Given a layout, it looks for each bit at its qubit's place on the chip, however it was measured.
        if source.layout and any(bit != qubit for bit, qubit in qubit_of.items()):
            moved = dict(zip(original_qubits(source), self.for_qnn, strict=False))
            self.for_qnn = [moved.get(qubit, -1) for qubit in range(source.num_qubits)]

    @cached_property
    def whole(self) -> Experiment:
        return Experiment(self.circuit, self._inputs, measured=self.qubits)

    @cached_property
    def parts(self) -> list[tuple[list[int], Experiment]]:
        """Columns whose outcomes are independent of the others, and their experiment. The rest read 0."""
        if not self._clean or len(self.qubits) <= _FEW_QUBITS:
            return [(list(range(len(self.qubits))), self.whole)]
        measured = np.array(self.qubits)
        sets = [np.flatnonzero(np.isin(measured, list(each))) for each in _linked_qubits(self.circuit)]
        return [
            (columns.tolist(), Experiment(self.circuit, self._inputs, measured=measured[columns]))
            for columns in sets
            if len(columns)
        ]


def _read_at_the_end(circuit: QuantumCircuit, clean: bool) -> tuple[QuantumCircuit, dict[int, int]]:
    """The circuit, with what it measures on the way copied to fresh qubits, and the qubit of each bit."""
    qubit_of: dict[int, int] = {}
    early: dict[int, int] = {}
    used_later: set[Qubit] = set()
    for place, step in reversed(list(enumerate(circuit.data))):
        if isinstance(step.operation, Measure):
            if (bit := circuit.find_bit(step.clbits[0]).index) not in qubit_of:
                qubit_of[bit] = circuit.find_bit(step.qubits[0]).index
                if step.qubits[0] in used_later:
                    early[place] = bit
        elif step.name not in _IDLE:
            used_later.update(step.qubits)
            if _hides_measurement(step):
                raise InputError(
                    f"A Sampler reads no measurement inside '{step.name}'; move it to the circuit itself."
                )
    if not early:
        return circuit, qubit_of
    if not clean:
        raise InputError(
            f"Bit {min(early.values())} is measured in mid-circuit, and with noise or shots only final "
            "measurements are reported; copy its qubit to a fresh one with a CX, and measure that."
        )
    copied = QuantumCircuit(circuit.qubits, circuit.clbits, *circuit.cregs)
    feeds_forward = circuit.has_control_flow_op()
    for place, step in enumerate(circuit.data):
        if place in early:
            qubit_of[early[place]] = copied.num_qubits
            copied.add_bits([Qubit()])
            copied.cx(step.qubits[0], copied.qubits[-1])
        if place not in early or feeds_forward:
            copied.append(step)
    return copied, qubit_of


def _hides_measurement(step: CircuitInstruction) -> bool:
    if not isinstance(step.operation, ControlFlowOp):
        return bool(step.clbits)
    return any(_hides_measurement(inner) for block in step.operation.blocks for inner in block.data)


def _linked_qubits(circuit: QuantumCircuit) -> list[set[int]]:
    """The sets of qubits that gates or bits connect. Qubits that stay in |0⟩ are in none."""
    place = {bit: index for index, bit in enumerate([*circuit.qubits, *circuit.clbits])}
    graph, acted_on = rustworkx.PyGraph(), set[int]()
    graph.add_nodes_from(range(len(place)))
    for step in circuit.data:
        if step.name not in _IDLE:
            wires = [place[bit] for bit in (*step.qubits, *step.clbits)]
            graph.add_edges_from_no_data([(wires[0], wire) for wire in wires[1:]])
            acted_on.update(wires if step.name != "measure" else ())
    return sorted((each for each in rustworkx.connected_components(graph) if each & acted_on), key=min)
