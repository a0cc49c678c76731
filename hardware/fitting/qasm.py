"""A circuit as a device ran it, gate by gate, to and from OpenQASM 2 or 3.

Such a circuit says the same in both versions. Qiskit reads version 2 some hundred times as fast, so a text of
version 3 is spelled as that first.
"""

import functools
import itertools
import re

from qiskit import QuantumCircuit, qasm2, qasm3
from qiskit.circuit import Delay, ParameterExpression
from qiskit.circuit.library import ECRGate

from rholink.hardware.device import Array
from rholink.quantum.errors import InputError

MAX_STEPS, MAX_BITS = 200_000, 10_000
# An angle that no circuit has.
_BLANK = 987654.3125
_UNITS = ("dt", "ns", "us", "ms", "s")
_COMMENT = re.compile(r"//[^\n]*|/\*.*?(\*/|\Z)", re.DOTALL)
_PROGRAMMING = re.compile(r"\b(for|while|if|switch)\b|@")
_DECLARATION = re.compile(r"\b(qu)?bit\b\s*+(?:\[\s*(\d+)\s*\]\s*+)?(\w+)")


def _delay(unit: str, duration: float) -> Delay:
    return Delay(int(duration) if duration.is_integer() else duration, unit)


# Version 2 knows few gates, and no delay. Qiskit's exporter counts on more, and gives delays in dt.
_GATES = [
    *(each for each in qasm2.LEGACY_CUSTOM_INSTRUCTIONS if each.name != "delay"),
    qasm2.CustomInstruction("ecr", 0, 2, ECRGate, builtin=True),
    *(
        qasm2.CustomInstruction(f"delay_{unit}", 1, 1, functools.partial(_delay, unit), builtin=True)
        for unit in _UNITS
    ),
]


def to_qasm(circuit: QuantumCircuit) -> str:
    """Version 2 is written sooner, but would lose a delay's unit."""
    return qasm3.dumps(circuit) if "delay" in circuit.count_ops() else qasm2.dumps(circuit)


class QasmForm:
    """A circuit with parameters, exported once for all their values."""

    def __init__(self, circuit: QuantumCircuit) -> None:
        blank, self._angles = circuit.copy_empty_like(), QuantumCircuit(1)
        for step in circuit.data:
            free = [isinstance(each, ParameterExpression) for each in step.params]
            for each in itertools.compress(step.params, free):
                self._angles.rz(each, 0)
            params = [_BLANK if is_free else each for each, is_free in zip(step.params, free, strict=True)]
            blank._append(step.replace(params=params) if any(free) else step)
        self._form = to_qasm(blank).replace("%", "%%").replace(repr(_BLANK), "%r")

    def text(self, values: Array) -> str:
        return self._form % tuple(
            float(step.params[0]) for step in self._angles.assign_parameters(values).data
        )


def from_qasm(text: str) -> QuantumCircuit:
    """A gate goes by its name, whatever the text defines it as."""
    code = _COMMENT.sub("", text)
    _check_size(code.count(";"), MAX_STEPS, "steps")
    if found := _PROGRAMMING.search(code):
        raise InputError(f"The circuit has {found[0]!r}. Give it as the device ran it, gate by gate.")
    if re.search(r"\[\s*+\d{6,}+\s*+\]|\$\d{6}", code):
        raise InputError(f"The circuit has over {MAX_BITS:,} qubits and bits, which is the limit.")
    code = re.sub(r"\bgate\s([^{;]{1,200})\{[^{}]*\}", r"opaque \1;", code)
    if re.match(r"\s*OPENQASM\s+2", code):
        # Qiskit's exporter declares each length of delay as a gate of its own.
        code = re.sub(r"\bopaque\s+delay(_\d+)?\s*\([^;]{1,50};", "", code)
        code = re.sub(r"\bdelay(_\d+)?\b", "delay_dt", code)
    else:
        code = _as_version_2(code)
    bits = sum(map(int, re.findall(r"\b[qc]reg\s++\w++\s*+\[\s*(\d+)", code)))
    _check_size(bits, MAX_BITS, "qubits and bits")
    # A statement without an index acts on whole registers.
    _check_size(bits * (sum("[" not in each for each in code.split(";")) - 2), 10 * MAX_STEPS, "operands")
    try:
        return qasm2.loads(code, include_path=(), custom_instructions=_GATES)
    except Exception as error:  # Those of the parser, and those of the gates that it builds.
        cause = re.sub(r"<input>:\d+,\d+: ", "", " ".join(str(error).split()))[:200].strip('".')
        raise InputError(f"'qasm' cannot be read as OpenQASM 2 or 3: {cause}.") from error


def _check_size(size: int, limit: int, noun: str) -> None:
    if size > limit:
        raise InputError(f"The circuit has over {limit:,} {noun}, which is the limit.")


def _as_version_2(code: str) -> str:
    code = re.sub(r'\bOPENQASM\s+3[.\d]*\s*;|\binclude\s*"(stdgates|qelib1)\.inc"\s*;', "", code)
    names = {"π": "pi", "τ": "(2*pi)", "tau": "(2*pi)", "µs": "us"}

    def declared(found: re.Match) -> str:
        """Version 2 has only registers, whose names start with a small letter."""
        quantum, size, name = found.groups()
        register = f"declared{found.start()}"
        names[name] = register if size else f"{register}[0]"
        return f"{'q' if quantum else 'c'}reg {register}[{size or 1}]"

    code = _DECLARATION.sub(declared, code)
    code = re.sub(r"[^\W\d]\w*", lambda word: names.get(word[0]) or word[0].lstrip("_"), code)
    code = re.sub(r"\bdelay\s*\[([^\]]{1,40}?)(dt|[num]?s)\s*\]", r"delay_\2(\1)", code)
    code = re.sub(r"\b(\w++(?:\s*+\[[^\]]{1,20}\])?)\s*+=\s*+(measure\b[^;]{1,200})", r"\2 -> \1", code)
    code = re.sub(r"\bgphase\s*\([^;]{1,200};", "", code).replace("**", "^")
    if physical := set(re.findall(r"\$(\d+)", code)):
        if "qreg" in code:
            raise InputError("The circuit has both a register of qubits and qubits such as $0. Use one kind.")
        code = f"qreg physical[{max(map(int, physical)) + 1}];" + re.sub(r"\$(\d+)", r"physical[\1]", code)
    return f'OPENQASM 2.0;include "qelib1.inc";{code}'
