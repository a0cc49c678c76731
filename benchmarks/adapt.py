"""Adapting a search on session 1 of uji_csi to each later session: `python -m benchmarks.adapt`.

The new rows are the first fifth of each class, or its first ten. All scores are on the other four fifths.
"""

import argparse
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import DATA
from benchmarks.search import command
from rholink.pipelines import load_model
from rholink.pipelines.data.dataset import Dataset
from rholink.pipelines.data.splits import sample_indices
from rholink.pipelines.data.tables import read_table
from rholink.pipelines.sensing.rivals import Tuning, rival_predictions, tune_rivals

NEW_DAYS = ("2", "3", "4")
# How much the new rows weigh beside the old ones, when a rival is trained again.
NEW_SHARES = (0.1, 0.25, 0.6, 1.0)


def first_rows(day: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the first fifth, and of the first ten rows, of each class."""
    classes = pd.Series(day.labels).groupby(day.labels)
    turn = classes.cumcount().to_numpy()
    return turn < classes.transform("size").to_numpy() // 5, turn < 10


def shifted(old: Dataset, new: Dataset) -> np.ndarray:
    """The old rows, with each class moved to its new mean. `adapt` does much the same to its profile."""
    old_means, new_means = (pd.DataFrame(each.features).groupby(each.labels).mean() for each in (old, new))
    return old.features + (new_means - old_means).fillna(0).loc[old.labels].to_numpy()


def rival_scores(
    tunings: list[Tuning], old: Dataset, new: Dataset, later: Dataset, seed: int
) -> dict[str, float]:
    scores = {}
    for how, features in {"as they were": old.features, "shifted": shifted(old, new)}.items():
        both = Dataset(
            np.r_[features, new.features], np.r_[old.labels, new.labels], None, old.feature_names, ""
        )
        for share, tuning in product(NEW_SHARES, tunings):
            weights = np.repeat([(1 - share) / len(old), share / len(new)], [len(old), len(new)])
            uncapped = replace(tuning, max_rows=len(both))
            answers = rival_predictions(uncapped, both, later.features, seed=seed, sample_weight=weights)
            scores[f"{tuning.name}, new rows {share:.0%}, old ones {how}"] = 100 * np.mean(
                answers == later.labels
            )
    return scores


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=DATA, help="holds uji_csi")
    parser.add_argument("--out", type=Path, default=Path("runs/bench-adapt"), help="finished runs are reused")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--trials", type=int, help="(default: as many as a search has)")
    parser.add_argument(
        "--old-rows", type=int, default=6000, help="of session 1, for the rivals; 0 skips them"
    )
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    path, trials = args.data / "uji_csi/activities.npz", ["--trials", args.trials] if args.trials else []
    table = read_table(path)
    first_day, ours, theirs = table.take(table.sessions == "1"), [], []
    for seed in range(args.seeds):
        search = args.out / f"trials-{args.trials or 'default'}-seed-{seed}"
        command(search, "search", path, "--test-sessions", ",".join(NEW_DAYS), "--seed", seed, *trials)
        model, tunings = load_model(search), tune_rivals(first_day, seed=seed) if args.old_rows else []
        old = first_day.take(sample_indices(first_day, args.old_rows or 1, seed))
        for session in NEW_DAYS:
            day = table.take(table.sessions == session)
            fifth, ten = first_rows(day)
            new, later, file = day.take(fifth), day.take(~fifth), args.out / f"session-{session}.csv"
            pd.DataFrame(new.features, columns=new.feature_names).assign(label=new.labels).to_csv(
                file, index=False
            )
            run = search.with_name(f"{search.name}-session-{session}")
            seconds = command(run, "adapt", search, file, "--seed", seed)["wall_seconds"]
            models = {"old": model, "fifth": load_model(run), "ten": model.adapt(day.take(ten), seed=seed)}
            scores = {name: 100 * each.score(later.features, later.labels) for name, each in models.items()}
            ours.append(scores | {"seconds": seconds})
            print(f"seed {seed}, session {session}:", _line(ours[-1]), flush=True)
            if tunings:
                theirs.append(rival_scores(tunings, old, new, later, seed))
                print("  best rival:", _line(pd.Series(theirs[-1]).nlargest(1).to_dict()), flush=True)
    _summarise(pd.DataFrame(ours), pd.DataFrame(theirs).mean())


def _summarise(ours: pd.DataFrame, rivals: pd.Series) -> None:
    means = ours.mean()
    print("Means:", _line(means.to_dict()))
    print(f"Gain from the first fifth: {means['fifth'] - means['old']:+.1f} points (target: +10 or more)")
    print(f"Gain from the first ten rows: {means['ten'] - means['old']:+.1f} points (target: 0 or more)")
    print(f"Slowest `rholink adapt`: {ours['seconds'].max():.1f} s (target: under 10)")
    if len(rivals):
        print(rivals.sort_values(ascending=False).round(1).to_string())
        lead = means["fifth"] - rivals.max()
        print(f"Lead over the best rival ({rivals.idxmax()}): {lead:+.1f} points (target: -1 or more)")


def _line(values: dict[str, float]) -> str:
    return "; ".join(f"{name} {value:.1f}" for name, value in values.items())


if __name__ == "__main__":
    main()
