"""Wide circuits as sums of narrow parts, against Qiskit's Statevector."""

from functools import partial

import numpy as np
import pytest
import torch
from qiskit import QuantumCircuit
from qiskit.circuit.library import n_local, z_feature_map
from qiskit.quantum_info import SparsePauliOp

from rholink.quantum import Engine, Experiment, Request
from rholink.quantum.engine.autograd import evaluate
from rholink.quantum.engine.compile import cones
from rholink.quantum.engine.compiled import Compiled
from rholink.quantum.engine.engine import simulation_of
from rholink.quantum.engine.gpu.runner import TorchRunner
from rholink.quantum.engine.parts import PartsRunner, PartsSteps
from tests.quantum.engine.test_engine import random_point, run
from tests.quantum.engine.test_paths import DEVICES, assert_all_paths_match_qiskit
from tests.quantum.engine.test_trellis import between_rotations
from tests.quantum.reference import qiskit_values, random_experiment


def in_parts(experiment, dtype):
    compiled = simulation_of(experiment).compiled
    parts = [(Compiled(fused), factors) for fused, factors in cones.narrow_parts(compiled.fused, 40)]
    runner = PartsRunner([part.on_cpu(dtype, 16, True) for part, _ in parts])
    compiled.on_cpu = lambda *_: runner
    yield "kernels", "cpu", lambda inputs, weights: evaluate(compiled, inputs, weights)
    for device in map(torch.device, DEVICES):
        steps = PartsSteps([(part._torch_steps(dtype, device), factors) for part, factors in parts], device)
        whole = TorchRunner(compiled.fused, steps, device)
        yield f"torch on {device}", device, lambda x, w, run=whole: run(compiled.columns.per_row(x, w), w)


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    "names",
    [("rzz", "cp", "crz", "rz", "rx"), ("cx", "cx", "rz", "ry"), ("cz", "swap", "rxx", "cry", "t", "h")],
    ids=["diagonal", "cx", "others"],
)
def test_the_parts_of_random_circuits_add_up(names, seed, monkeypatch):
    monkeypatch.setattr(cones, "PART_CYCLES", 0)
    some = random_experiment(seed, 7, gates=4 + seed, names=names)
    some = between_rotations(some) if seed % 2 else some
    rng = np.random.default_rng(seed)
    terms = [(rng.choice(list("XYZZ")), [qubit], rng.normal()) for qubit in range(7)]
    sums = [[("", [], 0.5), *terms[:4]], *zip(terms[4:]), [("ZX", rng.permutation(7)[:2], 1)]]
    circuit = some.circuit.copy_empty_like()
    for qubit in range(7):
        circuit.ry(some.inputs[qubit % 3] + qubit, qubit)
    observables = [SparsePauliOp.from_sparse_list(each, 7) for each in sums]
    experiment = Experiment(circuit.compose(some.circuit), some.inputs, some.weights, observables=observables)
    assert len(list(cones.narrow_parts(simulation_of(experiment).compiled.fused, 40))) > 1
    assert_all_paths_match_qiskit(experiment, seed, in_parts)


def test_deep_blocks_side_by_side_cost_no_more_than_each_alone():
    width, copies = 9, 6
    features, trained = z_feature_map(width), n_local(width, ["ry", "rz"], "cx", "circular", reps=8)
    block, roles = features.compose(trained), (features.parameters, trained.parameters)
    circuit = QuantumCircuit(width * copies)
    for first in range(copies):
        circuit.compose(block, range(first, width * copies, copies), inplace=True)
    narrow, wide = Experiment(block, *roles), Experiment(circuit, *roles)
    point = random_point(wide)
    expected = qiskit_values(narrow, *(tensor.numpy() for tensor in point)).repeat(copies, axis=1)
    np.testing.assert_allclose(run(wide, *point), expected, atol=1e-10)
    np.testing.assert_allclose(torch.func.vjp(partial(run, wide), *point)[0], expected, atol=1e-10)
    alone, together = (Engine().plan([Request(each, *point)]).cpu_seconds for each in (narrow, wide))
    assert together < 1.5 * copies * alone
