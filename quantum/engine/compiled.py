"""Compiles a unitary circuit for a batch size, precision and device, by the method that costs least."""

import math
from functools import cached_property
from typing import NamedTuple

import torch

from rholink.classical.simd.lanes import LANES
from rholink.quantum.memory import require
from rholink.quantum.transforms import lasting_tensors

from .compile import blocks
from .compile.frames import Frames, absorb_cx
from .compile.fuse import Fused
from .compile.graph import Graph, build_graph
from .compile.schedule import Schedule, schedule
from .cpu.runner import CpuRunner
from .gpu.graph import GraphSteps
from .gpu.runner import TorchRunner
from .gpu.state import StateSteps, states_stored

# A block and its adjoint should fit in a core's second-level cache.
_BLOCK_BYTES = 512 << 10
# From here on a tile holds one row, not 16.
_MOST_TILE_BYTES = 512 << 20
_MOST_STATE_QUBITS = 40
_TRIPLE_CYCLES, _FACTOR_CYCLES = 20, 80
# Looking for a graph may take about 10 ms, or a fraction of one step on the state vector.
_QUICK_TRIPLES, _SEARCH_CYCLES_PER_TRIPLE, _MOST_TRIPLES = 70_000, 1000, 4_000_000
# A GPU launches a few operations per rotor of a graph, so it prefers any state vector up to this size.
_GPU_STATE_QUBITS = 16


class _StatePlan(NamedTuple):
    cycles: float
    schedule: Schedule
    block_bits: int
    tile_rows: int


class Compiled:
    """One circuit's programs, each built at first use."""

    def __init__(self, fused: Fused) -> None:
        self.fused = fused
        self.columns, self.gates = fused.angles.columns, len(fused.gates)
        self._on_cpu: dict[tuple[torch.dtype, int], CpuRunner] = {}
        self._in_torch: dict[tuple[torch.dtype, torch.device], TorchRunner] = {}
        self._graph: Graph | None = None
        self._triples_tried = 0

    def on_cpu(self, dtype: torch.dtype, rows: int, gradients: bool) -> CpuRunner:
        # Beyond a few rows, the choice no longer depends on their number.
        key = (dtype, max(rows, 1) if rows < 8 else LANES)
        if (runner := self._on_cpu.get(key)) is None:
            runner = self._on_cpu[key] = self._cpu_runner(*key)
        return runner

    def in_torch(self, dtype: torch.dtype, device: torch.device) -> TorchRunner:
        if (dtype, device) not in self._in_torch:
            with lasting_tensors():
                steps = self._torch_steps(dtype, device)
            self._in_torch[dtype, device] = TorchRunner(self.fused, steps, device)
        return self._in_torch[dtype, device]

    @cached_property
    def _frames(self) -> Frames:
        return absorb_cx(self.fused)

    def _cpu_runner(self, dtype: torch.dtype, rows: int) -> CpuRunner:
        fused, overhead = self.fused, _FACTOR_CYCLES * len(self.fused.axes)
        plan = min(self._state_plans(dtype, rows), default=None, key=lambda plan: plan.cycles)
        graph = self._graph_within(plan.cycles if plan else None)
        if graph and (plan is None or len(graph.triples) * _TRIPLE_CYCLES < plan.cycles):
            return CpuRunner(fused, graph, LANES, overhead + len(graph.triples) * _TRIPLE_CYCLES, dtype)
        self._require_state(plan.schedule.bits if plan else fused.qubits, 2, dtype, torch.device("cpu"))
        assert plan is not None
        layout = blocks.lay_out(fused, plan.schedule, plan.block_bits)
        return CpuRunner(
            fused, layout, plan.tile_rows, overhead + plan.cycles / -(-rows // plan.tile_rows), dtype
        )

    def _state_plans(self, dtype: torch.dtype, rows: int) -> list[_StatePlan]:
        """The ways to run up to 16 rows on a state vector."""
        qubits = self.fused.qubits
        if qubits > _MOST_STATE_QUBITS:
            return []
        vector_bytes = 2 * LANES * dtype.itemsize * (1 if self._frames.real else 2)
        cache_bits = (_BLOCK_BYTES // vector_bytes).bit_length() - 1
        shapes = [(cache_bits, LANES)] if vector_bytes << qubits <= _MOST_TILE_BYTES else []
        if not shapes or (rows < LANES and qubits >= 8):
            shapes.append((min(cache_bits, qubits - 4), 1))
        plans = []
        for block_bits, tile_rows in shapes:
            moves = schedule(self.fused, self._frames, block_bits)
            cycles = blocks.cycles(self.fused, moves, block_bits, tile_rows) * -(-rows // tile_rows)
            plans.append(_StatePlan(cycles, moves, block_bits, tile_rows))
        return plans

    def _graph_within(self, state_cycles: float | None) -> Graph | None:
        """The graph, unless it is too large to beat a state vector of this cost."""
        most = _MOST_TRIPLES
        if state_cycles is not None:
            affordable = max(_QUICK_TRIPLES, state_cycles / _SEARCH_CYCLES_PER_TRIPLE)
            most = int(min(most, affordable, state_cycles / _TRIPLE_CYCLES + 1))
        if self._graph is None and most > self._triples_tried:
            self._graph, self._triples_tried = build_graph(self.fused, most), most
        return self._graph

    def _torch_steps(self, dtype: torch.dtype, device: torch.device) -> GraphSteps | StateSteps:
        qubits = self.fused.qubits
        if qubits > _GPU_STATE_QUBITS:
            graph = self._graph_within(None if qubits > _MOST_STATE_QUBITS else _TRIPLE_CYCLES * 2.0**qubits)
            if graph:
                return GraphSteps(self.fused, graph, dtype, device)
        self._require_state(qubits, 4, dtype, device)
        moves = schedule(self.fused, self._frames, qubits + 1, in_layers=True)
        self._require_state(qubits, 2 * math.ceil(states_stored(moves)), dtype, device)
        return StateSteps(self.fused, moves, dtype, device)

    def _require_state(self, bits: int, copies: int, dtype: torch.dtype, device: torch.device) -> None:
        needed = copies * dtype.itemsize * (1 if self._frames.real else 2) << bits
        what = f"This circuit is too deep to run without a state vector, which on {bits} qubits"
        require(needed, what, "use fewer qubits or layers", device)
