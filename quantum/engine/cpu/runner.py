"""Runs a compiled program on CPU tensors: workspaces, threads and the first compilation."""

import sys
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numba
import numpy as np
import torch
from numba.core import event
from torch import Tensor

from rholink.classical.simd import threads
from rholink.classical.simd.lanes import LANES
from rholink.quantum.engine.compile.blocks import NO_BLOCKS, Blocks
from rholink.quantum.engine.compile.fuse import Rotors
from rholink.quantum.engine.compile.graph import NO_GRAPH, Graph
from rholink.quantum.memory import require, spare_bytes

from .state import state_vectors
from .tiles import BACK, BACK_FROM_KEPT, FORWARD, FORWARD_KEEP, Call, Method, Program, run_tiles
from .workspaces import give_back, take_workspace

# Up to this size a forward pass keeps its states for the backward pass.
_KEPT_BYTES = 64 << 20
# Less work than this does not repay waking a thread.
_THREAD_CYCLES = 60_000
_entries: dict[tuple[int, type], Callable[..., None]] = {}


class CpuRunner:
    """One program in one precision."""

    def __init__(
        self,
        rotors: Rotors,
        method: Blocks | Method,
        tile_rows: int,
        tile_cycles: float,
        dtype: torch.dtype,
    ) -> None:
        blocks, graph = (method, NO_GRAPH) if isinstance(method, Blocks) else (NO_BLOCKS, method)
        if not isinstance(graph, Graph):
            kept, scratch = graph.kept_size, graph.scratch_size
        else:
            kept, scratch = (graph.nodes, graph.nodes) if graph.nodes else state_vectors(blocks, tile_rows)
        # Sums of Pauli expectation values can round a zero probability to just below zero.
        self._clamps = rotors.probabilities and blocks is NO_BLOCKS
        columns, factors = rotors.angles.columns, len(rotors.axes)
        output_vectors = -(-rotors.outputs * tile_rows // LANES) if blocks.outcomes else rotors.outputs
        if blocks.amplitudes:  # They go straight to their table. These two hold float64 sums.
            output_vectors = 2
        self._program = Program(
            rotors.angles.monomials,
            rotors.axes,
            rotors.starts,
            tile_rows,
            weights=columns.weights,
            per_row=len(columns) - columns.weights - 1,
            outputs=rotors.outputs,
            output_vectors=output_vectors,
            kept_size=len(columns) + 3 * factors + kept,
            scratch_size=len(columns) + factors + output_vectors + scratch,
        )
        self._blocks, self._graph = blocks, graph
        self._like = np.zeros(0, f"f{dtype.itemsize}")  # Tells the kernels their precision.
        self._tile_cycles = tile_cycles
        self._kept_bytes = self._program.kept_size * LANES * dtype.itemsize
        self._scratch_bytes = self._program.scratch_size * LANES * dtype.itemsize
        self._row_bytes = rotors.outputs * dtype.itemsize

    def memory_bytes(self, rows: int, keep: bool) -> int:
        return self._arrange(rows, keep)[2] + rows * self._row_bytes

    def cycles(self, rows: int) -> float:
        return -(-rows // self._program.tile_rows) * self._tile_cycles

    def forward(self, per_row: Tensor, weights: Tensor, rows: int, keep: bool) -> tuple[Tensor, Any]:
        """Returns the outputs and, if `keep` and it is small enough, what speeds up one `backward`."""
        count, keep, size = self._arrange(rows, keep)
        if (needed := size + rows * self._row_bytes) > _KEPT_BYTES:
            require(needed, f"A batch of {rows:,} rows", "use fewer rows, outputs or qubits")
        workspace, outputs = take_workspace(size), per_row.new_empty(rows, self._program.outputs)
        mode, given = FORWARD_KEEP if keep else FORWARD, (per_row.data_ptr(), weights.data_ptr())
        self._run((mode, count, rows, workspace.address, *given, outputs.data_ptr(), 0, 0))
        if self._clamps:
            outputs.clamp_(min=0)
        if keep:
            return outputs, (workspace, count, rows)
        give_back(workspace)
        return outputs, None

    def backward(self, per_row: Tensor, weights: Tensor, slopes: Tensor, kept: Any) -> tuple[Tensor, Tensor]:
        if kept:
            mode, (workspace, count, rows) = BACK_FROM_KEPT, kept
        else:
            mode, rows = BACK, len(per_row)
            count, _, size = self._arrange(rows, keep=False)
            workspace = take_workspace(size)
        row_slopes, weight_slopes = torch.empty_like(per_row), torch.empty_like(weights)
        given = (workspace.address, per_row.data_ptr(), weights.data_ptr(), slopes.data_ptr())
        self._run((mode, count, rows, *given, row_slopes.data_ptr(), weight_slopes.data_ptr()))
        give_back(workspace)
        return row_slopes, weight_slopes

    def _arrange(self, rows: int, keep: bool) -> tuple[int, bool, int]:
        """The number of threads, whether to keep states, and the workspace's size."""
        tiles = -(-rows // self._program.tile_rows)
        count = 1
        if tiles > 1 and tiles * self._tile_cycles > _THREAD_CYCLES:
            count = min(tiles, threads.allowed())
        if keep and tiles * self._kept_bytes <= _KEPT_BYTES:
            return count, True, count * self._scratch_bytes + tiles * self._kept_bytes
        each = self._scratch_bytes + self._kept_bytes
        if count * each > _KEPT_BYTES:
            count = max(1, min(count, spare_bytes() // each))
        return count, False, count * each

    def _run(self, call: tuple[int, ...]) -> None:
        """`call` has the fields of `Call`."""
        threads.launch(self._entry, call[1], self._program, self._blocks, self._graph, call, self._like)

    @cached_property
    def _entry(self) -> Callable[..., None]:
        """The machine code's own entry, which skips Numba's look at the arguments' types on every call."""
        key = (self._like.itemsize, type(self._graph))
        if key not in _entries:
            arguments = (
                self._program,
                self._blocks,
                self._graph,
                Call(*range(len(Call._fields))),
                self._like,
                True,
            )
            threads.start()
            with event.install_listener("numba:compile", _Notice()):
                _entries[key] = run_tiles.compile(tuple(map(numba.typeof, arguments)))
        return _entries[key]


class _Notice(event.Listener):
    """Explains the wait, if the kernels are not in Numba's cache."""

    def on_start(self, happening: event.Event) -> None:
        if happening.data["dispatcher"] is run_tiles:
            print(
                "rholink: compiling the engine for this machine, once; up to 30 s.",
                file=sys.stderr,
                flush=True,
            )

    def on_end(self, happening: event.Event) -> None:
        pass
