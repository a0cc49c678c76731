"""CPU kernels that apply Pauli strings to one state.

A state is `size` pairs of vectors: the real parts of 16 amplitudes, then their imaginary parts.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import njit, types

from rholink.classical.simd.lanes import (
    LANES,
    OPTIONS,
    Lanes,
    Pointer,
    filled,
    intrinsic,
    kernel,
    lowest_bit,
    odd,
    scalars,
)

LANE_BITS = LANES.bit_length() - 1
SIGN_VECTORS = 2 * LANES
_inlined: Any = njit(**OPTIONS, forceinline=True)


class StateShape(NamedTuple):
    """`signs[2m]` is −1 in the lanes that share an odd number of bits with m. The next is its negative."""

    size: int
    signs: Pointer


@kernel
def fill_signs(signs: Pointer) -> None:
    for vector in range(SIGN_VECTORS):
        for lane in range(LANES):
            scalars(signs)[vector * LANES + lane] = 1 - 2 * (odd(vector >> 1 & lane) ^ vector & 1)


@intrinsic
def _flipped(typing: Any, first: Any, second: Any, flip: Any) -> Any:
    """Both vectors with lane k ^ flip in lane k. Only fixed shuffles are quick on every processor."""
    result = types.UniTuple(first, 2)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        *vectors, chosen = values
        start, end = builder.block, builder.append_basic_block()
        switch = builder.switch(chosen, end)
        cases = [(start, vectors)]
        for mask in range(1, LANES):
            switch.add_case(mask, block := builder.append_basic_block())
            builder.position_at_end(block)
            order = ir.VectorType(ir.IntType(32), LANES)([lane ^ mask for lane in range(LANES)])
            cases.append((block, [builder.shuffle_vector(vector, vector, order) for vector in vectors]))
            builder.branch(end)
        builder.position_at_end(end)
        merged = [builder.phi(vector.type) for vector in vectors]
        for block, shuffled in cases:
            for phi, vector in zip(merged, shuffled, strict=True):
                phi.add_incoming(vector, block)
        return context.make_tuple(builder, result, merged)

    return result(first, second, types.int64), emit


@_inlined
def _image(
    signs: Pointer, state: Pointer, pair: int, flip: int, parity: int, power: int
) -> tuple[Lanes, Lanes]:
    """One pair of vectors of Pψ."""
    other = 2 * (pair ^ flip >> LANE_BITS) + (power & 1)
    re, im = _flipped(state[other], state[other ^ 1], flip & LANES - 1)
    sign = 2 * (parity & LANES - 1) + odd(pair & parity >> LANE_BITS)
    return re * signs[sign ^ (power + 1) >> 1 & 1], im * signs[sign ^ power >> 1]


@kernel
def _total(shape: StateShape, lanes: Lanes) -> float:
    shape.signs[SIGN_VECTORS] = lanes
    total = 0.0
    for lane in range(LANES):
        total += scalars(shape.signs)[SIGN_VECTORS * LANES + lane]
    return total


@kernel
def rotate(shape: StateShape, state: Pointer, generator: np.ndarray, cos: float, sin: float) -> None:
    """ψ ← cos ψ + sin Gψ."""
    flip, parity, power, signs = generator[0], generator[1], generator[2], shape.signs
    c, s, high = filled(state, cos), filled(state, sin), flip >> LANE_BITS
    if not high:
        for i in range(shape.size):
            re, im = _image(signs, state, i, flip, parity, power)
            state[2 * i], state[2 * i + 1] = c * state[2 * i] + s * re, c * state[2 * i + 1] + s * im
        return
    above = -(1 << lowest_bit(high))
    for rank in range(shape.size >> 1):
        i = rank + (rank & above)
        j = i ^ high
        re, im = _image(signs, state, i, flip, parity, power)
        far_re, far_im = _image(signs, state, j, flip, parity, power)
        state[2 * i], state[2 * i + 1] = c * state[2 * i] + s * re, c * state[2 * i + 1] + s * im
        state[2 * j], state[2 * j + 1] = c * state[2 * j] + s * far_re, c * state[2 * j + 1] + s * far_im


@kernel
def overlap(shape: StateShape, left: Pointer, string: np.ndarray, right: Pointer) -> float:
    """The real part of ⟨left|P|right⟩."""
    flip, parity, power, signs = string[0], string[1], string[2], shape.signs
    of_re = of_im = filled(left, 0.0)
    for i in range(shape.size):
        re, im = _image(signs, right, i, flip, parity, power)
        of_re += left[2 * i] * re
        of_im += left[2 * i + 1] * im
    return _total(shape, of_re + of_im)


@kernel
def add(shape: StateShape, target: Pointer, factor: complex, string: np.ndarray, source: Pointer) -> None:
    """target += factor × P source."""
    flip, parity, power, signs = string[0], string[1], string[2], shape.signs
    a, b = filled(source, factor.real), filled(source, factor.imag)
    for i in range(shape.size if factor else 0):
        re, im = _image(signs, source, i, flip, parity, power)
        target[2 * i] += a * re - b * im
        target[2 * i + 1] += a * im + b * re
