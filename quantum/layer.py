"""A circuit as a torch layer."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit_machine_learning.connectors import TorchConnector
from qiskit_machine_learning.neural_networks import EstimatorQNN, SamplerQNN
from torch import Tensor

from .backend import Backend, Result
from .errors import InputError
from .experiment import Experiment, Observable
from .network import CircuitNetwork

# TorchConnector registers one tensor under both names.
_WEIGHT_NAMES = ("weight", "_weights")


class QuantumLayer(TorchConnector):
    """Maps `(..., inputs)` to `(..., outputs)`, with autograd for inputs and weights.

    It computes in the precision of its input: float64 for float64, and otherwise float32.

    Args:
        circuit: Any Qiskit circuit.
        inputs: The parameters that take the input's columns, in this order.
        weights: The parameters that take the entries of `layer.weight`, in this order.
        observables: One output each. The default is Z on qubit 0, 1, …
        backend: The default is the exact engine.
        initial_weights: The default is uniform on [−1, 1]. Float64 values are kept as they are.
        measured: In place of observables, qubits whose 2ᵏ probabilities are the outputs.
    """

    _neural_network: CircuitNetwork
    _parameters: dict[str, Any]

    def __init__(
        self,
        circuit: QuantumCircuit,
        inputs: Iterable[Parameter] = (),
        weights: Iterable[Parameter] = (),
        observables: Observable | Iterable[Observable] | None = None,
        backend: Backend | None = None,
        initial_weights: Tensor | ArrayLike | None = None,
        *,
        measured: Iterable[int] | None = None,
    ) -> None:
        experiment = Experiment(circuit, inputs, weights, observables=observables, measured=measured)
        self._connect(CircuitNetwork(experiment, backend), initial_weights)

    @classmethod
    def from_qnn(
        cls,
        qnn: EstimatorQNN | SamplerQNN,
        initial_weights: Tensor | ArrayLike | None = None,
        *,
        backend: Backend | None = None,
    ) -> Self:
        """Stands in for `TorchConnector(qnn)`. Like that, it answers in float32, until `.double()`."""
        layer = cls.__new__(cls)
        layer._connect(CircuitNetwork.from_qnn(qnn, backend), initial_weights)
        layer._follows_input, layer._sparse = False, qnn.sparse
        return layer.float()

    def _connect(self, network: CircuitNetwork, initial_weights: Tensor | ArrayLike | None) -> None:
        if initial_weights is None:
            super().__init__(network)
        else:
            values = torch.as_tensor(initial_weights).detach().clone()
            if values.shape != (network.num_weights,) or values.is_complex() or not values.isfinite().all():
                raise InputError(
                    f"initial_weights must be {network.num_weights} finite real numbers, "
                    f"got shape {tuple(values.shape)} of {values.dtype}."
                )
            # Given no values, the parent would draw from torch's random generator.
            super().__init__(network, np.zeros(0))
            self._weights = torch.nn.Parameter(values if values.is_floating_point() else values.float())
        self._follows_input = True

    @property
    def backend(self) -> Backend:
        return self._neural_network.backend

    @backend.setter
    def backend(self, backend: Backend) -> None:
        self._neural_network.backend = backend

    @property
    def experiment(self) -> Experiment:
        return self._neural_network.experiment

    def forward(self, input_data: Tensor | None = None) -> Tensor:
        network = self._neural_network
        values = network.binned(network.measure(*self._arguments(input_data)).values)
        if input_data is None or input_data.ndim != 2:
            values = values.reshape((*_batch_shape(input_data), *network.output_shape))
        return values.to_sparse() if self._sparse else values

    def measure(self, input_data: Tensor | None = None) -> Result:
        """The experiment's outputs with their standard errors, origin, and any values before mitigation."""
        result = self._neural_network.measure(*self._arguments(input_data))
        return _reshaped(result, (*_batch_shape(input_data), self.experiment.outputs))

    def _arguments(self, inputs: Tensor | None) -> tuple[Tensor, Tensor]:
        weights, width = self._parameters["weight"], self._neural_network.num_inputs
        if inputs is None:
            inputs = weights.new_empty(0)
        if not isinstance(inputs, Tensor) or inputs.is_complex():
            raise InputError(
                f"The input must be a real torch tensor, got {getattr(inputs, 'dtype', inputs)!r}."
            )
        if inputs.ndim != 2 or inputs.size(1) != width:
            if (inputs.shape[-1] if inputs.ndim else 1) != width:
                raise InputError(f"The input must have shape (..., {width}), got {tuple(inputs.shape)}.")
            inputs = inputs.reshape(_batch_shape(inputs).numel(), width)
        leader = inputs if self._follows_input and inputs.is_floating_point() else weights
        dtype = torch.float64 if leader.dtype is torch.float64 else torch.float32
        return (
            inputs if inputs.dtype is dtype else inputs.to(dtype),
            weights if weights.dtype is dtype else weights.to(dtype),
        )

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in _WEIGHT_NAMES:
            super().__setattr__(name, value)
        elif isinstance(value, torch.nn.Parameter):
            self._parameters.update(dict.fromkeys(_WEIGHT_NAMES, value))
        else:
            raise TypeError(f"The weight must be a torch.nn.Parameter, got {type(value).__name__}.")

    def _apply(self, *arguments: Any, **options: Any) -> Self:
        super()._apply(*arguments, **options)
        # A move to another kind of device makes one new tensor for each name.
        self._weights = self._parameters["weight"]
        return self

    def extra_repr(self) -> str:
        network = self._neural_network
        return f"inputs={network.num_inputs}, weights={network.num_weights}, outputs={network.output_shape}"


def _reshaped(result: Result, shape: tuple[int, ...]) -> Result:
    return replace(
        result,
        values=result.values.reshape(shape),
        errors=None if result.errors is None else result.errors.reshape(shape),
        raw=result.raw and _reshaped(result.raw, shape),
        drifts=tuple(drift.reshape(shape) for drift in result.drifts),
    )


def _batch_shape(inputs: Tensor | None) -> torch.Size:
    return torch.Size() if inputs is None else inputs.shape[:-1]
