"""Runs the narrow parts of a wide circuit one after another, and adds up their outputs."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from .cpu.runner import CpuRunner
from .gpu.runner import Steps


class PartsRunner:
    """Answers as one `CpuRunner` does. No part keeps its states, so all share one workspace."""

    def __init__(self, runners: "Sequence[CpuRunner | PartsRunner]") -> None:
        self._runners = runners

    def memory_bytes(self, rows: int, keep: bool) -> int:
        return max(runner.memory_bytes(rows, False) for runner in self._runners)

    def cycles(self, rows: int) -> float:
        return sum(runner.cycles(rows) for runner in self._runners)

    def forward(self, per_row: Tensor, weights: Tensor, rows: int, keep: bool) -> tuple[Tensor, Any]:
        outputs = (runner.forward(per_row, weights, rows, False)[0] for runner in self._runners)
        return reduce(Tensor.add_, outputs), None

    def backward(self, per_row: Tensor, weights: Tensor, slopes: Tensor, kept: Any) -> tuple[Tensor, Tensor]:
        each = (runner.backward(per_row, weights, slopes, None) for runner in self._runners)
        return reduce(lambda total, part: (total[0].add_(part[0]), total[1].add_(part[1])), each)


class PartsSteps:
    """The same as torch operations. With each part's steps come the factors that it reads."""

    def __init__(self, parts: Sequence[tuple[Steps, list[int]]], device: torch.device) -> None:
        self._parts = [
            (steps, torch.tensor(factors, dtype=torch.int64, device=device)) for steps, factors in parts
        ]
        self.row_bytes = sum(steps.row_bytes for steps, _ in parts)

    def __call__(self, angles: Tensor) -> Tensor:
        return reduce(Tensor.add, (steps(angles.index_select(1, factors)) for steps, factors in self._parts))
