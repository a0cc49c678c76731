"""A device's calibration as the ledger keeps it with each job."""

import json

from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.transpiler import InstructionProperties, QubitProperties, Target

_TIMING = ("dt", "granularity", "min_length", "pulse_alignment", "acquire_alignment")


def calibration_to_bytes(target: Target) -> bytes:
    """JSON of each qubit's T1 and T2, and of each standard gate's qubits, duration and error."""
    gates = {
        name: [[on, entry and [entry.duration, entry.error]] for on, entry in target[name].items()]
        for name in sorted(get_standard_gate_name_mapping().keys() & set(target.operation_names))
    }
    qubits = target.qubit_properties and [[each.t1, each.t2] for each in target.qubit_properties]
    chip = {name: getattr(target, name) for name in ("num_qubits", *_TIMING)}
    return json.dumps({"chip": chip, "qubits": qubits, "gates": gates}).encode()


def calibration_from_bytes(data: bytes) -> Target:
    fields, standard = json.loads(data), get_standard_gate_name_mapping()
    qubits = fields["qubits"] and [QubitProperties(*times) for times in fields["qubits"]]
    target = Target(**fields["chip"], qubit_properties=qubits)
    for name, entries in fields["gates"].items():
        places = {on and tuple(on): entry and InstructionProperties(*entry) for on, entry in entries}
        target.add_instruction(standard[name], places)
    return target
