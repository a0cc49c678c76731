"""Windows against single frames, and the rivals on the same windows: `python -m benchmarks.windows`."""

import argparse
from pathlib import Path

import pandas as pd

from benchmarks import DATA
from benchmarks.search import command


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="holds arem/recordings")
    parser.add_argument(
        "--out", type=Path, default=Path("runs/bench-windows"), help="finished runs are reused"
    )
    parser.add_argument("--window", type=int, default=16)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--trials", type=int, help="(default: as many as a search has)")
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    trials, scores = ["--trials", args.trials] if args.trials else [], []
    for seed in range(args.seeds):
        for length in (1, args.window):
            run = args.out / f"window-{length}-trials-{args.trials or 'default'}-seed-{seed}"
            options = ["--window", length, "--seed", seed, *trials]
            result = command(run, "search", args.data / "arem/recordings", *options)
            rivals = {each["name"]: 100 * each["test_accuracy"] for each in result["controls"]}
            scores.append({"window": length, "QNN": 100 * result["test_accuracy"], **rivals})
            best = max(rivals, key=rivals.__getitem__)
            print(
                f"seed {seed}, window {length}: QNN {scores[-1]['QNN']:.1f}%, {best} {rivals[best]:.1f}%, "
                f"{result['wall_seconds']:.0f} s",
                flush=True,
            )
    means = pd.DataFrame(scores).groupby("window").mean()
    ours, rivals = means["QNN"], means.loc[args.window].drop("QNN")
    print(means.T.round(1).to_string())
    print(f"Gain over single frames: {ours[args.window] - ours[1]:+.1f} points (target: +8 or more)")
    print(
        f"Lead over the best rival, {rivals.idxmax()}: {ours[args.window] - rivals.max():+.1f} points "
        "(target: -1 or more)"
    )


if __name__ == "__main__":
    main()
