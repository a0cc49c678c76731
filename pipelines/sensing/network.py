"""One QNN as a torch module, and its classical twin."""

import math

import torch
from torch import Tensor, nn

from rholink.classical.dnn import ResidualDNN, seeded_linear
from rholink.classical.row_layers import KernelHead, WavyScale
from rholink.quantum import QuantumLayer

from .circuits import build_circuit
from .settings import QNNArchitecture


class _Sandwich(nn.Module):
    """The classical layers on both sides of the circuit."""

    def __init__(self, architecture: QNNArchitecture, features: int, classes: int, *, seed: int = 0) -> None:
        super().__init__()
        self.architecture = architecture
        generator = torch.Generator().manual_seed(seed)
        self.encoder = seeded_linear(features, architecture.qubits, generator)
        self.head: nn.Module
        if architecture.head == "dnn":
            self.head = ResidualDNN(architecture.qubits, classes, seed=seed)
        elif architecture.head == "kernel":
            self.head = KernelHead(architecture.qubits, classes, generator)
        else:
            self.head = seeded_linear(architecture.qubits, classes, generator)
        self.scale = WavyScale(features, architecture.waves, generator) if architecture.waves else None

    def angles(self, features: Tensor) -> Tensor:
        return self.encoder(self.scale(features) if self.scale else features) * self.architecture.angle_scale


class QNN(_Sandwich):
    """Standardised features `(rows, features)` → logits `(rows, classes)`, or standardised targets.

    Args:
        entangled: False gives the control whose circuit has only its one-qubit gates.
    """

    def __init__(
        self,
        architecture: QNNArchitecture,
        features: int,
        classes: int,
        *,
        seed: int = 0,
        entangled: bool = True,
    ) -> None:
        super().__init__(architecture, features, classes, seed=seed)
        self.parts = build_circuit(architecture, entangled=entangled)
        circuit, inputs, weights = self.parts
        generator = torch.Generator().manual_seed(seed + 1)
        start = 2 * math.pi * torch.rand(len(weights), generator=generator, dtype=torch.float32)
        self.circuit = QuantumLayer(circuit, inputs=inputs, weights=weights, initial_weights=start)

    def forward(self, features: Tensor) -> Tensor:
        return self.head(self.circuit(self.angles(features)))


class TanhControl(_Sandwich):
    """The QNN with tanh in place of its circuit."""

    def forward(self, features: Tensor) -> Tensor:
        return self.head(torch.tanh(self.angles(features)))
