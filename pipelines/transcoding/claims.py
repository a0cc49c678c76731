"""A comparison's verdicts: the paper's claims, and which method does more with its copies."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from rholink.pipelines.scores import METRICS

from .differences import Difference, paired_difference
from .results import ComparedMethod, ComparedPoint, PaperClaim
from .settings import DEFAULT_EPSILON, SWEPT_EPSILONS

STABLE_DB = 1.0
RELIABLE_ACCURACY = 0.9


def judge_claims(
    models: Mapping[str, ComparedMethod], series: Mapping[str, Sequence[str]], mean_image_psnr: float
) -> list[PaperClaim]:
    """With exact values. As in the paper, a claim about a task is judged on models trained for it alone."""
    runs = {name: [models[key] for key in keys] for name, keys in series.items()}
    found: list[PaperClaim] = []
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
    return found


def judge_copies(
    models: Mapping[str, ComparedMethod], rivals: Sequence[str], epsilon: float, copies: int
) -> list[str]:
    """Holds the spread states at `copies` against each rival at the copies that it was trained for.

    Of the rivals that share a number of copies, the best on the test images stands for them all.
    """
    ours = models["spread"].at(epsilon, copies)
    score = "psnr" if ours.psnr else "test_accuracy"
    entries: dict[int, list[ComparedMethod]] = {}
    for rival in (models[key] for key in rivals):
        assert rival.model and rival.model.trained_copies
        entries.setdefault(rival.model.trained_copies, []).append(rival)
    matches = [
        (max(group, key=lambda each: each.at(epsilon, count).scores()[score].value), count)
        for count, group in entries.items()
    ]
    if qpie := models.get("qpie-corrected"):
        matches += [(qpie, count) for count in entries]
    found = []
    for model, count in matches:
        lead = _lead(model.at(epsilon, count), ours, score)
        verdict = {True: "ahead", False: "behind", None: "cannot tell"}[lead.ahead]
        found.append(
            f"{model.label}, from {count / copies:g}× the copies of the first row: {verdict}, "
            f"{lead.describe(score)}."
        )
    return found


def _lead(first: ComparedPoint, second: ComparedPoint | float, score: str) -> Difference:
    other = second.by_image[score] if isinstance(second, ComparedPoint) else second
    return paired_difference(first.by_image[score], other, score)


def _all(verdicts: Sequence[bool | None]) -> bool | None:
    return False if False in verdicts else None if None in verdicts else True


def _trend(claim: str, models: Sequence[ComparedMethod], score: str) -> PaperClaim:
    """Holds if the last model clearly beats the first, and fails if it or any step is clearly worse."""
    rows = [model.at(DEFAULT_EPSILON) for model in models]
    rise = _lead(rows[-1], rows[0], score)
    falls = any(_lead(before, after, score).ahead for before, after in pairwise(rows))
    values = "; ".join(f"{model.label}: {_value(model.at(DEFAULT_EPSILON), score)}" for model in models)
    evidence = f"{values}. Last less first: {rise.describe(score)}"
    return PaperClaim(claim=claim, reproduced=False if falls else rise.ahead, evidence=evidence)


def _value(point: ComparedPoint, score: str) -> str:
    return point.scores()[score].text(METRICS[score], error=False)


def _single_observable(model: ComparedMethod) -> PaperClaim:
    row = model.at(DEFAULT_EPSILON)
    lead = _lead(row, RELIABLE_ACCURACY, "test_accuracy")
    return PaperClaim(
        claim=f"One observable classifies reliably ({RELIABLE_ACCURACY:.0%} or more)",
        reproduced=lead.ahead,
        evidence=f"{_value(row, 'test_accuracy')}, which is {lead.describe('test_accuracy')}",
    )


def _robustness(
    model: ComparedMethod, models: Mapping[str, ComparedMethod], mean_image_psnr: float
) -> Iterator[PaperClaim]:
    clean, harsh = model.at(SWEPT_EPSILONS[0]), model.at(SWEPT_EPSILONS[-1])
    kept = paired_difference(harsh.by_image["psnr"] + STABLE_DB, clean.by_image["psnr"], "psnr")
    yield PaperClaim(
        claim=f"Stable up to ε = {SWEPT_EPSILONS[-1]} (within {STABLE_DB:g} dB)",
        reproduced=_all([kept.ahead, _lead(harsh, mean_image_psnr + STABLE_DB, "psnr").ahead]),
        evidence=f"{_value(clean, 'psnr')} at ε = 0, {_value(harsh, 'psnr')} at ε = {SWEPT_EPSILONS[-1]}",
    )
    rivals = {"qpie-plain": "plain QPIE", "qpie-corrected": "QPIE that knows ε (our test, not the paper's)"}
    for key, name in rivals.items():
        ahead = {e: _lead(model.at(e), models[key].at(e), "psnr").ahead for e in SWEPT_EPSILONS[1:]}
        wins = ", ".join(str(epsilon) for epsilon, won in ahead.items() if won)
        yield PaperClaim(
            claim=f"Beats {name}, from ε = {SWEPT_EPSILONS[1]} up",
            reproduced=_all(list(ahead.values())),
            evidence=f"Clearly ahead at {f'ε = {wins}' if wins else 'no ε'}",
        )
