"""Every way in which the engine can run a circuit, against Qiskit's Statevector."""

import numpy as np
import pytest
import torch

from rholink.quantum import Experiment, ansatz, embedding
from rholink.quantum.engine.autograd import evaluate
from rholink.quantum.engine.compile.blocks import lay_out
from rholink.quantum.engine.compile.frames import absorb_cx
from rholink.quantum.engine.compile.graph import build_graph
from rholink.quantum.engine.compile.schedule import schedule
from rholink.quantum.engine.cpu.runner import CpuRunner
from rholink.quantum.engine.engine import simulation_of
from rholink.quantum.engine.gpu.graph import GraphSteps
from rholink.quantum.engine.gpu.runner import TorchRunner
from rholink.quantum.engine.gpu.state import StateSteps
from tests.quantum.reference import GATES, qiskit_slope, qiskit_values, random_experiment

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
# Bits in a block and rows in a tile.
LAYOUTS = {"one block": (12, 16), "many blocks": (3, 16), "blocks in lanes": (2, 1), "idle lanes": (5, 1)}


def as_table(values):
    return torch.view_as_real(values).flatten(1) if values.is_complex() else values


def every_path(experiment, dtype):
    """Yields a name, a device, and a function from inputs and weights to values."""
    compiled = simulation_of(experiment).compiled
    fused = compiled.fused
    frames, graph = absorb_cx(fused), build_graph(fused, 10**6)
    methods = {"graph": (graph, 16)} if graph else {}
    for name, (bits, rows) in LAYOUTS.items():
        methods[name] = (lay_out(fused, schedule(fused, frames, bits), bits), rows)
    for name, (method, rows) in methods.items():
        runner = CpuRunner(fused, method, rows, 1e9, dtype)
        compiled.on_cpu = lambda *_, runner=runner: runner
        yield name, "cpu", lambda inputs, weights: as_table(evaluate(compiled, inputs, weights))
    for device in map(torch.device, DEVICES):
        layers = schedule(fused, frames, 64, in_layers=True)
        on_graph = [GraphSteps(fused, graph, dtype, device)] if graph else []
        for steps in (*on_graph, StateSteps(fused, layers, dtype, device)):
            runner = TorchRunner(fused, steps, device)
            yield (
                f"{type(steps).__name__} on {device}",
                device,
                lambda inputs, weights, run=runner: run(
                    fused.angles.columns.per_row(inputs, weights), weights
                ),
            )


def assert_all_paths_match_qiskit(experiment, seed, paths=every_path):
    rng = np.random.default_rng(seed)
    shapes = [(2, len(experiment.inputs)), (len(experiment.weights),)]
    point, direction = (
        [rng.normal(size=shape).astype("f4").astype("f8") for shape in shapes] for _ in range(2)
    )
    values = qiskit_values(experiment, *point)
    upstream = rng.normal(size=values.shape)
    slope = qiskit_slope(experiment, *point, upstream, *direction)
    # Nine copies of both rows make one full tile and one that is mostly padding.
    inputs, upstream, values, along = (
        np.tile(a, (9, 1)) for a in (point[0], upstream / 9, values, direction[0])
    )
    for dtype, tolerance, slope_tolerance in ((torch.float64, 1e-10, 1e-7), (torch.float32, 1e-5, 3e-4)):
        for name, device, function in paths(experiment, dtype):
            x, w = (
                torch.tensor(a, dtype=dtype, device=device, requires_grad=True) for a in (inputs, point[1])
            )
            found = function(x, w)
            assert found.dtype == dtype
            np.testing.assert_allclose(found.detach().cpu(), values, atol=tolerance, rtol=0, err_msg=name)
            for _ in ("from kept states", "computed again"):
                dx, dw = torch.autograd.grad(found, (x, w), found.new_tensor(upstream), retain_graph=True)
                total = (dx.cpu().numpy() * along).sum() + dw.cpu().numpy() @ direction[1]
                assert total == pytest.approx(slope, abs=slope_tolerance), name


@pytest.mark.parametrize("seed", range(32))
def test_random_circuits_over_all_standard_gates(seed):
    experiment = random_experiment(seed, qubits=1 + seed % 7, gates=30, probabilities=seed % 4 == 3)
    assert_all_paths_match_qiskit(experiment, seed)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize(
    "names",
    [("ry", "cx", "cz", "cry", "swap"), ("rx", "cx"), ("rzz", "rzz", "crz", "cp", "cx", "h"), ("rz", "cx")],
    ids=["real", "x turns", "phases", "no superposition"],
)
def test_circuits_that_take_special_kernels(names, seed):
    experiment = random_experiment(
        seed, qubits=7, gates=(3, 20, 50)[seed % 3], names=names, probabilities=seed > 3
    )
    assert_all_paths_match_qiskit(experiment, seed)


@pytest.mark.parametrize("name", GATES)
def test_each_standard_gate_between_random_rotations(name):
    around = random_experiment(1, qubits=4, gates=14, names=("u", "u", "cx"))
    gate = GATES[name].base_class(*[around.inputs[0], *around.weights][: len(GATES[name].params)])
    circuit = around.circuit.compose(gate, [2, 0, 3, 1][: gate.num_qubits]).compose(around.circuit)
    experiment = Experiment(circuit, around.inputs, around.weights, observables=around.observables)
    assert_all_paths_match_qiskit(experiment, 0)


def test_long_runs_of_diagonal_gates():
    features, circuit = embedding("iqp", 8), ansatz("qaoa", 8, 2)
    assert_all_paths_match_qiskit(
        Experiment(features.compose(circuit), features.parameters, circuit.parameters), 0
    )


def test_a_long_run_of_rotations_on_one_qubit():
    assert_all_paths_match_qiskit(random_experiment(0, qubits=1, gates=60, names=("rx", "ry", "rz")), 0)


def test_torch_path_gives_the_same_in_chunks(monkeypatch):
    compiled = simulation_of(random_experiment(0, qubits=4, gates=20, names=("u", "cx"))).compiled
    runner = compiled.in_torch(torch.float64, torch.device("cpu"))
    x, w = (torch.rand(shape, dtype=torch.float64, requires_grad=True) for shape in ((7, 3), (5,)))

    def answers():
        values = runner(compiled.fused.angles.columns.per_row(x, w), w)
        return values, *torch.autograd.grad(values.square().sum(), (x, w))

    whole = answers()
    monkeypatch.setattr(runner, "_rows_at_once", lambda rows: 3)
    torch.testing.assert_close(answers(), whole)
