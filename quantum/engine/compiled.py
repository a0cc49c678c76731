"""Compiles a unitary circuit for a batch size, precision and device, by the method that costs least."""

import math
from functools import cached_property
from typing import NamedTuple

import torch

from rholink.classical.simd.lanes import LANES
from rholink.quantum.memory import require
from rholink.quantum.transforms import lasting_tensors

from .compile import blocks, cones
from .compile.frames import Frames, absorb_cx
from .compile.fuse import Fused
from .compile.graph import Graph, build_graph
from .compile.schedule import Schedule, schedule
from .compile.trellis import TrellisPlan, plan_trellis
from .cpu.runner import CpuRunner
from .gpu.graph import GraphSteps
from .gpu.runner import Steps, TorchRunner
from .gpu.state import StateSteps, states_stored
from .gpu.trellis import TrellisSteps
from .parts import PartsRunner, PartsSteps

# A block and its adjoint should fit in a core's second-level cache.
_BLOCK_BYTES = 512 << 10
# From here on a tile holds one row, not 16.
_MOST_TILE_BYTES = 512 << 20
_MOST_STATE_QUBITS = 40
_BLOCH_VECTOR_CYCLES, _FACTOR_CYCLES = 20, 80
# A graph's nodes past this number no longer stay in any cache.
_CACHED_NODES, _UNCACHED_NODE_CYCLES = 80_000, 45
# Looking for a graph may take about 10 ms, or a fraction of one step on the state vector.
_QUICK_BLOCH_VECTORS, _SEARCH_CYCLES_PER_VECTOR, _MOST_BLOCH_VECTORS = 70_000, 1000, 4_000_000
# Beside a trellis or parts, which always work, a graph is worth a search of about 0.1 s.
_BLOCH_VECTORS_BESIDE_OTHERS = 500_000
# Planning a trellis takes as long as 50 steps that spend this on each rotation.
_PLANNING_CYCLES = 3000
# A GPU launches a few operations per rotor of a graph, so it prefers any state vector up to this size.
_GPU_STATE_QUBITS = 16


class _StatePlan(NamedTuple):
    cycles: float
    schedule: Schedule
    block_bits: int
    tile_rows: int


class _Split(NamedTuple):
    """Narrow circuits whose outputs add up, each with the factors that it has of the whole."""

    cycles: float
    parts: list[tuple["Compiled", list[int]]]


class Compiled:
    """One circuit's programs, each built at first use."""

    def __init__(self, fused: Fused) -> None:
        self.fused, self.gives_state = fused, fused.state
        self.columns, self.gates = fused.angles.columns, len(fused.gates)
        self._on_cpu: dict[tuple[torch.dtype, int], CpuRunner | PartsRunner] = {}
        self._in_torch: dict[tuple[torch.dtype, torch.device], TorchRunner] = {}
        self._graph: Graph | None = None
        self._trellis: TrellisPlan | None = None
        self._bloch_vectors_tried, self._cycles_tried = 0, 0.0
        self._may_use_state = fused.qubits <= _MOST_STATE_QUBITS and not fused.needs_trellis

    def on_cpu(self, dtype: torch.dtype, rows: int, gradients: bool) -> CpuRunner | PartsRunner:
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

    def _cpu_runner(self, dtype: torch.dtype, rows: int) -> CpuRunner | PartsRunner:
        fused, overhead = self.fused, _FACTOR_CYCLES * len(self.fused.axes)
        plan = min(self._state_plans(dtype, rows), default=None, key=lambda plan: plan.cycles)
        method = self._cheaper_than(plan.cycles if plan else math.inf, in_parts=True)
        if isinstance(method, _Split):
            return PartsRunner([part._cpu_runner(dtype, rows) for part, _ in method.parts])
        if isinstance(method, Graph):
            return CpuRunner(fused, method, LANES, overhead + _cycles_of(method), dtype)
        if method:
            return CpuRunner(fused, method.trellis, LANES, overhead + method.cycles, dtype)
        self._require_state(plan.schedule.bits if plan else fused.qubits, 2, dtype, torch.device("cpu"))
        assert plan is not None
        layout = blocks.lay_out(fused, plan.schedule, plan.block_bits)
        return CpuRunner(
            fused, layout, plan.tile_rows, overhead + plan.cycles / -(-rows // plan.tile_rows), dtype
        )

    def _state_plans(self, dtype: torch.dtype, rows: int) -> list[_StatePlan]:
        """The ways to run up to 16 rows on a state vector."""
        qubits = self.fused.qubits
        if not self._may_use_state:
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

    def _cheaper_than(self, state_cycles: float, *, in_parts: bool) -> Graph | TrellisPlan | _Split | None:
        """The cheapest other method, if one beats a state vector of this cost."""
        graph_cycles = self._graph_cycles(state_cycles, _QUICK_BLOCH_VECTORS)
        trellis = self._trellis_within(min(state_cycles, graph_cycles))
        rival = min(state_cycles, trellis.estimate) if trellis else state_cycles
        split = self._split_within(min(rival, graph_cycles)) if in_parts else None
        rival = split.cycles if split else rival
        affordable = max(
            rival / _SEARCH_CYCLES_PER_VECTOR, _BLOCH_VECTORS_BESIDE_OTHERS if rival < state_cycles else 0
        )
        graph_cycles = self._graph_cycles(rival, min(affordable, _MOST_BLOCH_VECTORS))
        if split:
            return self._graph if graph_cycles < split.cycles else split
        least = min(state_cycles, graph_cycles)
        if trellis and trellis.estimate < least and trellis.cycles < least:
            return trellis
        return self._graph if graph_cycles < state_cycles else None

    def _split_within(self, rival_cycles: float) -> _Split | None:
        if rival_cycles < 2 * cones.PART_CYCLES + _PLANNING_CYCLES * len(self.fused.axes):
            return None
        parts, total = [], 0.0
        for fused, factors in cones.narrow_parts(self.fused, min(_MOST_STATE_QUBITS, self.fused.qubits - 1)):
            part, most = Compiled(fused), cones.state_cycles(fused.qubits, len(fused.rotors))
            total += cones.PART_CYCLES + min(most, part._graph_cycles(most, _QUICK_BLOCH_VECTORS))
            if total > rival_cycles:
                return None
            parts.append((part, factors))
        return _Split(total, parts) if parts else None

    def _graph_cycles(self, rival_cycles: float, most_bloch_vectors: float) -> float:
        """Infinite if the graph outgrows the search, which also stops once the rival is cheaper."""
        # Each Bloch vector has one node at least.
        beyond_cache = max(rival_cycles - _CACHED_NODES * _BLOCH_VECTOR_CYCLES, 0)
        bloch_vectors = min(rival_cycles / _BLOCH_VECTOR_CYCLES, _CACHED_NODES)
        bloch_vectors += beyond_cache / (_BLOCH_VECTOR_CYCLES + _UNCACHED_NODE_CYCLES)
        most = int(min(most_bloch_vectors, bloch_vectors + 1))
        if self._graph is None and most > self._bloch_vectors_tried:
            self._graph, self._bloch_vectors_tried = build_graph(self.fused, most), most
        return _cycles_of(self._graph) if self._graph else math.inf

    def _trellis_within(self, rival_cycles: float) -> TrellisPlan | None:
        worthwhile = max(self._cycles_tried, _PLANNING_CYCLES * len(self.fused.axes))
        if self._trellis is None and rival_cycles > worthwhile:
            self._trellis, self._cycles_tried = plan_trellis(self.fused, rival_cycles), rival_cycles
        return self._trellis

    def _torch_steps(self, dtype: torch.dtype, device: torch.device) -> Steps:
        qubits = self.fused.qubits
        if qubits > _GPU_STATE_QUBITS:
            state_cycles = _BLOCH_VECTOR_CYCLES * 2.0**qubits if self._may_use_state else math.inf
            # Each part has launches of its own, so parts come last.
            method = self._cheaper_than(state_cycles, in_parts=False) or self._split_within(state_cycles)
            if isinstance(method, Graph):
                return GraphSteps(self.fused, method, dtype, device)
            if isinstance(method, _Split):
                parts = [(part._torch_steps(dtype, device), factors) for part, factors in method.parts]
                return PartsSteps(parts, device)
            if method:
                return TrellisSteps(self.fused, method, dtype, device)
        self._require_state(qubits, 4, dtype, device)
        moves = schedule(self.fused, self._frames, qubits + 1, in_layers=True)
        self._require_state(qubits, 2 * math.ceil(states_stored(moves)), dtype, device)
        return StateSteps(self.fused, moves, dtype, device)

    def _require_state(self, bits: int, copies: int, dtype: torch.dtype, device: torch.device) -> None:
        needed = copies * dtype.itemsize * (1 if self._frames.real else 2) << bits
        what = f"This circuit is too deep to run without a state vector, which on {bits} qubits"
        require(needed, what, "use fewer qubits or layers", device)


def _cycles_of(graph: Graph) -> float:
    return (
        len(graph.bloch_vectors) * _BLOCH_VECTOR_CYCLES
        + max(graph.nodes - _CACHED_NODES, 0) * _UNCACHED_NODE_CYCLES
    )
