"""A circuit, the roles of its parameters, and what is read from it."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from itertools import chain
from typing import TypeAlias

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Clbit, Parameter, ParameterVector, Qubit
from qiskit.quantum_info import Pauli, SparseObservable, SparsePauliOp
from qiskit.quantum_info.operators.base_operator import BaseOperator
from qiskit.transpiler.passes import UnrollForLoops
from torch import Tensor

from .angles import Angles, Columns, SubstitutedColumns
from .branches import without_branches
from .circuit_size import check_size
from .circuits.amplitudes import with_amplitude_gates
from .conditions import Branching, Condition, has_branches
from .errors import InputError
from .evolutions import refuse_product_formulas
from .lower import Step, lower

Observable: TypeAlias = BaseOperator | SparseObservable | str
MOST_STATE_QUBITS = 40


class Experiment:
    """What a backend compiles once and then runs at many parameter values.

    Args:
        circuit: Any Qiskit circuit. It is copied, with its loops unrolled and no final measurements.
        inputs: The parameters that take one value per row, in column order.
        weights: The parameters that all rows share, in order.
        observables: Hermitian operators, one output each. The default is Z on qubit 0, 1, …; in a
            transpiled circuit these are the original qubits, wherever the layout put them.
        measured: In place of observables, qubits whose 2ᵏ probabilities are the outputs. The first
            of them is the lowest bit of an outcome.
        state: In place of observables, the 2ⁿ complex amplitudes are the outputs, as in Qiskit's
            `Statevector`, again of the original qubits. Only the exact engine without noise has them.
        auxiliary: Whether it only goes with other circuits, so that a noise may leave it untouched.
    """

    state = False

    def __init__(
        self,
        circuit: QuantumCircuit,
        inputs: Iterable[Parameter] = (),
        weights: Iterable[Parameter] = (),
        *,
        observables: Observable | Iterable[Observable] | None = None,
        measured: Iterable[int] | None = None,
        state: bool = False,
        auxiliary: bool = False,
    ) -> None:
        if not isinstance(circuit, QuantumCircuit):
            raise InputError(f"The circuit must be a QuantumCircuit, got {type(circuit).__name__}.")
        check_size(circuit, dense_gates_whole=True)
        refuse_product_formulas(circuit)
        self.circuit = _plain_copy(circuit)
        self.inputs = tuple(inputs)
        self.weights = tuple(weights)
        self.auxiliary = auxiliary
        _check_roles(self.circuit, self.inputs + self.weights)
        self.observables: tuple[SparsePauliOp, ...] | None = None
        self.measured: tuple[int, ...] | None = None
        if state:
            width = len(original_qubits(circuit))
            _check_state(width, observables is None and measured is None)
            self.state, self.outputs = True, 2**width
        elif measured is None:
            self.observables = _observables(circuit, observables)
            self.outputs = len(self.observables)
        elif observables is None:
            self.measured = _measured(circuit, measured)
            self.outputs = 2 ** len(self.measured)
        else:
            raise InputError("Give observables or measured qubits, not both.")

    @property
    def template(self) -> QuantumCircuit:
        """The same circuit with each parameter used once, bare, in an RX, RY or RZ gate.

        Controlled gates stand for any branches, and may need further qubits.
        """
        return self._shiftable[0]

    def angles(self, inputs: Tensor, weights: Tensor, *, checked: bool = True) -> Tensor:
        """The values of `template.parameters`: `(rows, parameters)`, with autograd."""
        angles = self._shiftable[1]
        return angles.evaluate(angles.columns.per_row(inputs, weights, checked=checked), weights)

    def template_columns(self) -> Columns:
        """Writes the angles of the template, however it is transpiled, in the inputs and the weights."""
        template, angles = self._shiftable
        meanings = dict(zip(template.parameters, angles.polynomials, strict=True))
        return SubstitutedColumns(angles.columns, meanings)

    def steps(self, columns: Columns) -> list[Step]:
        """The template's steps, with their angles in `columns`."""
        coherent = {
            int(q) for each in self.observables or () for q in np.flatnonzero(each.paulis.x.any(axis=0))
        }
        return without_branches(
            lower(self.circuit, columns, keep_fixed=True), self.circuit.num_qubits, coherent
        )

    @cached_property
    def _shiftable(self) -> tuple[QuantumCircuit, Angles]:
        check_size(self.circuit)
        columns = Columns(self.inputs, self.weights)
        steps = self.steps(columns)
        polynomials = [step.angle for step in steps if step.angle and any(map(any, step.angle))]
        parameters = iter(ParameterVector("angle", len(polynomials)))
        template = self.circuit.copy_empty_like()
        template.global_phase = 0
        if has_branches(self.circuit):
            template._layout = None  # It would not cover further qubits.
            last = max((qubit for step in steps for qubit in step.qubits), default=0)
            template.add_bits([Qubit() for _ in range(template.num_qubits, last + 1)])
        for step in steps:
            if step.kept is not None:
                template.append(step.kept, step.qubits, step.clbits)
            elif step.angle is None:
                template.cx(*step.qubits)
            else:
                angle = next(parameters) if any(map(any, step.angle)) else sum(step.angle.values())
                getattr(template, step.name)(angle, *step.qubits)
        return template, Angles(columns, polynomials)


def original_qubits(circuit: QuantumCircuit) -> list[int]:
    """Where each qubit of the circuit as it was written ends up, after any transpiling."""
    return circuit.layout.final_index_layout() if circuit.layout else list(range(circuit.num_qubits))


def _plain_copy(circuit: QuantumCircuit) -> QuantumCircuit:
    copy = UnrollForLoops()(circuit) if circuit.has_control_flow_op() else circuit.copy()
    if copy.num_clbits and "delay" in copy.count_ops():
        _drop_last_delays(copy)
    if copy.has_control_flow_op():
        copy = _without_unread_measurements(copy)
    elif copy.num_clbits:
        copy.remove_final_measurements()
    copy = with_amplitude_gates(copy)
    copy._layout = circuit.layout  # Passes drop it, and Qiskit has no setter.
    return copy


def _drop_last_delays(circuit: QuantumCircuit) -> None:
    """A scheduled circuit lets a qubit wait after its final measurement, which is no less final for that."""
    waits: dict[Qubit, list[int]] = {}
    for place, step in enumerate(circuit.data):
        for qubit in step.qubits:
            if step.name == "measure":
                waits[qubit] = []
            elif step.name == "delay":
                waits.get(qubit, []).append(place)
            elif step.name != "barrier":
                waits.pop(qubit, None)
    for place in sorted(chain(*waits.values()), reverse=True):
        del circuit.data[place]


def _without_unread_measurements(circuit: QuantumCircuit) -> QuantumCircuit:
    """Drops the final measurements but those that a branch tests, which Qiskit's own way would drop too."""
    needed, kept = set[Qubit | Clbit](), []
    for step in reversed(circuit.data):
        if step.name == "measure" and needed.isdisjoint([*step.qubits, *step.clbits]):
            continue
        kept.append(step)
        needed.update(step.qubits if step.name != "barrier" else ())
        if step.is_control_flow():
            needed.update(
                step.clbits, Condition(step.operation).bits if isinstance(step.operation, Branching) else ()
            )
    copy = circuit.copy_empty_like()
    for step in reversed(kept):
        copy._append(step)
    return copy


def _check_roles(circuit: QuantumCircuit, listed: tuple[Parameter, ...]) -> None:
    if not all(isinstance(parameter, Parameter) for parameter in listed):
        raise InputError("Inputs and weights must be Qiskit Parameters, such as circuit.parameters.")
    counts, used = Counter(listed), set(circuit.parameters)
    names = {parameter.name for parameter in used}
    for problem, culprits in (
        ("listed more than once among inputs and weights", [p for p, count in counts.items() if count > 1]),
        # Transpiling may drop a parameter, so only a namesake of one in the circuit is surely a slip.
        ("of another circuit; list this circuit's own", [p for p in counts.keys() - used if p.name in names]),
        ("neither inputs nor weights; list or bind them", list(used - counts.keys())),
    ):
        if culprits:
            shown = ", ".join(sorted(parameter.name for parameter in culprits)[:5])
            raise InputError(f"{len(culprits)} parameter(s) are {problem}: {shown}.")


def _check_state(width: int, alone: bool) -> None:
    if not alone:
        raise InputError(
            "With state=True the outputs are the amplitudes; give no observables or measured qubits."
        )
    if not 1 <= width <= MOST_STATE_QUBITS:
        raise InputError(
            f"A state vector may have 1 to {MOST_STATE_QUBITS} qubits, and this circuit has "
            f"{width}; use fewer, or observables."
        )


def _measured(circuit: QuantumCircuit, measured: Iterable[int]) -> tuple[int, ...]:
    qubits = tuple(map(int, measured))
    if not qubits or len(set(qubits)) < len(qubits) or not set(qubits) <= set(range(circuit.num_qubits)):
        raise InputError(f"Measure distinct qubits from 0 to {circuit.num_qubits - 1}, got {list(qubits)}.")
    return qubits


def _observables(
    circuit: QuantumCircuit, given: Observable | Iterable[Observable] | None
) -> tuple[SparsePauliOp, ...]:
    width, originals = circuit.num_qubits, original_qubits(circuit)
    if given is None:
        return tuple(SparsePauliOp.from_sparse_list([("Z", [qubit], 1)], width) for qubit in originals)
    operators = []
    for number, item in enumerate([given] if isinstance(given, Observable) else given):
        operator = _as_paulis(item)
        if operator.num_qubits == len(originals) != width:
            operator = operator.apply_layout(originals, width)
        if operator.num_qubits != width:
            raise InputError(f"Observable {number} has {operator.num_qubits} qubits, the circuit {width}.")
        if operator.coeffs.dtype == object or not np.isfinite(operator.coeffs).all():
            raise InputError(f"Observable {number} must have finite numbers as coefficients.")
        if operator.coeffs.imag.any():
            operator = operator.simplify(atol=0, rtol=0)
            if np.abs(operator.coeffs.imag).max() > 1e-7 * np.abs(operator.coeffs).max():
                raise InputError(f"Observable {number} is not Hermitian: it has complex coefficients.")
        operators.append(SparsePauliOp(operator.paulis, operator.coeffs.real))
    if not operators:
        raise InputError("Give at least one observable.")
    return tuple(operators)


def _as_paulis(observable: Observable) -> SparsePauliOp:
    if isinstance(observable, SparseObservable):
        return SparsePauliOp.from_sparse_observable(observable)
    if isinstance(observable, SparsePauliOp | Pauli | str):
        return SparsePauliOp(observable)
    return SparsePauliOp.from_operator(observable, atol=0, rtol=0)
