"""The fidelity kernel K(x, y) = |⟨φ(x)|φ(y)⟩|², on any backend."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, overload

import numpy as np
import torch
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit.exceptions import QiskitError
from qiskit_machine_learning.kernels import TrainableKernel
from torch import Tensor

from .backend import Backend, Plan, Request, Result
from .drop_in import require_faithful_definitions
from .engine.engine import Engine
from .errors import InputError, join_qiskit_errors
from .experiment import Experiment
from .gram import fidelities, nearest_semidefinite
from .memory import require
from .primitives.pubs import checked_backend

# An exact backend runs pairs together, up to this many probabilities.
_WINDOW_NUMBERS = 2**22
# A pair's indices and result, beside its two points.
_NUMBERS_PER_PAIR = 12

join_qiskit_errors()


@dataclass(frozen=True)
class _Pairs:
    """The circuits to run, and which of them fills each entry: 0 for none, or else its number from 1."""

    requests: list[Request]
    entries: Tensor


class FidelityKernel(TrainableKernel):
    """Serves `QSVC`, `PegasosQSVC` and `QuantumKernelTrainer` with arrays, and torch with tensors.

    The exact engine computes each point's state once. Any other backend runs φ(x), then the inverse of
    φ(y), and reads the probability of all zeros: once for each pair of different points. Equal points give 1.

    Args:
        feature_map: Its parameters, other than the training ones, take a point's columns in their order.
        backend: The default is the exact engine.
        training_parameters: The parameters that all points share.
        enforce_psd: Whether `evaluate` removes the negative eigenvalues that noise and shots leave in the
            matrix of a set of points with itself.
    """

    def __init__(
        self,
        feature_map: QuantumCircuit,
        backend: Backend | None = None,
        *,
        training_parameters: ParameterVector | Sequence[Parameter] | None = None,
        enforce_psd: bool = True,
    ) -> None:
        if not isinstance(feature_map, QuantumCircuit):
            raise InputError(f"The feature map must be a QuantumCircuit, got {type(feature_map).__name__}.")
        trained = [] if training_parameters is None else list(training_parameters)
        features = [parameter for parameter in feature_map.parameters if parameter not in trained]
        self._map = Experiment(feature_map, features, trained)
        # Transpiling may drop a parameter, but hardly all of them.
        if trained and len(features) == feature_map.num_parameters:
            raise InputError("The training parameters are not in the feature map; list its own.")
        require_faithful_definitions(self._map.circuit)
        super().__init__(
            feature_map=feature_map, training_parameters=training_parameters, enforce_psd=enforce_psd
        )
        self._num_features, self._feature_parameters = len(features), features
        self.backend = Engine() if backend is None else checked_backend(backend)

    @property
    def parameter_values(self) -> np.ndarray:
        """The training parameters' assigned values, also where those are tensors that want gradients."""
        values = [self._parameter_dict[parameter] for parameter in self._map.weights]
        return np.array([value.item() if isinstance(value, Tensor) else value for value in values])

    @overload
    def evaluate(self, x_vec: Tensor, y_vec: Tensor | None = None, *, weights: Any = None) -> Tensor: ...

    @overload
    def evaluate(self, x_vec: ArrayLike, y_vec: ArrayLike | None = None, *, weights: Any = None) -> Any: ...

    def evaluate(self, x_vec: Any, y_vec: Any = None, *, weights: Any = None) -> Any:
        """`(n, features)` and `(m, features)` → `(n, m)`. Without `y_vec`, the points with themselves.

        Given a tensor it answers with one, with autograd: in float64 if any argument has that, or else in
        float32.

        Args:
            weights: The training parameters' values, in place of the assigned ones.
        """
        in_torch = any(isinstance(each, Tensor) for each in (x_vec, y_vec, weights))
        with torch.set_grad_enabled(in_torch and torch.is_grad_enabled()):
            x, y, shared = self._arguments(x_vec, y_vec, weights)
            matrix = self._measure(x, y, shared).values
            if y is None and self._enforce_psd and not isinstance(self.backend, Engine):
                matrix = nearest_semidefinite(matrix)
        return matrix if in_torch else matrix.numpy()

    def measure(self, x_vec: Any, y_vec: Any = None, *, weights: Any = None) -> Result:
        """The matrix as the backend gave it, with its standard errors, origin and any raw values."""
        return self._measure(*self._arguments(x_vec, y_vec, weights))

    def plan(self, x_vec: Any, y_vec: Any = None, *, weights: Any = None, gradients: bool = False) -> Plan:
        """Says what `evaluate` would cost, and runs nothing."""
        x, y, shared = self._arguments(x_vec, y_vec, weights)
        exact = isinstance(self.backend, Engine)
        requests = [self._states(x, y, shared)] if exact else self._pairs(x, y, shared).requests
        return self.backend.plan(requests, gradients=gradients)

    def _arguments(self, x_vec: Any, y_vec: Any, weights: Any) -> tuple[Tensor, Tensor | None, Tensor]:
        """Tensors of one precision, with None for a second set of points that is the first."""
        if weights is None:
            values = [self._parameter_dict[parameter] for parameter in self._map.weights]
            if any(value is None for value in values):
                raise InputError(
                    "Give the training parameters values first, with assign_training_parameters."
                )
            tracked = any(isinstance(value, Tensor) for value in values)
            weights = torch.stack([torch.as_tensor(value) for value in values]) if tracked else values
            given = [x_vec, y_vec]
        else:
            given = [x_vec, y_vec, weights]
        tensors = [each for each in given if isinstance(each, Tensor)]
        single = tensors and all(each.is_floating_point() and each.itemsize <= 4 for each in tensors)
        like = torch.float32 if single else torch.float64, tensors[0].device if tensors else None
        shared = _real_tensor(weights, "training parameters' values", *like)
        if shared.shape != (len(self._map.weights),):
            raise InputError(
                f"Weights must have shape ({len(self._map.weights)},), got {tuple(shared.shape)}."
            )
        x = self._points(x_vec, *like)
        y = None if y_vec is None or y_vec is x_vec else self._points(y_vec, *like)
        same = y is None or (not x.requires_grad and not y.requires_grad and torch.equal(x, y))
        return x, None if same else y, shared

    def _points(self, given: Any, dtype: torch.dtype, device: torch.device | None) -> Tensor:
        points = _real_tensor(given, "points", dtype, device)
        if points.ndim not in (1, 2) or points.shape[-1] != self._num_features:
            raise InputError(f"Points must have shape (n, {self._num_features}), got {tuple(points.shape)}.")
        return points if points.ndim == 2 else points[None]

    def _measure(self, x: Tensor, y: Tensor | None, weights: Tensor) -> Result:
        if not isinstance(self.backend, Engine):
            pairs = self._pairs(x, y, weights)
            if self.backend.shots is None:
                results = [_all_zeros(self.backend.run([each])[0]) for each in pairs.requests]
            else:
                results = list(map(_all_zeros, self.backend.run(pairs.requests)))
            return _as_matrix(results, pairs.entries)
        result = self.backend.run([self._states(x, y, weights)])[0]
        states = [result.values] if y is None else result.values.split([len(x), len(y)])
        return Result(fidelities(*states), result.origin)

    def _states(self, x: Tensor, y: Tensor | None, weights: Tensor) -> Request:
        points = x if y is None else torch.cat([x, y])
        columns = len(x if y is None else y)
        numbers = 2 * len(points) * self._state.outputs + len(x) * columns
        if points.is_cpu and numbers > _WINDOW_NUMBERS:
            what = f"A kernel of {len(x):,} × {columns:,} points with {self._state.outputs:,} amplitudes each"
            require(2 * numbers * x.itemsize, what, "evaluate it in blocks, or use fewer qubits")
        return Request(self._state, points, weights)

    def _pairs(self, x: Tensor, y: Tensor | None, weights: Tensor) -> _Pairs:
        points = x if y is None else torch.cat([x, y])
        experiment, by_angles = self._overlap
        if by_angles:
            rows, weights = self._map.angles(points, weights), weights[:0]
        else:
            rows = points
        columns = len(x if y is None else y)
        needed = 8 * len(x) * columns * (_NUMBERS_PER_PAIR + 2 * rows.shape[1])
        require(needed, f"A kernel of {len(x):,} × {columns:,} points", "evaluate it in blocks")
        # Equal points share their circuits, unless each wants a gradient of its own.
        names = np.arange(len(points))
        if not points.requires_grad:
            _, firsts, places = np.unique(points.cpu().numpy(), True, True, axis=0)
            names = firsts[places]
        left, right = names[: len(x), None], names[None, len(points) - columns :]
        codes = np.where(left == right, -1, np.minimum(left, right) * len(points) + np.maximum(left, right))
        distinct = np.unique(codes[codes >= 0])
        entries = np.where(codes < 0, 0, distinct.searchsorted(codes) + 1)
        first, second = map(torch.from_numpy, np.divmod(distinct, max(len(points), 1)))
        inputs = torch.cat([rows[first], rows[second]], dim=1)
        # Shots go in one request, so that a device prices them all before it buys any.
        window = max(1, _WINDOW_NUMBERS // experiment.outputs if self.backend.shots is None else len(inputs))
        requests = [Request(experiment, each, weights) for each in inputs.split(window)]
        return _Pairs(requests, torch.from_numpy(entries).to(x.device))

    @cached_property
    def _state(self) -> Experiment:
        return Experiment(self._map.circuit, self._map.inputs, self._map.weights, state=True)

    @cached_property
    def _overlap(self) -> tuple[Experiment, bool]:
        """The compute-uncompute experiment, and whether it takes the map's angles in place of points."""
        source = self._map
        try:
            return _there_and_back(source.circuit, source.inputs, source.weights), False
        except QiskitError:  # An amplitude embedding has no inverse, but the rotations that make it have.
            try:
                return _there_and_back(source.template, source.template.parameters, ()), True
            except QiskitError as error:
                raise InputError(f"With noise or shots, the feature map needs an inverse: {error}") from error


def _there_and_back(
    circuit: QuantumCircuit, inputs: Sequence[Parameter], weights: Sequence[Parameter]
) -> Experiment:
    prefix = "y" * (1 + max((len(parameter.name) for parameter in (*inputs, *weights)), default=0))
    others = ParameterVector(prefix, len(inputs))
    undo = circuit.inverse().assign_parameters(dict(zip(inputs, others, strict=True)), strict=False)
    # The inverse also undoes any routing, so each qubit ends where it began.
    layout = circuit.layout
    measured = layout.initial_index_layout(filter_ancillas=True) if layout else range(circuit.num_qubits)
    return Experiment(circuit.compose(undo), [*inputs, *others], weights, measured=measured)


def _real_tensor(given: Any, name: str, dtype: torch.dtype, device: torch.device | None) -> Tensor:
    if not isinstance(given, Tensor):
        try:
            numbers = np.asarray(given)
            given = torch.from_numpy(numbers.astype(complex if numbers.dtype.kind == "c" else float))
        except (TypeError, ValueError) as error:
            raise InputError(f"The {name} must be an array of numbers: {error}") from error
    if given.is_complex() or not math.isfinite(given.detach().sum()):
        raise InputError(f"The {name} must be finite real numbers.")
    return given.to(device, dtype)


def _all_zeros(result: Result) -> Result:
    """A copy of the first outcome alone, so that the others can be freed."""
    errors = None if result.errors is None else result.errors[:, 0].clone()
    raw = result.raw and _all_zeros(result.raw)
    return Result(result.values[:, 0].clone(), result.origin, errors, raw, source=result.source)


def _as_matrix(results: Sequence[Result], entries: Tensor) -> Result:
    first = results[0]

    def spread(parts: list[Any], for_equal_points: float) -> Tensor:
        return torch.cat([parts[0].new_full((1,), for_equal_points), *parts])[entries]

    errors = None if first.errors is None else spread([each.errors for each in results], 0)
    raw = first.raw and _as_matrix([each.raw for each in results if each.raw], entries)
    return Result(
        spread([each.values for each in results], 1), first.origin, errors, raw, source=first.source
    )
