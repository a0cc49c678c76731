"""The fidelity kernel K(x, y) = |⟨φ(x)|φ(y)⟩|², on any backend."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, overload

import numpy as np
import torch
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter, ParameterVector
from qiskit_machine_learning.kernels import TrainableKernel
from torch import Tensor

from rholink.quantum.backend import Backend, Plan, Result, checked_backend
from rholink.quantum.drop_in import require_faithful_definitions
from rholink.quantum.engine.engine import Engine
from rholink.quantum.errors import InputError, join_qiskit_errors
from rholink.quantum.experiment import Experiment
from rholink.quantum.transforms import transformed

from .gram import nearest_semidefinite
from .pairs import PairCircuits
from .states import StateOverlaps

join_qiskit_errors()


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
        self._map = Experiment(feature_map, features, trained, measured=[0])
        # Transpiling may drop a parameter, but hardly all of them.
        if trained and len(features) == feature_map.num_parameters:
            raise InputError("The training parameters are not in the feature map; list its own.")
        require_faithful_definitions(self._map.circuit)
        super().__init__(
            feature_map=feature_map, training_parameters=training_parameters, enforce_psd=enforce_psd
        )
        self._num_features, self._feature_parameters = len(features), features
        self.backend = Engine() if backend is None else checked_backend(backend)

    def __getstate__(self) -> dict[str, Any]:
        """A copy has numbers in place of assigned tensors, which belong to this kernel's optimizer."""
        return vars(self) | {
            "_parameter_dict": dict(zip(self._map.weights, self.parameter_values, strict=True))
        }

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
            matrix = self._measure(x, y, shared, keep=not in_torch).values
            if y is None and self._enforce_psd and not isinstance(self.backend, Engine):
                matrix = nearest_semidefinite(matrix)
        return matrix if in_torch else matrix.numpy()

    def measure(self, x_vec: Any, y_vec: Any = None, *, weights: Any = None) -> Result:
        """The matrix as the backend gave it, with its standard errors, origin and any raw values."""
        return self._measure(*self._arguments(x_vec, y_vec, weights))

    def plan(self, x_vec: Any, y_vec: Any = None, *, weights: Any = None, gradients: bool = False) -> Plan:
        """Says what `evaluate` would cost, and runs nothing."""
        x, y, shared = self._arguments(x_vec, y_vec, weights)
        if isinstance(self.backend, Engine):
            requests = self._states.requests(self.backend, x, y, shared)
        else:
            requests, _ = self._pairs.requests(self.backend, x, y, shared)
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

    def _measure(self, x: Tensor, y: Tensor | None, weights: Tensor, keep: bool = False) -> Result:
        if isinstance(self.backend, Engine):
            return self._states.measure(self.backend, x, y, weights, keep)
        return self._pairs.measure(self.backend, x, y, weights)

    @cached_property
    def _states(self) -> StateOverlaps:
        return StateOverlaps(self._map)

    @cached_property
    def _pairs(self) -> PairCircuits:
        return PairCircuits(self._map)


def _real_tensor(given: Any, name: str, dtype: torch.dtype, device: torch.device | None) -> Tensor:
    if not isinstance(given, Tensor):
        try:
            numbers = np.asarray(given)
            given = torch.from_numpy(numbers.astype(complex if numbers.dtype.kind == "c" else float))
        except (TypeError, ValueError) as error:
            raise InputError(f"The {name} must be an array of numbers: {error}") from error
    if not given.is_complex():
        given = given if given.dtype is dtype and given.device == device else given.to(device, dtype)
        on_hand = given.is_cpu and not transformed()  # NumPy takes a fraction of torch's time for this.
        if np.isfinite(given.numpy(force=True)).all() if on_hand else given.isfinite().all():
            return given
    raise InputError(f"The {name} must be finite real numbers.")
