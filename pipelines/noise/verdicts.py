"""The noise study's findings in plain words."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from scipy import special

from .fit import SIGNIFICANCE

Data = Mapping[str, Any]
KINDS = {"sensing": "QNN", "transcoder": "transcoder"}
# Among the many tests of one report, a p-value above this may well be chance.
_SURE = 0.001
# Two figures agree only if the measurement would have shown a difference of this share between them.
_AGREEMENT = 0.5
# A difference in ε that matters to no model, however small the prediction.
_NEGLIGIBLE_EPSILON = 0.005
# Shots that would miss a departure from the law of this size say nothing in its favour.
_COARSEST_DETECTABLE = 0.1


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

    def reach(self, difference: Data, cases: int) -> float:
        """Half the width of Student's 95% interval. NaN for a single case."""
        return special.stdtrit(cases - 1, 1 - SIGNIFICANCE / 2) * self.read(difference)[1]

    def is_clear(self, difference: Data, cases: int) -> bool:
        return abs(self.read(difference)[0]) > self.reach(difference, cases)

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
    sentences += [_cost(task, cost) for task, cost in costs]
    return " ".join([f"{entry['name']}, on the probes:", *sentences])


def short_verdict(fits: Sequence[Data]) -> str:
    """Of one fit, or with Bonferroni's correction of an ensemble's."""
    p_values = [fit["p_value"] for fit in fits if fit["p_value"] is not None]
    if not p_values:
        return "not tested"
    p_value = min(p_values) * len(p_values)
    return "no" if p_value < _SURE else "probably not" if p_value < SIGNIFICANCE else "not ruled out"


def loss_verdict(fit: Data, predicted: float) -> str:
    """Sets a fitted ε against a calibration's. Only a narrow interval can be in line with it."""
    low, high = fit["interval"]
    if not low <= predicted <= high:
        how = "more than" if predicted < low else "less than"
    elif max(predicted - low, high - predicted) <= max(_AGREEMENT * predicted, _NEGLIGIBLE_EPSILON):
        how = "in line with"
    else:
        how = "too few shots to tell whether that differs from"
    return (
        f"The raw values lose {fit['epsilon']:.1%} of their signal (95% interval {low:.1%} to {high:.1%}): "
        f"{how} the {predicted:.1%} that the calibration predicts."
    )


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
    if not fit["rejected"] and test["detectable"] > _COARSEST_DETECTABLE:
        return (
            f"Too few shots to tell whether it is depolarizing: a departure under "
            f"{percent(test['detectable'])} may hide. If it is, {epsilon}."
        )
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
    """Speaks of the task's first score, and of differences only if they are clear at 95%."""
    for score in scores_of(task)[:1]:
        subject = f"The {KINDS[task['kind']]}'s {score.name}"
        change, miss, cases = cost["change"], cost["theory_miss"], task["cases"]
        if not score.is_clear(change, cases):
            return f"{subject} shows no clear change ({score.text(change, difference=True)})."
        theory = "as theory predicts at the ε of its own circuits"
        if score.is_clear(miss, cases):
            theory = (
                f"{'better' if miss[score.key] > 0 else 'worse'} than theory's {score.value(cost['theory'])}"
            )
        elif score.reach(miss, cases) > _AGREEMENT * abs(score.read(change)[0]):
            theory = f"with too few cases to tell that from theory's {score.value(cost['theory'])}"
        moves = f"changes by {score.text(change, difference=True)} to {score.value(cost['raw'])}"
        text = f"{subject} {moves}, {theory}"
        mitigated = cost["rescaled"] or cost["readout_corrected"]
        return f"{text}; mitigated, it is {score.value(mitigated)}." if mitigated else f"{text}."
    return "Its test cases have no labels, so there is nothing to score."
