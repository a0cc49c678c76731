"""A graph of Pauli expectation values as torch operations."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from rholink.quantum.engine.compile.fuse import Fused
from rholink.quantum.engine.compile.graph import Graph
from rholink.quantum.engine.compile.pauli_strings import ONE, ZERO

from .runner import RotorMatrices, not_below_zero


class GraphSteps:
    """Holds only the nodes that are still needed, as `(rows, live)`, and applies one rotor a step."""

    def __init__(self, fused: Fused, graph: Graph, dtype: torch.dtype, device: torch.device) -> None:
        def index(array: np.ndarray) -> Tensor:
            return torch.tensor(array.ravel(), dtype=torch.int64, device=device)

        def numbers(array: np.ndarray) -> Tensor:
            return torch.tensor(np.ascontiguousarray(array), dtype=dtype, device=device)

        axes = np.eye(3)
        along = axes[:, :, None] * axes[:, None, :]
        cross = np.cross(axes[None, :, :], axes[:, None, :])
        self._matrices = RotorMatrices(
            fused.starts, fused.axes, numbers(along), numbers(axes - along), numbers(cross)
        )
        steps = [graph.bloch_vectors[start:end] for start, end in pairwise(graph.starts)]
        last_use = np.full(graph.nodes, -1)
        for step, bloch_vectors in enumerate(steps):
            last_use[bloch_vectors["sources"]] = step
        last_use[graph.readings["node"]] = len(steps)
        live, place = np.array([ZERO, ONE]), np.zeros(graph.nodes, np.int64)
        place[ONE] = 1
        self._steps = []
        for step, (rotor, bloch_vectors) in enumerate(zip(graph.rotors.tolist(), steps, strict=True)):
            staying = np.flatnonzero(last_use[live] > step)
            self._steps.append(
                (
                    rotor,
                    index(place[bloch_vectors["sources"]]),
                    numbers(bloch_vectors["signs"]),
                    index(staying),
                )
            )
            live = np.concatenate([live[staying], bloch_vectors["targets"].ravel()])
            place[live] = np.arange(len(live))
        self._nodes, self._owners = index(place[graph.readings["node"]]), index(graph.readings["output"])
        self._coefficients = numbers(graph.readings["coefficient"])
        self._start, self._outputs = numbers(np.array([0, 1])), fused.outputs
        self._probabilities = fused.probabilities
        self.row_bytes = (
            6 * len(graph.bloch_vectors) + 200 * len(fused.rotors) + len(graph.readings)
        ) * dtype.itemsize

    def __call__(self, angles: Tensor) -> Tensor:
        rows, matrices = len(angles), self._matrices(angles).mT.unbind(1)
        # The empty sum ties outputs that are constant to autograd too.
        live = self._start + angles[:, :0].sum(1, keepdim=True)
        for rotor, sources, signs, staying in self._steps:
            targets = torch.bmm(live.index_select(1, sources).view(rows, -1, 3), matrices[rotor]) * signs
            live = torch.cat([live.index_select(1, staying), targets.flatten(1)], dim=1)
        terms = live.index_select(1, self._nodes) * self._coefficients
        outputs = angles.new_zeros(rows, self._outputs).index_add(1, self._owners, terms)
        return not_below_zero(outputs) if self._probabilities else outputs
