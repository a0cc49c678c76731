"""CPU kernels that carry a tile of rows along a trellis, and slopes back."""

from typing import Any

from rholink.classical.simd.lanes import Lanes, Pointer, ahead, clear, filled, kernel
from rholink.quantum.engine.compile.events import NO_FACTOR
from rholink.quantum.engine.compile.sections import CODE_BITS, PADDING
from rholink.quantum.engine.compile.trellis import WEIGHT_VECTORS, Trellis

from .rotors import Factors, doubled

_CODE_MASK = (1 << CODE_BITS) - 1
_DERIVATIVES = WEIGHT_VECTORS // 2


@kernel
def _weigh(trellis: Trellis, factor: int, effect: int, factors: Factors, weights: Pointer) -> None:
    """Sets each code's weight, and its derivative with respect to the factor's angle."""
    clear(weights, WEIGHT_VECTORS)
    if factor == NO_FACTOR:
        for case in range(4):
            weights[2 * case] = filled(weights, trellis.effects[effect, case])
    else:
        cos, sin = doubled(factors.cos[factor], factors.sin[factor])
        weights[0], weights[2], weights[6] = filled(weights, 1.0), cos, sin
        weights[_DERIVATIVES + 2], weights[_DERIVATIVES + 6] = 0.0 - sin, cos
    for code in range(0, PADDING, 2):
        weights[code + 1] = 0.0 - weights[code]
        weights[_DERIVATIVES + code + 1] = 0.0 - weights[_DERIVATIVES + code]


@kernel
def _term(entry: int, weights: Pointer, source: Pointer) -> Lanes:
    return weights[entry & _CODE_MASK] * source[entry >> CODE_BITS]


@kernel
def _gather(trellis: Trellis, number: int, weights: Pointer, source: Pointer, target: Pointer) -> None:
    move = trellis.moves[number]
    size, width, entries = move.size, move.width, trellis.entries[move.start :]
    if width == 2:
        for k in range(size):
            target[k] = _term(entries[2 * k], weights, source) + _term(entries[2 * k + 1], weights, source)
        return
    for k in range(size):
        total = _term(entries[width * k], weights, source)
        for place in range(width * k + 1, width * k + width):
            total += _term(entries[place], weights, source)
        target[k] = total


@kernel
def _undo(
    trellis: Trellis, number: int, weights: Pointer, slopes: Pointer, source: Pointer, out: Pointer
) -> Lanes:
    """Writes the source's slopes to `out`, which may be `source`, and returns the angle's slope."""
    move = trellis.moves[len(trellis.moves) - 1 - number]
    size, width, entries = move.size, move.width, trellis.entries[move.start :]
    derivatives, torque = ahead(weights, _DERIVATIVES), filled(weights, 0.0)
    if width == 2:
        for k in range(size):
            one, other = entries[2 * k], entries[2 * k + 1]
            torque += source[k] * (_term(one, derivatives, slopes) + _term(other, derivatives, slopes))
            out[k] = _term(one, weights, slopes) + _term(other, weights, slopes)
        return torque
    for k in range(size):
        total, change = (
            _term(entries[width * k], weights, slopes),
            _term(entries[width * k], derivatives, slopes),
        )
        for place in range(width * k + 1, width * k + width):
            total += _term(entries[place], weights, slopes)
            change += _term(entries[place], derivatives, slopes)
        torque += source[k] * change
        out[k] = total
    return torque


@kernel
def _add(target: Pointer, source: Pointer, scale: Lanes, size: int) -> None:
    for k in range(size):
        target[k] += source[k] * scale


@kernel
def evaluate_trellis(
    trellis: Trellis, factors: Factors, kept: Pointer, scratch: Pointer, outputs: Pointer
) -> None:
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
        outputs[meeting.output] += total * meeting.coefficient


@kernel
def undo_trellis(
    trellis: Trellis, factors: Factors, kept: Pointer, scratch: Pointer, outputs: Pointer
) -> None:
    """Takes the outputs' slopes back through the meetings and the legs to the factors."""
    weights, slopes = scratch, ahead(scratch, WEIGHT_VECTORS)
    spare = ahead(slopes, trellis.kept_size)
    clear(slopes, trellis.kept_size)
    for k in range(len(trellis.meetings)):
        meeting = trellis.meetings[k]
        _weigh(trellis, NO_FACTOR, meeting.effect, factors, weights)
        slope, back = outputs[meeting.output] * meeting.coefficient, len(trellis.moves) - 1 - meeting.move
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
        torque = _undo(trellis, move, weights, later, source, trail)
        if moves[move].factor != NO_FACTOR:
            factors.slopes[moves[move].factor] += torque
        later = trail
    _add(ahead(slopes, leg.source), spare, filled(spare, 1.0), moves[len(moves) - 1 - leg.first].size)
