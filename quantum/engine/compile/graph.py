"""Simulation without a state vector: only the Pauli expectation values that the outputs depend on.

Going backwards from the observables, a CX turns a Pauli string into one other string, and a rotor mixes
the three strings that differ only in X, Y or Z on its qubit. Their values turn like a Bloch vector. That
gives a graph of such vectors, which is evaluated forwards. With gates ordered so that k qubits are alive at
once, it stays near 4ᵏ values a gate at any width, and far below that for shallow circuits.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from rholink.quantum.angles import CONSTANT

from .fuse import NO_ROTOR, Factor, Fused, Term
from .pauli_strings import BLOCH_VECTOR, GATE, LETTERS, trace_back

# Probabilities of k qubits take 4ᵏ terms.
_MOST_MEASURED = 8
READING = np.dtype([("output", "i8"), ("node", "i8"), ("coefficient", "f8")], align=True)


class Graph(NamedTuple):
    """Step s applies `rotors[s]` to the Bloch vectors from `starts[s]` to `starts[s + 1]`."""

    rotors: np.ndarray
    starts: np.ndarray
    bloch_vectors: np.ndarray
    readings: np.ndarray
    nodes: int = 0


NO_GRAPH = Graph(
    np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, BLOCH_VECTOR), np.zeros(0, READING)
)


def build_graph(fused: Fused, most_bloch_vectors: int) -> Graph | None:
    """The circuit's graph, or None as soon as it outgrows `most_bloch_vectors`."""
    if fused.needs_state_vector or fused.needs_trellis or len(fused.measured) > _MOST_MEASURED:
        return None
    terms = fused.terms or _probability_terms(fused.measured)
    strings = {pauli: number for number, pauli in enumerate(dict.fromkeys((t.x, t.z) for t in terms))}
    # Two bits a qubit: reading a mask's binary digits in base 4 spreads them out.
    words = fused.qubits // 32 + 1
    packed = b"".join(
        (int(f"{x:b}", 4) | int(f"{z:b}", 4) << 1).to_bytes(8 * words, "little") for x, z in strings
    )
    started: set[int] = set()
    rows = []
    for index in narrow_order([gate[:2] for gate in fused.gates], fused.qubits):
        qubit, target, rotor = fused.gates[index]
        factors = [] if rotor == NO_ROTOR else fused.rotors[rotor]
        first = qubit not in started
        started.add(qubit)
        unmoved = LETTERS[factors[0].axis] if len(factors) == 1 and not first else 0
        rows.append((qubit, target, rotor, _pattern(tuple(map(_shape, factors)), first), unmoved, first))
    gates = np.array(rows, dtype=GATE)
    observed = np.frombuffer(packed, dtype="<i8").reshape(-1, words).copy()
    bloch_vectors, counts, node_of, nodes = trace_back(gates, observed, most_bloch_vectors)
    if not nodes:
        return None
    readings = [(term.output, node_of[strings[term.x, term.z]], term.coefficient) for term in terms]
    used = np.flatnonzero(counts)
    starts = np.concatenate([[0], np.cumsum(counts[used])])
    return Graph(gates["rotor"][used], starts, bloch_vectors, np.array(readings, dtype=READING), nodes)


def _probability_terms(measured: list[int]) -> list[Term]:
    subsets = range(1 << len(measured))
    masks = [sum((subset >> k & 1) << qubit for k, qubit in enumerate(measured)) for subset in subsets]
    return [
        Term(outcome, 0, masks[subset], (-1) ** (outcome & subset).bit_count() / len(subsets))
        for outcome in subsets
        for subset in subsets
    ]


def _shape(factor: Factor) -> tuple[int, bool, bool]:
    """A factor's axis, and whether its cosine and its sine can be other than zero."""
    if factor.angle.keys() != {CONSTANT}:
        return factor.axis, True, True
    angle = factor.angle[CONSTANT]
    return factor.axis, abs(math.cos(angle)) > 1e-14, abs(math.sin(angle)) > 1e-14


@cache
def _pattern(shapes: tuple[tuple[int, bool, bool], ...], first: bool) -> int:
    """Bit 3a + b is set if component a of a Bloch vector after the rotor can depend on b before it."""
    reach = np.diag([not first, not first, True])
    for axis, cosine, sine in shapes:
        step = np.where(np.eye(3, dtype=bool), cosine, sine)
        step[axis, :] = step[:, axis] = False
        step[axis, axis] = True
        reach = step @ reach
    return sum(1 << int(bit) for bit in np.flatnonzero(reach))


def narrow_order(gates: Sequence[tuple[int, int]], qubits: int) -> list[int]:
    """Orders gates, given by their first and last qubit, so that few qubits are alive at once.

    It finishes one qubit at a time: the one that needs the fewest qubits not yet started.
    """
    cones = [1 << qubit for qubit in range(qubits)]
    last = [-1] * qubits
    before = []
    for index, (qubit, target) in enumerate(gates):
        # Visiting the wider cone first starts each qubit as late as it can.
        needs = [(cones[wire].bit_count(), last[wire]) for wire in {qubit, target}]
        before.append([gate for _, gate in sorted(needs) if gate >= 0])
        cones[qubit] = cones[target] = cones[qubit] | cones[target]
        last[qubit] = last[target] = index
    order: list[int] = []
    done = [False] * len(before)
    unfinished, unstarted = list(range(qubits)), -1
    while unfinished:
        costs = [(cones[qubit] & unstarted).bit_count() for qubit in unfinished]
        qubit = unfinished.pop(costs.index(min(costs)))
        unstarted &= ~cones[qubit]
        stack = [last[qubit]]
        while stack:
            if before[stack[-1]]:
                stack.append(before[stack[-1]].pop())
            elif not done[index := stack.pop()]:
                done[index] = True
                order.append(index)
    return order
