"""Compiles a circuit with channels for a precision and a device."""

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


class CompiledMixed:
    """One density matrix's programs, each built at first use."""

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

    def _require(self, needed_bytes: int, device: torch.device) -> None:
        qubits = self.density.live_qubits
        what = f"With its noise, this circuit holds {qubits} qubits in one density matrix, which"
        require(needed_bytes, what, "use fewer qubits or layers", device)
