"""What training under a noise wins back on real beams: `python -m benchmarks.noisy_training`.

For each kind of noise, the strength is the weakest on a ladder that costs the cleanly trained models
10 points on average. Every noisy score comes from Aer, with shots, on all test rows.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import DATA
from rholink.hardware import get_backend
from rholink.hardware.noise.names import NOISE_KINDS
from rholink.pipelines.data.source import load_split
from rholink.pipelines.data.splits import Split, sample_indices
from rholink.pipelines.sensing.candidate import Candidate
from rholink.pipelines.sensing.evaluation import score
from rholink.pipelines.sensing.model import SensingModel
from rholink.pipelines.sensing.noise import TrainingNoise
from rholink.pipelines.sensing.refit import refit_head
from rholink.pipelines.sensing.settings import QNNRecipe
from rholink.pipelines.sensing.train import fit
from rholink.quantum.backend import Backend

COST_POINTS = 10
LADDER = (0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5)
REFIT_ROWS = 300


def points(model: SensingModel, split: Split, backend: Backend | None = None) -> float:
    return 100 * score(model, split.test, backend=backend).test_accuracy.value


def measure(
    kind: str, clean: list[SensingModel], split: Split, recipe: QNNRecipe, shots: int
) -> dict[str, Any]:
    noiseless = [points(model, split) for model in clean]
    for noise in map(NOISE_KINDS[kind].at, LADDER):
        engine = get_backend("exact", noise=noise)
        if np.mean([points(model, split, engine) for model in clean]) <= np.mean(noiseless) - COST_POINTS:
            break
    else:
        return {"noise": noise, "verdict": f"No strength on the ladder costs {COST_POINTS} points."}
    by_seed = []
    for seed, model in enumerate(clean):
        aer = get_backend("aer", noise=noise, shots=shots, seed=seed)
        trained, _ = fit(split.train, Candidate(recipe=recipe, seed=seed, noise=TrainingNoise(noise, shots)))
        refitted = refit_head(model, split.train.take(sample_indices(split.train, REFIT_ROWS, seed)), aer)
        by_seed.append([noiseless[seed], *(points(each, split, aer) for each in (model, trained, refitted))])
        print(noise, seed, np.round(by_seed[-1], 1), file=sys.stderr)
    best, hurt, trained_mean, _ = np.mean(by_seed, axis=0)
    names = ("without_noise", "trained_cleanly", "trained_with_noise", "head_refitted")
    return {
        "noise": noise,
        "share_won_back": (trained_mean - hurt) / (best - hurt),
        **{
            name: {"mean": np.mean(each), "seeds": each}
            for name, each in zip(names, zip(*by_seed, strict=True), strict=True)
        },
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--table", type=Path, default=DATA / "deepsense_s1/beams.csv")
    parser.add_argument(
        "--kinds", nargs="+", default=["depolarizing", "amplitude-damping"], choices=NOISE_KINDS
    )
    parser.add_argument("--shots", type=int, default=1024)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int)
    args = parser.parse_args()
    split, recipe = load_split(args.table), QNNRecipe().with_epochs(args.epochs)
    clean = [fit(split.train, Candidate(recipe=recipe, seed=seed))[0] for seed in range(args.seeds)]
    print(json.dumps([measure(kind, clean, split, recipe, args.shots) for kind in args.kinds], indent=1))


if __name__ == "__main__":
    main()
