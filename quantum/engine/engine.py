"""The exact backend."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from rholink.quantum.backend import Plan, Request, Result
from rholink.quantum.errors import InputError
from rholink.quantum.experiment import Experiment

from .autograd import evaluate
from .compiled import Compiled

_PRECISIONS = (torch.float32, torch.float64)
# Outside the engine, so that copies and pickles of a layer carry no programs.
_compiled: WeakKeyDictionary[Experiment, Compiled] = WeakKeyDictionary()


class Engine:
    """Simulates unitary circuits exactly, with gradients, where the tensors are: on the CPU or a GPU."""

    shots = None

    def run(self, requests: Sequence[Request]) -> list[Result]:
        return [Result(_values(request), "exact simulation") for request in requests]

    def plan(self, requests: Sequence[Request], *, gradients: bool = False) -> Plan:
        gates = peak_bytes = 0
        for request in requests:
            compiled, inputs = _compile(request), request.inputs
            if inputs.is_cpu:
                needed = compiled.on_cpu(inputs.dtype, len(inputs)).memory_bytes(len(inputs), gradients)
            else:
                needed = compiled.in_torch(inputs.dtype, inputs.device).memory_bytes(len(inputs))
            gates, peak_bytes = gates + len(compiled.fused.gates), max(peak_bytes, needed)
        return Plan(gates=gates, memory_bytes=peak_bytes)


def _compile(request: Request) -> Compiled:
    inputs, weights = request.inputs, request.weights
    # The kernels read raw memory, so this check is not only a courtesy.
    if inputs.dtype not in _PRECISIONS or weights.dtype != inputs.dtype or weights.device != inputs.device:
        raise InputError(
            "Inputs and weights must both be float32 or float64, on one device; got "
            f"{inputs.dtype} on {inputs.device} and {weights.dtype} on {weights.device}."
        )
    if (compiled := _compiled.get(request.experiment)) is None:
        compiled = _compiled[request.experiment] = Compiled(request.experiment)
    return compiled


def _values(request: Request) -> Tensor:
    compiled, inputs, weights = _compile(request), request.inputs, request.weights
    if not inputs.size(0):
        return (inputs.sum(1, keepdim=True) + weights.sum()).expand(0, request.experiment.outputs)
    values = evaluate(compiled, inputs, weights)
    if request.experiment.measured:
        # A graph's sums can round a zero probability to just below zero.
        return values - values.detach().clamp(max=0)
    return values
