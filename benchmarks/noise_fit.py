"""How often the fitted interval covers the true ε, and how often Pearson's test rejects.

Run as `python -m benchmarks.noise_fit`. Aer applies each noise to the probes.
"""

from argparse import ArgumentParser

import numpy as np

from rholink.hardware import get_backend
from rholink.pipelines.noise.fit import CountsFit, fit_counts
from rholink.pipelines.noise.probes import Probes
from rholink.pipelines.report.page import Table

SHOTS = 4096
DIMENSIONS = (2, 4, 8, 1024)
EPSILONS = (0.01, 0.1, 0.5, 0.9)
# The frequencies of this many shots are as good as Aer's probabilities.
_MANY_SHOTS = 10**12


def repeat_fits(probes: Probes, noise: str, repeats: int, seed: int) -> list[CountsFit]:
    """Evolving 10 qubits anew for each repeat would take hours, so Aer's frequencies are sampled again."""
    (many,) = probes.measure(get_backend("aer", noise=noise, seed=seed).device, _MANY_SHOTS)
    generator = np.random.default_rng(seed)
    draws = (generator.multinomial(SHOTS, many / _MANY_SHOTS) for _ in range(repeats))
    return [fit_counts(probes.ideal, counts, probes.mixed) for counts in draws]


def main() -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=500)
    parser.add_argument("--dimensions", type=int, nargs="+", default=DIMENSIONS)
    args = parser.parse_args()
    rows = []
    for dimension in args.dimensions:
        probes = Probes(dimension)
        for epsilon in (*EPSILONS, None):
            noise = "amplitude-damping:0.3" if epsilon is None else f"global:{epsilon}"
            fits = repeat_fits(probes, noise, args.repeats, seed=len(rows))
            covered = (
                epsilon and f"{np.mean([fit.interval[0] <= epsilon <= fit.interval[1] for fit in fits]):.1%}"
            )
            rows.append([dimension, noise, covered, f"{np.mean([fit.rejected for fit in fits]):.1%}"])
    caption = f"{args.repeats} repeats of {SHOTS:,} shots in each basis."
    print(Table(["n", "Noise", "Covered", "Rejected"], rows, caption).as_text())


if __name__ == "__main__":
    main()
