"""Compiles a circuit with channels for a precision and a device."""

from functools import cached_property

import numpy as np
import torch

from rholink.classical.simd.lanes import LANES
from rholink.quantum.memory import require
from rholink.quantum.transforms import lasting_tensors

from .compile.density import Density
from .compile.tapes import Layout
from .cpu.runner import CpuRunner
from .gpu.density import DensitySteps, values_stored
from .gpu.runner import TorchRunner
from .trajectories.program import JumpProgram
from .trajectories.sampler import TrajectorySampler

# A step on this many rows may cost this much, about 4 ms, before sampling is considered.
_USUAL_ROWS, _AFFORDABLE_CYCLES = 100, 12_000_000
# Exact values are worth this many times the cost of sampled ones.
_WORTH_OF_EXACT = 2
_MOST_SAMPLED_QUBITS, _MOST_ADDED_TERMS = 30, 1 << 16


class CompiledMixed:
    """One density matrix's programs, each built at first use."""

    gives_state = False

    def __init__(self, density: Density) -> None:
        self.density = density
        self.columns, self.gates = density.rotors.angles.columns, density.gates
        self._on_cpu: dict[tuple[torch.dtype, bool], CpuRunner] = {}
        self._in_torch: dict[tuple[torch.dtype, torch.device], TorchRunner] = {}

    def on_cpu(self, dtype: torch.dtype, rows: int, gradients: bool) -> CpuRunner:
        if (runner := self._on_cpu.get((dtype, gradients))) is None:
            layout = Layout(self.density, gradients)
            self._require(
                (layout.kept_size + layout.scratch_size) * LANES * dtype.itemsize, torch.device("cpu")
            )
            tapes = layout.tapes(np.dtype(f"f{dtype.itemsize}"))
            runner = CpuRunner(self.density.rotors, tapes, LANES, layout.cycles, dtype)
            self._on_cpu[dtype, gradients] = runner
        return runner

    def in_torch(self, dtype: torch.dtype, device: torch.device) -> TorchRunner:
        if (dtype, device) not in self._in_torch:
            self._require(values_stored(self.density) * dtype.itemsize, device)
            with lasting_tensors():
                steps = DensitySteps(self.density, dtype, device)
            self._in_torch[dtype, device] = TorchRunner(self.density.rotors, steps, device)
        return self._in_torch[dtype, device]

    def cheaper_sampler(self, trajectories: int) -> TrajectorySampler | None:
        """The sampler, if a step with the density matrix costs too much on the CPU, and sampling much less.

        The batch size has no say, so that all steps of one training are of one kind.
        """
        if self._step_cycles <= _AFFORDABLE_CYCLES or (sampler := self.sampler) is None:
            return None
        sampled = sampler.cycles(_USUAL_ROWS, trajectories)
        return sampler if _WORTH_OF_EXACT * sampled < self._step_cycles else None

    @cached_property
    def sampler(self) -> TrajectorySampler | None:
        """None if nothing can jump, or if the state vector or the list of strings to read is too long."""
        if len(self.density.qubits) > _MOST_SAMPLED_QUBITS:
            return None
        reading = self.density.reading.as_terms().in_paulis(_MOST_ADDED_TERMS)
        if reading is None or not len((program := JumpProgram(self.density, reading)).chances):
            return None
        return TrajectorySampler(program)

    @cached_property
    def _step_cycles(self) -> int:
        return Layout(self.density, gradients=True).cycles * -(-_USUAL_ROWS // LANES)

    def _require(self, needed_bytes: int, device: torch.device) -> None:
        qubits = self.density.live_qubits
        what = f"With its noise, this circuit holds {qubits} qubits in one density matrix, which"
        require(needed_bytes, what, "use fewer qubits or layers", device)
