"""CPU kernels that carry a tile of rows along a trellis, and slopes back.

A tile of only a few rows uses vectors of fewer lanes, which stay in a faster cache. The factors and the
outputs always have all lanes, so the kernels view them through `_at`.
"""

from typing import Any

from rholink.classical.simd.lanes import (
    FEW_LANES,
    Lanes,
    Pointer,
    ahead,
    clear,
    few_lanes,
    filled,
    inlined,
    items,
    kernel,
    viewed,
)
from rholink.quantum.engine.compile.events import NO_FACTOR
from rholink.quantum.engine.compile.sections import CODE_BITS, PADDING
from rholink.quantum.engine.compile.trellis import WEIGHT_VECTORS, Trellis

from .rotors import Factors, doubled

_CODE_MASK = (1 << CODE_BITS) - 1
_DERIVATIVES = WEIGHT_VECTORS // 2


@inlined
def _at(like: Pointer, pointer: Pointer, index: int) -> Pointer:
    return viewed(like, ahead(pointer, index))


@kernel
def _weigh(trellis: Trellis, factor: int, effect: int, factors: Factors, weights: Pointer) -> None:
    """Sets each code's weight, and its derivative with respect to the factor's angle."""
    clear(weights, WEIGHT_VECTORS)
    if factor == NO_FACTOR:
        for case in range(4):
            weights[2 * case] = filled(weights, trellis.effects[effect, case])
    else:
        cos, sin = doubled(_at(weights, factors.cos, factor)[0], _at(weights, factors.sin, factor)[0])
        weights[0], weights[2], weights[6] = filled(weights, 1.0), cos, sin
        weights[_DERIVATIVES + 2], weights[_DERIVATIVES + 6] = 0.0 - sin, cos
    for code in range(0, PADDING, 2):
        weights[code + 1] = 0.0 - weights[code]
        weights[_DERIVATIVES + code + 1] = 0.0 - weights[_DERIVATIVES + code]


@inlined
def _sum(row: Pointer, width: int, weights: Pointer, source: Pointer) -> Lanes:
    total = weights[row[0] & _CODE_MASK] * source[row[0] >> CODE_BITS]
    for k in range(1, width):
        total += weights[row[k] & _CODE_MASK] * source[row[k] >> CODE_BITS]
    return total


@inlined
def _gather_rows(rows: Pointer, size: int, width: int, vectors: tuple[Pointer, ...]) -> None:
    weights, source, target = vectors
    for k in range(size):
        target[k] = _sum(ahead(rows, k * width), width, weights, source)


@kernel
def _gather(trellis: Trellis, number: int, weights: Pointer, source: Pointer, target: Pointer) -> None:
    move, vectors = trellis.moves[number], (weights, source, target)
    rows = ahead(items(trellis.entries), move.start)
    # Each constant width gets a loop of its own, unrolled.
    if move.width == 1:
        _gather_rows(rows, move.size, 1, vectors)
    elif move.width == 2:
        _gather_rows(rows, move.size, 2, vectors)
    elif move.width == 3:
        _gather_rows(rows, move.size, 3, vectors)
    else:
        _gather_rows(rows, move.size, 4, vectors)


@inlined
def _undo_rows(rows: Pointer, size: int, width: int, vectors: tuple[Pointer, ...]) -> Lanes:
    weights, slopes, source, out = vectors
    torque = filled(weights, 0.0)
    for k in range(size):
        row = ahead(rows, k * width)
        torque += source[k] * _sum(row, width, ahead(weights, _DERIVATIVES), slopes)
        out[k] = _sum(row, width, weights, slopes)
    return torque


@kernel
def _undo_turn(trellis: Trellis, number: int, vectors: tuple[Pointer, ...]) -> Lanes:
    """`vectors` holds the weights, the target's slopes, the source, and room for the source's slopes, which
    may be the source. Returns the angle's slope."""
    move = trellis.moves[len(trellis.moves) - 1 - number]
    rows = ahead(items(trellis.entries), move.start)
    if move.width == 1:
        return _undo_rows(rows, move.size, 1, vectors)
    if move.width == 2:
        return _undo_rows(rows, move.size, 2, vectors)
    return _undo_rows(rows, move.size, 3, vectors)


@kernel
def _add(target: Pointer, source: Pointer, scale: Lanes, size: int) -> None:
    for k in range(size):
        target[k] += source[k] * scale


@kernel
def _evaluate(trellis: Trellis, factors: Factors, kept: Pointer, scratch: Pointer, outputs: Pointer) -> None:
    weights, spare = scratch, ahead(scratch, WEIGHT_VECTORS)
    kept[0] = filled(kept, 1.0)
    for k in range(len(trellis.legs)):
        leg = trellis.legs[k]
        source = ahead(kept, leg.source)
        for move in range(leg.first, leg.end):
            target = (
                ahead(kept, leg.target) if move == leg.end - 1 else ahead(spare, move % 2 * trellis.widest)
            )
            _weigh(trellis, trellis.moves[move].factor, leg.effect * (move == leg.first), factors, weights)
            _gather(trellis, move, weights, source, target)
            source = target
    for k in range(len(trellis.meetings)):
        meeting = trellis.meetings[k]
        _weigh(trellis, NO_FACTOR, meeting.effect, factors, weights)
        _gather(trellis, meeting.move, weights, ahead(kept, meeting.left), spare)
        total, right = filled(kept, 0.0), ahead(kept, meeting.right)
        for state in range(trellis.moves[meeting.move].size):
            total += spare[state] * right[state]
        _at(kept, outputs, meeting.output)[0] += total * meeting.coefficient


@kernel
def _undo(trellis: Trellis, factors: Factors, kept: Pointer, scratch: Pointer, outputs: Pointer) -> None:
    """Takes the outputs' slopes back through the meetings and the legs to the factors."""
    weights, slopes = scratch, ahead(scratch, WEIGHT_VECTORS)
    spare = ahead(slopes, trellis.kept_size)
    clear(slopes, trellis.kept_size)
    for k in range(len(trellis.meetings)):
        meeting = trellis.meetings[k]
        _weigh(trellis, NO_FACTOR, meeting.effect, factors, weights)
        slope = _at(kept, outputs, meeting.output)[0] * meeting.coefficient
        back = len(trellis.moves) - 1 - meeting.move
        for move, start, end in (
            (meeting.move, meeting.left, meeting.right),
            (back, meeting.right, meeting.left),
        ):
            _gather(trellis, move, weights, ahead(kept, start), spare)
            _add(ahead(slopes, end), spare, slope, trellis.moves[move].size)
    for k in range(len(trellis.legs) - 1, -1, -1):
        _undo_leg(trellis, trellis.legs[k], factors, kept, slopes, weights, spare)


@kernel
def _undo_leg(
    trellis: Trellis,
    leg: Any,
    factors: Factors,
    kept: Pointer,
    slopes: Pointer,
    weights: Pointer,
    spare: Pointer,
) -> None:
    """Computes the vectors inside the leg again, and on the way back writes their slopes over them."""
    moves, source, trail = trellis.moves, ahead(kept, leg.source), ahead(spare, trellis.widest)
    for move in range(leg.first, leg.end - 1):
        _weigh(trellis, moves[move].factor, leg.effect * (move == leg.first), factors, weights)
        _gather(trellis, move, weights, source, trail)
        source, trail = trail, ahead(trail, moves[move].size)
    later = ahead(slopes, leg.target)
    for move in range(leg.end - 1, leg.first - 1, -1):
        if move == leg.first:
            source, trail = ahead(kept, leg.source), spare
        else:
            source = trail = ahead(trail, -moves[move - 1].size)
        _weigh(trellis, moves[move].factor, leg.effect * (move == leg.first), factors, weights)
        if moves[move].factor == NO_FACTOR:
            _gather(trellis, len(moves) - 1 - move, weights, later, trail)
        else:
            torque = _undo_turn(trellis, move, (weights, later, source, trail))
            _at(kept, factors.slopes, moves[move].factor)[0] += torque
        later = trail
    _add(ahead(slopes, leg.source), spare, filled(spare, 1.0), moves[len(moves) - 1 - leg.first].size)


@kernel
def sweep_trellis(
    trellis: Trellis, factors: Factors, memory: tuple[Pointer, ...], rows: int, back: bool
) -> None:
    kept, scratch, outputs = memory
    if rows > FEW_LANES and back:
        _undo(trellis, factors, kept, scratch, outputs)
    elif rows > FEW_LANES:
        _evaluate(trellis, factors, kept, scratch, outputs)
    elif back:
        _undo(trellis, factors, few_lanes(kept), few_lanes(scratch), outputs)
    else:
        _evaluate(trellis, factors, few_lanes(kept), few_lanes(scratch), outputs)
