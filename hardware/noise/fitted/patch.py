"""Some qubits of a device, and the one way in which a circuit is laid on them."""

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby

import scipy  # Its parts load when they are first used, which saves most commands some time.
from qiskit import QuantumCircuit
from qiskit.transpiler import Target

from rholink.hardware.device import Template
from rholink.hardware.transpile import (
    active_qubits,
    has_layout_for,
    restrict,
    route,
    standard_gates,
    unsupported_steps,
    without_custom_gates,
    without_idle_qubits,
)
from rholink.quantum.errors import InputError

Coupler = tuple[int, int]
_MOST_RUNS = 10


@dataclass(frozen=True, eq=False)
class Patch:
    """`target` has the gates and the calibration of the whole chip, and `qubits` are in order.

    Attributes:
        avoid: Couplers that a circuit gets only if it has no room without them, the lower qubit first.
    """

    device: str
    target: Target
    qubits: tuple[int, ...]
    avoid: tuple[Coupler, ...] = ()
    _targets: dict[tuple[int, ...], Target] = field(default_factory=dict, init=False, repr=False)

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
        # Its qubits' numbers are the device's if they can be, and cannot be those of a circuit to lay out.
        numbered = set(active) <= set(self.qubits) or template.circuit.num_qubits > len(self.qubits)
        written = numbered and not unsupported_steps(template.circuit, self.target)
        if not written and not has_layout_for(template, self.target):
            return self._laid_out(without_idle_qubits(template))
        placed = route(template, self.target, in_place=True)
        if outside := sorted(set(active_qubits(placed)) - set(self.qubits)):
            raise InputError(
                f"The circuit is on {describe_qubits(outside)}, and the fit covers {self}. Calibrate on its "
                "qubits, or give it without a layout and without idle qubits."
            )
        return placed

    def _laid_out(self, template: Template) -> Template:
        """A circuit lies on its qubits as it would on those alone, and so as under a fit to its probes."""
        width = template.circuit.num_qubits
        islands = [*self._islands(self.avoid), *self._islands(())]
        qubits = next((each for each in islands if len(each) >= width), self.qubits)
        refusal = InputError(
            f"The circuit has {width} qubits, and the fit covers {self}, of which {len(islands[-1])} are "
            "connected. Use fewer qubits, or calibrate with a model or results of that width."
        )
        if len(islands[-1]) < width != len(qubits):
            raise refusal
        while True:
            try:
                inside = route(template, self._alone(qubits))
            except InputError as error:  # On several islands, it must fall apart as they do.
                if qubits in islands:
                    raise
                raise refusal from error
            # Gates that cancel can leave fewer qubits active than the circuit has.
            if len(qubits) == width or len(active := active_qubits(inside)) < width:
                break
            qubits = tuple(qubits[each] for each in active)
        circuit = QuantumCircuit(self.target.num_qubits).compose(inside.circuit, qubits)
        return replace(inside, circuit=circuit, measured=tuple(qubits[each] for each in inside.measured))

    def _islands(self, without: Collection[Coupler]) -> list[tuple[int, ...]]:
        """The groups of connected qubits, the smallest first."""
        together = scipy.cluster.hierarchy.DisjointSet(self.qubits)
        for pair in self.couplers:
            if pair not in without:
                together.merge(*pair)
        return sorted(
            (tuple(sorted(each)) for each in together.subsets()), key=lambda each: (len(each), each)
        )

    @functools.cached_property
    def couplers(self) -> list[Coupler]:
        pairs = (on for on in self.target.qargs or () if on and len(on) == 2 and set(on) <= set(self.qubits))
        return sorted({(min(on), max(on)) for on in pairs})

    def _alone(self, qubits: tuple[int, ...]) -> Target:
        """With only what a file keeps, in one order, and without errors: each could mirror a circuit."""
        if qubits not in self._targets:
            part, alone = restrict(self.target, qubits), Target(num_qubits=len(qubits), dt=self.target.dt)
            for name in standard_gates(part.operation_names):
                alone.add_instruction(part.operation_from_name(name), dict.fromkeys(sorted(part[name])))
            self._targets[qubits] = alone
        return self._targets[qubits]


def describe_qubits(qubits: Sequence[int]) -> str:
    """Such as "qubits 0–3, 7" or, if they lie all over a chip, "90 qubits"."""
    runs = [[qubit for _, qubit in run] for _, run in groupby(enumerate(qubits), lambda at: at[1] - at[0])]
    if len(runs) > _MOST_RUNS:
        return f"{len(qubits)} qubits"
    parts = (f"{run[0]}–{run[-1]}" if len(run) > 2 else ", ".join(map(str, run)) for run in runs)
    return f"qubit{'s' * (len(qubits) > 1)} {', '.join(parts)}"
