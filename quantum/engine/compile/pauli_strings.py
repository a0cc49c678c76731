"""The inner loop of building a graph: carries a set of Pauli strings backwards through the gates.

A string is a row of words with two bits a qubit. Each string in hand has a node, whose value is the
string's expectation times a sign.
"""

import numpy as np
from numba import njit

from rholink.classical.simd.caching import cached

# The codes of X, Y and Z, and the axis of each code. I has no axis.
LETTERS = (1, 3, 2)
_AXES = (-1, 0, 2, 1)
# Nodes that always exist. SINK takes results that nothing needs.
ZERO, SINK, ONE = range(3)
_FIRST_NODE = 3

# A CX has a negative `rotor`. `unmoved` is the letter that the rotor commutes with, if any.
GATE = np.dtype(
    [(name, "i8") for name in ("qubit", "target", "rotor", "pattern", "unmoved", "first")], align=True
)
# targets = signs × (the rotor's 3 × 3 rotation) @ sources
BLOCH_VECTOR = np.dtype([("sources", "i4", (3,)), ("targets", "i4", (3,)), ("signs", "f4", (3,))], align=True)
_SCANS_PER_VECTOR = 24


@njit
def _letter(strings: np.ndarray, row: int, qubit: int) -> int:
    return strings[row, qubit >> 5] >> 2 * (qubit & 31) & 3


@njit
def _toggle(strings: np.ndarray, row: int, qubit: int, letter: int) -> None:
    strings[row, qubit >> 5] ^= letter << 2 * (qubit & 31)


@njit
def _copy(source: np.ndarray, row: int, target: np.ndarray, place: int) -> None:
    for word in range(source.shape[1]):
        target[place, word] = source[row, word]


@njit
def _slot(strings: np.ndarray, row: int, rests: np.ndarray, table: np.ndarray, mask: int) -> int:
    """Where the hash table holds this string's place in `rests`, or else the free slot for it."""
    words, slot = strings.shape[1] - 2, 0
    for word in range(words):
        slot = (slot ^ strings[row, word]) * 0x2545F4914F6CDD1D
        slot = (slot ^ slot >> 32) * 0x2545F4914F6CDD1D
    slot = slot >> 32 & mask
    while table[slot] >= 0:
        same = True
        for word in range(words):
            same &= rests[table[slot], word] == strings[row, word]
        if same:
            break
        slot = slot + 1 & mask
    return slot


@njit
def _prune(bloch_vectors: np.ndarray, owners: np.ndarray, gates: np.ndarray, renumbered: np.ndarray) -> tuple:
    """Puts the Bloch vectors in time order, without nodes that are zero at any angles."""
    kept, counts = np.empty(len(bloch_vectors), BLOCH_VECTOR), np.zeros(len(gates), np.int64)
    count, nodes = 0, _FIRST_NODE
    for index in range(len(bloch_vectors) - 1, -1, -1):
        old, new, present = bloch_vectors[index], kept[count], 0
        for axis in range(3):
            new.sources[axis] = renumbered[old.sources[axis]]
            present |= (new.sources[axis] != ZERO) << axis
        nodes_before = nodes
        for axis in range(3):
            new.targets[axis], new.signs[axis] = SINK, old.signs[axis]
            if old.targets[axis] != SINK and gates[owners[index]].pattern >> 3 * axis & present:
                new.targets[axis] = renumbered[old.targets[axis]] = nodes
                nodes += 1
        if nodes > nodes_before:
            counts[owners[index]] += 1
            count += 1
    return kept[:count], counts, nodes


@cached
@njit(nogil=True)
def trace_back(gates: np.ndarray, observed: np.ndarray, most_bloch_vectors: int) -> tuple:
    """Returns Bloch vectors, their number per gate, each observed string's node, and the number of nodes.

    That number is 0 if the graph is too large.
    """
    live, words = observed.shape
    node, sign = words, words + 1
    # Untouched pages of these cost nothing.
    most_strings = live + 3 * most_bloch_vectors // words
    strings, rests = (
        np.empty((most_strings, words + 2), np.int64),
        np.empty((most_strings, words + 2), np.int64),
    )
    table = np.empty(4 * most_strings + 4, np.int64)
    bloch_vectors, owners = np.empty(most_bloch_vectors, BLOCH_VECTOR), np.empty(most_bloch_vectors, np.int64)
    for row in range(live):
        _copy(observed, row, strings, row)
        strings[row, node], strings[row, sign] = _FIRST_NODE + row, 1
    count, nodes, scans = 0, _FIRST_NODE + live, 0
    too_large = (bloch_vectors[:0], owners[:0], owners[:0], 0)
    for index in range(len(gates) - 1, -1, -1):
        gate = gates[index]
        scans += live
        if scans > _SCANS_PER_VECTOR * most_bloch_vectors:
            return too_large
        if gate.rotor < 0:
            for row in range(live):
                control, target = _letter(strings, row, gate.qubit), _letter(strings, row, gate.target)
                _toggle(strings, row, gate.target, control & 1)
                _toggle(strings, row, gate.qubit, target & 2)
                strings[row, sign] *= 1 - 2 * (control & target >> 1 & (target ^ control >> 1 ^ 1) & 1)
            continue
        mask = 1
        while mask < 2 * live:
            mask = 2 * mask + 1
        for slot in range(mask + 1):
            table[slot] = -1
        # Strings that the rotor changes leave the set, and are grouped by their other letters.
        groups = staying = 0
        for row in range(live):
            letter = _letter(strings, row, gate.qubit)
            if letter == 0 or letter == gate.unmoved:
                _copy(strings, row, strings, staying)
                staying += 1
                continue
            _toggle(strings, row, gate.qubit, letter)
            slot = _slot(strings, row, rests, table, mask)
            if table[slot] < 0:
                if count + groups == most_bloch_vectors:
                    return too_large
                _copy(strings, row, rests, groups)
                fresh = bloch_vectors[count + groups]
                for axis in range(3):
                    fresh.sources[axis], fresh.targets[axis], fresh.signs[axis] = ZERO, SINK, 1
                table[slot] = groups
                groups += 1
            vector = bloch_vectors[count + table[slot]]
            vector.targets[_AXES[letter]] = strings[row, node]
            vector.signs[_AXES[letter]] = strings[row, sign]
        live = staying
        # On |0⟩, Z acts as I: the source may be a string that is in hand already.
        for row in range(live if gate.first else 0):
            group = table[_slot(strings, row, rests, table, mask)]
            if group >= 0:
                vector = bloch_vectors[count + group]
                vector.sources[2] = strings[row, node]
                for axis in range(3):
                    vector.signs[axis] *= strings[row, sign]
        for group in range(groups):
            vector, needed = bloch_vectors[count + group], 0
            owners[count + group] = index
            for axis in range(3):
                if vector.targets[axis] != SINK:
                    needed |= gate.pattern >> 3 * axis
            for axis in range(3):
                if needed >> axis & 1 and vector.sources[axis] == ZERO:
                    if live == most_strings:
                        return too_large
                    _copy(rests, group, strings, live)
                    _toggle(strings, live, gate.qubit, 0 if gate.first else LETTERS[axis])
                    vector.sources[axis] = strings[live, node] = nodes
                    strings[live, sign] = 1
                    live, nodes = live + 1, nodes + 1
        count += groups
    renumbered = np.zeros(nodes, np.int64)
    if live:  # Only the identity can be left.
        renumbered[strings[0, node]] = ONE
    kept, counts, nodes = _prune(bloch_vectors[:count], owners, gates, renumbered)
    return kept, counts, renumbered[_FIRST_NODE : _FIRST_NODE + len(observed)], nodes
