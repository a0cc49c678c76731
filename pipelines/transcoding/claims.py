"""The paper's claims, each held against a comparison's scores with exact expectation values."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from math import hypot
from typing import Any

from .settings import DEFAULT_EPSILON, SWEPT_EPSILONS

Data = Mapping[str, Any]
STABLE_DB = 1.0
RELIABLE_ACCURACY = 0.9
_UNITS = {"psnr": "{:.1f} dB", "test_accuracy": "{:.1%}"}


def at(model: Data, epsilon: float, copies: int | None = None) -> Data:
    return next(row for row in model["points"] if (row["epsilon"], row["copies"]) == (epsilon, copies))


def judge_claims(
    models: Data, series: Mapping[str, Sequence[str]], mean_image_psnr: float
) -> list[dict[str, Any]]:
    sizes, counts = ([models[key] for key in series[name]] for name in ("dimension", "observables"))
    found = [
        _trend("Larger n reconstructs better", sizes, "psnr"),
        _trend("Smaller n classifies better", sizes[::-1], "test_accuracy"),
        _trend("More observables reconstruct better", counts, "psnr"),
        _trend("More observables classify better", counts, "test_accuracy"),
        _single_observable(counts[0]),
        *_robustness(counts[-1], models, mean_image_psnr),
    ]
    return [
        dict(zip(("claim", "reproduced", "evidence"), claim, strict=True))
        for claim in found
        if claim is not None
    ]


def _margin(first: Data, second: Data, score: str) -> float:
    """Twice the uncertainty of a difference, from the test images and from the seeds."""
    return 2 * hypot(
        *(row.get(f"{score}_{kind}") or 0 for row in (first, second) for kind in ("error", "spread"))
    )


def _trend(claim: str, models: Sequence[Data], score: str) -> tuple[str, bool, str] | None:
    """Reproduced if the last model clearly beats the first, and no step on the way is clearly worse."""
    rows = [at(model, DEFAULT_EPSILON) for model in models]
    if rows[0][score] is None:
        return None
    rises = rows[-1][score] - rows[0][score] > _margin(rows[0], rows[-1], score)
    falls = any(
        before[score] - after[score] > _margin(before, after, score) for before, after in pairwise(rows)
    )
    values = (
        f"{model['label']}: {_UNITS[score].format(row[score])}"
        for model, row in zip(models, rows, strict=True)
    )
    return claim, rises and not falls, "; ".join(values)


def _single_observable(model: Data) -> tuple[str, bool, str] | None:
    accuracy = at(model, DEFAULT_EPSILON)["test_accuracy"]
    if accuracy is None:
        return None
    return (
        "One observable classifies reliably (90% or more)",
        accuracy >= RELIABLE_ACCURACY,
        f"{accuracy:.1%}",
    )


def _robustness(model: Data, models: Data, mean_image_psnr: float) -> Iterator[tuple[str, bool, str]]:
    clean, harsh = (at(model, epsilon)["psnr"] for epsilon in (SWEPT_EPSILONS[0], SWEPT_EPSILONS[-1]))
    if clean is None:
        return
    evidence = f"{clean:.1f} dB at ε = 0, {harsh:.1f} dB at ε = {SWEPT_EPSILONS[-1]}"
    yield (
        f"Stable up to ε = {SWEPT_EPSILONS[-1]} (within {STABLE_DB:g} dB)",
        harsh >= max(clean - STABLE_DB, mean_image_psnr + STABLE_DB),
        evidence,
    )
    for key, claim in (("qpie-plain", "Beats plain QPIE"), ("qpie-corrected", "Beats QPIE that knows ε")):
        wins = [
            each for each in SWEPT_EPSILONS[1:] if at(model, each)["psnr"] > at(models[key], each)["psnr"]
        ]
        where = f"At ε = {', '.join(map(str, wins))}" if wins else "At no ε"
        yield f"{claim}, from ε = {SWEPT_EPSILONS[1]} up", len(wins) == len(SWEPT_EPSILONS) - 1, where
