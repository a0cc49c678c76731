"""The noise study's figures. Most have a panel for each noise."""

import math
from collections.abc import Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike
from scipy.stats import norm

from rholink.pipelines.noise.cost import NoiseCost, TaskFacts
from rholink.pipelines.noise.findings import Arrival, SweepPoint
from rholink.pipelines.noise.fit import SIGNIFICANCE
from rholink.pipelines.noise.study import ChannelCheck, NoiseEntry
from rholink.pipelines.report.figures import COLORS, new_figure, percent_bars, percent_limits
from rholink.pipelines.report.labels import plain
from rholink.pipelines.scores import METRICS, Score

# For each stage, its scores under each noise. None where too little signal was left to correct.
ByStage = Mapping[str, Sequence[Mapping[str, Score] | None]]
_COLUMNS = 4
_SMALLEST_P = 1e-6
_points = partial(Axes.errorbar, fmt="o", ms=3.5, elinewidth=1)


def expectations_plot(noises: Sequence[NoiseEntry]) -> Figure:
    labels = "Pauli expectation in theory, at the fitted ε", "Measured − theory (standard errors)"
    figure = _panels([entry.name for entry in noises], *labels)
    for axes, values in zip(figure.axes, (entry.findings.expectations for entry in noises), strict=True):
        axes.axhspan(-2, 2, color="#cccccc", alpha=0.6, lw=0, label="Shot noise")
        axes.plot(values.theory, values.deviations, ".", ms=3, label="One probe and Pauli string")
    return _with_legend(figure)


def sweep_plot(sweeps: Sequence[tuple[str, list[SweepPoint]]], label: str) -> Figure:
    """Takes each noise's name and points. Steps in strength lie on a logarithmic axis."""
    first = sweeps[0][1][0]
    figure = _panels(
        [name for name, _ in sweeps], label, "Fidelity, purity or ε" if first.arrival.fidelity else "ε"
    )
    for axes, (_, points) in zip(figure.axes, sweeps, strict=True):
        steps = np.array([point.factor or point.depth for point in points])
        _arrivals(axes, steps, [point.arrival for point in points])
        predicted = [point.predicted_epsilon for point in points]
        axes.plot(steps, predicted, "--", color="black", lw=1, label="ε predicted from error rates")
        fitted, rejected = np.array([(point.fit.epsilon, point.fit.rejected) for point in points]).T
        for kept, face, name in (
            (rejected == 0, "white", "not ruled out"),
            (rejected == 1, "black", "rejected"),
        ):
            axes.plot(
                steps[kept], fitted[kept], "s", ms=4.5, c="black", mfc=face, label=f"Fitted ε, law {name}"
            )
        if first.factor:
            axes.set_xscale("log", base=2)
        axes.set_xticks(steps, [f"{step:g}" for step in steps])
        axes.set_ylim(-0.04, 1.04)
    return _with_legend(figure)


def shots_plot(noises: Sequence[NoiseEntry]) -> Figure:
    figure, (left, middle, right) = new_figure(1, 3, width=9.6, height=4)
    for number, entry in enumerate(noises):
        points = entry.findings.by_shots
        shots, fits = np.array([point.shots for point in points]), [point.fit for point in points]
        style = {"color": COLORS[number % len(COLORS)], "marker": "os^D"[number // len(COLORS) % 4], "ms": 3}
        bars = np.abs([np.subtract(fit.interval, fit.epsilon) for fit in fits]).T
        left.errorbar(shots * 1.04**number, [fit.epsilon for fit in fits], bars, lw=1, **style)
        middle.plot(shots, [point.rms_miss for point in points], lw=1, label=plain(entry.name), **style)
        right.plot(shots, np.array([fit.p_value for fit in fits], float).clip(_SMALLEST_P), lw=1, **style)
    noise = np.mean([[point.rms_error for point in entry.findings.by_shots] for entry in noises], axis=0)
    middle.plot(shots, noise, "--", color="black", lw=1, label="Shot noise alone")
    right.axhline(SIGNIFICANCE, color="black", ls=":", lw=1, label=f"The {SIGNIFICANCE:.0%} level")
    left.set(ylabel="Fitted ε, with its 95% interval")
    middle.set(ylabel="Pauli expectations − theory (RMS)", yscale="log")
    right.set(ylabel="p-value of the law (cut off at 10⁻⁶)", yscale="log", ylim=(_SMALLEST_P / 2, 2))
    for axes in figure.axes:
        axes.set(xlabel="Shots in each basis", xscale="log")
    return _with_legend(figure)


def cost_plot(task: TaskFacts, names: Sequence[str], stages: ByStage) -> Figure:
    height = 1.6 + 0.11 * len(stages) * len(names)
    figure, _ = new_figure(1, len(task.clean), width=9.6, height=height, sharey=True)
    for axes, (key, clean) in zip(figure.axes, task.clean.items(), strict=True):
        metric = METRICS[key]
        axes.axvline(metric.scale * clean.value, color="black", lw=1, label="Without this noise")
        for place, (stage, found) in enumerate(stages.items()):
            points = [(row, each[key].value, each[key].error) for row, each in enumerate(found) if each]
            rows, values, errors = (np.array(points, float) * [1, metric.scale, metric.scale]).T
            heights = rows + 0.14 * (place - (len(stages) - 1) / 2)
            bars = percent_bars(values, errors) if metric.unit == "%" else errors
            _points(axes, values, heights, xerr=bars, color=COLORS[place], label=stage)
        if metric.unit == "%":
            axes.set_xlim(percent_limits(axes.get_xlim()))
        axes.set(xlabel=f"{metric.heading} of the {task.subject.title}", ylim=(len(names) - 0.5, -0.5))
        axes.set_yticks(range(len(names)), [plain(each) for each in names])
        axes.yaxis.grid(visible=False)
        for row in range(1, len(names), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f3f5f8", zorder=0)
    return _with_legend(figure)


def mitigation_plot(names: Sequence[str], costs: Sequence[NoiseCost]) -> Figure:
    figure = _panels(names, "Outcome without this noise", "Measured − that outcome")
    for axes, shown in zip(figure.axes, (cost.values for cost in costs), strict=True):
        axes.axhline(0, color="black", lw=1)
        for label, each, color in (("Raw", shown.raw, COLORS[1]), ("Mitigated", shown.mitigated, COLORS[0])):
            if each:
                misses = each.values - shown.exact
                _points(axes, shown.exact, misses, 2 * each.errors, color=color, label=label)
    return _with_legend(figure)


def check_plot(result: ChannelCheck) -> Figure:
    figure, (left, right) = new_figure(1, 2, width=9.4, height=3.7, width_ratios=(3, 2))
    points, deviations = result.by_strength, result.pauli_deviations
    _arrivals(left, [point.epsilon for point in points], [point.arrival for point in points])
    left.set(xlabel="Channel strength ε", ylabel="Fidelity or purity on arrival")
    left.legend(frameon=False)
    reach = max(4.0, float(np.abs(deviations).max()))
    right.hist(deviations, np.linspace(-reach, reach, 25), density=True, alpha=0.55, label="Aer")
    grid = np.linspace(-reach, reach, 200)
    right.plot(grid, norm.pdf(grid), color="black", linewidth=1, label="Shot noise")
    right.set(xlabel="Measured − formula (standard errors)", ylabel="Density", ylim=(0, 0.52))
    right.legend(frameon=False)
    return figure


def _arrivals(axes: Axes, steps: ArrayLike, arrivals: Sequence[Arrival]) -> None:
    series = zip(*((each.fidelity, each.purity, each.leak) for each in arrivals), strict=True)
    for name, found, color in zip(("Fidelity", "Purity", "Leak"), series, COLORS, strict=False):
        if found[0]:
            values, errors, theory = np.array(
                [(q.measured.value, q.measured.error, q.theory) for q in found]
            ).T
            axes.plot(steps, theory, color=color, lw=1, label=f"{name} in theory")
            _points(axes, steps, values, 2 * errors, color=color, label=f"{name}, measured")


def _panels(names: Sequence[str], xlabel: str, ylabel: str) -> Figure:
    columns, rows = min(_COLUMNS, len(names)), math.ceil(len(names) / _COLUMNS)
    size = {"width": min(9.6, 5 + 1.6 * columns), "height": 1.6 + 2 * rows}
    figure, _ = new_figure(rows, columns, **size)
    for axes in figure.axes[len(names) :]:
        axes.remove()
    for axes, name in zip(figure.axes, names, strict=True):
        axes.set_title(plain(name), size=10)
        axes.tick_params(labelsize=8)
    figure.supxlabel(xlabel, size=10)
    figure.supylabel(ylabel, size=10)
    return figure


def _with_legend(figure: Figure) -> Figure:
    found = (zip(*axes.get_legend_handles_labels(), strict=True) for axes in figure.axes)
    handles = {label: handle for each in found for handle, label in each}
    columns = 4 if figure.get_figwidth() > 9 else 3
    figure.legend(
        handles.values(), handles.keys(), loc="outside upper center", ncols=columns, frameon=False, fontsize=9
    )
    return figure
