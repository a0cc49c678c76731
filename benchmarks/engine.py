"""A training step through QuantumLayer, against the fastest peer."""

import math
import statistics

from benchmarks import steps
from benchmarks.cases import Case
from benchmarks.timing import Contender, Timing

PEERS = {
    "TensorCircuit": steps.tensorcircuit,
    "lightning.qubit": steps.lightning_qubit,
    "default.qubit": steps.default_qubit,
}


def run(cases: list[Case], *, stop_losers: bool) -> None:
    ours, peers = Contender(steps.rholink), {name: Contender(step) for name, step in PEERS.items()}
    print("\nms a step\n\n| circuit | rholink | " + " | ".join(peers) + " | ratio |")
    print("|---|" + "--:|" * (len(peers) + 2))
    ratios: dict[Case, float] = {}
    for case in cases:
        mine, fastest = ours.time(case), math.inf
        timings: dict[str, Timing] = {}
        for name, peer in peers.items():
            timing = timings[name] = peer.time(case, fastest if stop_losers else math.inf)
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
