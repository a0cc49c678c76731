"""Some qubits of a device, and the one way in which a circuit is laid on them."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from qiskit import QuantumCircuit
from qiskit.transpiler import Target

from rholink.hardware.device import Template
from rholink.hardware.transpile import (
    active_qubits,
    has_layout_for,
    restrict,
    route,
    unsupported_steps,
    without_custom_gates,
    without_idle_qubits,
)
from rholink.quantum.errors import InputError


@dataclass(frozen=True, eq=False)
class Patch:
    """`target` has the gates and the calibration of the whole chip, and `qubits` are in order."""

    device: str
    target: Target
    qubits: tuple[int, ...]

    def __post_init__(self) -> None:
        if not self.qubits or not 0 <= min(self.qubits) <= max(self.qubits) < self.target.num_qubits:
            raise InputError(
                f"{self.device} has the qubits 0 to {self.target.num_qubits - 1}, not {self.qubits}."
            )

    def __str__(self) -> str:
        return f"{describe_qubits(self.qubits)} of {self.device}"

    def place(self, template: Template) -> Template:
        """The template in the device's gates and on these qubits. One that is so already stays as it is."""
        template = replace(template, circuit=without_custom_gates(template.circuit))
        active = active_qubits(template)
        written = set(active) <= set(self.qubits) and not unsupported_steps(template.circuit, self.target)
        if written or has_layout_for(template, self.target):
            placed = route(template, self.target, in_place=True)
            if outside := sorted(set(active_qubits(placed)) - set(self.qubits)):
                raise InputError(
                    f"The circuit is laid out on {describe_qubits(outside)}, and the fit covers {self}. "
                    "Give the circuit without its layout, or calibrate on its qubits."
                )
            return placed
        if len(active) > self._room:
            raise InputError(
                f"The circuit has {len(active)} qubits, and the fit covers {self}, of which {self._room} "
                "are connected. Calibrate with a model or results of that width."
            )
        inside = route(without_idle_qubits(template), self._alone)
        circuit = QuantumCircuit(self.target.num_qubits).compose(inside.circuit, self.qubits)
        return replace(inside, circuit=circuit, measured=tuple(self.qubits[each] for each in inside.measured))

    @functools.cached_property
    def _alone(self) -> Target:
        """Without a calibration, or else the next day's could mirror a circuit that was fitted to them."""
        return restrict(self.target, self.qubits, calibrated=False)

    @functools.cached_property
    def _room(self) -> int:
        couplers = self._alone.build_coupling_map()
        return len(couplers.largest_connected_component()) if couplers else 1


def describe_qubits(qubits: Sequence[int]) -> str:
    """Such as "qubits 0–3, 7"."""
    runs = [[qubit for _, qubit in run] for _, run in groupby(enumerate(qubits), lambda at: at[1] - at[0])]
    parts = (f"{run[0]}–{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)
    return f"qubit{'s' * (len(qubits) > 1)} {', '.join(parts)}"
