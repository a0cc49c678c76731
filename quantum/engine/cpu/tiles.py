"""The one compiled entry point: it shares tiles of rows among threads and runs any program on them."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import prange
from numba.extending import overload

from rholink.classical.simd.caching import entry_point, fingerprint
from rholink.classical.simd.lanes import (
    LANES,
    OPTIONS,
    Pointer,
    ahead,
    clear,
    filled,
    kernel,
    lanes_at,
    scalars,
)
from rholink.quantum.engine.compile.blocks import Blocks
from rholink.quantum.engine.compile.graph import Graph
from rholink.quantum.engine.compile.tapes import Tapes
from rholink.quantum.engine.compile.trellis import Trellis

from .amplitudes import load_state, load_state_slopes, restore_sign, store_start_slopes, store_state
from .density import sweep_density
from .graph import evaluate_graph, undo_graph
from .rotors import Factors, add_column_slopes, evaluate_factors
from .state import sweep_state
from .trellis import sweep_trellis

Method = Graph | Tapes | Trellis
# FORWARD_KEEP leaves each tile's state in the workspace for one BACK_FROM_KEPT. BACK computes it again.
FORWARD, FORWARD_KEEP, BACK, BACK_FROM_KEPT = range(4)


class Program(NamedTuple):
    """A circuit's angles and sizes. With it go `Blocks` and another `Method`, one of the two empty.

    A workspace holds `scratch_size` vectors for each thread, then `kept_size` for each thread or tile.
    """

    monomials: np.ndarray
    axes: np.ndarray
    starts: np.ndarray
    tile_rows: int
    weights: int
    per_row: int
    outputs: int
    output_vectors: int
    kept_size: int
    scratch_size: int


class Call(NamedTuple):
    """One call's sizes, and the addresses of its contiguous tensors. Going back, `outputs` holds slopes."""

    mode: int
    threads: int
    rows: int
    workspace: int
    per_row: int
    weights: int
    outputs: int
    per_row_slopes: int
    weight_slopes: int


@kernel
def _load(
    lanes: Pointer, table: Pointer, width: int, pitch: int, rows: int, tile_rows: int, stride: int
) -> None:
    """Transposes rows of a table, to `stride` numbers a column. A tile of one row fills every lane."""
    for column in range(width if stride == LANES else 0):
        lanes[column] = filled(lanes, table[column] if tile_rows == 1 else 0.0)
    for row in range(rows):
        for column in range(width):
            scalars(lanes)[column * stride + row] = table[row * pitch + column]


@kernel
def _total(lanes: Pointer, column: int) -> float:
    total = 0.0
    for lane in range(LANES):
        total += scalars(lanes)[column * LANES + lane]
    return total


@kernel
def _store(
    lanes: Pointer, table: Pointer, width: int, pitch: int, rows: int, tile_rows: int, stride: int
) -> None:
    """The adjoint of `_load`."""
    if tile_rows < stride:
        for column in range(width):
            table[column] = _total(lanes, column)
    else:
        for row in range(rows):
            for column in range(width):
                table[row * pitch + column] = scalars(lanes)[column * stride + row]


def _sweep(
    blocks: Blocks,
    graph: Any,
    factors: Factors,
    memory: Any,
    rows: int,
    tile_rows: int,
    mode: int,
    back: bool,
) -> None:
    """Runs a pure state's program on a tile, forwards or back."""
    kept, scratch, outputs = memory
    if not graph.nodes:
        sweep_state(blocks, factors, kept, scratch, outputs, tile_rows, back)
    elif back:
        undo_graph(graph, factors, kept, scratch, outputs)
    else:
        evaluate_graph(graph, factors, kept, outputs)


def _sweep_mixed(
    blocks: Blocks,
    graph: Any,
    factors: Factors,
    memory: Any,
    rows: int,
    tile_rows: int,
    mode: int,
    back: bool,
) -> None:
    kept, scratch, outputs = memory
    actions = graph.back if back else graph.forward if mode == FORWARD else graph.keeping
    sweep_density(graph, actions, factors, kept, scratch, outputs)


def _sweep_trellis(
    blocks: Blocks,
    graph: Any,
    factors: Factors,
    memory: Any,
    rows: int,
    tile_rows: int,
    mode: int,
    back: bool,
) -> None:
    sweep_trellis(graph, factors, memory, rows, back)


@overload(_sweep, jit_options=OPTIONS, strict=False)
def _choose_sweep(blocks: Any, graph: Any, *others: Any) -> Any:
    """Chosen by type, so that the rarer kernels are compiled only for those who use them."""
    return {Graph: _sweep, Tapes: _sweep_mixed, Trellis: _sweep_trellis}[graph.instance_class]


@kernel
def _run_thread(
    program: Program, blocks: Blocks, graph: Method, call: Call, like: np.ndarray, thread: int
) -> None:
    tile_rows, width, count = program.tile_rows, program.per_row, len(program.axes)
    column_count, pitch = 1 + program.weights + width, width + blocks.loaded
    workspace = lanes_at(call.workspace, like)
    column_slopes = ahead(workspace, thread * program.scratch_size)
    row_slopes, slopes = ahead(column_slopes, 1 + program.weights), ahead(column_slopes, column_count)
    outputs = ahead(slopes, count)
    scratch = ahead(outputs, program.output_vectors)
    stride = tile_rows if blocks.outcomes else LANES
    clear(column_slopes, column_count)
    for tile in range(thread, (call.rows + tile_rows - 1) // tile_rows, call.threads):
        first = tile * tile_rows
        rows = min(tile_rows, call.rows - first)
        slot = thread if call.mode == FORWARD or call.mode == BACK else tile
        columns = ahead(workspace, call.threads * program.scratch_size + slot * program.kept_size)
        turns = ahead(columns, column_count)
        factors = Factors(
            turns, ahead(turns, count), ahead(turns, 2 * count), slopes, program.axes, program.starts
        )
        kept = ahead(turns, 3 * count)
        results = ahead(scalars(lanes_at(call.outputs, like)), first * program.outputs)
        inputs = ahead(scalars(lanes_at(call.per_row, like)), first * pitch)
        if call.mode != BACK_FROM_KEPT:
            columns[0] = filled(columns, 1.0)
            for k in range(program.weights):
                columns[1 + k] = filled(columns, scalars(lanes_at(call.weights, like))[k])
            _load(ahead(columns, 1 + program.weights), inputs, width, pitch, rows, tile_rows, LANES)
            whole_turns = evaluate_factors(program.monomials, columns, factors)
            if blocks.amplitudes:
                restore_sign(factors, whole_turns)
            if blocks.loaded:
                load_state(blocks, kept, ahead(inputs, width), pitch, rows, tile_rows)
            clear(outputs, program.output_vectors)
        for back in range(call.mode == BACK_FROM_KEPT, 1 + (call.mode >= BACK)):
            if back:
                clear(slopes, count)
                if blocks.amplitudes:
                    load_state_slopes(blocks, factors, (kept, scratch, outputs), results, rows, tile_rows)
                else:
                    _load(outputs, results, program.outputs, program.outputs, rows, tile_rows, stride)
            _sweep(blocks, graph, factors, (kept, scratch, outputs), rows, tile_rows, call.mode, back == 1)
        if call.mode < BACK and blocks.amplitudes:
            store_state(blocks, factors, kept, results, rows, tile_rows)
        elif call.mode < BACK:
            _store(outputs, results, program.outputs, program.outputs, rows, tile_rows, stride)
        else:
            clear(row_slopes, width)
            add_column_slopes(program.monomials, columns, slopes, column_slopes)
            input_slopes = ahead(scalars(lanes_at(call.per_row_slopes, like)), first * pitch)
            _store(row_slopes, input_slopes, width, pitch, rows, tile_rows, LANES)
            if blocks.loaded:
                start, start_slopes = ahead(inputs, width), ahead(input_slopes, width)
                store_start_slopes(blocks, scratch, start, start_slopes, pitch, rows, tile_rows)


@kernel
def _sum_weight_slopes(program: Program, call: Call, like: np.ndarray) -> None:
    sums = lanes_at(call.workspace, like)
    for k in range(1, 1 + program.weights):
        for thread in range(1, call.threads):
            sums[k] += sums[thread * program.scratch_size + k]
        scalars(lanes_at(call.weight_slopes, like))[k - 1] = _total(sums, k)


def _compile(sources: str) -> Any:
    @entry_point
    def run_tiles(
        program: Program, blocks: Blocks, graph: Method, call: Call, like: np.ndarray, parallel: bool
    ) -> None:
        _ = sources
        if parallel:
            for thread in prange(call.threads):
                _run_thread(program, blocks, graph, call, like, np.int64(thread))
        else:
            for turn in range(call.threads):
                _run_thread(program, blocks, graph, call, like, turn)
        if call.mode >= BACK:
            _sum_weight_slopes(program, call, like)

    return run_tiles


_ENGINE = Path(__file__).parents[1]
run_tiles = _compile(fingerprint(_ENGINE / "compile", _ENGINE / "cpu"))
