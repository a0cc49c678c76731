"""Muon (Jordan et al., 2024): momentum whose matrix updates are made nearly orthogonal."""

from collections import defaultdict
from collections.abc import Iterable

import torch
from torch import Tensor

from .simd import muon as simd_muon


class Muon(torch.optim.Optimizer):
    """For weight matrices that all get a gradient in every step.

    `torch.optim.Muon` works in bfloat16, which most CPUs only emulate, and on one matrix at a time.
    This one stays in the weights' own precision, and updates all matrices in one kernel on the CPU,
    and all matrices of a shape as one batch elsewhere.
    """

    def __init__(
        self,
        matrices: Iterable[Tensor],
        *,
        lr: float,
        weight_decay: float,
        momentum: float = 0.9,
        rounds: int = 4,
    ) -> None:
        by_shape = defaultdict(list)
        for matrix in matrices:
            by_shape[matrix.shape].append(matrix)
        defaults = {"lr": lr, "weight_decay": weight_decay, "momentum": momentum, "rounds": rounds}
        super().__init__([{"params": group} for group in by_shape.values()], defaults)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for_kernel = []
        for group in self.param_groups:
            matrices, momentum, rounds = group["params"], group["momentum"], group["rounds"]
            rows, columns = matrices[0].shape
            state, gradients = self.state[matrices[0]], [matrix.grad for matrix in matrices]
            if "average" not in state:
                state["average"] = matrices[0].new_zeros(len(matrices), rows, columns)
            average = state["average"].view(len(matrices), rows, columns)
            decay, rate = 1 - group["lr"] * group["weight_decay"], group["lr"] * max(1, rows / columns) ** 0.5
            if simd_muon.suits([*matrices, *gradients, average], rounds):
                for tensors in zip(matrices, gradients, average, strict=True):
                    addresses = map(Tensor.data_ptr, tensors)
                    for_kernel.append(
                        simd_muon.Update._make([*addresses, rows, columns, rounds, momentum, decay, rate])
                    )
                torch.autograd.graph.increment_version(matrices)
                continue
            stacked = torch.stack(gradients)
            average.lerp_(stacked, 1 - momentum)
            updates = _orthogonalise(stacked.lerp_(average, momentum), rounds)
            for matrix, update in zip(matrices, updates, strict=True):
                matrix.mul_(decay).sub_(update, alpha=rate)
        if for_kernel:
            simd_muon.apply(for_kernel)


def _orthogonalise(matrices: Tensor, rounds: int) -> Tensor:
    """Pushes the singular values of `(batch, rows, columns)` towards 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT, rounds).mT
    linear, cubic, quintic = simd_muon.NEWTON_SCHULZ
    matrices = torch.nn.functional.normalize(matrices, dim=(1, 2))  # type: ignore[arg-type]
    for _ in range(rounds):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(
            gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), matrices, beta=linear
        )
    return matrices
