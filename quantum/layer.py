"""A circuit as a torch layer."""

from collections.abc import Callable, Iterable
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
from torch.compiler import is_dynamo_compiling

from .backend import Backend, Result
from .errors import InputError
from .experiment import Experiment, Observable
from .network import CircuitNetwork

# TorchConnector registers one tensor under both names.
_WEIGHT_NAMES = ("weight", "_weights")
_PRECISIONS = (torch.float32, torch.float64)
_WIDER_THAN_FLOAT32 = (torch.float64, torch.int32, torch.int64, torch.uint32, torch.uint64)


class QuantumLayer(TorchConnector):
    """Maps `(..., inputs)` to `(..., outputs)`, with autograd for inputs and weights.

    It answers a float64 input in float64, and any other in float32, or in half precision after `.half()`
    or `.bfloat16()`.

    Args:
        circuit: Any Qiskit circuit.
        inputs: The parameters that take the input's columns, in this order.
        weights: The parameters that take the entries of `layer.weight`, in this order.
        observables: One output each. The default is Z on qubit 0, 1, …
        backend: The default is the exact engine.
        initial_weights: The default is uniform on [−1, 1]. Float64 values are kept as they are.
        measured: In place of observables, qubits whose 2ᵏ probabilities are the outputs.
        state: In place of observables, the outputs are the 2ⁿ complex amplitudes, in Qiskit's order.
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
        state: bool = False,
    ) -> None:
        experiment = Experiment(
            circuit, inputs, weights, observables=observables, measured=measured, state=state
        )
        self._connect(CircuitNetwork(experiment, backend), initial_weights)

    @classmethod
    def from_qnn(
        cls,
        qnn: EstimatorQNN | SamplerQNN,
        initial_weights: Tensor | ArrayLike | None = None,
        sparse: bool | None = None,
        *,
        backend: Backend | None = None,
    ) -> Self:
        """Stands in for `TorchConnector(qnn)`. It answers in its weights' dtype, at first torch's default."""
        layer = cls.__new__(cls)
        layer._connect(CircuitNetwork.from_qnn(qnn, backend), initial_weights)
        layer._follows_input, layer._sparse = False, qnn.sparse if sparse is None else sparse
        return layer.to(torch.get_default_dtype())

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
            dtype = values.dtype if values.is_floating_point() else torch.get_default_dtype()
            self._weights = torch.nn.Parameter(values.to(dtype))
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
        # torch.compile cannot trace Qiskit or the kernels, so it is sent round the layer.
        if is_dynamo_compiling():
            return torch.compiler.disable(QuantumLayer.forward)(self, input_data)
        network, (inputs, weights, dtype) = self._neural_network, self._arguments(input_data)
        values = network.binned(network.measure(inputs, weights, self.training).values)
        if dtype is not None:
            values = _cast(values, dtype)
        if input_data is None or input_data.ndim != 2:
            values = values.reshape((*_batch_shape(input_data), *network.output_shape))
        return values.to_sparse() if self._sparse else values

    def measure(self, input_data: Tensor | None = None) -> Result:
        """The experiment's outputs with their standard errors, origin, and any values before mitigation."""
        if is_dynamo_compiling():
            return torch.compiler.disable(QuantumLayer.measure)(self, input_data)
        inputs, weights, dtype = self._arguments(input_data)
        shape = (*_batch_shape(input_data), self.experiment.outputs)
        result = self._neural_network.measure(inputs, weights, self.training)
        return _mapped(result, lambda tensor: _cast(tensor.reshape(shape), dtype))

    def _arguments(self, inputs: Tensor | None) -> tuple[Tensor, Tensor, torch.dtype | None]:
        """Rows and weights in the precision to compute in, and the answer's dtype if that is another."""
        weights, width = self._parameters["weight"], self._neural_network.num_inputs
        if inputs is None:
            inputs = weights.new_empty(0)
        if not isinstance(inputs, Tensor) or inputs.is_complex():
            raise InputError(
                f"The input must be a real torch tensor, got {getattr(inputs, 'dtype', inputs)!r}."
            )
        if inputs.ndim != 2 or inputs.shape[1] != width:
            if (inputs.shape[-1] if inputs.ndim else 1) != width:
                raise InputError(f"The input must have shape (..., {width}), got {tuple(inputs.shape)}.")
            inputs = inputs.reshape(_batch_shape(inputs).numel(), width)
        if inputs.dtype is weights.dtype in _PRECISIONS:
            return inputs, weights, None
        working, answer = self._precisions(inputs.dtype, weights.dtype)
        return (
            inputs if inputs.dtype is working else inputs.to(working),
            weights if weights.dtype is working else weights.to(working),
            None if answer is working else answer,
        )

    def _precisions(self, inputs: torch.dtype, weights: torch.dtype) -> tuple[torch.dtype, torch.dtype]:
        """The dtypes to compute and to answer in. A large angle needs every digit that it was given."""
        answer = weights
        if self._follows_input and inputs is torch.float64:
            answer = inputs
        elif self._follows_input and inputs.is_floating_point and weights is torch.float64:
            answer = torch.float32
        wide = inputs in _WIDER_THAN_FLOAT32 or (
            weights is torch.float64 and (answer is weights or self._neural_network.magnifies_weights)
        )
        return torch.float64 if wide else torch.float32, answer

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


def _cast(values: Tensor, dtype: torch.dtype | None) -> Tensor:
    """Amplitudes stay complex, in single precision at least."""
    if dtype is not None and values.is_complex():
        dtype = torch.promote_types(dtype, torch.float32).to_complex()
    return values.to(dtype=dtype)


def _mapped(result: Result, change: Callable[[Tensor], Tensor]) -> Result:
    return replace(
        result,
        values=change(result.values),
        errors=None if result.errors is None else change(result.errors),
        raw=result.raw and _mapped(result.raw, change),
        drifts=tuple(map(change, result.drifts)),
    )


def _batch_shape(inputs: Tensor | None) -> torch.Size:
    return torch.Size() if inputs is None else inputs.shape[:-1]
