"""A training step on CUDA tensors, against PennyLane's default.qubit on the same GPU."""

from dataclasses import replace

import torch

from benchmarks import steps
from benchmarks.cases import Case
from benchmarks.timing import time_step

CASES = [
    Case(features, name, qubits, layers)
    for qubits in (15, 20)
    for features, name, layers in (
        ("angle", "s2d", 1),
        ("angle", "mps", 3),
        ("angle", "ttn", 2),
        ("angle", "strong", 2),
        ("angle", "strong", 5),
        ("angle", "random", 2),
        ("iqp", "qaoa", 2),
    )
]


def run() -> None:
    print(f"\n{torch.cuda.get_device_name()}, torch {torch.__version__}; ms a step\n")
    print("| circuit | rholink | default.qubit | ratio |\n|---|--:|--:|--:|")
    for case in CASES:
        # The peer stores a state for each gate. Both get the largest batch that it can hold.
        while True:
            torch.cuda.empty_cache()
            try:
                peer = time_step(steps.default_qubit(case, "cuda"))
                break
            except torch.OutOfMemoryError:
                case = replace(case, batch=case.batch // 2)
        ours = time_step(steps.rholink(case, "cuda"))
        ours.require_agreement(peer, str(case))
        print(f"| {case} | {ours} | {peer} | {peer.seconds / ours.seconds:.1f}× |", flush=True)
