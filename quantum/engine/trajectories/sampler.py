"""Draws trajectories, and joins their kernels to torch's autograd.

A row's value is that of its path without jumps, and the mean of some trajectories with at least one, each
weighted by its probability. Values and their derivatives are unbiased. The way back draws anew, so the two
are independent, and the gradient of a loss that is quadratic in the values is unbiased too.
"""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._C._functorch import is_legacy_batchedtensor

from rholink.classical.simd import threads
from rholink.classical.simd.lanes import LANES
from rholink.quantum.engine.cpu.workspaces import give_back, take_workspace
from rholink.quantum.engine.gpu.runner import not_below_zero
from rholink.quantum.errors import InputError
from rholink.quantum.memory import require

from .jumps import LETTERS
from .program import JumpProgram
from .strings import LANE_BITS
from .sweep import SweepCall, sweep_rows, thread_vectors

# Processor cycles for one Pauli string: on 16 amplitudes, and to set up. Then what a step takes in Python.
_PAIR_CYCLES, _SETUP_CYCLES, _CALL_CYCLES = 5, 50, 1_000_000
# A rotation is run twice and then takes three passes on the way back.
_STEP_PASSES = 5
# The hazard of a certain jump: exp(−50) is below what a float64 draw resolves.
_CERTAIN = 50.0
# Rows are drawn in chunks, whose tables of jumps hold about this many numbers.
_JUMPS_AT_ONCE = 1 << 20
_SURELY_FITS_BYTES = 64 << 20


class TrajectorySampler:
    """One program, on the CPU."""

    def __init__(self, program: JumpProgram) -> None:
        self._program, self._size = program, 1 << max(program.qubits - LANE_BITS, 0)
        self.gates, self.observed = program.gates, len(program.tables.observed)
        with np.errstate(divide="ignore"):
            hazards = np.minimum(-np.log1p(-program.chances), _CERTAIN)
        # No jump comes before site s with the probability exp(−hazards[s]).
        self._hazards = np.concatenate([[0], np.cumsum(hazards)])
        self._chance = -math.expm1(-self._hazards[-1])
        expected = program.chances.sum()
        self._usual_levels = 2 + min(len(hazards), math.ceil(expected + 5 * math.sqrt(expected) + 5))

    def cycles(self, rows: int, count: int) -> float:
        """Roughly what `count` trajectories for each row cost, forward and back."""
        tables, chances = self._program.tables, self._program.chances
        firsts = -np.diff(np.exp(-self._hazards))
        terms = np.count_nonzero(tables.operators, axis=2).max(axis=1, initial=0)
        passes = terms + np.count_nonzero(tables.effects.any(axis=1), axis=1)
        whole = len(tables.generators) + len(tables.observed)
        branch = firsts @ (whole - tables.positions[:-1]) + chances @ passes[tables.channels]
        each = (whole + count * branch / self._chance) * (_PAIR_CYCLES * self._size + _SETUP_CYCLES)
        return rows * each * _STEP_PASSES + _CALL_CYCLES

    def memory_bytes(self, dtype: torch.dtype) -> int:
        """What one thread usually takes."""
        return thread_vectors(self._size, self._usual_levels) * LANES * dtype.itemsize

    def estimate(
        self, inputs: Tensor, weights: Tensor, count: int, rng: np.random.Generator
    ) -> tuple[Tensor, Tensor]:
        """The outputs, `(rows, outputs)`, with autograd, and their standard errors."""
        program = self._program
        per_row = program.angles.columns.per_row(inputs, weights)
        angles = program.angles.evaluate(per_row.double(), weights.double())
        chunks = angles.split(max(1, _JUMPS_AT_ONCE // (count * self._usual_levels)))
        strings = torch.cat([_Trajectories.apply(chunk, self, count, inputs.dtype, rng) for chunk in chunks])
        coefficients = torch.from_numpy(program.coefficients)
        outputs = strings.double() @ coefficients[1:] + coefficients[0]
        jumped = outputs[:, 1:]
        mean = jumped.mean(1)
        spread = (jumped.detach() - mean.detach()[:, None]).square_().sum(1).sqrt_()
        values = outputs[:, 0].lerp(mean, self._chance).to(inputs.dtype)
        errors = spread.to(inputs.dtype) * (self._chance / math.sqrt(count * (count - 1)))
        return not_below_zero(values) if program.probabilities else values, errors

    def sweep(
        self, halves: tuple[Tensor, Tensor], values: Tensor, rng: np.random.Generator, back: bool
    ) -> Tensor:
        """Fills `values` in or, going back, returns the angles' slopes for theirs."""
        rows, (cos, sin) = len(values), (half.numpy() for half in halves)
        sites = self._draw_sites(rows, values.shape[1] - 1, rng)
        levels, count = sites.shape[2], min(rows, threads.allowed())
        vectors = thread_vectors(self._size, levels)
        if (needed := count * vectors * LANES * values.dtype.itemsize) > _SURELY_FITS_BYTES:
            require(needed, f"Sampling trajectories of {self._program.qubits} qubits", "use fewer qubits")
        slopes, notes = np.zeros(cos.shape), np.empty((count, levels + LETTERS, 2))
        arrays = sites, rng.random(sites.shape), values.numpy(), slopes, notes
        workspace = take_workspace(needed)
        call = SweepCall(cos, sin, *arrays, count, self._size, workspace.address, vectors, back)
        threads.launch(sweep_rows, count, self._program.tables, call)
        give_back(workspace)
        return torch.from_numpy(slopes)

    def _draw_sites(self, rows: int, count: int, rng: np.random.Generator) -> np.ndarray:
        """Where each trajectory jumps. A row's first jumps come from `count` equally likely stretches."""
        hazards, end = self._hazards, len(self._hazards) - 1
        reached = -np.log1p(-self._chance * (np.arange(count) + rng.random((rows, count))) / count)
        # Rounding must not take a first jump past the last site.
        sites = [np.minimum(np.searchsorted(hazards, reached, "right"), end) - 1]
        while sites[-1].min() < end:
            reached = hazards[np.minimum(sites[-1] + 1, end)] + rng.standard_exponential((rows, count))
            sites.append(np.searchsorted(hazards, reached, "right") - 1)
        return np.stack(sites, axis=2)


class _Trajectories(torch.autograd.Function):
    """`(rows, rotations)` angles → `(rows, 1 + count, strings)` expectation values."""

    @staticmethod
    def forward(
        ctx: Any,
        angles: Tensor,
        sampler: TrajectorySampler,
        count: int,
        dtype: torch.dtype,
        rng: np.random.Generator,
    ) -> Tensor:
        half = angles.contiguous() / 2
        halves = half.cos(), half.sin()
        values = angles.new_empty(len(angles), 1 + count, sampler.observed, dtype=dtype)
        sampler.sweep(halves, values, rng, back=False)
        ctx.parts = sampler, halves, rng
        return values

    @staticmethod
    def backward(ctx: Any, slopes: Tensor) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled() or is_legacy_batchedtensor(slopes):
            raise InputError(
                "Sampled trajectories give plain first derivatives only; call eval() on the layer for others."
            )
        sampler, halves, rng = ctx.parts
        return sampler.sweep(halves, slopes.contiguous(), rng, back=True), None, None, None, None
