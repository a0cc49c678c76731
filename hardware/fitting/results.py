"""A results file: circuits on a device's own qubits, one a line, each with what was measured."""

import gzip
import itertools
import json
import math
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit import Gate
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.transpiler import Target

from rholink.hardware.device import Array, Counts
from rholink.hardware.transpile import unsupported_steps
from rholink.quantum.errors import InputError

from .qasm import from_qasm, to_qasm

MAX_CIRCUITS, MAX_LINE_CHARACTERS = 100_000, 20_000_000
_STANDARD = get_standard_gate_name_mapping()


@dataclass(frozen=True)
class MeasuredCircuit:
    """A circuit without its measurements, in a device's gates and on its qubits.

    Attributes:
        z: ⟨Z⟩ of each of `qubits`, with no correction.
        zz: ⟨ZZ⟩ of each pair of them, `(qubits, qubits)`, if there were counts.
        job: Any name that the circuits of one job share.
        identity: Equal for the lines of one process that have the same text of a circuit.
    """

    circuit: QuantumCircuit
    qubits: tuple[int, ...]
    shots: int
    z: Array
    zz: Array | None = None
    job: str | None = None
    simulated: bool = False
    line: int = 0
    identity: int = 0


def result_line(circuit: QuantumCircuit | str, qubits: Sequence[int], counts: Counts, **more: object) -> str:
    """Takes a circuit or its text. As in Qiskit, the first of `qubits` is an outcome's last character."""
    outcomes = ["".join(map(str, bits)) for bits in counts.bits[:, ::-1].tolist()]
    tally = dict(sorted(zip(outcomes, counts.counts.tolist(), strict=True)))
    qasm = circuit if isinstance(circuit, str) else to_qasm(circuit)
    return json.dumps({**more, "qubits": list(qubits), "counts": tally, "qasm": qasm})


def read_results(path: str | Path, target: Target) -> list[MeasuredCircuit]:
    """Reads JSON Lines, plain or gzipped, and checks each circuit against the device."""
    path, circuits = Path(path), list[MeasuredCircuit]()
    for number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            continue
        try:
            if len(circuits) == MAX_CIRCUITS:
                raise InputError(f"A results file may hold up to {MAX_CIRCUITS:,} circuits. Give the latest.")
            fields = _fields(line)
            circuits.append(replace(_measured(fields, target), line=number, identity=hash(fields["qasm"])))
        except InputError as error:
            raise InputError(f"Line {number} of {path.name}: {error}") from error
    if not circuits:
        raise InputError(f"{path.name} holds no circuits.")
    return circuits


def read_lines(path: Path) -> Iterator[str]:
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as file:
            yield from iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), "")
    except (OSError, EOFError, UnicodeError, zlib.error) as error:
        raise InputError(
            f"{path} cannot be read ({error}). Give JSON Lines in UTF-8, named .gz if it is gzipped."
        ) from error


def parse_line(line: str) -> dict[str, Any]:
    if len(line) > MAX_LINE_CHARACTERS:
        raise InputError(f"It is longer than {MAX_LINE_CHARACTERS:,} characters, which is the limit.")
    try:
        fields = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise InputError(f"It is not JSON ({error}). Write one whole object on each line.") from error
    if not isinstance(fields, dict):
        raise InputError("It is not a JSON object. Write one object for each circuit, on a line of its own.")
    return fields


def _fields(line: str) -> dict[str, Any]:
    fields = parse_line(line)
    for key in ("qasm", "qubits", *(() if fields.get("counts") is not None else ("z", "shots"))):
        if fields.get(key) is None:
            raise InputError(f"It has no {key!r}. Give qasm, qubits, and either counts or z with shots.")
    return fields


def _measured(fields: dict[str, Any], target: Target) -> MeasuredCircuit:
    qubits, job, simulated = fields["qubits"], fields.get("job"), fields.get("simulated") is True
    if not (isinstance(qubits, list) and qubits and all(map(_is_count, qubits))):
        raise InputError(f"'qubits' must list the device's qubits by number, got {str(qubits)[:60]}.")
    qubits, job = tuple(map(int, qubits)), None if job is None else str(job)
    if len(set(qubits)) < len(qubits):
        raise InputError(f"'qubits' names a qubit twice: {str(list(qubits))[:60]}.")
    if not isinstance(fields["qasm"], str):
        raise InputError("'qasm' must be the text of an OpenQASM program.")
    circuit, bits = _split(from_qasm(fields["qasm"]))
    read = tuple(sorted(bits, key=bits.__getitem__))
    check_circuit(circuit, qubits, target)
    if fields.get("counts") is not None:
        if read and read != qubits:
            raise InputError(
                f"'qubits' is {list(qubits)}, and the circuit measures {list(read)} into its bits. "
                "List the qubits in the order of the bits, starting from bit 0."
            )
        counts = checked_counts(fields["counts"], len(qubits), sorted(bits.values()))
        shots, signs = int(counts.counts.sum()), 1.0 - 2 * counts.bits
        weighted = signs.T * (counts.counts / shots)
        return MeasuredCircuit(circuit, qubits, shots, weighted.sum(axis=1), weighted @ signs, job, simulated)
    z, shots = fields["z"], fields["shots"]
    if not (isinstance(z, list) and len(z) == len(qubits) and all(_is_number(v) and abs(v) <= 1 for v in z)):
        raise InputError(f"'z' must hold {len(qubits)} numbers from −1 to 1, as measured; got {str(z)[:60]}.")
    if not (_is_count(shots) and shots):
        raise InputError(f"'shots' must be a whole number from 1 up, got {str(shots)[:60]}.")
    return MeasuredCircuit(circuit, qubits, int(shots), np.array(z, float), None, job, simulated)


def _is_number(value: object) -> bool:
    return type(value) in (int, float)


def _is_count(value: Any) -> bool:
    return _is_number(value) and 0 <= value < 2**53 and value == int(value)


def checked_counts(tally: object, width: int, written: list[int]) -> Counts:
    """`written` has the bits that the circuit measures into, if it does."""
    if not (isinstance(tally, dict) and all(map(_is_count, tally.values())) and any(tally.values())):
        raise InputError("'counts' must give each outcome's shots as a whole number, not its frequency.")
    outcomes = [key.replace(" ", "") for key in tally]
    if written not in ([], [*range(width)]) and any(key.startswith("0x") for key in outcomes):
        raise InputError(f"The circuit measures into the bits {written}. Give outcomes of those bits alone.")
    outcomes = [
        f"{int(key, 16):0{width}b}" if re.fullmatch("0x[0-9a-fA-F]+", key) else key for key in outcomes
    ]
    if wrong := [key for key in outcomes if len(key) != width or key.strip("01")]:
        raise InputError(f"The outcome {wrong[0][:60]!r} is not one bit for each of the {width} 'qubits'.")
    bits = np.frombuffer("".join(outcomes).encode(), np.uint8).reshape(-1, width)[:, ::-1] - ord("0")
    return Counts(bits, np.array(list(tally.values()), np.int64))


def _split(whole: QuantumCircuit) -> tuple[QuantumCircuit, dict[int, int]]:
    """The circuit up to its measurements, and the bit of each qubit that those read."""
    if "measure" not in whole.count_ops():
        return whole, {}
    circuit, read = whole.copy_empty_like(), {}
    for step in whole.data:
        qubits = [whole.find_bit(qubit).index for qubit in step.qubits]
        if step.name == "measure":
            read[qubits[0]] = whole.find_bit(step.clbits[0]).index
        elif read.keys().isdisjoint(qubits):
            circuit._append(step)
        elif step.name not in ("barrier", "delay"):
            raise InputError(
                f"Qubit {qubits[0]} has {step.name} after its measurement. Measure only at the end."
            )
    return circuit, read


def check_circuit(circuit: QuantumCircuit, read: Iterable[int], target: Target) -> None:
    """Raises `InputError` unless a fit can take this circuit."""
    unsupported = unsupported_steps(circuit, target)
    for qubit in itertools.chain(read, *(on for _, on in unsupported)):
        if qubit >= target.num_qubits:
            raise InputError(f"The device has no qubit {qubit}; its qubits are 0 to {target.num_qubits - 1}.")
    gates = [name for name in sorted(target.operation_names) if isinstance(_STANDARD.get(name), Gate)]
    for name in sorted(circuit.count_ops().keys() - {*gates, "barrier", "delay"}):
        if name in ("reset", "measure"):
            raise InputError(f"A fit takes no {name} in mid-circuit. Use circuits without one.")
        raise InputError(
            f"The gate {name!r} is not one of the device's ({', '.join(gates)}). Give the circuit as "
            "transpiled for it, and check the device's name."
        )
    for name, on in unsupported:
        raise InputError(f"The device has no {name} on qubits {list(on)}. Use its own qubit numbers.")
    if not all(math.isfinite(each) for step in circuit.data for each in step.params):
        raise InputError("The circuit has an angle that is not a finite number.")
