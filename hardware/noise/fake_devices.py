"""IBM's fake devices, read straight from their files. qiskit-ibm-runtime builds the same, far more slowly."""

import functools
import json
import math
from pathlib import Path
from typing import Any

from qiskit.circuit import Instruction, get_control_flow_name_mapping
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.transpiler import InstructionProperties, QubitProperties, Target

from rholink.quantum.errors import InputError

from .names import fake_device_folders

_UNITS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "GHz": 1e9, "": 1}
_NOT_GATES = ("measure", "reset", "delay")


@functools.cache
def fake_target(name: str) -> Target:
    """The qubits, gates and calibration of one of IBM's fake devices."""
    if name not in fake_device_folders():
        raise InputError(f"Unknown device {name!r}; name one of Qiskit's fake devices, such as fake_fez.")
    chip, calibration = (_read(fake_device_folders()[name], part) for part in ("conf", "props"))
    qubits = [_values(entries) for entries in calibration["qubits"]]
    target = Target(
        num_qubits=chip["n_qubits"],
        dt=chip["dt"] * _UNITS["ns"] if "dt" in chip else None,
        qubit_properties=[QubitProperties(*map(each.get, ("T1", "T2", "frequency"))) for each in qubits],
        **chip.get("timing_constraints", {}),
    )
    places: dict[str, dict[tuple[int, ...], InstructionProperties | None]] = {
        gate["name"]: dict.fromkeys(map(tuple, gate.get("coupling_map") or ())) for gate in chip["gates"]
    }
    for gate in calibration["gates"]:
        values = _values(gate["parameters"])
        entry = InstructionProperties(values.get("gate_length"), values.get("gate_error"))
        places.setdefault(gate["gate"], {})[tuple(gate["qubits"])] = entry
    places["measure"] = {
        (index,): InstructionProperties(each.get("readout_length"), each.get("readout_error"))
        for index, each in enumerate(qubits)
    }
    standard = get_standard_gate_name_mapping()
    supported = chip.get("supported_instructions", _NOT_GATES)
    others = [each for each in _NOT_GATES if each in supported]
    operations = {each: standard[each] for each in (*chip["basis_gates"], *others)}
    for each in chip.get("instruction_signatures", ()):  # Their errors count in the choice of a layout.
        operations[each["name"]] = Instruction(each["name"], each["num_qubits"], each["num_clbits"], [])
    for each, operation in operations.items():
        where = places.get(each) or {(index,): None for index in range(target.num_qubits)}
        target.add_instruction(operation, where, angle_bounds=[(0, math.pi / 2)] if each == "rzz" else None)
    for each, operation in get_control_flow_name_mapping().items():
        if each in supported:
            target.add_instruction(operation, name=each)
    return target


def fake_calibration_date(name: str) -> str:
    return _read(fake_device_folders()[name], "props")["last_update_date"]


def _read(folder: Path, part: str) -> dict[str, Any]:
    return json.loads((folder / f"{part}_{folder.name}.json").read_bytes())


def _values(entries: list[dict[str, Any]]) -> dict[str, float]:
    return {entry["name"]: entry["value"] * _UNITS[entry["unit"]] for entry in entries}
