"""A state-vector schedule as torch operations.

Up to five rotors that commute become one matrix product, after one gather that brings their qubits to
the low bits of the index.
"""

from collections.abc import Callable
from functools import partial, reduce
from operator import xor
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from rholink.quantum.engine.compile.blocks import subset_sums
from rholink.quantum.engine.compile.frames import Span
from rholink.quantum.engine.compile.fuse import Fused
from rholink.quantum.engine.compile.schedule import MIX, PHASES, READ_IMAGINARY, Move, Schedule
from rholink.quantum.transforms import conjugate, transformed

from .runner import RotorMatrices

_GROUP = 5
_MINUS_I_PAULIS = [[[0, -1j], [-1j, 0]], [[0, -1], [1, 0]], [[-1j, 0], [0, 1j]]]


class _Permute(torch.autograd.Function):
    """A gather whose gradient is a gather too; autograd's own would be a far slower scatter."""

    @staticmethod
    def forward(ctx: Any, state: Tensor, order: Tensor, inverse: Tensor) -> Tensor:
        ctx.orders = (inverse, order)
        return state.index_select(1, order)

    @staticmethod
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor, None, None]:
        return _permute(slopes, *ctx.orders), None, None


def _permute(state: Tensor, order: Tensor, inverse: Tensor) -> Tensor:
    # Torch's own gather has rules for every transform, however they are nested.
    return state.index_select(1, order) if transformed() else _Permute.apply(state, order, inverse)


def _groups(plan: Schedule) -> list[list[Move]]:
    """The moves, with neighbouring rotors on independent qubits together."""

    def joins(move: Move, other: Move) -> bool:
        crossings = (move.flip & other.terms[0][1], other.flip & move.terms[0][1])
        return move.kind == other.kind == MIX and not any(mask.bit_count() % 2 for mask in crossings)

    groups: list[list[Move]] = []
    for move in (move for stage in plan.stages for move in stage):
        if groups and len(groups[-1]) < _GROUP and all(joins(move, other) for other in groups[-1]):
            groups[-1].append(move)
        else:
            groups.append([move])
    return groups


def states_stored(plan: Schedule) -> float:
    """How many full states autograd holds for one row, working copies included."""
    return 4 + sum(
        2.0 ** (group[-1].bits - plan.bits) * (1 if group[0].kind == MIX else 3) for group in _groups(plan)
    )


class StateSteps:
    """Holds the state as `(rows, amplitudes)`, in whichever order the last step wanted."""

    def __init__(self, fused: Fused, plan: Schedule, dtype: torch.dtype, device: torch.device) -> None:
        self._dtype, self._device, self._outputs = dtype, device, fused.outputs
        self._state_dtype = dtype if plan.real else dtype.to_complex()
        odd = torch.tensor(_MINUS_I_PAULIS, dtype=dtype.to_complex(), device=device)
        odd = odd.real if plan.real else odd
        even = torch.eye(2, dtype=odd.dtype, device=device).expand(3, 2, 2)
        self._matrices = RotorMatrices(fused.starts, fused.axes, torch.zeros_like(odd), even, odd)
        self._order = torch.arange(1 << len(fused.loaded), device=device)
        self._loaded, self._loaded_parts = fused.loaded_numbers, fused.loaded_parts
        self._places: Tensor | None = None
        self._gates: list[Callable[[Tensor, Tensor, tuple[Tensor, ...]], Tensor]] = []
        self._readings: list[Callable[[Tensor], Tensor]] = []
        members: list[list[int]] = []
        for group in _groups(plan):
            move, mixes = group[-1], group[-1].kind == MIX
            self._arrange(move.bits, group if mixes else [])
            if mixes:
                self._gates.append(partial(_mix, len(members), 1 << len(group)))
                members.append([m.terms[0][0] for m in group] + [len(fused.rotors)] * (_GROUP - len(group)))
            elif move.kind == PHASES:
                self._gates.append(partial(_shift_phases, *self._term_tables(move)))
            else:
                self._readings.append(partial(self._read, move, *self._term_tables(move)))
        if fused.state:
            places = self._index(subset_sums(plan.places)).clamp(max=len(self._order))
            self._places = pad(self._order.argsort(), (0, 1), value=len(self._order))[places]
        elif fused.measured:
            outcomes = self._index(subset_sums(plan.outcomes))[self._order]
            self._readings.append(partial(self._probabilities, outcomes))
        self._members = self._index(np.ravel(members))
        numbers = states_stored(plan) * 2**plan.bits + 3 * 4**_GROUP * len(members) + fused.outputs
        self.row_bytes = int(numbers * self._state_dtype.itemsize)
        del self._order

    def __call__(self, angles: Tensor) -> Tensor:
        rows, groups = len(angles), len(self._members) // _GROUP
        angles, state = self._start(angles)
        rotors = self._matrices(angles / 2).mT.index_select(1, self._members)
        products, *others = rotors.view(rows, groups, _GROUP, 2, 2).unbind(2)
        for higher in others:
            products = (
                (higher[..., :, None, :, None] * products[..., None, :, None, :]).flatten(4).flatten(2, 3)
            )
        matrices = products.unbind(1)
        for gate in self._gates:
            state = gate(state, angles, matrices)
        if self._places is not None:
            state = pad(state, (0, 1)).index_select(1, self._places) * (angles[:, -1:] * -0.5j).exp()
            return torch.stack([state.real, state.imag], dim=2).flatten(1)
        # The empty sum ties outputs that are constant to autograd too.
        start = angles[:, :0].sum(1, keepdim=True).expand(rows, self._outputs)
        return sum((reading(state) for reading in self._readings), start)

    def _start(self, table: Tensor) -> tuple[Tensor, Tensor]:
        """The angles, and the state before the first gate."""
        if not self._loaded:
            return table, table.new_ones((len(table), 1), dtype=self._state_dtype)
        state = table[:, -self._loaded :]
        state = state / state.square().sum(1, keepdim=True).sqrt()
        if self._loaded_parts == 2:
            state = torch.complex(state[:, ::2], state[:, 1::2])
        return table[:, : -self._loaded], state.to(self._state_dtype)

    def _index(self, values: Any) -> Tensor:
        return torch.as_tensor(values, dtype=torch.int64, device=self._device)

    def _arrange(self, bits: int, group: list[Move]) -> None:
        """Adds the step that grows the state to 2^bits, with the group's qubits as its lowest bits."""
        basis = Span()
        for move in group:
            basis.add(move.flip)
        for bit in range(bits):
            basis.add(reduce(xor, [move.flip for move in group if move.terms[0][1] >> bit & 1], 1 << bit))
        order, everything = (
            self._index(subset_sums(basis.basis)),
            torch.arange(1 << bits, device=self._device),
        )
        if (growth := len(order) - len(self._order)) > 0:
            self._gates.append(lambda state, angles, matrices: pad(state, (0, growth)))
        before = torch.cat([self._order, everything[len(self._order) :]])
        if not torch.equal(before, order):
            gather = torch.empty_like(order).index_copy_(0, before, everything)[order]
            inverse = torch.empty_like(order).index_copy_(0, gather, everything)
            compact = torch.int32 if bits < 32 else torch.int64
            orders = (gather.to(compact), inverse.to(compact))
            self._gates.append(lambda state, angles, matrices: _permute(state, *orders))
        self._order = order

    def _term_tables(self, move: Move) -> tuple[Tensor, Tensor, Tensor]:
        """Each term's index, and its sign and coefficient at index (high, low) as high[:, t] × low[:, t]."""
        indices, masks, coefficients = map(np.array, zip(*move.terms, strict=True))
        low_bits = move.bits // 2
        high, low = np.arange(1 << move.bits - low_bits) << low_bits, np.arange(1 << low_bits)
        high, low = ((-1.0) ** np.bitwise_count(part[:, None] & masks) for part in (high, low))
        as_tensor = partial(torch.as_tensor, dtype=self._dtype, device=self._device)
        return self._index(indices), as_tensor(high * coefficients), as_tensor(low)

    def _read(self, move: Move, outputs: Tensor, high: Tensor, low: Tensor, state: Tensor) -> Tensor:
        partner = state
        if move.flip:
            flipped = torch.arange(state.shape[1], device=self._device) ^ move.flip
            partner = _permute(state, flipped, flipped)
        overlap = conjugate(partner) * state
        part = overlap.imag if move.kind == READ_IMAGINARY else overlap.real
        sums = (part.unflatten(1, (len(high), len(low))) @ low * high).sum(1)
        return sums.new_zeros(len(state), self._outputs).index_add(1, outputs, sums)

    def _probabilities(self, outcomes: Tensor, state: Tensor) -> Tensor:
        squares = (conjugate(state) * state).real.double()  # Long sums need float64.
        return squares.new_zeros(len(state), self._outputs).index_add(1, outcomes, squares).to(self._dtype)


def _mix(number: int, size: int, state: Tensor, angles: Tensor, matrices: tuple[Tensor, ...]) -> Tensor:
    matrix = matrices[number] if size == 1 << _GROUP else matrices[number][:, :size, :size]
    return torch.bmm(state.unflatten(1, (-1, size)), matrix).flatten(1)


def _shift_phases(
    factors: Tensor, high: Tensor, low: Tensor, state: Tensor, angles: Tensor, matrices: tuple[Tensor, ...]
) -> Tensor:
    phases = (angles.index_select(1, factors)[:, None, :] * high @ low.T).flatten(1)
    return state * (phases * -0.5j).exp()
