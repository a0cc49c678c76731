"""CPU kernels from columns to rotors, and from the torque on a rotor back to the columns.

A rotor is the unit quaternion U = w − i(xX + yY + zZ). Its torque is the loss's derivative with respect
to small rotations about X, Y and Z placed just before it.
"""

import math
from typing import NamedTuple

import numpy as np

from rholink.classical.simd.lanes import Lanes, Pointer, filled, is_double, kernel, narrowed, rounded, widened
from rholink.quantum.engine.compile.fuse import X, Y

# Taylor series of cos(πt) and sin(πt)/t in t², for |t| ≤ ½.
_COSINE = tuple((-1) ** k * math.pi ** (2 * k) / math.factorial(2 * k) for k in range(11))
_SINE = tuple((-1) ** k * math.pi ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(11))


class Factors(NamedTuple):
    """Per factor: its angle in turns, the cosine and sine of half the angle, and the loss's derivative."""

    turns: Pointer
    cos: Pointer
    sin: Pointer
    slopes: Pointer
    axes: np.ndarray
    starts: np.ndarray


@kernel
def half_angle(turns: Lanes) -> tuple[Lanes, Lanes]:
    """Cosine and sine of half an angle, up to a sign that they share."""
    t = turns - rounded(turns)
    square = t * t
    last = 10 if is_double(t) else 6
    cos = square * _COSINE[last] + _COSINE[last - 1]
    sin = square * _SINE[last] + _SINE[last - 1]
    for k in range(last - 2, -1, -1):
        cos = cos * square + _COSINE[k]
        sin = sin * square + _SINE[k]
    sin *= t
    # Rounded coefficients bias the norm, which would add up over many gates.
    excess = (cos * cos - 1.0 + sin * sin) * 0.5
    return cos - cos * excess, sin - sin * excess


@kernel
def doubled(cos: Lanes, sin: Lanes) -> tuple[Lanes, Lanes]:
    return cos * cos - sin * sin, (sin + sin) * cos


@kernel
def evaluate_factors(monomials: np.ndarray, columns: Pointer, factors: Factors) -> Lanes:
    """Angles are summed in float64, and rounded only once their whole turns are gone. Returns all those."""
    turns, zero = factors.turns, widened(filled(columns, 0.0))
    place, whole_turns = 0, zero
    for k in range(len(factors.axes)):
        angle = zero
        while place < len(monomials) and monomials[place].angle == k:
            term = monomials[place]
            product = widened(columns[term.right])
            if term.left:
                product *= widened(columns[term.left])
            angle += product * term.coefficient
            place += 1
        angle *= 1 / math.tau
        whole = rounded(angle)
        turns[k] = narrowed(turns, angle - whole)
        whole_turns += whole
    for k in range(len(factors.axes)):
        factors.cos[k], factors.sin[k] = half_angle(turns[k])
    return whole_turns


@kernel
def add_column_slopes(monomials: np.ndarray, columns: Pointer, slopes: Pointer, sums: Pointer) -> None:
    for k in range(len(monomials)):
        term = monomials[k]
        slope = slopes[term.angle] * term.coefficient
        if term.left:
            sums[term.left] += slope * columns[term.right]
        if term.right:
            sums[term.right] += slope * columns[term.left]


@kernel
def rotated(u: Lanes, v: Lanes, cos: Lanes, sin: Lanes) -> tuple[Lanes, Lanes]:
    return cos * u - sin * v, sin * u + cos * v


@kernel
def quaternion(factors: Factors, rotor: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    w = filled(factors.cos, 1.0)
    x = y = z = filled(factors.cos, 0.0)
    for k in range(factors.starts[rotor], factors.starts[rotor + 1]):
        cos, sin = factors.cos[k], factors.sin[k]
        if factors.axes[k] == X:
            (w, x), (y, z) = rotated(w, x, cos, sin), rotated(y, z, cos, sin)
        elif factors.axes[k] == Y:
            (w, y), (z, x) = rotated(w, y, cos, sin), rotated(z, x, cos, sin)
        else:
            (w, z), (x, y) = rotated(w, z, cos, sin), rotated(x, y, cos, sin)
    return w, x, y, z


@kernel
def add_torque(factors: Factors, rotor: int, x: Lanes, y: Lanes, z: Lanes) -> None:
    """Carries the torque through the rotor; each factor's slope is the part along its axis."""
    for k in range(factors.starts[rotor], factors.starts[rotor + 1]):
        cos, sin = doubled(factors.cos[k], factors.sin[k])
        if factors.axes[k] == X:
            factors.slopes[k] += x
            y, z = rotated(y, z, cos, sin)
        elif factors.axes[k] == Y:
            factors.slopes[k] += y
            z, x = rotated(z, x, cos, sin)
        else:
            factors.slopes[k] += z
            x, y = rotated(x, y, cos, sin)
