"""CPU kernels that evaluate a graph of Pauli expectation values for a tile of rows, and its adjoint."""

from rholink.classical.simd.lanes import Lanes, Pointer, clear, filled, kernel
from rholink.quantum.engine.compile.graph import Graph
from rholink.quantum.engine.compile.pauli_strings import ONE, ZERO

from .rotors import Factors, add_torque, quaternion


@kernel
def _bloch_rotation(factors: Factors, rotor: int) -> tuple[Lanes, ...]:
    """The rotor as a 3 × 3 matrix, row by row."""
    w, x, y, z = quaternion(factors, rotor)
    x2, y2, z2 = x + x, y + y, z + z
    return (
        *(1.0 - y2 * y - z2 * z, x2 * y - z2 * w, x2 * z + y2 * w),
        *(x2 * y + z2 * w, 1.0 - x2 * x - z2 * z, y2 * z - x2 * w),
        *(x2 * z - y2 * w, y2 * z + x2 * w, 1.0 - x2 * x - y2 * y),
    )


@kernel
def evaluate_graph(graph: Graph, factors: Factors, values: Pointer, outputs: Pointer) -> None:
    values[ZERO], values[ONE] = filled(values, 0.0), filled(values, 1.0)
    for step in range(len(graph.rotors)):
        xx, xy, xz, yx, yy, yz, zx, zy, zz = _bloch_rotation(factors, graph.rotors[step])
        bloch_vectors = graph.bloch_vectors[graph.starts[step] : graph.starts[step + 1]]
        for k in range(len(bloch_vectors)):
            sources, targets, signs = (
                bloch_vectors[k].sources,
                bloch_vectors[k].targets,
                bloch_vectors[k].signs,
            )
            x, y, z = values[sources[0]], values[sources[1]], values[sources[2]]
            values[targets[0]] = (xx * x + xy * y + xz * z) * signs[0]
            values[targets[1]] = (yx * x + yy * y + yz * z) * signs[1]
            values[targets[2]] = (zx * x + zy * y + zz * z) * signs[2]
    for k in range(len(graph.readings)):
        reading = graph.readings[k]
        outputs[reading.output] += values[reading.node] * reading.coefficient


@kernel
def undo_graph(graph: Graph, factors: Factors, values: Pointer, slopes: Pointer, outputs: Pointer) -> None:
    """Takes the outputs' slopes back through the nodes to the factors."""
    clear(slopes, graph.nodes)
    for k in range(len(graph.readings)):
        reading = graph.readings[k]
        slopes[reading.node] += outputs[reading.output] * reading.coefficient
    for step in range(len(graph.rotors) - 1, -1, -1):
        xx, xy, xz, yx, yy, yz, zx, zy, zz = _bloch_rotation(factors, graph.rotors[step])
        about_x = about_y = about_z = filled(values, 0.0)
        bloch_vectors = graph.bloch_vectors[graph.starts[step] : graph.starts[step + 1]]
        for k in range(len(bloch_vectors)):
            sources, targets, signs = (
                bloch_vectors[k].sources,
                bloch_vectors[k].targets,
                bloch_vectors[k].signs,
            )
            i, j, m = sources[0], sources[1], sources[2]
            a, b, c = (
                slopes[targets[0]] * signs[0],
                slopes[targets[1]] * signs[1],
                slopes[targets[2]] * signs[2],
            )
            p, q, r = xx * a + yx * b + zx * c, xy * a + yy * b + zy * c, xz * a + yz * b + zz * c
            x, y, z = values[i], values[j], values[m]
            about_x += y * r - z * q
            about_y += z * p - x * r
            about_z += x * q - y * p
            # Adding to ZERO would be harmless, but each Bloch vector would wait for the one before.
            if i != ZERO:
                slopes[i] += p
            if j != ZERO:
                slopes[j] += q
            if m != ZERO:
                slopes[m] += r
        add_torque(factors, graph.rotors[step], about_x, about_y, about_z)
