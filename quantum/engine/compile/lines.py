"""Guesses at how to line the qubits up, so that few gates cross each cut."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

from .events import TermEffects
from .fuse import NO_ROTOR, Fused, Gate


def labellings(fused: Fused, read: TermEffects) -> Iterator[tuple[Fused, TermEffects]]:
    """The circuit with qubits that change names instead of being swapped, if any are; and then as it is."""
    names, gates = list(range(fused.qubits)), list[Gate]()
    for qubit, target, rotor in fused.gates:
        gate = Gate(names[qubit], names[target], rotor)
        if rotor == NO_ROTOR and gates[-2:] == [gate, Gate(gate.target, gate.qubit, rotor)]:
            del gates[-2:]
            names[qubit], names[target] = names[target], names[qubit]
        else:
            gates.append(gate)
    if len(gates) < len(fused.gates):
        effects = {names[qubit]: each for qubit, each in read.effects.items()}
        yield replace(fused, gates=gates), read._replace(effects=effects)
    yield fused, read


def lines(fused: Fused) -> list[tuple[int, ...]]:
    """As numbered, as the CX gates reach them, and from neighbour to neighbour; each from both ends."""
    pairs = [(qubit, target) for qubit, target, rotor in fused.gates if rotor == NO_ROTOR]
    numbered = range(fused.qubits)
    reached = dict.fromkeys([*(qubit for pair in pairs for qubit in pair), *numbered])
    links: list[Counter[int]] = [Counter() for _ in numbered]
    for control, target in pairs:
        links[control][target] += 1
        links[target][control] += 1
    # A walk from anywhere ends at the edge of the circuit, where a better one starts.
    walk = _walk(links, _walk(links, 0)[-1])
    return list(dict.fromkeys(tuple(line)[::way] for line in (numbered, walk, reached) for way in (1, -1)))


def _walk(links: list[Counter[int]], start: int) -> list[int]:
    """Always takes the neighbour that adds the fewest gates to the cut, and among equals the latest found."""
    added = {qubit: neighbours.total() for qubit, neighbours in enumerate(links)}
    line, found = [], {start: 0}
    while added:
        qubit = min(found or added, key=lambda each: (added[each], -found.get(each, 0)))
        line.append(qubit)
        del added[qubit]
        found.pop(qubit, None)
        for neighbour, gates in links[qubit].items():
            if neighbour in added:
                added[neighbour] -= 2 * gates
                found[neighbour] = len(line)
    return line
