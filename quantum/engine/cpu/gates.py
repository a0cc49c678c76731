"""CPU kernels that act on one block of amplitudes.

Each `undo_` kernel is the adjoint step of its gate: it takes the state ψ and the adjoint state λ = Oψ
back through the gate, and returns the loss's derivative.
"""

from typing import NamedTuple

from rholink.classical.simd.lanes import Lanes, Pointer, filled, kernel, lowest_bit, odd

from .rotors import doubled, half_angle, rotated


class Planes(NamedTuple):
    """Real and imaginary parts. A real state never touches `im`."""

    re: Pointer
    im: Pointer


@kernel
def _low_half(pair: int, parity: int) -> int:
    """The index, among those where the gate's qubit reads 0, with this rank."""
    pivot = lowest_bit(parity)
    index = pair + (pair & -(1 << pivot))
    return index | odd(index & parity) << pivot


@kernel
def turn(
    u: Pointer, v: Pointer, u_flip: int, v_flip: int, parity: int, size: int, cos: Lanes, sin: Lanes
) -> None:
    """Rotates pairs of real numbers: all of RY on a real state, or half of RX or RY on a complex one."""
    for pair in range(size >> 1):
        low = _low_half(pair, parity)
        i, j = low ^ u_flip, low ^ v_flip
        u[i], v[j] = rotated(u[i], v[j], cos, sin)


@kernel
def undo_turn(
    state: Planes, adjoint: Planes, u_flip: int, v_flip: int, parity: int, size: int, cos: Lanes, sin: Lanes
) -> Lanes:
    (u, v), (p, q) = state, adjoint
    slope, back = filled(u, 0.0), 0.0 - sin
    for pair in range(size >> 1):
        low = _low_half(pair, parity)
        i, j = low ^ u_flip, low ^ v_flip
        ui, vj, pi, qj = u[i], v[j], p[i], q[j]
        slope += qj * ui - pi * vj
        u[i], v[j] = rotated(ui, vj, cos, back)
        p[i], q[j] = rotated(pi, qj, cos, back)
    return slope


@kernel
def _mix_pair(state: Planes, i: int, j: int, w: Lanes, x: Lanes, y: Lanes, z: Lanes) -> tuple[Lanes, ...]:
    re, im = state
    a_re, a_im, b_re, b_im = re[i], im[i], re[j], im[j]
    mixed = (
        w * a_re + z * a_im - y * b_re + x * b_im,
        w * a_im - z * a_re - y * b_im - x * b_re,
        w * b_re - z * b_im + y * a_re + x * a_im,
        w * b_im + z * b_re + y * a_im - x * a_re,
    )
    re[i], im[i], re[j], im[j] = mixed
    return mixed


@kernel
def mix(state: Planes, flip: int, parity: int, size: int, w: Lanes, x: Lanes, y: Lanes, z: Lanes) -> None:
    """Applies any rotor."""
    for pair in range(size >> 1):
        i = _low_half(pair, parity)
        _mix_pair(state, i, i ^ flip, w, x, y, z)


@kernel
def undo_mix(
    state: Planes, adjoint: Planes, flip: int, parity: int, size: int, w: Lanes, x: Lanes, y: Lanes, z: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """Returns the torque Im⟨λ|σ|ψ⟩."""
    x, y, z = 0.0 - x, 0.0 - y, 0.0 - z
    about_x = about_y = about_z = filled(state.re, 0.0)
    for pair in range(size >> 1):
        i = _low_half(pair, parity)
        a_re, a_im, b_re, b_im = _mix_pair(state, i, i ^ flip, w, x, y, z)
        p_re, p_im, q_re, q_im = _mix_pair(adjoint, i, i ^ flip, w, x, y, z)
        about_x += p_re * b_im - p_im * b_re + q_re * a_im - q_im * a_re
        about_y += q_re * a_re + q_im * a_im - p_re * b_re - p_im * b_im
        about_z += p_re * a_im - p_im * a_re - q_re * b_im + q_im * b_re
    return about_x, about_y, about_z


@kernel
def twist(state: Planes, parity: int, size: int, cos: Lanes, sin: Lanes) -> None:
    """Applies RZ."""
    re, im = state
    for i in range(size):
        im[i], re[i] = rotated(im[i], re[i], cos, sin * _SIGNS[odd(i & parity)])


@kernel
def undo_twist(state: Planes, adjoint: Planes, parity: int, size: int, cos: Lanes, sin: Lanes) -> Lanes:
    slope = filled(state.re, 0.0)
    for i in range(size):
        sign = _SIGNS[odd(i & parity)]
        slope += _undo_phase(state, adjoint, i, cos, sin * sign) * sign
    return slope


_SIGNS = (1.0, -1.0)


@kernel
def _undo_phase(state: Planes, adjoint: Planes, i: int, cos: Lanes, sin: Lanes) -> Lanes:
    re, im, p_re, p_im = state.re[i], state.im[i], adjoint.re[i], adjoint.im[i]
    state.re[i], state.im[i] = rotated(re, im, cos, sin)
    adjoint.re[i], adjoint.im[i] = rotated(p_re, p_im, cos, sin)
    return p_re * im - p_im * re


@kernel
def shift_phases(state: Planes, turns: Pointer, size: int) -> None:
    """Multiplies amplitude i by exp(−2πi turns[i])."""
    for i in range(size):
        cos, sin = doubled(*half_angle(turns[i]))
        state.im[i], state.re[i] = rotated(state.im[i], state.re[i], cos, sin)


@kernel
def undo_phases(state: Planes, adjoint: Planes, turns: Pointer, size: int) -> None:
    """Leaves each amplitude's share of the derivative in `turns`."""
    for i in range(size):
        cos, sin = doubled(*half_angle(turns[i]))
        turns[i] = _undo_phase(state, adjoint, i, cos, sin)


@kernel
def overlap(state: Planes, real: bool, imaginary_part: bool, flip: int, size: int, out: Pointer) -> None:
    """One part of conj(ψ[i ^ flip]) ψ[i]."""
    re, im = state
    for i in range(size):
        if imaginary_part:
            out[i] = re[i ^ flip] * im[i] - im[i ^ flip] * re[i]
        elif real:
            out[i] = re[i ^ flip] * re[i]
        else:
            out[i] = re[i ^ flip] * re[i] + im[i ^ flip] * im[i]


@kernel
def undo_overlap(
    state: Planes, adjoint: Planes, real: bool, imaginary_part: bool, flip: int, size: int, weights: Pointer
) -> None:
    re, im = state
    for i in range(size):
        if imaginary_part:
            adjoint.re[i ^ flip] += weights[i] * im[i]
            adjoint.im[i ^ flip] -= weights[i] * re[i]
        else:
            adjoint.re[i ^ flip] += weights[i] * re[i]
            if not real:
                adjoint.im[i ^ flip] += weights[i] * im[i]


@kernel
def walsh(values: Pointer, size: int) -> None:
    """values[mask] ← Σᵢ ±values[i], with the sign of the parity of i & mask: every parity sum at once."""
    step = 1
    if lowest_bit(size) & 1:
        for i in range(0, size, 2):
            a, b = values[i], values[i + 1]
            values[i], values[i + 1] = a + b, a - b
        step = 2
    while step < size:
        for group in range(size >> 2):
            i = group + 3 * (group & -step)
            a, b, c, d = values[i], values[i + step], values[i + 2 * step], values[i + 3 * step]
            a, b, c, d = a + b, a - b, c + d, c - d
            values[i], values[i + step] = a + c, b + d
            values[i + 2 * step], values[i + 3 * step] = a - c, b - d
        step <<= 2
