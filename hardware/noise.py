"""Noise by name, device or model, each as a function from a template to its noisy circuit."""

import copy
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.transpiler import Target

from rholink.quantum.errors import InputError

from . import kraus
from .device import Template
from .fake_devices import fake_target
from .gate_errors import CalibratedErrors, GateErrors, ModelErrors, UniformErrors, confusion_matrix
from .noise_names import GATE_MICROSECONDS, NoiseName, parse_noise
from .transpile import active_qubits, basis_change, drop_idle_qubits, route, translate

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

_NOISELESS_GATES = ("rx", "ry", "rz", "u", "cx", "cz", "ccx")
# The gates that named noises follow, and their widths. As on IBM's devices, rz is free.
_NOISY_GATES = {"sx": 1, "x": 1, "cx": 2}


@dataclass(frozen=True)
class NoisyCircuit:
    """A circuit on its active qubits alone, with a `kraus` instruction for each error.

    Attributes:
        endings: For each measured qubit and each of its bases, the one-qubit circuit that leads to the
            measurement.
        readout: `(measured, 2, 2)`, the probability of reading the second index given the first.
        global_epsilon: The strength of ρ → (1−ε)ρ + εI/2ᵏ on all qubits at once, before the endings.
    """

    circuit: QuantumCircuit
    measured: tuple[int, ...]
    endings: list[dict[str, QuantumCircuit]]
    readout: NDArray[np.float64]
    global_epsilon: float = 0.0

    @property
    def mixed(self) -> bool:
        """Whether the circuit or an ending holds a channel. `global_epsilon` does not count."""
        parts = [self.circuit, *(ending for choices in self.endings for ending in choices.values())]
        return any(name in ("kraus", "reset") for part in parts for name in part.count_ops())


@runtime_checkable
class Noise(Protocol):
    @property
    def description(self) -> str:
        """Words that can follow "simulated with"."""

    def apply(self, template: Template) -> NoisyCircuit: ...


NoiseLike: TypeAlias = "str | Path | NoiseModel | Noise | None"


@dataclass(frozen=True)
class NoNoise:
    description = "no noise"

    def apply(self, template: Template) -> NoisyCircuit:
        return _insert_errors(_translated(template, _NOISELESS_GATES), UniformErrors({}), _NOISELESS_GATES)[0]


@dataclass(frozen=True)
class GlobalNoise:
    """ρ → (1−ε)ρ + εI/2ᵏ on the whole state, after a perfect circuit."""

    epsilon: float

    @property
    def description(self) -> str:
        return f"global depolarizing noise of {self.epsilon:g}"

    def apply(self, template: Template) -> NoisyCircuit:
        return replace(NoNoise().apply(template), global_epsilon=self.epsilon)


@dataclass(frozen=True)
class QubitNoise:
    """ρ → (1−p)ρ + p·I/2 on each qubit, after a perfect circuit."""

    probability: float

    @property
    def description(self) -> str:
        return f"depolarizing noise of {self.probability:g} on each qubit"

    def apply(self, template: Template) -> NoisyCircuit:
        noisy = NoNoise().apply(template)
        channel = kraus.as_instruction(kraus.depolarizing(self.probability, 1))
        for qubit in noisy.measured:  # On the others it would change nothing that is read.
            noisy.circuit.append(channel, [qubit], copy=False)
        return noisy


@dataclass(frozen=True)
class GateNoise:
    """Errors that follow gates. The circuit is written in `gates`, and nothing is routed."""

    errors: GateErrors
    gates: tuple[str, ...]
    noisy_gates: tuple[str, ...]
    description: str

    def apply(self, template: Template) -> NoisyCircuit:
        noisy, touched = _insert_errors(_translated(template, self.gates), self.errors, self.gates)
        if not touched and not template.auxiliary:
            raise InputError(
                "The noise model touches no gate of the circuit: it has errors on "
                f"{', '.join(self.noisy_gates) or 'nothing'}, and the circuit "
                f"has {', '.join(noisy.circuit.count_ops()) or 'no gates'}. Check its gates and qubits."
            )
        return noisy


class ModelNoise(GateNoise):
    """An Aer noise model. The circuit's qubit i is the model's qubit i."""

    def __init__(self, model: "NoiseModel", description: str) -> None:
        # Aer attaches errors only to the gates that a model names, so the circuit must be written in them.
        gates = _standard_gates(model.basis_gates)
        super().__init__(ModelErrors(model), gates, tuple(model.noise_instructions), description)

    def apply(self, template: Template) -> NoisyCircuit:
        if lost := template.rewritten.intersection(self.noisy_gates):
            raise InputError(
                f"The noise model has errors on {', '.join(sorted(lost))}, but a gate with parameters runs "
                "as unlabelled rx, ry, rz and cx. Put the errors on those, or name a fake device."
            )
        return super().apply(template)


@dataclass(frozen=True)
class DeviceNoise:
    """The gate errors, relaxation and readout errors in a device's calibration.

    Attributes:
        target: The calibration, unless `name` is one of IBM's fake devices.
    """

    name: str
    target: Target | None = None

    @property
    def description(self) -> str:
        return f"the noise of {self.name}"

    def apply(self, template: Template) -> NoisyCircuit:
        return self.apply_routed(route(template, self._target))

    def apply_routed(self, routed: Template) -> NoisyCircuit:
        """Like `apply`, for a template that is already on the device's qubits and in its gates."""
        errors = _fake_errors(self.name) if self.target is None else CalibratedErrors(self.target)
        return _insert_errors(routed, errors, _standard_gates(self._target.operation_names))[0]

    @property
    def _target(self) -> Target:
        return fake_target(self.name) if self.target is None else self.target


def get_noise(noise: NoiseLike) -> Noise:
    """Reads a name from `NOISE_KINDS`, a fake device's name, an Aer `NoiseModel` or its file, or None."""
    if noise is None:
        return NoNoise()
    if isinstance(noise, str | Path):
        return _named(parse_noise(str(noise)))
    if isinstance(noise, Noise):
        return noise
    from qiskit_aer.noise import NoiseModel

    if not isinstance(noise, NoiseModel):
        raise InputError(f"Noise must be a name or an Aer NoiseModel, got {type(noise).__name__}.")
    return ModelNoise(copy.deepcopy(noise), "a custom noise model")


def _named(name: NoiseName) -> Noise:
    if name.kind == "device":
        return DeviceNoise(name.source)
    if name.kind == "file":
        from .noise_file import read_noise_model

        path = Path(name.source)
        return ModelNoise(read_noise_model(path), f"the noise model in {path.name}")
    if not any(name.numbers):
        return NoNoise()
    first, last = name.numbers[0], name.numbers[-1]
    if name.kind == "global":
        return GlobalNoise(first)
    if name.kind == "qubit-depolarizing":
        return QubitNoise(first)
    if name.kind == "readout":
        rates = f"{first:g}" if first == last else f"{first:g} on a 0 and {last:g} on a 1"
        errors = UniformErrors({}, confusion_matrix(first, last))
        return GateNoise(errors, _NOISELESS_GATES, ("measure",), f"readout error of {rates}")
    channel_on, words = {
        "depolarizing": (lambda k: kraus.depolarizing(first, k), f"depolarizing noise of {first:g}"),
        "amplitude-damping": (lambda k: _each(kraus.damping(first, 0), k), f"amplitude damping of {first:g}"),
        "phase-damping": (lambda k: _each(kraus.damping(0, first), k), f"phase damping of {first:g}"),
        "thermal": (
            lambda k: _each(kraus.relaxation(first, last, GATE_MICROSECONDS[k]), k),
            f"thermal relaxation of T1 = {first:g} µs and T2 = {last:g} µs",
        ),
    }[name.kind]
    errors = UniformErrors({gate: channel_on(width) for gate, width in _NOISY_GATES.items()})
    return GateNoise(errors, ("rz", *_NOISY_GATES), tuple(_NOISY_GATES), f"{words} on each gate")


def _each(channel: kraus.Operators, qubits: int) -> kraus.Operators:
    return kraus.side_by_side(*[channel] * qubits)


@functools.cache
def _fake_errors(name: str) -> CalibratedErrors:
    return CalibratedErrors(fake_target(name))


def _standard_gates(names: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted({"unitary", *get_standard_gate_name_mapping()}.intersection(names)))


def _translated(template: Template, gates: Sequence[str]) -> Template:
    return replace(template, circuit=translate(template.circuit, gates))


@functools.cache
def _basis_change(letter: str, gates: tuple[str, ...]) -> QuantumCircuit:
    return translate(basis_change(letter), gates) if letter != "Z" else QuantumCircuit(1)


def _insert_errors(
    template: Template, errors: GateErrors, gates: tuple[str, ...]
) -> tuple[NoisyCircuit, bool]:
    """Places the errors in a template that is written in `gates`, and says if there were any."""
    touched = False

    def with_errors(clean: QuantumCircuit, places: Sequence[int], *, read: bool = False) -> QuantumCircuit:
        nonlocal touched
        noisy, place = clean.copy_empty_like(), dict(zip(clean.qubits, places, strict=True))
        for step in clean.data:
            noisy._append(step)  # Qiskit's documented fast path.
            if error := errors.after(step.name, tuple(place[qubit] for qubit in step.qubits), step.label):
                noisy._append(CircuitInstruction(error, step.qubits))
        if read and (error := errors.after("measure", tuple(places))):
            noisy._append(CircuitInstruction(error, noisy.qubits))
        touched |= len(noisy) > len(clean)
        return noisy

    compact = drop_idle_qubits(template)
    circuit = with_errors(compact.circuit, active_qubits(template))
    endings = [
        {letter: with_errors(_basis_change(letter, gates), [qubit], read=True) for letter in set(letters)}
        for qubit, letters in zip(template.measured, zip(*template.bases, strict=True), strict=True)
    ]
    confusions = [errors.confusion(qubit) for qubit in template.measured]
    touched |= any(confusion is not None for confusion in confusions)
    readout = np.array([np.eye(2) if confusion is None else confusion for confusion in confusions])
    return NoisyCircuit(circuit, compact.measured, endings, readout), touched
