"""Noise by name, device or model, each as a function from a template to its noisy circuit."""

import copy
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, TypeAlias, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.circuit import CircuitInstruction
from qiskit.transpiler import Target

from rholink.hardware.device import Template
from rholink.hardware.folding import folded
from rholink.hardware.transpile import (
    active_qubits,
    basis_change,
    drop_idle_qubits,
    route,
    standard_gates,
    translate,
)
from rholink.quantum.errors import InputError
from rholink.quantum.written import Written, as_written

from . import kraus
from .fake_devices import fake_target
from .fitted.device import FittedDevice
from .fitted.file import read_fitted_device
from .gate_errors import CalibratedErrors, GateErrors, ModelErrors, UniformErrors, confusion_matrix
from .model_gates import ModelGates, error_key
from .names import GATE_MICROSECONDS, NoiseName, is_fitted_device, parse_noise

if TYPE_CHECKING:
    from qiskit_aer.noise import NoiseModel

_NOISELESS_GATES = ("rx", "ry", "rz", "u", "cx", "cz", "ccx")
# What Aer runs by any method. A model may name gates that it does not.
_RUNNABLE = (*_NOISELESS_GATES, "id", "x", "sx", "ecr")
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


NoiseLike: TypeAlias = "str | Path | NoiseModel | FittedDevice | Noise | None"


@dataclass(frozen=True)
class NoNoise:
    description = "no noise"

    def apply(self, template: Template) -> NoisyCircuit:
        translated = _translated(template, (*_NOISELESS_GATES, "unitary"))
        return _with_reading(translated, UniformErrors({}), _NOISELESS_GATES)


@dataclass(frozen=True)
class GlobalNoise:
    """ρ → (1−ε)ρ + εI/2ᵏ on the whole state, after a perfect circuit."""

    epsilon: float

    @property
    def description(self) -> str:
        return f"global depolarizing noise of {self.epsilon:g}"

    def apply(self, template: Template) -> NoisyCircuit:
        _refuse_folds(template, self)
        return replace(NoNoise().apply(template), global_epsilon=self.epsilon)


@dataclass(frozen=True)
class QubitNoise:
    """ρ → (1−p)ρ + p·I/2 on each qubit, after a perfect circuit."""

    probability: float

    @property
    def description(self) -> str:
        return f"depolarizing noise of {self.probability:g} on each qubit"

    def apply(self, template: Template) -> NoisyCircuit:
        _refuse_folds(template, self)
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
        # The template spells out even the fixed parts of a gate with parameters, which would add errors.
        circuit = template.circuit.copy_empty_like()
        for gate in as_written(template.circuit, template.source):
            gate.append_to(circuit)
        return self._checked(replace(template, circuit=translate(circuit, self.gates)), {})

    def _checked(self, template: Template, whole: Mapping[str, Written]) -> NoisyCircuit:
        circuit, touched = _with_errors(template, self.errors, whole)
        if circuit.count_ops().keys() - {*_RUNNABLE, "kraus", "reset", "measure", "delay"}:
            circuit = translate(circuit, _RUNNABLE)
        noisy = _with_reading(replace(template, circuit=circuit), self.errors, self.gates)
        touched |= any("kraus" in each.count_ops() for choices in noisy.endings for each in choices.values())
        touched |= any(self.errors.confusion(qubit) is not None for qubit in template.measured)
        if not touched and not template.auxiliary:
            keys = dict.fromkeys(key for _, key, _ in _keyed(template.circuit, whole))
            raise InputError(
                "The noise model touches no gate of the circuit: it has errors on "
                f"{', '.join(self.noisy_gates) or 'nothing'}, and the circuit "
                f"has {', '.join(keys) or 'no gates'}. Check its gates and qubits."
            )
        return noisy


class ModelNoise(GateNoise):
    """An Aer noise model. The circuit's qubit i is the model's qubit i.

    Args:
        from_file: Whether the model was saved, which loses the relaxation during delays.
    """

    errors: ModelErrors

    def __init__(self, model: "NoiseModel", description: str, *, from_file: bool = False) -> None:
        # Aer attaches errors only to the gates that a model names, so the circuit must be written in them.
        gates = standard_gates(model.basis_gates)
        super().__init__(ModelErrors(model), gates, tuple(model.noise_instructions), description)
        self._model = model
        # Only a device's model has that relaxation, and its errors differ from qubit to qubit.
        self._lost_delays = (
            from_file and bool(model._local_quantum_errors) and "delay" not in self.noisy_gates
        )

    def apply(self, template: Template) -> NoisyCircuit:
        written = ModelGates(template, self._model)
        noisy = self._checked(replace(template, circuit=written.circuit), written.whole)
        for _, key, qubits in _keyed(written.circuit, written.whole):
            if self.errors.lacks(key, qubits):
                raise InputError(
                    f"The noise model has errors for {key} on other qubits but none on {qubits}. Give those "
                    "an error too, transpile the circuit for the model's device, or name a fake device."
                )
            if key == "delay" and self._lost_delays:
                raise InputError(
                    "A noise model's file does not say how qubits relax during a delay. "
                    "Pass the NoiseModel itself, or name a fake device."
                )
        return noisy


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
        noisy = replace(routed, circuit=_with_errors(routed, errors, {})[0])
        return _with_reading(noisy, errors, standard_gates(self._target.operation_names))

    @property
    def _target(self) -> Target:
        return fake_target(self.name) if self.target is None else self.target


@dataclass(frozen=True)
class FittedNoise:
    """The errors that `rholink calibrate` found on some qubits of a device."""

    device: FittedDevice

    @property
    def description(self) -> str:
        return f"the noise of {self.device.patch}, fitted to {self.device.fitted_to}"

    def apply(self, template: Template) -> NoisyCircuit:
        placed = self.device.patch.place(template)
        noisy = replace(placed, circuit=self.device.with_errors(folded(placed.circuit, placed.folds)))
        return _with_reading(noisy, self.device, standard_gates(self.device.patch.target.operation_names))


def get_noise(noise: NoiseLike) -> Noise:
    """Reads a name from `NOISE_KINDS`, a fake or fitted device, an Aer `NoiseModel` or its file, or None."""
    if noise is None:
        return NoNoise()
    if isinstance(noise, str | Path):
        return _named(parse_noise(str(noise)))
    if isinstance(noise, Noise):
        return noise
    if isinstance(noise, FittedDevice):
        return FittedNoise(noise)
    from qiskit_aer.noise import NoiseModel

    if not isinstance(noise, NoiseModel):
        raise InputError(f"Noise must be a name or an Aer NoiseModel, got {type(noise).__name__}.")
    return ModelNoise(copy.deepcopy(noise), "a custom noise model")


def _named(name: NoiseName) -> Noise:
    if name.kind == "device":
        return DeviceNoise(name.source)
    if name.kind == "file" and is_fitted_device(name.source):
        return FittedNoise(read_fitted_device(name.source))
    if name.kind == "file":
        from .files import read_noise_model

        path = Path(name.source)
        return ModelNoise(read_noise_model(path), f"the noise model in {path.name}", from_file=True)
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
    channels = {gate: channel_on(width) for gate, width in _NOISY_GATES.items()}
    errors = UniformErrors(channels, lifetimes=(first / 1e6, last / 1e6) if name.kind == "thermal" else None)
    return GateNoise(errors, ("rz", *_NOISY_GATES), tuple(_NOISY_GATES), f"{words} on each gate")


def _refuse_folds(template: Template, noise: Noise) -> None:
    if template.folds > 1:
        raise InputError(
            f"Folding gates does not multiply {noise.description}, so it cannot be extrapolated away. "
            "Run without extrapolation; rescaling undoes a global channel."
        )


def _each(channel: kraus.Operators, qubits: int) -> kraus.Operators:
    return kraus.side_by_side(*[channel] * qubits)


@functools.cache
def _fake_errors(name: str) -> CalibratedErrors:
    return CalibratedErrors(fake_target(name))


def _translated(template: Template, gates: Sequence[str]) -> Template:
    return replace(template, circuit=translate(template.circuit, gates))


@functools.cache
def _basis_change(letter: str, gates: tuple[str, ...]) -> QuantumCircuit:
    return translate(basis_change(letter), gates) if letter != "Z" else QuantumCircuit(1)


def _keyed(
    circuit: QuantumCircuit, whole: Mapping[str, Written], *, labels: bool = True
) -> Iterator[tuple[CircuitInstruction, str, tuple[int, ...]]]:
    """Each step, the name that its errors go by, and its qubits."""
    place = {qubit: index for index, qubit in enumerate(circuit.qubits)}
    for step in circuit.data:
        if not step.is_directive():
            key = step.name
            if labels and step.label:
                key = error_key(whole[step.label].operation if step.label in whole else step.operation)
            yield step, key, tuple(place[qubit] for qubit in step.qubits)


def _with_errors(
    template: Template, errors: GateErrors, whole: Mapping[str, Written]
) -> tuple[QuantumCircuit, bool]:
    """Places the errors in a circuit that is written in the noise's gates, and says if there were any."""
    noisy, touched = template.circuit.copy_empty_like(), False
    active = set(active_qubits(template))
    circuit = folded(template.circuit, template.folds)
    for step, key, qubits in _keyed(circuit, whole, labels=isinstance(errors, ModelErrors)):
        if not active.issuperset(qubits):
            continue
        found = [
            errors.after(key, qubits) if key != "kraus" else None,
            errors.during(step.operation, qubits[0]) if step.name == "delay" else None,
        ]
        channels = [CircuitInstruction(error, step.qubits) for error in found if error]
        touched |= bool(channels)
        if channels and template.folds > 1 and step.name in ("rz", "kraus"):  # A whole gate is a `kraus`.
            raise InputError(
                f"Folding gates does not multiply the noise model's error on {key}, so it cannot be "
                "extrapolated away. Run without extrapolation."
            )
        # `_append` is Qiskit's documented fast path.
        if step.label in whole:
            whole[step.label].append_to(noisy)
        elif step.name != "measure":
            noisy._append(step)
        for channel in channels:
            noisy._append(channel)
        if step.name == "measure":
            noisy._append(step)
    return noisy, touched


def _with_reading(noisy: Template, errors: GateErrors | FittedDevice, gates: tuple[str, ...]) -> NoisyCircuit:
    """Adds the noisy changes of basis and measurements to a template that has its other errors."""

    def ending(letter: str, qubit: int) -> QuantumCircuit:
        circuit = QuantumCircuit(1)
        for step in _basis_change(letter, gates).data:
            circuit._append(step.replace(qubits=circuit.qubits))
            if error := errors.after(step.name, (qubit,)):
                circuit._append(CircuitInstruction(error, circuit.qubits))
        if error := errors.after("measure", (qubit,)):
            circuit._append(CircuitInstruction(error, circuit.qubits))
        return circuit

    endings = [
        {letter: ending(letter, qubit) for letter in set(letters)}
        for qubit, letters in zip(noisy.measured, zip(*noisy.bases, strict=True), strict=True)
    ]
    confusions = [errors.confusion(qubit) for qubit in noisy.measured]
    readout = np.array([np.eye(2) if confusion is None else confusion for confusion in confusions])
    compact = drop_idle_qubits(noisy)
    return NoisyCircuit(compact.circuit, compact.measured, endings, readout)
