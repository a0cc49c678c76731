"""The noise study's findings in plain words."""

from collections.abc import Sequence

from scipy import special

from rholink.pipelines.scores import METRICS, PSNR, Metric, Score

from .cost import NoiseCost, TaskFacts
from .fit import SIGNIFICANCE, CountsFit, Fit
from .study import NoiseEntry

# Among the many tests of one report, a p-value above this may well be chance.
_SURE = 0.001
# Two figures agree only if the measurement would have shown a difference of this share between them.
_AGREEMENT = 0.5
# A difference in ε that matters to no model, however small the prediction.
_NEGLIGIBLE_EPSILON = 0.005
# Shots that would miss a departure from the law of this size say nothing in its favour.
_COARSEST_DETECTABLE = 0.1
# While a digital code corrects every error, its scores move by millionths of a decibel, and all one way.
NEGLIGIBLE_CHANGE = {PSNR.key: 0.01}


def noise_verdict(entry: NoiseEntry, tasks: Sequence[TaskFacts]) -> str:
    plain, deepest = entry.findings.plain, entry.findings.by_depth[-1]
    sentences = [f"{entry.name}, on the probes:", _law(plain.fit)]
    if not plain.fit.rejected and short_verdict([deepest.fit]) == "no":
        sentences.append(f"After {deepest.depth} more rounds of gates, the law does fail.")
    if plain.arrival.leak and (leak := plain.arrival.leak.measured.value):
        sentences.append(f"{_percent(leak)} of the shots leak out of the n levels, where the law has none.")
    return " ".join([*sentences, *map(_cost, tasks, entry.costs)])


def short_verdict(fits: Sequence[Fit]) -> str:
    """Of one fit, or with Bonferroni's correction of an ensemble's."""
    p_values = [fit.p_value for fit in fits if fit.p_value is not None]
    if not p_values:
        return "not tested"
    p_value = min(p_values) * len(p_values)
    return "no" if p_value < _SURE else "probably not" if p_value < SIGNIFICANCE else "not ruled out"


def loss_verdict(fit: Fit, predicted: float) -> str:
    """Sets a fitted ε against a calibration's. Only a narrow interval can be in line with it."""
    low, high = fit.interval
    if not low <= predicted <= high:
        how = "more than" if predicted < low else "less than"
    elif max(predicted - low, high - predicted) <= max(_AGREEMENT * predicted, _NEGLIGIBLE_EPSILON):
        how = "in line with"
    else:
        how = "too few shots to tell whether that differs from"
    return (
        f"The raw values lose {fit.epsilon:.1%} of their signal (95% interval {low:.1%} to {high:.1%}): "
        f"{how} the {predicted:.1%} that the calibration predicts."
    )


def epsilon_text(fits: Sequence[Fit]) -> str:
    if len(fits) > 1:
        return span([fit.epsilon for fit in fits]) + " by member"
    (low, high), epsilon = fits[0].interval, fits[0].epsilon
    digits = 4 if high - low < 0.01 else 3
    return f"{epsilon:.{digits}f} ({low:.{digits}f}{' to ' if low < 0 else '–'}{high:.{digits}f})"


def span(values: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(f"{each:.3f}" for each in (min(values), max(values))))


def p_text(p_value: float) -> str:
    return "p < 0.0001" if p_value < 1e-4 else f"p = {p_value:.2g}"


def _percent(share: float) -> str:
    return f"{100 * share:.{0 if share >= 0.1 else 1 if share >= 0.001 else 4}f}%"


def _law(fit: CountsFit) -> str:
    epsilon, departure, detectable = f"ε = {epsilon_text([fit])}", fit.test.departure, fit.test.detectable
    if fit.rejected and fit.p_value is not None:
        size = f"; outcome probabilities depart from it by {_percent(departure)}" if departure else ""
        doubt = "Not" if fit.p_value < _SURE else "Probably not"
        return f"{doubt} globally depolarizing, {p_text(fit.p_value)}. The best fit is {epsilon}{size}."
    if fit.p_value is None or detectable is None or detectable > _COARSEST_DETECTABLE:
        hidden = f": a departure under {_percent(detectable)} may hide" if detectable else ""
        return f"Too few shots to tell whether it is depolarizing{hidden}. If it is, {epsilon}."
    return (
        f"Consistent with global depolarizing at {epsilon}, {p_text(fit.p_value)}. A departure of "
        f"{_percent(detectable)} in the outcome probabilities would likely have shown; a smaller "
        "one may hide."
    )


def _cost(task: TaskFacts, cost: NoiseCost) -> str:
    """Speaks of the task's first score, and of differences only if they are clear at 95%."""
    if not task.clean:
        return "Its test cases have no labels, so there is nothing to score."
    metric = METRICS[key := next(iter(task.clean))]
    subject = f"The {task.subject.title}'s {metric.name}"
    change, miss = cost.change[key], cost.theory_miss[key]
    moved, expected = change.text(metric, difference=True), cost.theory[key].text(metric, error=False)
    if not is_clear(change, metric, task.cases):
        return f"{subject} shows no clear change ({moved})."
    theory = "as theory predicts at the ε of its own circuits"
    if is_clear(miss, metric, task.cases):
        theory = f"{'better' if metric.sign * miss.value > 0 else 'worse'} than theory's {expected}"
    elif half_interval(miss, task.cases) > _AGREEMENT * abs(change.value):
        theory = f"with too few cases to tell that from theory's {expected}"
    text = f"{subject} changes by {moved} to {cost.raw[key].text(metric, error=False)}, {theory}"
    mitigated = cost.rescaled.scores if cost.rescaled else cost.readout_corrected
    return (
        f"{text}; mitigated, it is {mitigated[key].text(metric, error=False)}." if mitigated else f"{text}."
    )


def is_clear(difference: Score, metric: Metric, cases: int) -> bool:
    least = NEGLIGIBLE_CHANGE.get(metric.key, 0)
    return cases > 1 and abs(difference.value) > max(half_interval(difference, cases), least)


def half_interval(difference: Score, cases: int) -> float:
    """Half the width of Student's 95% interval."""
    return special.stdtrit(cases - 1, 1 - SIGNIFICANCE / 2) * difference.error
