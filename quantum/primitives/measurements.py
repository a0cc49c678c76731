"""Which qubit each bit of a sampled circuit reports, and the experiments that read those qubits."""

from functools import cached_property

from rholink.quantum.branches import with_bits_on_qubits
from rholink.quantum.errors import InputError
from rholink.quantum.experiment import Experiment, original_qubits
from rholink.quantum.wiring import linked_qubits, unlinked_circuits, written_out

from .programs import PubProgram

# Up to here, all outcomes of one experiment cost less than running several.
_FEW_QUBITS = 12


class MeasuredBits:
    """A program's measurements.

    Attributes:
        qubits: Those that are read. An outcome has a column for each, and a last one that is always 0.
        registers: The column of each register's bits, from its lowest.
        for_qnn: The columns of the number that `SamplerQNN` takes for an outcome.
        on_chip: Whether the bits stand for a chip's qubits, and so not for those that the user wrote.
    """

    def __init__(self, program: PubProgram, clean: bool) -> None:
        self._inputs, self._clean = program.inputs, clean
        self.circuit, qubit_of = with_bits_on_qubits(program.circuit)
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
        originals, in_place = original_qubits(source), all(bit == qubit for bit, qubit in qubit_of.items())
        self.on_chip = (
            in_place and len(qubit_of) == source.num_qubits and originals != [*range(len(originals))]
        )
        # Given a layout, it looks for each bit at its qubit's place on the chip, however it was measured.
        if source.layout and not in_place:
            moved = dict(zip(originals, self.for_qnn, strict=False))
            self.for_qnn = [moved.get(qubit, -1) for qubit in range(source.num_qubits)]

    @cached_property
    def whole(self) -> Experiment:
        return Experiment(self.circuit, self._inputs, measured=self.qubits)

    @cached_property
    def parts(self) -> list[tuple[list[int], Experiment]]:
        """Columns whose outcomes are independent of the others, and their experiment. The rest read 0."""
        if not self._clean or len(self.qubits) <= _FEW_QUBITS:
            return [(list(range(len(self.qubits))), self.whole)]
        circuit = self.whole.circuit
        steps, parts = [*written_out(circuit)], []
        if any(step.is_control_flow() for step in steps):
            sets = [(circuit, places) for places in linked_qubits(circuit, steps)]
        else:
            narrow = unlinked_circuits(circuit, steps)
            sets = [(each, [circuit.find_bit(qubit).index for qubit in each.qubits]) for each in narrow]
        column = {qubit: place for place, qubit in enumerate(self.qubits)}
        for part, places in sets:
            if read := [place for place in places if place in column]:
                measured = [part.find_bit(circuit.qubits[place]).index for place in read]
                parts.append(
                    ([column[place] for place in read], Experiment(part, self._inputs, measured=measured))
                )
        return parts
