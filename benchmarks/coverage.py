"""How often the 95% interval holds the true accuracy on new sessions: `python -m benchmarks.coverage`.

Three classes lie around known centres, and each session moves all its rows by a random drift. The model is
the nearest class mean, which is trained thousands of times in seconds. The interval sees only which rows
were right, so it is the same for any model.
"""

import argparse
from itertools import product

import numpy as np
from numpy.typing import NDArray

from rholink.pipelines.scores import ACCURACY
from rholink.pipelines.spread import Groups, session_interval

CENTRES = 2 * np.array([[0, 1], [-0.866, -0.5], [0.866, -0.5]])
ROWS, TRAIN_SESSIONS, MAX_FOLDS = 150, 4, 10
SETTINGS = ((0.3, 1), (0.8, 1), (1.5, 1), (0.8, 0.3), (1.1, 0.3), (1, 0.1))
_NEW_ROWS = 10_000
Rows = tuple[NDArray[np.float64], NDArray[np.intp]]


def coverage(
    sessions: int, drift: float, noise: float, *, folded: bool, uneven: bool = False, repeats: int
) -> float:
    """The share of the repeats whose interval holds the accuracy, on new sessions, of the model to be saved.

    Args:
        sessions: Those that are tested, or with `folded` those that are cross-validated.
        drift, noise: The standard deviations of a session's shift and of a row's own. The centres lie 3.5
            apart. With little noise, most sessions score near 100% and a rare one far less.
        uneven: Sessions have from a fifth to five times the usual rows.
    """
    rng = np.random.default_rng([sessions, round(100 * drift), folded, uneven])
    new = _draw(np.arange(_NEW_ROWS), drift, noise, rng)  # Each row is of a session of its own.
    covered = 0
    for _ in range(repeats):
        sizes = (ROWS * 5 ** rng.uniform(-uneven, uneven, sessions)).astype(int)
        names = np.repeat(np.arange(sessions), sizes)
        features, labels = tested = _draw(names, drift, noise, rng)
        if folded:
            model, folds, right = _fit(tested), min(sessions, MAX_FOLDS), np.empty(len(names))
            for part in np.array_split(np.arange(sessions), folds):
                held = np.isin(names, part)
                right[held] = _right(_fit((features[~held], labels[~held])), (features[held], labels[held]))
        else:
            model, folds = _fit(_draw(np.repeat(np.arange(TRAIN_SESSIONS), ROWS), drift, noise, rng)), None
            right = _right(model, tested)
        low, high = session_interval(right, Groups.of(names, len(names), folds), ACCURACY)
        covered += bool(low <= _right(model, new).mean() <= high)
    return covered / repeats


def _draw(sessions: NDArray[np.intp], drift: float, noise: float, rng: np.random.Generator) -> Rows:
    labels = np.arange(len(sessions)) % len(CENTRES)
    shifts = rng.normal(0, drift, (sessions.max() + 1, 2))
    return CENTRES[labels] + shifts[sessions] + rng.normal(0, noise, (len(sessions), 2)), labels


def _fit(rows: Rows) -> NDArray[np.float64]:
    features, labels = rows
    return np.stack([features[labels == label].mean(axis=0) for label in range(len(CENTRES))])


def _right(means: NDArray[np.float64], rows: Rows) -> NDArray[np.float64]:
    features, labels = rows
    return 1.0 * ((features @ means.T - np.square(means).sum(axis=1) / 2).argmax(axis=1) == labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=500)
    repeats, counts = parser.parse_args().repeats, (2, 3, 5, 12)
    print(
        "| Sessions | Sizes | Drift, noise |",
        " | ".join(map(str, counts)),
        "|\n" + "|---" * (3 + len(counts)) + "|",
    )
    for folded, uneven, (drift, noise) in product((False, True), (False, True), SETTINGS):
        shares = [
            coverage(count, drift, noise, folded=folded, uneven=uneven, repeats=repeats) for count in counts
        ]
        cells = [
            "Cross-validated" if folded else "Held out",
            "Uneven" if uneven else "Even",
            f"{drift}, {noise}",
        ]
        print("|", " | ".join([*cells, *(f"{share:.1%}" for share in shares)]), "|", flush=True)


if __name__ == "__main__":
    main()
