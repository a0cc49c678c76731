"""Removes CX gates from a state-vector simulation.

A CX only permutes amplitudes, by a map that is linear in the bits of their index. So the amplitudes stay
where they are, and each later gate is told where to find them: it pairs index i with i ^ flip, and its
qubit reads 1 at i if i & parity has an odd number of bits. A diagonal gate needs no flip.
"""

from dataclasses import dataclass

from .fuse import NO_ROTOR, Fused, Y, Z


class Span:
    """A growing basis of bit masks, with XOR as addition."""

    def __init__(self) -> None:
        self.basis: list[int] = []
        # By highest bit: a mask in the span, and which basis masks add up to it.
        self._pivots: dict[int, tuple[int, int]] = {}

    def __len__(self) -> int:
        return len(self.basis)

    def __contains__(self, mask: int) -> bool:
        return not self._reduce(mask)[0]

    def add(self, mask: int) -> None:
        rest, used = self._reduce(mask)
        if rest:
            self._pivots[rest.bit_length()] = (rest, used | 1 << len(self.basis))
            self.basis.append(mask)

    def echelon(self) -> list[int]:
        """Another basis of the same span, in which each mask has a higher top bit than the one before."""
        return [mask for _, (mask, _) in sorted(self._pivots.items())]

    def flip(self, mask: int) -> int:
        """A flip that lies in the span, for indices whose bit k stands for `basis[k]`."""
        return self._reduce(mask)[1]

    def parity(self, mask: int) -> int:
        """A parity mask for such indices."""
        return sum([((mask & vector).bit_count() & 1) << bit for bit, vector in enumerate(self.basis)])

    def _reduce(self, mask: int) -> tuple[int, int]:
        used = 0
        while pivot := self._pivots.get(mask.bit_length()):
            mask ^= pivot[0]
            used ^= pivot[1]
        return mask, used


@dataclass(frozen=True)
class Frames:
    """A fused circuit without its CX gates.

    Attributes:
        flips, parities: The masks of each rotor.
        readings: For each flip, and for the real (False) or imaginary (True) part of
            conj(ψ[i ^ flip]) ψ[i]: the output, parity mask and coefficient of each sum over i.
        measured, measured_flips: The parity mask and the flip of each measured qubit.
        real: Whether all amplitudes stay real.
    """

    flips: list[int]
    parities: list[int]
    readings: dict[tuple[int, bool], list[tuple[int, int, float]]]
    measured: list[int]
    measured_flips: list[int]
    real: bool


def absorb_cx(fused: Fused) -> Frames:
    flip_of = [1 << qubit for qubit in range(fused.qubits)]
    parity_of = list(flip_of)
    flips, parities = [], []
    for qubit, target, rotor in fused.gates:
        if rotor == NO_ROTOR:
            flip_of[qubit] ^= flip_of[target]
            parity_of[target] ^= parity_of[qubit]
        else:
            flips.append(flip_of[qubit] if any(factor.axis != Z for factor in fused.rotors[rotor]) else 0)
            parities.append(parity_of[qubit])
    real = bool((fused.axes[: fused.starts[-1]] == Y).all()) and fused.loaded_parts == 1
    readings: dict[tuple[int, bool], list[tuple[int, int, float]]] = {}
    for output, x, z, coefficient in fused.terms:
        # Y = iXZ, so the number of Ys picks the part and the sign.
        ys = (x & z).bit_count()
        if not (real and ys % 2):
            sums = readings.setdefault((combine(flip_of, x), ys % 2 == 1), [])
            sums.append((output, combine(parity_of, z), coefficient * (-1) ** ((ys + 1) // 2)))
    measured, measured_flips = ([masks[qubit] for qubit in fused.measured] for masks in (parity_of, flip_of))
    return Frames(flips, parities, readings, measured, measured_flips, real)


def combine(masks: list[int], chosen: int) -> int:
    """The XOR of `masks[k]` for each bit k of `chosen`."""
    total = 0
    while chosen:
        top = chosen.bit_length() - 1
        total ^= masks[top]
        chosen ^= 1 << top
    return total
