"""An experiment on a backend, as a qiskit-machine-learning `NeuralNetwork`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np
import torch
from qiskit import QuantumCircuit
from qiskit.circuit import Parameter
from qiskit_machine_learning.neural_networks import EstimatorQNN, NeuralNetwork, SamplerQNN
from torch import Tensor

from .angles import Columns
from .backend import Backend, Request, Result
from .drop_in import require_clean_primitives, require_faithful_definitions
from .engine.engine import Engine
from .errors import InputError, join_qiskit_errors
from .experiment import Experiment, original_qubits
from .qnn import own_backend, translate
from .transforms import lasting_tensors

join_qiskit_errors()


class CircuitNetwork(NeuralNetwork):
    """Serves `QuantumLayer`, and also Qiskit's `TorchConnector` and `NeuralNetworkClassifier`.

    Args:
        backend: The default is the exact engine.
        bins: For each of the experiment's outputs, the flat position in `output_shape` that it adds to.
    """

    def __init__(
        self,
        experiment: Experiment,
        backend: Backend | None = None,
        *,
        bins: Sequence[int] | None = None,
        output_shape: tuple[int, ...] | None = None,
    ) -> None:
        shape = output_shape or (experiment.outputs,)
        super().__init__(len(experiment.inputs), len(experiment.weights), False, shape, input_gradients=True)
        self.experiment, self._circuit = experiment, experiment.circuit
        self.backend: Backend = Engine() if backend is None else backend
        self._bins = None if bins is None else torch.tensor(bins)
        self._row_by_row: Experiment | None = None

    @classmethod
    def from_qnn(cls, qnn: EstimatorQNN | SamplerQNN, backend: Backend | None = None) -> Self:
        """The network with the same circuit, parameters and outputs as `qnn`."""
        experiment, bins = translate(qnn)
        require_faithful_definitions(experiment.circuit)
        if backend is None and (backend := own_backend(qnn)) is None:
            require_clean_primitives(qnn)
        network = cls(experiment, backend, bins=bins, output_shape=tuple(qnn.output_shape))
        network._circuit = qnn.circuit.copy()
        return network

    @property
    def circuit(self) -> QuantumCircuit:
        """A copy, since a change to it would not reach the compiled experiment."""
        return self._circuit.copy()

    @property
    def input_params(self) -> list[Parameter]:
        return list(self.experiment.inputs)

    @property
    def weight_params(self) -> list[Parameter]:
        return list(self.experiment.weights)

    @property
    def num_virtual_qubits(self) -> int:
        """The qubits of the circuit before any transpiling."""
        return len(original_qubits(self._circuit))

    @cached_property
    def magnifies_weights(self) -> bool:
        """Whether rounding a weight can move an angle by much more than the weight itself moves."""
        columns = Columns(self.experiment.inputs, self.experiment.weights)
        steps = self.experiment.steps(columns)
        return any(step.angle and columns.magnifies_weights(step.angle) for step in steps)

    def measure(self, inputs: Tensor, weights: Tensor, training: bool = False) -> Result:
        """The backend's answer for `(rows, inputs)`."""
        return self.backend.run([Request(self.experiment, inputs, weights, None, training)])[0]

    def binned(self, values: Tensor) -> Tensor:
        """`(rows, the experiment's outputs)` → `(rows, *output_shape)`."""
        if self._bins is None:
            return values
        if self._bins.device != values.device:
            with lasting_tensors():
                self._bins = self._bins.to(values.device)
        sums = values.new_zeros(len(values), int(np.prod(self.output_shape)))
        return sums.index_add(1, self._bins, values).unflatten(1, self.output_shape)

    def _forward(self, input_data: np.ndarray | None, weights: np.ndarray | None) -> np.ndarray:
        return self.binned(self.measure(*_tensors(input_data, weights)).values).numpy()

    def _backward(self, input_data: np.ndarray | None, weights: np.ndarray | None) -> tuple[Any, Any]:
        if self.experiment.state:
            raise InputError("Qiskit's networks have real outputs; differentiate a state with QuantumLayer.")
        # Qiskit wants each row's own weight gradients, so here each row has its own weights.
        with torch.inference_mode(False), torch.enable_grad():
            inputs, shared = _tensors(input_data, weights)
            table = torch.cat([inputs, shared.expand(len(inputs), -1)], dim=1).requires_grad_()
            totals = self.binned(self._row_values(inputs, table)).flatten(1).sum(0)
            # A backend with shots buys the shifted circuits for the first output, and reuses them.
            slopes = [torch.autograd.grad(total, table, retain_graph=True)[0] for total in totals]
        jacobian = torch.stack(slopes, dim=1).unflatten(1, self.output_shape).numpy()
        of_inputs, of_weights = np.split(jacobian, [self.num_inputs], axis=-1)
        return of_inputs if self.input_gradients else None, of_weights

    def _row_values(self, inputs: Tensor, table: Tensor) -> Tensor:
        """What has the outputs' gradients. No shots go on the values, or on gradients that nobody wants."""
        requests = self._row_requests(inputs, table)
        if hasattr(self.backend, "linearized"):
            return torch.cat(self.backend.linearized(requests))
        return torch.cat([each.values for each in self.backend.run(requests)])

    def _row_requests(self, inputs: Tensor, table: Tensor) -> list[Request]:
        source = self.experiment
        if self.backend.shots is not None and not self.input_gradients and len(inputs):
            pairs = zip(inputs.split(1), table[:, self.num_inputs :], strict=True)
            return [Request(source, *pair) for pair in pairs]
        if self._row_by_row is None:
            self._row_by_row = Experiment(
                source.circuit,
                source.inputs + source.weights,
                observables=source.observables,
                measured=source.measured,
            )
        return [Request(self._row_by_row, table, inputs.new_empty(0))]


def _tensors(inputs: np.ndarray | None, weights: np.ndarray | None) -> tuple[Tensor, Tensor]:
    return (
        torch.from_numpy(np.zeros((1, 0)) if inputs is None else inputs),
        torch.from_numpy(np.zeros(0) if weights is None else weights),
    )
