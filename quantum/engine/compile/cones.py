"""Splits a wide circuit into narrow ones, each with the terms that share much of their light cone.

A cone is followed backwards as the qubits on which a term may have gained an X, and those for a Z. A gate
that commutes with all such strings is outside it. A set of terms is a bit mask, so one pass finds all cones.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from operator import or_
from typing import NamedTuple

import numpy as np

from rholink.quantum.angles import Angles

from .frames import combine
from .fuse import NO_ROTOR, Fused, Gate, Z, bits_of, masks_of

# For each rotor and amplitude of a state vector that grows late, forward twice and back.
_AMPLITUDE_CYCLES = 8
# A part's own call, and its compilation spread over 50 steps.
PART_CYCLES = 500_000
_MOST_TERMS, _MOST_CONES = 1 << 14, 1 << 9


class NarrowCircuit(NamedTuple):
    """A circuit with all the outputs and some of their terms. `factors` has its factors' former numbers."""

    fused: Fused
    factors: list[int]


def state_cycles(qubits: int, rotors: float) -> float:
    """A guess at what a part costs on a state vector, which is the most that it can cost."""
    return _AMPLITUDE_CYCLES * rotors * 2.0**qubits


def narrow_parts(fused: Fused, most_qubits: int) -> Iterator[NarrowCircuit]:
    """Circuits whose outputs add up to this one's, the widest first. If a cone is too wide, none."""
    if fused.needs_state_vector or not fused.qubits or not 0 < len(fused.terms) <= _MOST_TERMS:
        return
    users, reached = _trace_back(fused)
    terms_of: dict[int, int] = {}
    for term, cone in enumerate(_transposed(reached, len(fused.terms))):
        terms_of[cone] = terms_of.get(cone, 0) | 1 << term
    if len(terms_of) > _MOST_CONES or not 0 < max(map(int.bit_count, terms_of)) <= most_qubits:
        return
    depth = len(fused.rotors) / fused.qubits
    costs = [0.0, *(PART_CYCLES + state_cycles(width, depth * width) for width in range(1, most_qubits + 1))]
    groups = _grouped(terms_of, costs)
    for qubits in sorted(groups, key=int.bit_count, reverse=True):
        yield _part(fused, users, qubits, groups[qubits])


def _grouped(terms_of: dict[int, int], costs: list[float]) -> dict[int, int]:
    """Each cone joins the group whose cost, by its width, grows least. That may be a new one."""

    def growth(cone: int, group: int) -> float:
        width = (group | cone).bit_count()
        return costs[width] - costs[group.bit_count()] if width < len(costs) else math.inf

    groups: dict[int, int] = {}
    for cone in sorted(terms_of, key=int.bit_count, reverse=True):
        host = min((*groups, 0), key=partial(growth, cone))
        terms = terms_of[cone] | groups.pop(host, 0)
        groups[cone | host] = groups.get(cone | host, 0) | terms
    return groups


def _transposed(masks: Sequence[int], width: int) -> list[int]:
    return list(masks_of(bits_of(masks, width).T))


def _trace_back(fused: Fused) -> tuple[list[int], list[int]]:
    """The terms that need each gate, and those that need each qubit."""
    x = _transposed([term.x for term in fused.terms], fused.qubits)
    z = _transposed([term.z for term in fused.terms], fused.qubits)
    users: list[int] = []
    for (qubit, target, rotor), diagonal, count in _units_backwards(fused):
        if diagonal:
            terms = x[qubit] | x[target]
            z[qubit] |= terms
            z[target] |= terms
        elif rotor == NO_ROTOR:
            terms = x[qubit] | z[target]
            x[target] |= x[qubit]
            z[qubit] |= z[target]
        else:
            terms = x[qubit] = z[qubit] = x[qubit] | z[qubit]
        users += [terms] * count
    return users[::-1], list(map(or_, x, z))


def _units_backwards(fused: Fused) -> Iterator[tuple[Gate, bool, int]]:
    """A gate, whether it is diagonal, and how many it stands for: CX, RZ, CX is one diagonal gate."""
    gates, diagonal = fused.gates, [all(factor.axis == Z for factor in rotor) for rotor in fused.rotors]
    end = len(gates)
    while end:
        gate, count = gates[end - 1], 1
        if gate.rotor == NO_ROTOR and end >= 3 and gates[end - 3] == gate:
            middle = gates[end - 2]
            if middle.rotor != NO_ROTOR and middle.qubit == gate.target and diagonal[middle.rotor]:
                count = 3
        yield gate, count == 3 or (gate.rotor != NO_ROTOR and diagonal[gate.rotor]), count
        end -= count


def _part(fused: Fused, users: list[int], qubits: int, terms: int) -> NarrowCircuit:
    members = [qubit for qubit in range(fused.qubits) if qubits >> qubit & 1]
    number = {qubit: place for place, qubit in enumerate(members)}
    gates: list[Gate] = []
    rotors: list[int] = []
    unstarted = set(members)
    for (qubit, target, rotor), needed_by in zip(fused.gates, users, strict=True):
        if rotor == NO_ROTOR:
            if needed_by & terms:
                gates.append(Gate(number[qubit], number[target], NO_ROTOR))
        elif needed_by & terms or qubit in unstarted:
            unstarted.discard(qubit)
            gates.append(Gate(number[qubit], number[qubit], len(rotors)))
            rotors.append(rotor)
    starts = fused.starts.tolist()
    factors = [factor for rotor in rotors for factor in range(starts[rotor], starts[rotor + 1])]
    places = [1 << number[qubit] if qubit in number else 0 for qubit in range(fused.qubits)]
    narrow = replace(
        fused,
        starts=np.cumsum([0, *(len(fused.rotors[rotor]) for rotor in rotors)]),
        axes=fused.axes[factors],
        angles=Angles(fused.angles.columns, [fused.angles.polynomials[factor] for factor in factors]),
        qubits=len(members),
        gates=gates,
        rotors=[fused.rotors[rotor] for rotor in rotors],
        terms=[
            term._replace(x=combine(places, term.x), z=combine(places, term.z))
            for place, term in enumerate(fused.terms)
            if terms >> place & 1
        ],
    )
    return NarrowCircuit(narrow, factors)
