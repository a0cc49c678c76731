"""Chooses between ways to write a circuit: dense gates whole or in rotations, and resets on fresh qubits."""

import math
from dataclasses import replace

import numpy as np
import torch

from rholink.classical.simd.lanes import LANES
from rholink.quantum.angles import Columns
from rholink.quantum.circuit_size import MAX_GATES, too_many_gates
from rholink.quantum.circuits.amplitudes import AmplitudeGate
from rholink.quantum.errors import InputError
from rholink.quantum.lower import DENSE, PHASE, Step, is_channel, light_cone, spell_out

from .compile.density import Density
from .compile.fuse import fuse
from .compiled import Compiled
from .mixed import CompiledMixed
from .reading import Reading
from .segments import Segmented, gate_of

Route = Compiled | CompiledMixed | Segmented

# Routes are compared on a training step of this many tiles of rows.
_TILES = 6
_MOST_QUBITS = 40
# In cycles: a pass over an amplitude of a tile, a rotation in a tile, and a state's way out and in again.
_PASS, _ROTATION, _HANDOVER = 16, 100, 250
# In cycles: torch's own work for a segment, and for the angles of an embedding.
_SEGMENT, _EMBEDDING = 300_000, 5_000_000
# In cycles, to find and compile a rotation of a definition. A second route may take so many steps' time.
_COMPILING, _STEPS_FOR_A_RIVAL = 150_000, 20
# A gate with more rotations than this entangles too much for any method but the state vector.
_MOST_NARROW_ROTATIONS = 2048
# The density matrix lists every outcome, which takes long to compile.
_MOST_QUICK_OUTCOMES = 1 << 12


def pure_route(steps: list[Step], columns: Columns, reading: Reading) -> Compiled | Segmented:
    """For unitary steps and an ideal reading."""
    if all(step.name != DENSE for step in steps):
        return Compiled(fuse(steps, columns, reading))
    needed, qubits = light_cone(steps, reading.needed_qubits(steps))
    needed += [step for step in steps if step.name == PHASE]
    whole = _worth_keeping(needed, len(qubits))

    def in_rotations() -> Compiled:
        own = columns.copy()
        return Compiled(fuse(_spelled_out(needed, own, reading, set()), own, reading))

    if not whole:
        return in_rotations()
    own = columns.copy()
    segmented = Segmented(_spelled_out(needed, own, reading, whole), own, reading)
    cycles, rotations = _cycles(segmented), [gate_of(needed[place]).rotations for place in whole]
    if any(isinstance(needed[place].kept, AmplitudeGate) for place in whole):
        cycles -= _EMBEDDING
    if not _repays_a_rival(rotations, cycles):
        return segmented
    rival = in_rotations()
    return rival if _cycles(rival) < cycles else segmented


def mixed_route(steps: list[Step], columns: Columns, reading: Reading) -> CompiledMixed:
    columns = columns.copy()
    return CompiledMixed(Density(_spelled_out(steps, columns, reading, set()), columns, reading))


def cheaper_route(steps: list[Step], columns: Columns, reading: Reading, ideal: Reading, fresh: int) -> Route:
    """For steps that `can_defer`: a density matrix, or a pure state on `fresh` more qubits, read ideally."""

    def deferred() -> Compiled | Segmented:
        unitary, moved = _on_fresh_qubits(steps, ideal)
        return pure_route(unitary, columns, moved)

    rotations = [gate_of(step).rotations for step in steps if step.name == DENSE]
    slow_to_compile = sum(rotations) > _MOST_NARROW_ROTATIONS or reading.outputs > _MOST_QUICK_OUTCOMES
    if slow_to_compile and _cycles(pure := deferred()) < math.inf:
        return pure
    mixed = mixed_route(steps, columns, reading)
    cycles = _cycles(mixed)
    # With so many fresh qubits, the state vector is larger than the density matrix.
    if slow_to_compile or (cycles < math.inf and fresh > mixed.density.live_qubits):
        return mixed
    return pure if _cycles(pure := deferred()) < cycles else mixed


def can_defer(steps: list[Step]) -> bool:
    """Whether all channels are resets and measurements."""
    return all(step.name == "reset" or _measures(step) for step in steps if is_channel(step))


def _on_fresh_qubits(steps: list[Step], reading: Reading) -> tuple[list[Step], Reading]:
    """The same as gates. A reset moves on to a fresh qubit, and a measurement copies its qubit to one."""
    fresh = 1 + max([*reading.qubits, *(qubit for step in steps for qubit in step.qubits)], default=0)
    moved: dict[int, int] = {}
    unitary = []
    for step in steps:
        qubits = tuple([moved.get(qubit, qubit) for qubit in step.qubits])
        if step.name == "reset":
            moved[step.qubits[0]] = fresh
        else:
            unitary.append(Step("cx", (*qubits, fresh)) if is_channel(step) else step._replace(qubits=qubits))
        fresh += is_channel(step)
    return unitary, replace(reading, qubits=tuple(moved.get(qubit, qubit) for qubit in reading.qubits))


def _measures(step: Step) -> bool:
    projectors = [np.diag([1, 0]), np.diag([0, 1])]
    return step.name == "measure" or (step.name == "kraus" and np.array_equal(step.kept.params, projectors))


def _worth_keeping(steps: list[Step], qubits: int) -> set[int]:
    """The places of the dense gates that can act whole, and on a state vector cost less that way."""
    whole, used = set[int](), set[int]()
    for place, step in enumerate(steps if qubits <= _MOST_QUBITS else ()):
        if step.name == DENSE:
            gate = gate_of(step)
            ready = used.isdisjoint(step.qubits[each] for each in {*gate.gives} - {*gate.takes})
            size = 2.0 ** len(used.union(step.qubits))
            spelled = _TILES * (gate.passes * _PASS * size + gate.rotations * _ROTATION)
            spelled += _EMBEDDING * isinstance(step.kept, AmplitudeGate)
            if ready and spelled > _TILES * (_HANDOVER + gate.cycles) * size + _SEGMENT:
                whole.add(place)
        used.update(step.qubits)
    return whole


def _repays_a_rival(rotations: list[int], cycles: float) -> bool:
    """Whether gates of so many rotations are worth spelling out, for a method that may beat `cycles`."""
    narrow = max(rotations) <= _MOST_NARROW_ROTATIONS
    return cycles == math.inf or (narrow and sum(rotations) * _COMPILING < _STEPS_FOR_A_RIVAL * cycles)


def _spelled_out(steps: list[Step], columns: Columns, reading: Reading, whole: set[int]) -> list[Step]:
    """The steps with only the dense gates at the places `whole`."""
    opened = {place: step for place, step in enumerate(steps) if step.name == DENSE and place not in whole}
    if sum(gate_of(step).rotations for step in opened.values()) > 4 * MAX_GATES:
        raise too_many_gates(MAX_GATES)
    spelled = []
    for place, step in enumerate(steps):
        spelled += spell_out(step, columns, with_phase=reading.state) if place in opened else [step]
    return spelled


def _cycles(route: Route) -> float:
    """One training step on the CPU. It is infinite if the route does not fit."""
    rows = _TILES * LANES
    if isinstance(route, Segmented):
        return sum(_cycles(part) + _SEGMENT for part in route.parts) + route.between_cycles(rows)
    try:
        return route.on_cpu(torch.float32, rows, True).cycles(rows)
    except InputError:
        return math.inf
