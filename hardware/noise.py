"""Noise by name, device or model, each as a function from a template to its noisy circuit."""

import copy
import difflib
import functools
import itertools
import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from qiskit import QuantumCircuit
from qiskit.circuit import Instruction
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.quantum_info import Kraus
from qiskit.transpiler import Target
from qiskit_aer.noise import NoiseModel, depolarizing_error
from qiskit_aer.noise.device import basic_device_gate_errors, basic_device_readout_errors

from rholink.quantum.errors import InputError

from .device import Template
from .transpile import active_qubits, basis_change, drop_idle_qubits, restrict, route, translate

# Aer reads the parameters of crx, cry, crz and cp as zero, so no circuit may reach it with them.
_UNSAFE_GATES = {"crx", "cry", "crz", "cp"}
_NOISELESS_GATES = ("rx", "ry", "rz", "u", "cx", "cz", "ccx")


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
        """Whether the state needs a density matrix."""
        parts = [self.circuit, *(ending for choices in self.endings for ending in choices.values())]
        return any(name in ("kraus", "reset") for part in parts for name in part.count_ops())


class Noise(Protocol):
    @property
    def description(self) -> str:
        """Words that can follow "simulated with"."""

    def apply(self, template: Template) -> NoisyCircuit: ...


@dataclass(frozen=True)
class NoNoise:
    description = "no noise"

    def apply(self, template: Template) -> NoisyCircuit:
        return _insert_errors(template, NoiseModel(), _NOISELESS_GATES)[0]


@dataclass(frozen=True)
class ModelNoise:
    """An Aer noise model. The circuit's qubit i is the model's qubit i, and nothing is routed."""

    model: NoiseModel
    description: str

    def apply(self, template: Template) -> NoisyCircuit:
        # Aer attaches errors only to the gates that a model names, so the circuit must be written in them.
        noisy, touched = _insert_errors(template, self.model, _standard_gates(self.model.basis_gates))
        if not touched:
            named = ", ".join(self.model.noise_instructions) or "nothing"
            raise InputError(
                f"The noise model touches no gate of the circuit: it has errors on {named}, and the circuit "
                f"has {', '.join(noisy.circuit.count_ops()) or 'no gates'}. Check its gates and qubits."
            )
        return noisy


@dataclass(frozen=True)
class DeviceNoise:
    """The gate errors, relaxation and readout errors in the calibration of one of IBM's fake devices."""

    name: str

    @property
    def description(self) -> str:
        return f"the noise of {self.name}"

    def apply(self, template: Template) -> NoisyCircuit:
        target = fake_target(self.name)
        routed = route(template, target)
        # Building errors for a whole chip takes seconds.
        part = restrict(target, active_qubits(routed))
        model = NoiseModel()
        for name, qubits, error in basic_device_gate_errors(target=part):
            model.add_quantum_error(error, name, qubits)
        for qubits, error in basic_device_readout_errors(target=part):
            model.add_readout_error(error, qubits)
        return _insert_errors(drop_idle_qubits(routed), model, _standard_gates(target.operation_names))[0]


def get_noise(noise: str | NoiseModel | None) -> Noise:
    """Reads `"depolarizing:p"`, the name of a fake device, an Aer `NoiseModel` or None."""
    if noise is None:
        return NoNoise()
    if isinstance(noise, NoiseModel):
        return ModelNoise(copy.deepcopy(noise), "a custom noise model")
    if not isinstance(noise, str):
        raise InputError(f"Noise must be a name or an Aer NoiseModel, got {type(noise).__name__}.")
    name, _, strength = noise.partition(":")
    if name == "depolarizing":
        return _depolarizing(strength)
    if noise in _fake_devices():
        return DeviceNoise(noise)
    close = difflib.get_close_matches(noise, [*_fake_devices(), "depolarizing:0.01"], n=1)
    cure = f"Did you mean {close[0]}?" if close else "Use depolarizing:P, or a fake device such as fake_fez."
    raise InputError(f"Unknown noise {noise!r}. {cure}")


def _depolarizing(strength: str) -> Noise:
    """ρ → (1−p)ρ + p·I/2ᵏ on the k qubits of each sx, x and cx. As on IBM's devices, rz is free."""
    try:
        probability = float(strength)
    except ValueError:
        probability = math.nan
    if not 0 <= probability <= 1:
        raise InputError(
            f"Depolarizing noise needs a probability from 0 to 1, as in depolarizing:0.01; got {strength!r}."
        )
    if probability == 0:
        return NoNoise()
    model = NoiseModel(basis_gates=["rz", "sx", "x", "cx"])
    model.add_all_qubit_quantum_error(depolarizing_error(probability, 1), ["sx", "x"])
    model.add_all_qubit_quantum_error(depolarizing_error(probability, 2), "cx")
    return ModelNoise(model, f"depolarizing noise of {probability:g} on each gate")


@functools.cache
def _fake_devices() -> dict[str, type]:
    from qiskit_ibm_runtime import fake_provider

    classes = vars(fake_provider).values()
    return {device.backend_name: device for device in classes if getattr(device, "backend_name", None)}


@functools.cache
def fake_target(name: str) -> Target:
    """The qubits, gates and calibration of one of IBM's fake devices."""
    if name not in _fake_devices():
        raise InputError(f"Unknown device {name!r}; name one of Qiskit's fake devices, such as fake_fez.")
    return _fake_devices()[name]().target


def _standard_gates(names: Iterable[str]) -> list[str]:
    return sorted({"unitary", *get_standard_gate_name_mapping()}.intersection(names) - _UNSAFE_GATES)


def _insert_errors(template: Template, model: NoiseModel, gates: Sequence[str]) -> tuple[NoisyCircuit, bool]:
    """Writes the template in `gates`, places the model's errors as Aer would, and says if there were any.

    Aer has no public way to ask a model for one gate's error.
    """
    channels: dict[str, Instruction] = {}

    def errors_on(name: str, qubits: tuple[int, ...]) -> list[Instruction]:
        error = model._local_quantum_errors.get(name, {}).get(qubits, model._default_quantum_errors.get(name))
        if error is None:
            if len(qubits) > 1 and name in model._local_quantum_errors:
                warnings.warn(
                    f"The noise model has errors for {name} on other qubits but none on {qubits}, where it "
                    "runs clean. Transpile the circuit for the model's device first, or name a fake device.",
                    stacklevel=1,
                )
            return []
        if error.id not in channels:
            channels[error.id] = Kraus(error.to_quantumchannel()).to_instruction()
        return [channels[error.id]]

    def with_errors(clean: QuantumCircuit, places: Sequence[int]) -> QuantumCircuit:
        noisy = clean.copy_empty_like()
        for step in clean.data:
            qubits = tuple(places[clean.find_bit(qubit).index] for qubit in step.qubits)
            noisy.append(step, copy=False)
            for error in errors_on(step.label or step.name, qubits):
                noisy.append(error, step.qubits, copy=False)
        return noisy

    circuit = with_errors(translate(template.circuit, gates), range(template.circuit.num_qubits))
    changes = {letter: translate(basis_change(letter), gates) for letter in set("".join(template.bases))}
    endings = []
    for qubit, letters in zip(template.measured, zip(*template.bases, strict=True), strict=True):
        endings.append({letter: with_errors(changes[letter], [qubit]) for letter in set(letters)})
        for ending, error in itertools.product(endings[-1].values(), errors_on("measure", (qubit,))):
            ending.append(error, [0])
    if any(len(qubits) > 1 for qubits in model._local_readout_errors):
        raise InputError("Correlated readout errors are not simulated. Give each qubit its own ReadoutError.")
    errors = [model._local_readout_errors.get((q,), model._default_readout_error) for q in template.measured]
    readout = np.array([np.eye(2) if error is None else error.probabilities for error in errors])
    compact = drop_idle_qubits(replace(template, circuit=circuit))
    touched = bool(channels) or any(error is not None for error in errors)
    return NoisyCircuit(compact.circuit, compact.measured, endings, readout), touched
