"""The backend for everything that samples shots: values, standard errors and gradients from counts."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from rholink.hardware.device import Array, Batch, Budgeted, Counts, Device
from rholink.hardware.folding import with_folds
from rholink.quantum.backend import Plan, Request, Result
from rholink.quantum.errors import InputError
from rholink.quantum.memory import require
from rholink.quantum.states.outcomes import checked_copies, describe_counts
from rholink.quantum.transforms import transformed

from .gradients import shift, slopes, trainable_angles, vector_jacobian_product
from .grouping import Measurement, measurement_of, outcome_template
from .mitigation import Estimate, Extrapolation, Rescaling

# A value with its variance, raw and mitigated, as arrays and as tensors.
_BYTES_PER_VALUE = 64
# In radians: what float32 loses on an angle of about a hundred.
_ANGLE_ROUNDING = 4e-6


@dataclass(frozen=True)
class _Work:
    """A request as numbers. `trainable` lists the columns of `angles` that a backward pass shifts."""

    measurement: Measurement
    angles: Array
    shots: NDArray[np.int64]
    trainable: NDArray[np.intp]

    def batch(self, folds: int) -> Batch:
        return Batch(with_folds(self.measurement.template, folds), self.angles, self.shots)

    def shifted(self) -> "_Work":
        shots = self.shots.repeat(2 * len(self.trainable))
        return replace(self, angles=shift(self.angles, self.trainable), shots=shots)


class ShotBackend:
    """Estimates an experiment's outputs from a device's counts.

    Each row gets `shots` shots in each measurement setting, and as many again for each shifted circuit
    of a backward pass.

    Args:
        correct_readout: Whether to undo the readout error that the device reports with its counts.
        rescale: The ε of a global depolarizing channel to undo, after any readout correction.
        extrapolate: True to extrapolate to zero noise from folds 1 and 3, or the folds. Each takes `shots`.
    """

    def __init__(
        self,
        device: Device,
        *,
        shots: int,
        correct_readout: bool = False,
        rescale: Rescaling | float | None = None,
        extrapolate: bool | Sequence[int] = False,
    ) -> None:
        if not isinstance(extrapolate, bool | list | tuple):
            raise InputError(f"extrapolate must be True, False or folds such as (1, 3); got {extrapolate!r}.")
        if extrapolate is not False and rescale is not None:
            raise InputError(
                "Extrapolating and rescaling would both undo the same noise. Choose one of them."
            )
        if isinstance(extrapolate, bool):
            self.extrapolation = Extrapolation() if extrapolate else None
        else:
            self.extrapolation = Extrapolation(tuple(extrapolate))
        if isinstance(rescale, bool) or not isinstance(rescale, Rescaling | Real | None):
            raise InputError(f"rescale must be a fitted ε, as a number or a Rescaling; got {rescale!r}.")
        self.device = device
        self.shots = int(checked_copies(shots, (), "Shots"))
        self.correct_readout = bool(correct_readout)
        self.rescale = rescale if isinstance(rescale, Rescaling | None) else Rescaling(float(rescale))

    def run(self, requests: Sequence[Request]) -> list[Result]:
        if not requests:
            return []
        if transformed():
            raise InputError(
                "Shots do not work with torch.func or forward-mode AD; use backward() or torch.autograd."
            )
        angles = [request.experiment.angles(request.inputs, request.weights) for request in requests]
        works = [self._work(request, values) for request, values in zip(requests, angles, strict=True)]
        if any(each.requires_grad for each in angles) and isinstance(self.device, Budgeted):
            self.device.reserve(lambda: self._batches(works) + self._batches([*map(_Work.shifted, works)]))
        estimates = self._estimate(works)
        # The copy keeps the backward pass's mitigation what the forward pass's was.
        values = iter(_Shifted.apply(copy.copy(self), works, estimates, *angles))
        results = []
        for work, (raw, *mitigated) in zip(works, estimates, strict=True):
            result = self._result(work, raw, next(values))
            results.append(self._result(work, mitigated[0], next(values), result) if mitigated else result)
        return results

    def linearized(self, requests: Sequence[Request]) -> list[Tensor]:
        """Zeros that have the gradients of `run`'s values. Only the shifted circuits are ever sampled."""
        angles = [each.experiment.angles(each.inputs, each.weights) for each in requests]
        works = [self._work(*each) for each in zip(requests, angles, strict=True)]
        versions = 2 if self._mitigation else 1
        blanks = [np.zeros((len(each.inputs), each.experiment.outputs)) for each in requests]
        estimates = [[Estimate(blank, blank)] * versions for blank in blanks]
        return list(_Shifted.apply(copy.copy(self), works, estimates, *angles)[versions - 1 :: versions])

    def plan(self, requests: Sequence[Request], *, gradients: bool = False) -> Plan:
        """With `gradients`, counts the shifts for whichever of the inputs and weights require a gradient."""
        works = [self._work(each, each.experiment.angles(each.inputs, each.weights)) for each in requests]
        forward = self.device.plan(self._batches(works))
        if not gradients:
            return forward
        return forward + self.device.plan(self._batches([work.shifted() for work in works]))

    def sample(
        self, requests: Sequence[Request], generator: np.random.Generator | None = None
    ) -> tuple[list[Counts], str]:
        """The device's own counts of each request's `measured` qubits, row by row, and what gave them.

        Aer draws from `generator`, if there is one, in place of its own.
        """
        batches = []
        for each in requests:
            angles = each.experiment.angles(each.inputs, each.weights)
            batches.append(Batch(outcome_template(each.experiment), *self._rows(each, angles)))
        if generator is not None and hasattr(self.device, "sample_with"):
            return list(self.device.sample_with(generator, batches)), self.device.description
        return list(self.device.sample(batches)), self.device.description

    def _rows(self, request: Request, angles: Tensor) -> tuple[Array, NDArray[np.int64]]:
        """Each row's angles and shots."""
        numbers = _numbers(angles)
        if angles.dtype is not torch.float64:
            # Float32 spoils large angles. Those that it gets right stay, since ledgers know a row by them.
            precise = _numbers(request.experiment.angles(request.inputs.double(), request.weights.double()))
            numbers = np.where(np.isclose(numbers, precise, rtol=0, atol=_ANGLE_ROUNDING), numbers, precise)
        if not np.isfinite(numbers).all():
            row = np.argwhere(~np.isfinite(numbers))[0, 0]
            raise InputError(f"Row {row} gives a gate an angle that is not finite. Check inputs and weights.")
        shots = self.shots if request.shots is None else request.shots
        return numbers, checked_copies(shots, (len(numbers),), "Shots")

    def _work(self, request: Request, angles: Tensor) -> _Work:
        numbers, shots = self._rows(request, angles)
        rows, outputs = len(numbers), request.experiment.outputs
        # Or else a device would be paid for shots that cannot be read.
        what = f"Estimating {outputs:,} outputs for each of {rows:,} rows"
        require(_BYTES_PER_VALUE * max(rows, 1) * outputs, what, "measure fewer qubits, or use observables")
        return _Work(measurement_of(request.experiment), numbers, shots, trainable_angles(request))

    def _result(self, work: _Work, estimate: Estimate, values: Tensor, raw: Result | None = None) -> Result:
        errors, *drifts = (
            torch.from_numpy(each).to(values) for each in (np.sqrt(estimate.variances), *estimate.drifts)
        )
        device, settings = self.device.description, len(work.measurement.settings)
        each = f" in each of {settings} measurement settings" if settings > 1 else ""
        mended = f", {self._mitigation}" if raw else ""
        origin = f"{device}, {describe_counts(work.shots)} shots{each}{mended}"
        return Result(values, origin, errors, raw, tuple(drifts), source=device + mended)

    @property
    def _mitigation(self) -> str:
        steps = ["corrected for readout error"] if self.correct_readout else []
        steps += [str(self.extrapolation)] if self.extrapolation else []
        return " and ".join([*steps, f"rescaled for {self.rescale}"] if self.rescale else steps)

    @property
    def _folds(self) -> tuple[int, ...]:
        return self.extrapolation.folds if self.extrapolation else (1,)

    def _batches(self, works: Sequence[_Work]) -> list[Batch]:
        return [work.batch(folds) for folds in self._folds for work in works]

    def _estimate(self, works: Sequence[_Work]) -> list[list[Estimate]]:
        """For each work the raw estimate, and then any mitigated one."""
        counts, correct = self.device.sample(self._batches(works)), self.correct_readout
        estimates, *longer = (
            [work.measurement.estimate(counts, work.shots, correct_readout=correct) for work in works]
            for _ in self._folds
        )
        for work, versions, *others in zip(works, estimates, *longer, strict=True):
            if self.extrapolation:
                versions[1:] = [self.extrapolation.apply([each[-1] for each in (versions, *others)])]
            if self.rescale:
                versions[1:] = [self.rescale.apply(versions[-1], work.measurement.mixed_values)]
        return estimates


class _Shifted(torch.autograd.Function):
    """Gives each estimate's values a gradient by parameter shifts. All requests share that pass's jobs."""

    @staticmethod
    def forward(
        ctx: Any, backend: ShotBackend, works: list[_Work], estimates: list[list[Estimate]], *angles: Tensor
    ) -> tuple[Tensor, ...]:
        ctx.backend, ctx.works, ctx.slopes = backend, works, {}
        ctx.set_materialize_grads(False)
        return tuple(
            torch.from_numpy(estimate.values).to(like)
            for like, versions in zip(angles, estimates, strict=True)
            for estimate in versions
        )

    @staticmethod
    def backward(ctx: Any, *upstream: Tensor | None) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise InputError("Sampled shots give no second derivatives. Do not pass create_graph=True.")
        versions = len(upstream) // len(ctx.works)
        wanted: dict[int, dict[int, Tensor]] = {}
        for place, gradient in enumerate(upstream):
            if gradient is not None:
                wanted.setdefault(place // versions, {})[place % versions] = gradient
        # The shifted circuits give every output's slopes, so further passes through this graph buy nothing.
        if missing := [index for index in wanted if index not in ctx.slopes]:
            estimates = ctx.backend._estimate([ctx.works[index].shifted() for index in missing])
            for index, shifted in zip(missing, estimates, strict=True):
                shape = len(ctx.works[index].angles), len(ctx.works[index].trainable)
                ctx.slopes[index] = [slopes(each.values, *shape) for each in shifted]
        gradients: list[Tensor | None] = [None] * len(ctx.works)
        for index, by_version in wanted.items():
            work = ctx.works[index]
            total = torch.stack(
                [
                    vector_jacobian_product(ctx.slopes[index][version], each)
                    for version, each in by_version.items()
                ]
            ).sum(0)
            columns = torch.from_numpy(work.trainable).to(total.device)
            gradients[index] = total.new_zeros(work.angles.shape).index_add(1, columns, total)
        return None, None, None, *gradients


def _numbers(tensor: Tensor) -> Array:
    return tensor.detach().to("cpu", torch.float64, copy=True).numpy()
