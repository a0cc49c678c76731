"""Lanes of float32 that fill one of this processor's registers, and tiles of their matrix products."""

import math
from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils

from .lanes import LanesType, emit_call, emit_operands, emit_spread, intrinsic

_WIDE = torch.backends.cpu.get_cpu_capability() == "AVX512"
WIDTH = 16 if _WIDE else 8
# A tile of 4 × TILE sums takes half of the processor's registers.
TILE = 4 if _WIDE else 2

# Numba would compile a kernel once for a literal True and again for False.
YES, NO = np.True_, np.False_

# Names for the reader: inside a kernel, Numba infers these types.
Vectors = Any  # A pointer to vectors, aligned to their size.
Floats = Any  # A pointer to single numbers.
Table = Any  # A pointer to several Floats.

_register = LanesType(types.float32, WIDTH)
_VECTOR = ir.VectorType(ir.FloatType(), WIDTH)
_INDEX = ir.IntType(32)
_FUSE = ("contract",)


def _pick(builder: Any, first: Any, second: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INDEX, len(lanes)), lanes))


def _constant(number: float) -> Any:
    return _VECTOR([number] * WIDTH)


def _add_product(builder: Any, start: Any, left: Any, right: Any) -> Any:
    return builder.fadd(start, builder.fmul(left, right, flags=_FUSE), flags=_FUSE)


def _unary(emit: Callable[[Any, Any], Any]) -> Any:
    return intrinsic(lambda typing, x: (_register(x), lambda c, b, s, v: emit(b, *emit_operands(c, b, s, v))))


def _binary(emit: Callable[[Any, Any, Any], Any]) -> Any:
    return intrinsic(
        lambda typing, x, y: (_register(x, y), lambda c, b, s, v: emit(b, *emit_operands(c, b, s, v)))
    )


def _larger(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", x, y), y, x)


def _exp(builder: Any, x: Any) -> Any:
    """eˣ for x ≤ 0. It stops falling at e⁻⁴⁰, since subnormal numbers are slow."""
    power = builder.fmul(_larger(builder, x, _constant(-40.0)), _constant(math.log2(math.e)))
    # Adding this rounds to a whole number, and leaves it in the low bits as a float's exponent.
    shift = _constant(1.5 * 2**23 + 127)
    shifted = builder.fadd(power, shift)
    rest = builder.fsub(power, builder.fsub(shifted, shift))
    series = _constant(0.0)
    for k in reversed(range(7)):
        term = _constant(math.log(2) ** k / math.factorial(k))
        series = term if k == 6 else _add_product(builder, term, series, rest)
    bits = ir.VectorType(_INDEX, WIDTH)
    whole = builder.shl(builder.bitcast(shifted, bits), bits([23] * WIDTH))
    return builder.fmul(series, builder.bitcast(whole, _VECTOR))


broadcast = _unary(lambda builder, x: x)
exp = _unary(_exp)
sqrt = _unary(lambda builder, x: emit_call(builder, "sqrt", x))
copysign = _binary(lambda builder, x, y: emit_call(builder, "copysign", x, y))
larger = _binary(_larger)


def _totals(builder: Any, vectors: list[Any]) -> Any:
    """The sum of each vector's lanes, as one shorter vector. Each fold halves two vectors into one."""
    run = WIDTH
    while run > 1:
        run //= 2
        pairs = zip(vectors[::2], vectors[1::2] or vectors, strict=True)
        length = vectors[0].type.count * min(2, len(vectors))
        low = [lane for lane in range(length) if not lane & run]
        high = [lane + run for lane in low]
        vectors = [builder.fadd(_pick(builder, *pair, low), _pick(builder, *pair, high)) for pair in pairs]
    return vectors[0]


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    return types.float32(vector), lambda c, b, s, v: b.extract_element(_totals(b, list(v)), _INDEX(0))


def _pointer_to(item: types.Type) -> Any:
    pointer = types.CPointer(item)
    return intrinsic(
        lambda typing, address: (
            pointer(types.int64),
            lambda c, b, s, v: b.inttoptr(v[0], c.get_value_type(pointer)),
        )
    )


vectors_at = _pointer_to(_register)
floats_at = _pointer_to(types.float32)
integers_at = _pointer_to(types.int64)
table_at = _pointer_to(types.CPointer(types.float32))


def _item(builder: Any, matrix: Any, row: Any, column: Any) -> Any:
    """The address of an entry of a matrix, which is (pointer, row stride, column stride)."""
    pointer, *strides = cgutils.unpack_tuple(builder, matrix)
    for index, stride in zip((row, column), strides, strict=True):
        pointer = builder.gep(
            pointer, [builder.mul(stride, stride.type(index) if isinstance(index, int) else index)]
        )
    return pointer


def _sum_products(builder: Any, left: Any, right: Any, steps: Any, rows: int, columns: int) -> dict[Any, Any]:
    """The entries of left @ right, summed in registers. `left` may hold vectors or single numbers."""
    sums = {
        at: cgutils.alloca_once_value(builder, _constant(0.0)) for at in product(range(rows), range(columns))
    }
    with cgutils.for_range(builder, steps) as loop:
        factors = [builder.load(_item(builder, right, loop.index, column)) for column in range(columns)]
        for row in range(rows):
            entry = builder.load(_item(builder, left, row, loop.index))
            entry = entry if entry.type == _VECTOR else emit_spread(builder, entry, WIDTH)
            for column, factor in enumerate(factors):
                place = sums[row, column]
                builder.store(_add_product(builder, builder.load(place), entry, factor), place)
    return {at: builder.load(place) for at, place in sums.items()}


def tile_product(rows: int, columns: int) -> Any:
    """Makes `multiply(out, left, right, steps, bias, add)`, for an `out` of rows × columns vectors.

    It sets `out` to left @ right + bias, or adds that to it. `bias` has a number for each row, or is None.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        out, left, right, steps, bias, add = values
        sums = _sum_products(builder, left, right, steps, rows, columns)
        if signature.args[4] != types.none:
            numbers = [builder.load(builder.gep(bias, [_INDEX(row)])) for row in range(rows)]
            biases = [emit_spread(builder, number, WIDTH) for number in numbers]
            sums = {at: builder.fadd(value, biases[at[0]]) for at, value in sums.items()}
        with builder.if_else(add) as branches:
            for branch, adds in zip(branches, (True, False), strict=True):
                with branch:
                    for at, value in sums.items():
                        place = _item(builder, out, *at)
                        builder.store(builder.fadd(builder.load(place), value) if adds else value, place)

    @intrinsic
    def multiply(typing: Any, out: Any, left: Any, right: Any, steps: Any, bias: Any, add: Any) -> Any:
        return types.none(out, left, right, types.int64, bias, types.boolean), emit

    return multiply


@intrinsic
def add_tile_totals(typing: Any, out: Any, left: Any, right: Any, steps: Any) -> Any:
    """Adds left @ right, summed over the lanes, to TILE × 4 numbers of `out`, whose rows are contiguous."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        out, left, right, steps = values
        totals = _totals(builder, list(_sum_products(builder, left, right, steps, TILE, 4).values()))
        for row in range(TILE):
            four = _pick(builder, totals, totals, list(range(4 * row, 4 * row + 4)))
            place = builder.bitcast(_item(builder, out, row, 0), four.type.as_pointer())
            builder.store(builder.fadd(builder.load(place, align=4), four), place, align=4)

    return types.none(out, left, right, types.int64), emit


@intrinsic
def transpose_tile(typing: Any, out: Any, source: Any) -> Any:
    """Both are WIDTH rows of one vector."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        rows = [builder.load(_item(builder, values[1], row, 0)) for row in range(WIDTH)]
        half = WIDTH // 2
        zips = [[start + lane // 2 + lane % 2 * WIDTH for lane in range(WIDTH)] for start in (0, half)]
        for _ in range(half.bit_length()):
            rows = [
                _pick(builder, rows[row], rows[row + half], lanes) for row in range(half) for lanes in zips
            ]
        for row, value in enumerate(rows):
            builder.store(value, _item(builder, values[0], row, 0))

    return types.none(out, source), emit
