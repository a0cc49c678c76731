"""Reading back the JSON of `NoiseModel.to_dict(serializable=True)`, which Aer's own `from_dict` cannot."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Instruction
from qiskit.circuit.library import PauliGate, UnitaryGate, get_standard_gate_name_mapping
from qiskit.exceptions import QiskitError
from qiskit.quantum_info import Kraus
from qiskit_aer.noise import NoiseModel, QuantumError, ReadoutError

from rholink.quantum.errors import InputError

from .gate_errors import MAX_ERROR_QUBITS

_STANDARD = get_standard_gate_name_mapping()


def read_noise_model(path: Path) -> NoiseModel:
    try:
        return _model(json.loads(path.read_bytes())["errors"])
    except (OSError, ValueError, LookupError, TypeError, AttributeError, QiskitError) as error:
        cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
        raise InputError(
            f"{path} is not a noise model ({cause}). Save the JSON of model.to_dict(serializable=True)."
        ) from error


def _model(entries: list[dict[str, Any]]) -> NoiseModel:
    named = {name for entry in entries for name in entry.get("operations", ())}
    # The file lists no basis gates. A cx beside the model's own two-qubit gate would run clean.
    entangles = any(_STANDARD[name].num_qubits == 2 for name in named & _STANDARD.keys())
    model = NoiseModel(["rz", "sx", *([] if entangles else ["cx"])])
    for entry in entries:
        places = entry.get("gate_qubits")
        if entry["type"] == "roerror":
            readout = ReadoutError(entry["probabilities"])
            if places is None:
                model.add_all_qubit_readout_error(readout)
            for qubits in places or ():
                model.add_readout_error(readout, qubits, warnings=False)
            continue
        error = _quantum_error(entry)
        if places is None:
            model.add_all_qubit_quantum_error(error, entry["operations"], warnings=False)
        for qubits in places or ():
            model.add_quantum_error(error, entry["operations"], qubits, warnings=False)
    return model


def _quantum_error(entry: dict[str, Any]) -> QuantumError:
    widths = [_STANDARD[name].num_qubits for name in entry["operations"] if name in _STANDARD]
    used = [qubit + 1 for steps in entry["instructions"] for step in steps for qubit in step["qubits"]]
    widths += map(len, entry.get("gate_qubits") or ())
    if (width := max(widths or used)) > MAX_ERROR_QUBITS:
        raise ValueError(f"an error may act on up to {MAX_ERROR_QUBITS} qubits, not {width}")
    circuits = []
    for steps in entry["instructions"]:
        circuits.append(QuantumCircuit(width))
        for step in steps:
            circuits[-1].append(_operation(step["name"], step.get("params", [])), step["qubits"], copy=False)
    return QuantumError(list(zip(circuits, entry["probabilities"], strict=True)))


def _operation(name: str, parameters: list[Any]) -> Instruction:
    if name == "pauli":
        return PauliGate(*parameters)
    if name not in ("kraus", "unitary"):
        return _STANDARD[name].base_class(*parameters)
    # A complex number is saved as a pair.
    matrices = [each @ [1, 1j] if each.ndim == 3 else each for each in map(np.array, parameters)]
    return Kraus(matrices).to_instruction() if name == "kraus" else UnitaryGate(*matrices)
