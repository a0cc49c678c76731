"""A training step through QuantumLayer, against the fastest peer."""

import math
import statistics
from functools import partial

from benchmarks import steps
from benchmarks.cases import Case
from benchmarks.timing import Contender, Timing

PEERS = {
    "TensorCircuit": partial(steps.tensorcircuit, contractor="greedy"),
    "lightning.qubit": steps.lightning_qubit,
    "default.qubit": steps.default_qubit,
}


def run(cases: list[Case]) -> None:
    ours, peers = Contender(steps.rholink), {name: Contender(step) for name, step in PEERS.items()}
    print("\nms a step\n\n| circuit | rholink | " + " | ".join(peers) + " | ratio |")
    print("|---|" + "--:|" * (len(peers) + 2))
    ratios: dict[Case, float] = {}
    for case in cases:
        mine, fastest = ours.time(case), math.inf
        timings: dict[str, Timing] = dict.fromkeys(peers, Timing())
        # The likeliest winner goes first, since the others are stopped once they have clearly lost.
        for name in sorted(peers, key=lambda name: case.qubits > 12 and name != "lightning.qubit"):
            timing = timings[name] = peers[name].time(case, fastest)
            if not timing.failure:
                mine.require_agreement(timing, f"{case}, {name}")
                fastest = min(fastest, timing.seconds)
        ratios[case] = fastest / mine.seconds
        print(
            f"| {case} | {mine} | {' | '.join(map(str, timings.values()))} | {ratios[case]:,.1f}× |",
            flush=True,
        )
    for contender in (ours, *peers.values()):
        contender.stop()
    finished = {case: ratio for case, ratio in ratios.items() if math.isfinite(ratio)}
    worst = min(finished, key=finished.__getitem__)
    mean = statistics.geometric_mean(finished.values())
    print(
        f"\nGeometric mean of {len(finished)} ratios: {mean:.1f}×. Lowest: {finished[worst]:.1f}× ({worst})."
    )
