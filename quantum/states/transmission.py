"""The circuits that carry a batch of states, and how their results add up to outcome frequencies."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rholink.quantum.backend import Request, Result
from rholink.quantum.errors import InputError

from .outcomes import describe_counts, draw_frequencies, standard_errors


@dataclass(frozen=True)
class Part:
    """One request, and whose outcomes its rows are.

    Attributes:
        states: `(rows,)`, the state of each row, or None if every row counts for all states.
        shares: `(rows,)`, each row's part of its state's copies in this basis.
    """

    request: Request
    basis: int
    states: Tensor | None
    shares: Tensor


@dataclass(frozen=True)
class Transmission:
    """What `StateLink.circuits` returns. Run `requests` on any backend, and give `frequencies` the results.

    Attributes:
        shape: (states, K, n).
        copies: `(states, K)`, or None if the rows are weighted by their probabilities.
        seed: For the outcomes of the copies, should a backend answer with exact probabilities.
    """

    parts: Sequence[Part]
    shape: tuple[int, int, int]
    dtype: torch.dtype
    copies: NDArray[np.int64] | None
    seed: int

    @property
    def requests(self) -> list[Request]:
        return [part.request for part in self.parts]

    def frequencies(self, results: Sequence[Result]) -> Result:
        """The outcome frequencies, `(states, K, n)`. What leaked past the n levels is missing from them."""
        expected = [(len(request.inputs), request.experiment.outputs) for request in self.requests]
        if [tuple(result.values.shape) for result in results] != expected:
            raise InputError("These results do not answer this transmission. Run its requests, in order.")
        if not results:
            return Result(torch.zeros(self.shape, dtype=self.dtype), "no states")
        results = self._sampled(results)
        values = self._mean([result.values for result in results])
        drifts = [self._mean(each).detach() for each in zip(*(r.drifts for r in results), strict=False)]
        errors = self._shot_errors(results, values.detach())
        if errors is not None:
            errors = reduce(torch.hypot, drifts, errors).to(self.dtype)
        raw = None
        if any(result.raw for result in results):
            raw = self.frequencies([result.raw or result for result in results])
        drifts = [drift.to(self.dtype) for drift in drifts]
        return Result(values.to(self.dtype), self._origin(results), errors, raw, tuple(drifts))

    def _pairs(self, results: Sequence[Result]) -> list[tuple[Part, Result]]:
        return list(zip(self.parts, results, strict=True))

    def _sampled(self, results: Sequence[Result]) -> list[Result]:
        """Draws the outcomes of rows whose shots an exact backend ignored."""
        generator, sampled = np.random.default_rng(self.seed), []
        for part, result in self._pairs(results):
            if part.request.shots is not None and result.errors is None:
                shots = np.asarray(part.request.shots)
                values = draw_frequencies(result.values, shots, generator)
                origin = f"outcomes drawn from {result.origin}"
                result = Result(values, origin, standard_errors(values * (1 - values), shots))
            sampled.append(result)
        return sampled

    def _mean(self, terms: Sequence[Tensor]) -> Tensor:
        return self._add([part.shares[:, None] * term for part, term in zip(self.parts, terms, strict=True)])

    def _add(self, terms: Sequence[Tensor]) -> Tensor:
        """Sums `(rows, 2^q)` for each part into `(states, K, n)`."""
        states, bases, levels = self.shape
        sums = [terms[0].new_zeros(states, levels)] * bases
        for part, term in zip(self.parts, terms, strict=True):
            if part.states is None:
                sums[part.basis] = sums[part.basis] + term[:, :levels].sum(dim=0)
            else:
                sums[part.basis] = sums[part.basis].index_add(0, part.states, term[:, :levels])
        return torch.stack(sums, dim=1)

    def _shot_errors(self, results: Sequence[Result], values: Tensor) -> Tensor | None:
        terms = []
        for part, result in self._pairs(results):
            if result.errors is None:
                return None
            shares = part.shares.detach()[:, None]
            variances = (result.errors**2 - sum(drift**2 for drift in result.drifts)).clamp(min=0)
            if part.request.shots is None:
                terms.append(shares**2 * variances)
            else:
                # Which row a copy went to is chance too, so this is the mean square over all the copies.
                freedom = shares.new_tensor(part.request.shots)[:, None] - 1
                spread = torch.where(freedom > 0, variances * freedom, 0)
                terms.append(shares * (spread + result.values.detach() ** 2))
        if self.copies is None:
            return self._add(terms).sqrt()
        return standard_errors(self._add(terms) - values**2, self.copies)

    def _origin(self, results: Sequence[Result]) -> str:
        if self.copies is None:
            source = "; ".join(dict.fromkeys(result.origin for result in results))
            return f"{source}, with circuits weighted by their probabilities"
        # The shots of single rows would misstate what a state was given.
        source = "; ".join(dict.fromkeys(result.source or result.origin for result in results))
        return f"{source}, {describe_copies(self.copies)}"


def describe_copies(copies: NDArray[np.int64]) -> str:
    """`(states, K)` in words."""
    noun = "copy" if copies.max(initial=0) == 1 else "copies"
    each = f" in each of {copies.shape[1]} bases" if copies.shape[1] > 1 else ""
    return f"{describe_counts(copies)} {noun} of each state{each}"
