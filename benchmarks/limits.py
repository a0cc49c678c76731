"""The engine beyond a warm step: Qiskit's own connector, first calls, wide circuits and memory."""

import multiprocessing
import os
import resource
import statistics
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from typing import Any
from unittest import mock

from benchmarks import steps
from benchmarks.cases import FULL, Case
from benchmarks.timing import milliseconds, seconds_of, time_step

_WIDE = [Case("angle", "mps", 100, 3), Case("angle", "s2d", 100, 2)]


def _in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _against_stock_connector() -> str:
    case = Case("angle", "s2d", 10, 1)
    few = replace(case, batch=2)
    stock = time_step(steps.stock_connector(few))
    time_step(steps.rholink(few)).require_agreement(stock, "stock connector")
    ours, theirs = time_step(steps.rholink(case)).seconds / case.batch, stock.seconds / few.batch
    return f"{case}: {theirs / ours:,.0f}× ({milliseconds(theirs)} ms a sample, from {few.batch} samples)"


def _first_step_extra(case: Case) -> float:
    """What building the layer and its first step take beyond a warm step."""
    import torch

    from rholink.quantum import QuantumLayer

    (features, trained), inputs = case.circuits(), torch.tensor(case.data()[0], requires_grad=True)
    circuit, layers = features.compose(trained), []

    def step() -> None:
        if not layers:
            layers.append(QuantumLayer(circuit, features.parameters, trained.parameters))
        layers[0](inputs).sum().backward()

    return seconds_of(step) - seconds_of(step)


def _first_gradients() -> str:
    _first_step_extra(Case("iqp", "strong", 9, 2))
    extra = {case: _first_step_extra(case) for case in [*FULL, *_WIDE] if case.batch == 100}
    worst = max(extra, key=extra.__getitem__)
    median = milliseconds(statistics.median(extra.values()))
    return f"median {median} ms over {len(extra)} circuits; at most {milliseconds(extra[worst])} ms ({worst})"


def _first_step() -> float:
    return seconds_of(steps.rholink(Case("angle", "strong", 6, 2)))


def _cold_start() -> str:
    with tempfile.TemporaryDirectory() as empty, mock.patch.dict(os.environ, NUMBA_CACHE_DIR=empty):
        cold, cached = _in_new_process(_first_step), _in_new_process(_first_step)
    return f"{cold:.1f} s; {cached:.1f} s in each later process"


def _step_and_memory(case: Case) -> str:
    timing = time_step(steps.rholink(case))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return f"{timing} ms a step; the process peaks at {peak / 1e9:.2f} GB"


def run() -> None:
    # Compiling happens once on a machine, and must not count as some circuit's first gradient.
    _in_new_process(_first_gradients)
    print("\n| Measure | Result |\n|---|---|")
    print(f"| against `TorchConnector(EstimatorQNN)` | {_in_new_process(_against_stock_connector)} |")
    print(f"| first gradient of a new circuit, beyond one step | {_in_new_process(_first_gradients)} |")
    print(f"| first use on a machine | {_cold_start()} |")
    for case in [*_WIDE, Case("angle", "strong", 20, 2), Case("angle", "strong", 20, 4)]:
        print(f"| {case} | {_in_new_process(_step_and_memory, case)} |", flush=True)
