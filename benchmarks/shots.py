"""`python -m benchmarks.shots [SCALE]`: seconds for many rows on Aer, from the circuit to its values."""

import argparse
import time

import torch
from qiskit import QuantumCircuit
from qiskit.circuit import ParameterVector

from rholink.hardware import get_backend
from rholink.quantum import Experiment, Request, ansatz, embedding

DEVICE = "fake_fez"


def winner() -> Experiment:
    features, circuit = embedding("angle", qubits=10), ansatz("mps", qubits=10, layers=3)
    return Experiment(features.compose(circuit), features.parameters, circuit.parameters)


def small_template() -> Experiment:
    """Shaped like a state preparation on three qubits."""
    circuit, angles = QuantumCircuit(3), ParameterVector("angle", 14)
    for index, angle in enumerate(angles):
        (circuit.ry if index < 7 else circuit.rz)(angle, index % 3)
        if index % 7:
            circuit.cx((index + 1) % 3, index % 3)
    return Experiment(circuit, angles, measured=range(3))


def main(scale: float) -> None:
    torch.manual_seed(0)
    print("| circuit | noise | rows | distinct | shots | seconds |\n|---|---|--:|--:|--:|--:|")
    for name, build, noise, distinct, repeats, shots in (
        ("mps, 10 × 3", winner, DEVICE, 1000, 1, 1024),
        ("mps, 10 × 3", winner, "global:0.1", 1000, 1, 1024),
        ("3 qubits, 14 angles", small_template, None, 10_000, 3, 5),
        ("3 qubits, 14 angles", small_template, DEVICE, 10_000, 3, 5),
    ):
        experiment = build()
        rows = torch.rand(max(1, round(distinct * scale)), len(experiment.inputs)).repeat(repeats, 1)
        request = Request(experiment, rows, torch.rand(len(experiment.weights)))
        start = time.perf_counter()
        get_backend("aer", noise=noise, shots=shots).run([request])
        seconds = time.perf_counter() - start
        print(f"| {name} | {noise} | {len(rows):,} | {len(rows) // repeats:,} | {shots:,} | {seconds:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.shots", description=__doc__)
    parser.add_argument("scale", nargs="?", type=float, default=1, help="the share of the rows to run")
    main(parser.parse_args().scale)
