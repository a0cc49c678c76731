"""A comparison's verdicts: the paper's claims, and which method does more with its copies."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

from rholink.pipelines.scores import METRICS

from .differences import Difference, paired_difference
from .results import ComparedMethod, ComparedPoint, PaperClaim
from .settings import DEFAULT_EPSILON, SWEPT_EPSILONS

STABLE_DB = 1.0
RELIABLE_ACCURACY = 0.9
_SAME_PRICE = ("digital-entangled", "limit", "pca-entangled", "pca", "spread", "noisy", "qpie-corrected")
_VERDICTS = {True: "ahead", False: "behind", None: "cannot tell"}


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


def leads_over_digital(
    models: Mapping[str, ComparedMethod], epsilon: float, copies: int
) -> tuple[str, dict[str, Difference]]:
    """The score that is compared, and each method's lead over the digital link from the same copies."""
    ours = models["digital"].at(epsilon, copies)
    score = "psnr" if ours.psnr else "test_accuracy"
    rivals = (models[key] for key in _SAME_PRICE if key in models)
    return score, {each.label: _lead(each.at(epsilon, copies), ours, score) for each in rivals}


def judge_codes(models: Mapping[str, ComparedMethod], epsilon: float, copies: int) -> list[str]:
    score, leads = leads_over_digital(models, epsilon, copies)
    return [
        f"{label}, against the digital link: {_VERDICTS[lead.ahead]}, {lead.describe(score)}."
        for label, lead in leads.items()
    ]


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
        found.append(
            f"{model.label}, from {count / copies:g}× the copies of {models['spread'].label}: "
            f"{_VERDICTS[lead.ahead]}, "
            f"{lead.describe(score)}."
        )
    return found


def _lead(first: ComparedPoint, second: ComparedPoint | float, score: str) -> Difference:
    other = second.by_image[score] if isinstance(second, ComparedPoint) else second
    return paired_difference(first.by_image[score], other, score)


def _all(verdicts: Sequence[bool | None]) -> bool | None:
    return False if False in verdicts else None if None in verdicts else True


def _claim(claim: str, verdicts: Mapping[float, bool | None], evidence: str) -> PaperClaim:
    by_epsilon = {f"{epsilon:g}": verdict for epsilon, verdict in verdicts.items()}
    return PaperClaim(
        claim=claim, reproduced=_all(list(verdicts.values())), by_epsilon=by_epsilon, evidence=evidence
    )


def _trend(claim: str, models: Sequence[ComparedMethod], score: str) -> PaperClaim:
    """Holds at an ε if the last model clearly beats the first, and fails if it or a step is clearly worse."""
    verdicts, rises = {}, {}
    for epsilon in SWEPT_EPSILONS:
        rows = [model.at(epsilon) for model in models]
        rises[epsilon] = _lead(rows[-1], rows[0], score)
        falls = any(_lead(before, after, score).ahead for before, after in pairwise(rows))
        verdicts[epsilon] = False if falls else rises[epsilon].ahead
    values = "; ".join(f"{model.label}: {_value(model.at(DEFAULT_EPSILON), score)}" for model in models)
    rise = rises[DEFAULT_EPSILON].describe(score)
    return _claim(claim, verdicts, f"At ε = {DEFAULT_EPSILON}: {values}. Last less first: {rise}")


def _value(point: ComparedPoint, score: str) -> str:
    return point.scores()[score].text(METRICS[score], error=False)


def _single_observable(model: ComparedMethod) -> PaperClaim:
    score = "test_accuracy"
    leads = {epsilon: _lead(model.at(epsilon), RELIABLE_ACCURACY, score) for epsilon in SWEPT_EPSILONS}
    value, lead = _value(model.at(DEFAULT_EPSILON), score), leads[DEFAULT_EPSILON].describe(score)
    return _claim(
        f"One observable classifies reliably ({RELIABLE_ACCURACY:.0%} or more)",
        {epsilon: each.ahead for epsilon, each in leads.items()},
        f"At ε = {DEFAULT_EPSILON}: {value}, which is {lead}",
    )


def _robustness(
    model: ComparedMethod, models: Mapping[str, ComparedMethod], mean_image_psnr: float
) -> Iterator[PaperClaim]:
    clean, harsh = model.at(SWEPT_EPSILONS[0]), model.at(SWEPT_EPSILONS[-1])
    stable = {}
    for epsilon in SWEPT_EPSILONS[1:]:
        kept = paired_difference(
            model.at(epsilon).by_image["psnr"] + STABLE_DB, clean.by_image["psnr"], "psnr"
        )
        stable[epsilon] = _all(
            [kept.ahead, _lead(model.at(epsilon), mean_image_psnr + STABLE_DB, "psnr").ahead]
        )
    yield _claim(
        f"Stable up to ε = {SWEPT_EPSILONS[-1]} (within {STABLE_DB:g} dB)",
        stable,
        f"{_value(clean, 'psnr')} at ε = 0, {_value(harsh, 'psnr')} at ε = {SWEPT_EPSILONS[-1]}",
    )
    rivals = {"qpie-plain": "plain QPIE", "qpie-corrected": "QPIE that knows ε (our test, not the paper's)"}
    for key, name in rivals.items():
        ahead = {e: _lead(model.at(e), models[key].at(e), "psnr").ahead for e in SWEPT_EPSILONS[1:]}
        low, high = (_value(models[key].at(each), "psnr") for each in (DEFAULT_EPSILON, SWEPT_EPSILONS[-1]))
        evidence = f"It has {low} at ε = {DEFAULT_EPSILON}, and {high} at ε = {SWEPT_EPSILONS[-1]}"
        yield _claim(f"Beats {name}, from ε = {SWEPT_EPSILONS[1]} up", ahead, evidence)
