"""The noise that a device's calibration predicts for packed rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from statistics import fmean, harmonic_mean

import numpy as np
from qiskit.transpiler import InstructionProperties, QubitProperties, Target

from rholink.hardware.device import Template
from rholink.hardware.noise.models import DeviceNoise, NoisyCircuit
from rholink.hardware.transpile import restrict

from .packing import Packing


@dataclass(frozen=True)
class Calibrated:
    """A device's calibration at one time, and where that puts a template."""

    device: str
    target: Target
    packing: Packing


@dataclass(frozen=True)
class PackedNoise:
    """Runs the circuit that the device would run, with each error averaged over the parts of the chip."""

    calibrated: Callable[[Template], Calibrated]
    device_and_dates: Callable[[], tuple[str, list[str]]]
    readout: bool

    @property
    def description(self) -> str:
        (device, dates), noise = self.device_and_dates(), "noise" if self.readout else "gate noise"
        return f"the {noise} of {device} as calibrated on {' and '.join(dates)}"

    def apply(self, template: Template) -> NoisyCircuit:
        chip = self.calibrated(template)
        packing = chip.packing
        mean = _mean([restrict(chip.target, part) for part in packing.parts])
        # The packing may have been made for a twin of the template, with parameters of its own.
        parameters = list(template.circuit.parameters) or [0.0]
        circuit = packing.circuits[0].assign_parameters([parameters[column] for column in packing.columns])
        noisy = DeviceNoise(chip.device, mean).apply_routed(
            Template(circuit, packing.measured, template.bases)
        )
        perfect = np.tile(np.eye(2), (len(noisy.measured), 1, 1))
        return noisy if self.readout else replace(noisy, readout=perfect)


def _mean(parts: list[Target]) -> Target:
    """The first part's gates, whichever way the others' couplers point. Times average as rates."""
    first = parts[0]
    qubits = first.qubit_properties and [
        QubitProperties(*(_rate_mean([getattr(each, time) for each in alike]) for time in ("t1", "t2")))
        for alike in zip(*(part.qubit_properties for part in parts), strict=True)
    ]
    mean = Target(num_qubits=first.num_qubits, dt=first.dt, qubit_properties=qubits)
    for name in first.operation_names:
        calibration = {}
        for on in first[name]:
            found = (part[name].get(on) or part[name].get(on[::-1]) for part in parts if name in part)
            entries = [entry for entry in found if entry]
            known = ([getattr(entry, kind) for entry in entries] for kind in ("duration", "error"))
            values = (fmean([value for value in each if value is not None] or [0]) for each in known)
            calibration[on] = InstructionProperties(*values)
        mean.add_instruction(first.operation_from_name(name), calibration, name=name)
    return mean


def _rate_mean(times: list[float | None]) -> float | None:
    known = [time for time in times if time]
    return harmonic_mean(known) if known else None
