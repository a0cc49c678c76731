"""What each idea for the QNN is worth, on training sessions alone: `python -m benchmarks.designs`.

Each design changes `train sensing`'s default model. It learns from the rows of a search's
trials, and is scored on their validation rows.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from qiskit import QuantumCircuit
from sklearn.preprocessing import RobustScaler

from benchmarks import DATA
from benchmarks.search import OPTIONS, POSITION, TABLES
from rholink.classical.dnn import seeded_linear
from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.source import load_split
from rholink.pipelines.sensing.network import QNN
from rholink.pipelines.sensing.search.settings import SearchSettings
from rholink.pipelines.sensing.search.trial import TrialData
from rholink.pipelines.sensing.settings import QNNArchitecture, QNNRecipe
from rholink.pipelines.sensing.trainer import RowTrainer, loss_and_accuracy
from rholink.quantum import QuantumLayer, ansatz, embedding

AMPLITUDE_QUBITS = 6


def reuploading(shape: QNNArchitecture, features: int, outputs: int, *, seed: int) -> QNN:
    """The same angles enter again, before a second layer."""
    network, inputs = QNN(shape, features, outputs, seed=seed), embedding("angle", shape.qubits)
    circuit = QuantumCircuit(shape.qubits)
    for prefix in "ab":
        circuit = circuit.compose(inputs).compose(ansatz(shape.ansatz, shape.qubits, 1, prefix=prefix))
    return _with_circuit(network, circuit, inputs, seed)


def amplitudes(shape: QNNArchitecture, features: int, outputs: int, *, seed: int) -> QNN:
    shape = replace(shape, qubits=AMPLITUDE_QUBITS)
    network, inputs = QNN(shape, features, outputs, seed=seed), embedding("amplitude", shape.qubits)
    network.encoder = seeded_linear(features, 2**shape.qubits, torch.Generator().manual_seed(seed))
    return _with_circuit(network, inputs.compose(ansatz(shape.ansatz, shape.qubits, 1)), inputs, seed)


def _with_circuit(network: QNN, circuit: QuantumCircuit, inputs: QuantumCircuit, seed: int) -> QNN:
    weights = [each for each in circuit.parameters if each not in inputs.parameters]
    start = 2 * torch.pi * torch.rand(len(weights), generator=torch.Generator().manual_seed(seed))
    network.circuit = QuantumLayer(circuit, inputs.parameters, weights, initial_weights=start)
    return network


@dataclass(frozen=True)
class Design:
    shape: QNNArchitecture = QNNArchitecture()  # noqa: RUF009
    recipe: QNNRecipe = QNNRecipe()  # noqa: RUF009
    build: Callable[..., QNN] = QNN
    robust: bool = False

    def rows(self, train: Dataset) -> TrialData:
        data = TrialData.of(train, SearchSettings(recipe=self.recipe))
        if not self.robust:
            return data
        scaler = RobustScaler(unit_variance=True).fit(data.train.features)
        parts = (
            rows._replace(features=scaler.transform(rows.features)) for rows in (data.train, data.validation)
        )
        return replace(data, **dict(zip(("train", "validation"), parts, strict=True)))

    def score(self, data: TrialData, seed: int) -> float:
        """The validation accuracy in percent, or the mean distance."""
        network = self.build(self.shape, data.train.features.shape[1], data.classes, seed=seed)
        RowTrainer(network, self.recipe, data.train, seed=seed).train_until(self.recipe.epochs)
        loss, accuracy = loss_and_accuracy(network, data.validation)
        return loss * (data.target_scale or 1) if accuracy is None else 100 * accuracy


DESIGNS = {
    "Default": Design(),
    "Two layers": Design(QNNArchitecture(layers=2)),
    "Data re-uploading": Design(build=reuploading),
    "Amplitude embedding": Design(build=amplitudes),
    "Median and quartiles as the scaler": Design(robust=True),
    "No fingerprint scaling": Design(recipe=QNNRecipe(fingerprints=False)),
    "Waves": Design(QNNArchitecture(waves=2)),
    "Kernel head": Design(QNNArchitecture(head="kernel")),
    "Scatter noise": Design(recipe=QNNRecipe(scatter_noise=0.5)),
    "Waves, scatter noise, two layers": Design(
        QNNArchitecture(layers=2, waves=2), QNNRecipe(scatter_noise=0.3)
    ),
    "The same, re-uploading": Design(QNNArchitecture(waves=2), QNNRecipe(scatter_noise=0.3), reuploading),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="holds the real tables")
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()
    tables = {
        name: load_split(args.data / file, **OPTIONS.get(name, {})).train for name, file in TABLES.items()
    }
    print(f"Validation accuracy (%), and for {POSITION} the error (m): means of {args.seeds} seeds\n")
    print(f"| Design | {' | '.join(tables)} |\n|---|{'--:|' * len(tables)}")
    for name, design in DESIGNS.items():
        datas = map(design.rows, tables.values())
        means = [np.mean([design.score(data, seed) for seed in range(args.seeds)]) for data in datas]
        print(f"| {name} | {' | '.join(f'{mean:.1f}' for mean in means)} |", flush=True)


if __name__ == "__main__":
    main()
