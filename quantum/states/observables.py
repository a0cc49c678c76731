"""Learned observables: Hermitian matrices with tr O² = 1."""

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from rholink.quantum.errors import InputError

from .density import lower_triangle


def hermitian(coordinates: Tensor) -> Tensor:
    """`(..., n²)` real coordinates → `(..., n, n)` Hermitian matrices, with tr AB = a·b."""
    triangle = lower_triangle(coordinates)
    below = triangle.tril(-1)
    return triangle - below + (below + below.mH) / 2**0.5


class Observables(nn.Module):
    """K trainable observables on an n-level system. They start orthonormal, as far as K ≤ n² allows."""

    def __init__(self, dimension: int, count: int, *, seed: int = 0) -> None:
        super().__init__()
        if dimension < 1 or count < 1:
            raise InputError(f"Observables need n ≥ 1 and K ≥ 1, got n = {dimension} and K = {count}.")
        generator = torch.Generator().manual_seed(seed)
        self.coordinates = nn.Parameter(
            nn.init.orthogonal_(torch.empty(count, dimension**2), generator=generator)
        )

    def matrices(self) -> Tensor:
        """`(K, n, n)`, each Hermitian with tr O² = 1."""
        return hermitian(normalize(self.coordinates, dim=-1))

    def forward(self, rho: Tensor) -> Tensor:
        """tr(ρ Oₖ): `(..., n, n)` → `(..., K)`."""
        return (rho.flatten(-2) @ self.matrices().flatten(-2).mH.to(rho.dtype)).real
