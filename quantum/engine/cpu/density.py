"""CPU kernels that carry a tile of rows' density matrices through their moves, and slopes back."""

from typing import Any

import numpy as np

from rholink.classical.simd.lanes import Lanes, Pointer, ahead, clear, filled, kernel
from rholink.quantum.engine.compile.density import UNBORN
from rholink.quantum.engine.compile.fuse import NO_ROTOR
from rholink.quantum.engine.compile.tapes import CHUNK, MATRICES, RUN, TRAIL, UNDO, Tapes

from .rotors import Factors, doubled, rotated


@kernel
def _spread(index: int, shift: int) -> int:
    """Makes room for a qubit's two bits."""
    return (index >> shift << shift + 2) | index & (1 << shift) - 1


@kernel
def _exchange(move: Any, state: Pointer, chunk: Pointer, first: int, count: int, back: bool) -> None:
    """Copies groups from a state into a chunk, or back. An unborn qubit has one place, and I comes last."""
    a, b, letters = move.shifts[0], move.shifts[1], move.letters
    low, high = min(a, b), max(a, b)
    stride_a, stride_b = (a != UNBORN) << a, (b != UNBORN) << b
    for group in range(count):
        base = _spread(_spread(first + group, low), high)
        for letter_b in range((letters >> 2) - 1, -1, -1):
            far, near = ahead(state, base + letter_b * stride_b), ahead(chunk, group * letters + 4 * letter_b)
            if back:
                far[3 * stride_a], far[2 * stride_a], far[stride_a] = near[3], near[2], near[1]
                far[0] = near[0]
            else:
                near[0], near[1], near[2], near[3] = (
                    far[0],
                    far[stride_a],
                    far[2 * stride_a],
                    far[3 * stride_a],
                )


@kernel
def _multiply(
    tapes: Tapes, first_row: int, letters: int, source: Pointer, target: Pointer, count: int
) -> None:
    """A sparse constant matrix times each group, four groups at a time."""
    row_starts, columns, entries = tapes.row_starts[first_row:], tapes.columns, tapes.entries
    for group in range(0, count, 4):
        given, found = ahead(source, group * letters), ahead(target, group * letters)
        for row in range(letters):
            a = b = c = d = filled(source, 0.0)
            for k in range(np.uint64(row_starts[row]), np.uint64(row_starts[row + 1])):
                column, entry = ahead(given, columns[k]), filled(source, entries[k])
                a += column[0] * entry
                b += column[letters] * entry
                c += column[2 * letters] * entry
                d += column[3 * letters] * entry
            found[row], found[row + letters], found[row + 2 * letters], found[row + 3 * letters] = a, b, c, d


@kernel
def _compose(tapes: Tapes, factors: Factors, rotor: int, matrix: Pointer, trail: Pointer) -> None:
    """A rotor's rows X, Y and Z. The trail gets each column's X and Y after each rotation."""
    first, last = factors.starts[rotor], factors.starts[rotor + 1]
    for column in range(4):
        m = tapes.constants[first + rotor]
        i = filled(matrix, 1.0 if column == 0 else 0.0)
        x, y, z = filled(matrix, m[0, column]), filled(matrix, m[1, column]), filled(matrix, m[2, column])
        for k in range(first, last):
            cos, sin = doubled(factors.cos[k], factors.sin[k])
            x, y = rotated(x, y, cos, sin)
            trail[8 * k + column], trail[8 * k + 4 + column] = x, y
            m = tapes.constants[k + rotor + 1]
            x, y, z = (
                i * m[0, 0] + z * m[0, 3] + x * m[0, 1] + y * m[0, 2],
                i * m[1, 0] + z * m[1, 3] + x * m[1, 1] + y * m[1, 2],
                i * m[2, 0] + z * m[2, 3] + x * m[2, 1] + y * m[2, 2],
            )
        matrix[column], matrix[4 + column], matrix[8 + column] = x, y, z


@kernel
def _decompose(tapes: Tapes, factors: Factors, rotor: int, slopes: Pointer, trail: Pointer) -> None:
    """Takes the slopes of a rotor's matrix to its factors."""
    for column in range(4):
        x, y, z = slopes[column], slopes[4 + column], slopes[8 + column]
        for k in range(factors.starts[rotor + 1] - 1, factors.starts[rotor] - 1, -1):
            m = tapes.constants[k + rotor + 1]
            x, y, z = (
                x * m[0, 1] + y * m[1, 1] + z * m[2, 1],
                x * m[0, 2] + y * m[1, 2] + z * m[2, 2],
                x * m[0, 3] + y * m[1, 3] + z * m[2, 3],
            )
            factors.slopes[k] += trail[8 * k + column] * y - trail[8 * k + 4 + column] * x
            cos, sin = doubled(factors.cos[k], factors.sin[k])
            y, x = rotated(y, x, cos, sin)


@kernel
def _twelve(m: Pointer) -> tuple[Lanes, ...]:
    return m[0], m[1], m[2], m[3], m[4], m[5], m[6], m[7], m[8], m[9], m[10], m[11]


@kernel
def _turn(matrix: Pointer, shift: int, source: Pointer, target: Pointer, size: int) -> None:
    """Applies a rotor to a chunk."""
    xi, xx, xy, xz, yi, yx, yy, yz, zi, zx, zy, zz = _twelve(matrix)
    stride = 1 << shift
    for index in range(size >> 2):
        given, found = ahead(source, _spread(index, shift)), ahead(target, _spread(index, shift))
        i, x, y, z = given[0], given[stride], given[2 * stride], given[3 * stride]
        found[0] = i
        found[stride] = xi * i + xx * x + xy * y + xz * z
        found[2 * stride] = yi * i + yx * x + yy * y + yz * z
        found[3 * stride] = zi * i + zx * x + zy * y + zz * z


@kernel
def _turn_back(matrix: Pointer, shift: int, values: Pointer, slopes: Pointer, size: int) -> None:
    """Takes a chunk's slopes through a rotor, and adds to those of its matrix, 24 vectors further on."""
    stride, sums = 1 << shift, ahead(matrix, 24)
    # Two loops, since the matrix and its slopes do not fit in the registers together.
    xi, xx, xy, xz, yi, yx, yy, yz, zi, zx, zy, zz = _twelve(sums)
    for index in range(size >> 2):
        given, slope = ahead(values, _spread(index, shift)), ahead(slopes, _spread(index, shift))
        i, x, y, z = given[0], given[stride], given[2 * stride], given[3 * stride]
        a, b, c = slope[stride], slope[2 * stride], slope[3 * stride]
        xi, xx, xy, xz = xi + a * i, xx + a * x, xy + a * y, xz + a * z
        yi, yx, yy, yz = yi + b * i, yx + b * x, yy + b * y, yz + b * z
        zi, zx, zy, zz = zi + c * i, zx + c * x, zy + c * y, zz + c * z
    sums[0], sums[1], sums[2], sums[3], sums[4], sums[5] = xi, xx, xy, xz, yi, yx
    sums[6], sums[7], sums[8], sums[9], sums[10], sums[11] = yy, yz, zi, zx, zy, zz
    xi, xx, xy, xz, yi, yx, yy, yz, zi, zx, zy, zz = _twelve(matrix)
    for index in range(size >> 2):
        slope = ahead(slopes, _spread(index, shift))
        a, b, c = slope[stride], slope[2 * stride], slope[3 * stride]
        slope[0] = slope[0] + xi * a + yi * b + zi * c
        slope[stride] = xx * a + yx * b + zx * c
        slope[2 * stride] = xy * a + yy * b + zy * c
        slope[3 * stride] = xz * a + yz * b + zz * c


@kernel
def _apply(tapes: Tapes, move: Any, source: Pointer, target: Pointer, scratch: Pointer) -> None:
    letters = move.letters
    for first in range(0, move.groups, CHUNK):
        count = min(CHUNK, move.groups - first)
        _exchange(move, source, scratch, first, count, False)
        for side in range(2):
            if move.rotors[side] != NO_ROTOR:
                _turn(ahead(scratch, MATRICES + 12 * side), 2 * side, scratch, scratch, count * letters)
        _multiply(tapes, move.first, letters, scratch, ahead(target, first * letters), count)


@kernel
def _apply_back(
    tapes: Tapes, move: Any, state: Pointer, source: Pointer, target: Pointer, scratch: Pointer
) -> None:
    letters, matrices = move.letters, ahead(scratch, MATRICES)
    before, between, slopes = scratch, ahead(scratch, 16 * CHUNK), ahead(scratch, 32 * CHUNK)
    turns = (move.rotors[0] != NO_ROTOR, move.rotors[1] != NO_ROTOR)
    clear(ahead(matrices, 24), 24)
    for first in range(0, move.groups, CHUNK):
        count = min(CHUNK, move.groups - first)
        _multiply(tapes, move.middle, letters, ahead(source, first * letters), slopes, count)
        if turns[0] or turns[1]:
            _exchange(move, state, before, first, count, False)
        for side in range(1, -1, -1):
            if turns[side]:
                values = before
                if side and turns[0]:
                    _turn(matrices, 2 * side - 2, before, between, count * letters)
                    values = between
                _turn_back(ahead(matrices, 12 * side), 2 * side, values, slopes, count * letters)
        _exchange(move, target, slopes, first, count, True)


@kernel
def _project(move: Any, table: np.ndarray, count: int, state: Pointer, parts: Pointer, back: bool) -> None:
    """Adds `count` values for each projection to the parts, or their slopes back to the state's."""
    shift = move.shifts[0]
    for k in range(len(table)):
        part = ahead(parts, table[k].target * count)
        for letter in range(4):
            weight = table[k].effect[letter]
            if weight != 0:
                branch = ahead(state, 4 * move.groups * table[k].parent + (letter << shift))
                for index in range(count):
                    if back:
                        branch[_spread(index, shift)] += part[index] * weight
                    else:
                        part[index] += branch[_spread(index, shift)] * weight


@kernel
def _at(address: int, kept: Pointer, scratch: Pointer) -> Pointer:
    return ahead(kept, address) if address >= 0 else ahead(scratch, -address)


@kernel
def sweep_density(
    tapes: Tapes, actions: np.ndarray, factors: Factors, kept: Pointer, scratch: Pointer, outputs: Pointer
) -> None:
    """Plays one of the tapes. On the way back, `outputs` holds slopes."""
    kept[0], trail = filled(kept, 1.0), ahead(scratch, TRAIL)
    for number in range(len(actions)):
        action = actions[number]
        move, back = tapes.moves[action.move], action.kind == UNDO
        source, target = _at(action.source, kept, scratch), _at(action.target, kept, scratch)
        if not move.letters:
            state, parts = (target, source) if back else (source, target)
            clear(target, move.size_before if back else (move.last - move.middle) * move.groups)
            _project(move, tapes.projections[move.middle : move.last], move.groups, state, parts, back)
            if back or action.kind == RUN:
                _project(move, tapes.projections[move.first : move.middle], np.int64(1), state, outputs, back)
            continue
        for side in range(2):
            if move.rotors[side] != NO_ROTOR:
                _compose(tapes, factors, move.rotors[side], ahead(scratch, MATRICES + 12 * side), trail)
        if not back:
            _apply(tapes, move, source, target, scratch)
            continue
        _apply_back(tapes, move, _at(action.state, kept, scratch), source, target, scratch)
        for side in range(2):
            if move.rotors[side] != NO_ROTOR:
                _decompose(
                    tapes, factors, move.rotors[side], ahead(scratch, MATRICES + 24 + 12 * side), trail
                )
