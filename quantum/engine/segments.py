"""A circuit as a chain of state-vector programs, with a dense gate after each but the last.

The states that the circuit prepares on fresh qubits, such as an amplitude embedding, start the chain.
"""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from rholink.classical.simd.lanes import LANES
from rholink.quantum.angles import Angles, Columns, Polynomial
from rholink.quantum.circuits.amplitudes import AmplitudeGate, normalisable
from rholink.quantum.dense_gates import DenseGate, dense_gate
from rholink.quantum.lower import DENSE, PHASE, Step
from rholink.quantum.memory import spare_bytes
from rholink.quantum.transforms import lasting_tensors, transformed

from .autograd import evaluate
from .compile.fuse import fuse
from .compiled import Compiled
from .reading import Reading, state_reading

# Below this, asking how much memory is free costs more than it can save.
_SURELY_FITS_BYTES = 256 << 20
# A segment's state as it arrives, as it leaves, after its gate, and the slopes of those.
_COPIES = 6


def gate_of(step: Step) -> DenseGate:
    gate = dense_gate(step.kept)
    assert gate is not None
    return gate


class _Fixed:
    """A dense gate, with its numbers in each precision and on each device where it has run."""

    def __init__(self, gate: DenseGate) -> None:
        self.gate, self._numbers = gate, gate.numbers()
        self._tensors: dict[tuple[torch.dtype, torch.device], Tensor] = {}

    def __call__(self, state: Tensor) -> Tensor:
        """The qubits that the gate takes are the lowest of `(rows, amplitudes)`, as are those it gives."""
        key = (state.dtype, state.device)
        if key not in self._tensors:
            with lasting_tensors():
                self._tensors[key] = torch.tensor(self._numbers, dtype=state.dtype, device=state.device)
        states = state.reshape(-1, 1 << len(self.gate.takes))
        return self.gate.act(states, self._tensors[key]).reshape(len(state), -1)


class _Selection:
    """Some of the columns that follow the weights, as a view if they are neighbours."""

    def __init__(self, places: list[int]) -> None:
        self._places, self._indices = places, dict[torch.device, Tensor]()
        self._first = places[0] if places else 0
        self._neighbours = places == list(range(self._first, self._first + len(places)))

    def __len__(self) -> int:
        return len(self._places)

    def __call__(self, per_row: Tensor) -> Tensor:
        if self._neighbours:
            return per_row if per_row.shape[1] == len(self) else per_row.narrow(1, self._first, len(self))
        if per_row.device not in self._indices:
            with lasting_tensors():
                self._indices[per_row.device] = torch.tensor(self._places, device=per_row.device)
        return per_row.index_select(1, self._indices[per_row.device])


class _Embedding:
    """The real amplitudes of an `AmplitudeGate`, not yet normalised."""

    def __init__(self, gate: AmplitudeGate, columns: Columns) -> None:
        values, first = [columns.polynomial(value) for value in gate.params], 1 + columns.weights
        places = [right - first for value in values for _, right in value]
        bare = values == [{(0, first + place): 1.0} for place in places if place >= 0]
        self._source = _Selection(places) if bare else Angles(columns, values)

    def __call__(self, per_row: Tensor, weights: Tensor) -> Tensor:
        source = self._source
        return normalisable(
            source(per_row) if isinstance(source, _Selection) else source.evaluate(per_row, weights)
        )


class _Segment:
    """Gates between two dense ones. Its rows hold the columns that it uses, and then the state so far."""

    def __init__(
        self, steps: list[Step], weights: int, reading: Reading, loaded: Sequence[int], parts: int
    ) -> None:
        used = sorted({k for step in steps for pair in step.angle or () for k in pair if k > weights})
        number = {column: index for index, column in enumerate([*range(1 + weights), *used])}
        if parts == 2 and len(used) % 2:
            used.append(used[-1])  # Torch sees the state's slopes as complex only from an even place.

        def renumbered(angle: Polynomial | None) -> Polynomial | None:
            return angle and {(number[left], number[right]): c for (left, right), c in angle.items()}

        steps = [step._replace(angle=renumbered(step.angle)) for step in steps]
        self.compiled = Compiled(fuse(steps, Columns.unnamed(len(used), weights), reading, loaded, parts))
        self._columns = _Selection([column - 1 - weights for column in used])

    def __call__(self, per_row: Tensor, weights: Tensor, state: Tensor | None) -> Tensor:
        if state is not None and state.is_complex():
            state = torch.view_as_real(state).flatten(1)
        if state is None:
            table = self._columns(per_row)
        elif len(self._columns) or (per_row.requires_grad and not state.requires_grad):
            table = torch.cat([self._columns(per_row), state], dim=1)
        else:
            table = state
        return evaluate(self.compiled, table, weights)


class Segmented:
    """For unitary steps whose dense gates meet |0⟩ wherever they need it, and an ideal reading."""

    def __init__(self, steps: list[Step], columns: Columns, reading: Reading) -> None:
        self._columns = columns
        self._embeddings: list[_Embedding] = []
        self._prepared: list[_Fixed] = []
        embedded: list[int] = []
        prepared: list[int] = []
        for step in steps:
            if isinstance(step.kept, AmplitudeGate):
                self._embeddings.append(_Embedding(step.kept, columns))
                embedded[:0] = step.qubits
            elif step.name == DENSE and not (gate := gate_of(step)).takes:
                self._prepared.append(_Fixed(gate))
                prepared[:0] = [step.qubits[place] for place in gate.gives]
        loaded, parts, pending = prepared + embedded, 2 if prepared else 1, list[Step]()
        self._chain: list[tuple[_Segment, _Fixed]] = []
        for step in steps:
            if step.name not in (DENSE, PHASE):
                pending.append(step)
            elif step.name == DENSE and (gate := gate_of(step)).takes:
                takes, gives = ([step.qubits[place] for place in each] for each in (gate.takes, gate.gives))
                others = sorted({*loaded, *(qubit for each in pending for qubit in each.qubits)} - {*gives})
                segment = _Segment(pending, columns.weights, state_reading(takes + others), loaded, parts)
                self._chain.append((segment, _Fixed(gate)))
                loaded, parts, pending = gives + others, 2, []
        pending += [step for step in steps if step.name == PHASE]
        self._last = _Segment(pending, columns.weights, reading, loaded, parts)
        self.parts = [*(segment.compiled for segment, _ in self._chain), self._last.compiled]
        self._amplitudes = sum(part.fused.loaded_numbers for part in self.parts)

    def between_cycles(self, rows: int) -> float:
        """What the dense gates cost."""
        return (
            rows
            / LANES
            * sum(fixed.gate.cycles * each.compiled.fused.outputs / 2 for each, fixed in self._chain)
        )

    def between_bytes(self, rows: int, like: Tensor) -> int:
        """The states that pass from segment to segment, for as many rows as run at once."""
        row_bytes = _COPIES * self._amplitudes * like.element_size()
        if rows * row_bytes > _SURELY_FITS_BYTES and not transformed():
            rows = max(1, min(rows, spare_bytes(like.device) // row_bytes))
        return rows * row_bytes

    def __call__(self, inputs: Tensor, weights: Tensor) -> Tensor:
        per_row = self._columns.per_row(inputs, weights)
        embedded = [each(per_row, weights) for each in self._embeddings]
        at_once = self.between_bytes(len(inputs), inputs) // self.between_bytes(1, inputs)
        if at_once == len(inputs):
            return self._run(weights, per_row, *embedded)
        # Each chunk is computed again on the way back, so that only one holds states at a time.
        chunks = zip(*(each.split(at_once) for each in (per_row, *embedded)), strict=True)
        return torch.cat([checkpoint(self._run, weights, *chunk, use_reentrant=False) for chunk in chunks])

    def _run(self, weights: Tensor, per_row: Tensor, *embedded: Tensor) -> Tensor:
        state = embedded[0] if embedded else None
        for lower in embedded[1:]:
            assert state is not None
            state = normalisable((state[:, :, None] * lower[:, None]).flatten(1))
        for prepare in self._prepared:
            state = per_row.new_ones(len(per_row), 1) if state is None else state
            state = prepare(state.to(per_row.dtype.to_complex()))
        for segment, gate in self._chain:
            state = gate(segment(per_row, weights, state))
        return self._last(per_row, weights, state)
