"""Small chips in a line, with errors that are chosen and not fitted."""

import numpy as np
from qiskit import QuantumCircuit
from qiskit.circuit.library import get_standard_gate_name_mapping
from qiskit.transpiler import InstructionProperties, QubitProperties, Target

from rholink.hardware.noise.fitted.device import FittedDevice
from rholink.hardware.noise.fitted.patch import Patch
from rholink.hardware.noise.fitted.sources import generators, is_coherent
from rholink.hardware.noise.fitted.timeline import Timeline


def line(gate="cx", qubits=6, seed=0):
    """sx and x take 0.05 µs, and the two-qubit gate 0.3 µs. An ecr has one direction. dt is 1 ns."""
    generator, known = np.random.default_rng(seed), get_standard_gate_name_mapping()
    target = Target(num_qubits=qubits, dt=1e-9, qubit_properties=[QubitProperties(1e-4, 1e-4)] * qubits)
    pairs = [(qubit, qubit + 1)[:: (-1) ** qubit] for qubit in range(qubits - 1)]
    pairs += [pair[::-1] for pair in pairs] * (gate != "ecr")
    singles = [(qubit,) for qubit in range(qubits)]
    for name, seconds, places in [
        *((name, 5e-8, singles) for name in ("sx", "x")),
        ("measure", 1e-6, singles),
        (gate, 3e-7, [pairs[index] for index in generator.permutation(len(pairs))]),
    ]:
        errors = generator.uniform(0.001, 0.02, len(places))
        entries = {on: InstructionProperties(seconds, e) for on, e in zip(places, errors, strict=True)}
        target.add_instruction(known[name], entries)
    for name in ("rz", "delay", "reset"):
        target.add_instruction(known[name], dict.fromkeys(singles))
    return target


def device_on(target, qubits, rates=None, *, avoid=(), name="ibm_line"):
    """`rates` has keys such as "wait 0 decay", and all others are 0. Without it, all are random."""
    generator = np.random.default_rng(1)

    def rate(source, term):
        if rates is not None:
            return rates.get(f"{source} {term}", 0.0)
        size = 0.3 if not source.is_gate else 0.04
        return generator.normal(0, size) if is_coherent(term) else generator.uniform(0, size**2)

    sources = Timeline(target, qubits).sources()
    chosen = {source: np.array([rate(source, term) for term in generators(source)]) for source in sources}
    errors = {source: 0 * each for source, each in chosen.items()}
    return FittedDevice(Patch(name, target, tuple(qubits), avoid), chosen, errors, "nothing", "2026-01-01")


def native_circuit(target, qubits, seed, steps=30):
    generator, circuit = np.random.default_rng(seed), QuantumCircuit(target.num_qubits)
    (gate,) = {"cx", "cz", "ecr"} & set(target.operation_names)
    pairs = sorted(on for on in target[gate] if set(on) <= set(qubits))
    circuit.sx(qubits)
    for kind in generator.choice(
        ["turn", "x", "pair", "delay", "barrier"], steps, p=[0.4, 0.1, 0.3, 0.1, 0.1]
    ):
        qubit = int(generator.choice(qubits))
        if kind == "turn":
            circuit.rz(generator.uniform(-3, 3), qubit)
            circuit.sx(qubit)
        elif kind == "x":
            circuit.x(qubit)
        elif kind == "pair":
            circuit.append(target.operation_from_name(gate), pairs[generator.integers(len(pairs))])
        elif kind == "delay":
            circuit.delay(*((160, qubit, "dt") if generator.random() < 0.5 else (0.4, qubit, "us")))
        else:
            circuit.barrier(qubits[:3])
    return circuit
