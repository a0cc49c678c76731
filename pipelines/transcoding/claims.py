"""A comparison's verdicts: the paper's claims, and which method does more with its copies.

Each point of a model holds `by_image`, its scores as `(seeds, images)`, so that they can be paired.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from .differences import Difference, paired_difference
from .settings import DEFAULT_EPSILON, SWEPT_EPSILONS

Data = Mapping[str, Any]
# What is claimed, whether it holds or None if the test cannot tell, and the evidence.
Claim = tuple[str, bool | None, str]
STABLE_DB = 1.0
RELIABLE_ACCURACY = 0.9
_UNITS = {"psnr": "{:.1f} dB", "test_accuracy": "{:.1%}"}


def at(model: Data, epsilon: float, copies: int | None = None) -> Data:
    return next(row for row in model["points"] if (row["epsilon"], row["copies"]) == (epsilon, copies))


def judge_claims(models: Data, series: Mapping[str, Sequence[str]], mean_image_psnr: float) -> list[Data]:
    """With exact values. As in the paper, a claim about a task is judged on models trained for it alone."""
    runs = {name: [models[key] for key in keys] for name, keys in series.items()}
    found: list[Claim] = []
    if "dimension" in runs:
        found += [
            _trend("Larger n reconstructs better", runs["dimension"], "psnr"),
            _trend("More observables reconstruct better", runs["observables"], "psnr"),
            *_robustness(runs["observables"][-1], models, mean_image_psnr),
        ]
    if "dimension-classify" in runs:
        found += [
            _trend("Smaller n classifies better", runs["dimension-classify"][::-1], "test_accuracy"),
            _trend("More observables classify better", runs["observables-classify"], "test_accuracy"),
            _single_observable(runs["observables-classify"][0]),
        ]
    return [dict(zip(("claim", "reproduced", "evidence"), claim, strict=True)) for claim in found]


def judge_copies(models: Data, rivals: Sequence[str], epsilon: float, copies: int) -> list[str]:
    """Holds the spread states at `copies` against each rival at the copies that it was trained for.

    Of the rivals that share a number of copies, the best on the test images stands for them all.
    """
    ours = at(models["spread"], epsilon, copies)
    score = "psnr" if ours["psnr"] is not None else "test_accuracy"
    entries: dict[int, list[tuple[Data, Data]]] = {}
    for model in (models[key] for key in rivals):
        count = model["model"]["trained_copies"]
        entries.setdefault(count, []).append((model, at(model, epsilon, count)))
    matches = [max(group, key=lambda entry: entry[1][score]) for group in entries.values()]
    if qpie := models.get("qpie-corrected"):
        matches += [(qpie, at(qpie, epsilon, count)) for count in entries]
    found = []
    for model, row in matches:
        lead = _lead(row, ours, score)
        verdict = {True: "ahead", False: "behind", None: "cannot tell"}[lead.ahead]
        found.append(
            f"{model['label']}, from {row['copies'] / copies:g}× the copies of the first row: {verdict}, "
            f"{lead.describe(score)}."
        )
    return found


def _lead(first: Data, second: Data | float, score: str) -> Difference:
    other = second["by_image"][score] if isinstance(second, Mapping) else second
    return paired_difference(first["by_image"][score], other, score)


def _all(verdicts: Sequence[bool | None]) -> bool | None:
    return False if False in verdicts else None if None in verdicts else True


def _trend(claim: str, models: Sequence[Data], score: str) -> Claim:
    """Holds if the last model clearly beats the first, and fails if it or any step is clearly worse."""
    rows = [at(model, DEFAULT_EPSILON) for model in models]
    rise = _lead(rows[-1], rows[0], score)
    falls = any(_lead(before, after, score).ahead for before, after in pairwise(rows))
    values = (
        f"{model['label']}: {_UNITS[score].format(row[score])}"
        for model, row in zip(models, rows, strict=True)
    )
    return (
        claim,
        False if falls else rise.ahead,
        f"{'; '.join(values)}. Last less first: {rise.describe(score)}",
    )


def _single_observable(model: Data) -> Claim:
    row = at(model, DEFAULT_EPSILON)
    lead = _lead(row, RELIABLE_ACCURACY, "test_accuracy")
    return (
        f"One observable classifies reliably ({RELIABLE_ACCURACY:.0%} or more)",
        lead.ahead,
        f"{row['test_accuracy']:.1%}, which is {lead.describe('test_accuracy')}",
    )


def _robustness(model: Data, models: Data, mean_image_psnr: float) -> Iterator[Claim]:
    clean, harsh = (at(model, epsilon) for epsilon in (SWEPT_EPSILONS[0], SWEPT_EPSILONS[-1]))
    kept = paired_difference(harsh["by_image"]["psnr"] + STABLE_DB, clean["by_image"]["psnr"], "psnr")
    yield (
        f"Stable up to ε = {SWEPT_EPSILONS[-1]} (within {STABLE_DB:g} dB)",
        _all([kept.ahead, _lead(harsh, mean_image_psnr + STABLE_DB, "psnr").ahead]),
        f"{clean['psnr']:.1f} dB at ε = 0, {harsh['psnr']:.1f} dB at ε = {SWEPT_EPSILONS[-1]}",
    )
    rivals = {"qpie-plain": "plain QPIE", "qpie-corrected": "QPIE that knows ε (our test, not the paper's)"}
    for key, name in rivals.items():
        ahead = {e: _lead(at(model, e), at(models[key], e), "psnr").ahead for e in SWEPT_EPSILONS[1:]}
        wins = ", ".join(str(epsilon) for epsilon, won in ahead.items() if won)
        evidence = f"Clearly ahead at {f'ε = {wins}' if wins else 'no ε'}"
        yield f"Beats {name}, from ε = {SWEPT_EPSILONS[1]} up", _all(list(ahead.values())), evidence
