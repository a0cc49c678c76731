"""The noise study's findings in plain words."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from .fit import SIGNIFICANCE

Data = Mapping[str, Any]
KINDS = {"sensing": "QNN", "transcoder": "transcoder"}
# Among the many tests of one report, a p-value above this may well be chance.
_SURE = 0.001


@dataclass(frozen=True)
class Score:
    """How a score is shown. Its data is `{key: mean, key_error: standard error}`."""

    key: str
    name: str
    scale: int
    digits: int
    unit: str
    steps: str

    def read(self, data: Data) -> tuple[float, float]:
        return data[self.key] * self.scale, data[f"{self.key}_error"] * self.scale

    def is_clear(self, difference: Data) -> bool:
        mean, error = self.read(difference)
        return abs(mean) > 2 * error

    def value(self, data: Data) -> str:
        return f"{self.read(data)[0]:.{self.digits}f}{self.unit}"

    def text(self, data: Data, *, difference: bool = False) -> str:
        (mean, error), digits = self.read(data), self.digits
        spread = "" if math.isnan(error) else f" ± {error:.{digits}f}"
        return (
            f"{mean:+z.{digits}f}{spread}{self.steps}"
            if difference
            else f"{mean:.{digits}f}{spread}{self.unit}"
        )


_SCORES = (
    Score("psnr", "PSNR", 1, 2, " dB", " dB"),
    Score("test_accuracy", "accuracy", 100, 1, "%", " points"),
)


def scores_of(task: Data) -> list[Score]:
    return [score for score in _SCORES if score.key in task["clean"]]


def noise_verdict(entry: Data, tasks: Sequence[Data]) -> str:
    sentences = [_law(entry["fit"])]
    deepest = entry["by_depth"][-1]
    if not entry["fit"]["rejected"] and short_verdict([deepest["fit"]]) == "no":
        sentences.append(f"After {deepest['depth']} more rounds of gates, the law does fail.")
    if (leak := entry["leak"]) and leak["value"]:
        sentences.append(
            f"{percent(leak['value'])} of the shots leak out of the n levels, where the law has none."
        )
    costs = zip(tasks, entry["costs"], strict=True)
    return " ".join([f"{entry['name']}:", *sentences, *(_cost(task, cost) for task, cost in costs)])


def short_verdict(fits: Sequence[Data]) -> str:
    """Of one fit, or with Bonferroni's correction of an ensemble's."""
    p_values = [fit["p_value"] for fit in fits if fit["p_value"] is not None]
    if not p_values:
        return "not tested"
    p_value = min(p_values) * len(p_values)
    return "no" if p_value < _SURE else "probably not" if p_value < SIGNIFICANCE else "not ruled out"


def epsilon_text(fits: Sequence[Data]) -> str:
    if len(fits) > 1:
        return span([fit["epsilon"] for fit in fits]) + " by member"
    (low, high), epsilon = fits[0]["interval"], fits[0]["epsilon"]
    digits = 4 if high - low < 0.01 else 3
    return f"{epsilon:.{digits}f} ({low:.{digits}f}–{high:.{digits}f})"


def span(values: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(f"{each:.3f}" for each in (min(values), max(values))))


def p_text(p_value: float) -> str:
    return "p < 0.0001" if p_value < 1e-4 else f"p = {p_value:.2g}"


def percent(share: float) -> str:
    return f"{100 * share:.{0 if share >= 0.1 else 1 if share >= 0.001 else 4}f}%"


def _law(fit: Data) -> str:
    test, epsilon = fit["test"], f"ε = {epsilon_text([fit])}"
    if fit["p_value"] is None:
        return f"Too few shots to tell whether it is depolarizing. If it is, {epsilon}."
    if not fit["rejected"]:
        return (
            f"Consistent with global depolarizing at {epsilon}, {p_text(fit['p_value'])}. A departure of "
            f"{percent(test['detectable'])} in the outcome probabilities would likely have shown; a smaller "
            "one may hide."
        )
    size = (
        f"; outcome probabilities depart from it by {percent(test['departure'])}" if test["departure"] else ""
    )
    doubt = "Not" if fit["p_value"] < _SURE else "Probably not"
    return f"{doubt} globally depolarizing, {p_text(fit['p_value'])}. The best fit is {epsilon}{size}."


def _cost(task: Data, cost: Data) -> str:
    """Speaks of the task's first score, and of differences only if they pass two standard errors."""
    for score in scores_of(task)[:1]:
        subject = f"The {KINDS[task['kind']]}'s {score.name}"
        change, miss = cost["change"], cost["theory_miss"]
        if not score.is_clear(change):
            return f"{subject} shows no clear change ({score.text(change, difference=True)})."
        theory = "as theory predicts"
        if score.is_clear(miss):
            theory = (
                f"{'better' if miss[score.key] > 0 else 'worse'} than theory's {score.value(cost['theory'])}"
            )
        moves = f"changes by {score.text(change, difference=True)} to {score.value(cost['raw'])}"
        text = f"{subject} {moves}, {theory}"
        mitigated = cost["rescaled"] or cost["readout_corrected"]
        return f"{text}; mitigated, it is {score.value(mitigated)}." if mitigated else f"{text}."
    return "Its test cases have no labels, so there is nothing to score."
