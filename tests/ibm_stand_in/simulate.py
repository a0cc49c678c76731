"""Runs the programs that the stand-in receives, without gate noise, and with none of rholink's code."""

import numpy as np
import rustworkx
from ibm_quantum_schemas.common import CompressedTensorModel
from ibm_quantum_schemas.executor.version_2_0 import QuantumProgramResultModel
from qiskit.circuit import ParameterExpression
from qiskit.circuit.library import CXGate
from qiskit_ibm_runtime.fake_provider.executor.broadcast_sample import broadcast_sample
from qiskit_ibm_runtime.quantum_program.params_converters import QUANTUM_PROGRAM_PARAMS_CONVERTERS

_IDLE = ("barrier", "delay", "id")


def decode(params):
    converter = QUANTUM_PROGRAM_PARAMS_CONVERTERS[params["schema_version"]]
    return converter.decoder(converter.model.model_validate(params))[0]


def run(program, generator, sampler):
    """The result as IBM sends it. `sampler` is `sample` with its `misread`, or a noisier one like it."""
    data = []
    for item in program.items:
        arrays = {}
        if hasattr(item, "samplex"):
            item.samplex.finalize()
            arrays = broadcast_sample(item.samplex, item.samplex_arguments, item.shape, generator)
            values = arrays.pop("parameter_values")
        else:
            values = item.circuit_arguments
        rows = values.reshape(int(np.prod(item.shape)), -1).astype(float)
        bits = sampler(item.circuit, rows, program.shots, generator)
        for register in item.circuit.cregs:
            columns = [item.circuit.find_bit(bit).index for bit in register]
            arrays[register.name] = bits[..., columns].reshape(*item.shape, program.shots, -1)
        results = {name: CompressedTensorModel.from_numpy(array) for name, array in arrays.items()}
        data.append({"results": results, "metadata": {}})
    return QuantumProgramResultModel(
        data=data,
        metadata={"chunk_timing": []},
        passthrough_data=program.passthrough_data,
        semantic_role=program._semantic_role,
    ).model_dump_json()


def sample(circuit, rows, shots, generator, misread):
    """`(rows, shots, classical bits)`. Each connected part of the circuit is simulated apart.

    `misread(qubit)` gives the chances of 0 read as 1, and of 1 read as 0.
    """
    gates, reads, wires = _on_wires(circuit, rows)
    graph = rustworkx.PyGraph()
    graph.add_nodes_from(range(wires))
    graph.add_edges_from_no_data([tuple(on) for _, on in gates if len(on) == 2])
    bits = np.zeros((len(rows), shots, circuit.num_clbits), dtype=bool)
    for part in map(sorted, rustworkx.connected_components(graph)):
        if not any(wire in reads for wire in part):
            continue
        state = np.zeros((len(rows), 2 ** len(part)), dtype=complex)
        state[:, 0] = 1
        for matrix, on in gates:
            if on[0] in part:
                state = _apply(matrix, state, [part.index(wire) for wire in on])
        chances = np.abs(state) ** 2
        outcomes = np.array([generator.choice(len(each), shots, p=each / each.sum()) for each in chances])
        for place, wire in enumerate(part):
            for qubit, bit in reads.get(wire, ()):
                true = outcomes >> place & 1
                bits[..., bit] = true ^ (generator.random(true.shape) < np.take(misread(qubit), true))
    return bits


def _on_wires(circuit, rows):
    """A reset moves its qubit to a fresh wire, and a gate after a measurement acts on a copy."""
    column = {parameter: index for index, parameter in enumerate(circuit.parameters)}
    wire, wires = list(range(circuit.num_qubits)), circuit.num_qubits
    gates, reads = [], {}
    for step in circuit.data:
        qubits = [circuit.find_bit(qubit).index for qubit in step.qubits]
        if step.name == "measure":
            reads.setdefault(wire[qubits[0]], []).append((qubits[0], circuit.find_bit(step.clbits[0]).index))
        elif step.name == "reset":
            wire[qubits[0]], wires = wires, wires + 1
        elif step.name not in _IDLE:
            for qubit in qubits:
                if wire[qubit] in reads:
                    gates.append((CXGate().to_matrix(), [wire[qubit], wires]))
                    wire[qubit], wires = wires, wires + 1
            gates.append((matrix_of(step, rows, column), [wire[qubit] for qubit in qubits]))
    return gates, reads, wires


def matrix_of(step, rows, column):
    if not step.is_parameterized():
        return step.matrix
    (angle,) = step.params
    assert step.name == "rz" and isinstance(angle, ParameterExpression)
    # The slopes are numbers only if the expression is linear.
    slopes = sum(float(angle.gradient(each)) * rows[:, column[each]] for each in angle.parameters)
    angles = angle.bind_all(dict.fromkeys(angle.parameters, 0.0)) + slopes
    return np.exp(0.5j * angles[:, None, None] * [-1, 1]) * np.eye(2)


def _apply(matrix, state, places):
    width = state.shape[1].bit_length() - 1
    axes, ends = [width - place for place in reversed(places)], range(1, len(places) + 1)
    moved = np.moveaxis(state.reshape(len(state), *[2] * width), axes, ends)
    turned = (matrix @ moved.reshape(len(state), 2 ** len(places), -1)).reshape(moved.shape)
    return np.moveaxis(turned, ends, axes).reshape(state.shape)
