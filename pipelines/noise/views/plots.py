"""The noise study's figures. Most have a panel for each noise."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator
from numpy.typing import ArrayLike
from scipy import special

from rholink.pipelines.noise.cost import NoiseCost, TaskFacts
from rholink.pipelines.noise.findings import Arrival, SweepPoint
from rholink.pipelines.noise.fit import SIGNIFICANCE, Fit
from rholink.pipelines.noise.study import ChannelCheck, NoiseEntry
from rholink.pipelines.report.figures import percent_bars, percent_limits
from rholink.pipelines.report.labels import plain
from rholink.pipelines.report.style import (
    COLORS,
    PAGE_INCHES,
    SMALL_POINTS,
    add_legend,
    new_figure,
    series_style,
)
from rholink.pipelines.scores import METRICS, Score

# For each stage, its scores under each noise. None where too little signal was left to correct.
ByStage = Mapping[str, Sequence[Mapping[str, Score] | None]]
# Each noise's name and points.
Sweeps = Sequence[tuple[str, list[SweepPoint]]]
_SMALLEST_P = 1e-6
# Leaves room for a legend and a footnote.
_TALLEST = PAGE_INCHES - 1
_points = partial(Axes.errorbar, linestyle="none", elinewidth=0.7)


def expectations_plot(noises: Sequence[NoiseEntry]) -> Figure:
    labels = "Pauli expectation in theory, at the fitted ε", "From shots − theory\n(standard errors)"
    figure = _panels([entry.name for entry in noises], *labels)
    for axes, values in zip(figure.axes, (entry.findings.expectations for entry in noises), strict=True):
        axes.axhspan(-2, 2, color="#dddddd", lw=0, label="Shot noise")
        axes.scatter(values.theory, values.deviations, 4, lw=0, zorder=2, label="One probe and Pauli string")
    return add_legend(figure)


def epsilon_plot(sweeps: Sweeps, label: str) -> Figure:
    figure = _panels([name for name, _ in sweeps], label, "Depolarizing ε")
    for axes, steps, points in _swept(figure, sweeps):
        predicted = [point.predicted_epsilon for point in points]
        axes.plot(steps, predicted, "--", color="black", lw=0.8, label="Predicted from error rates")
        for rejected, name, style in (
            (False, "Fitted, law not ruled out", series_style(0) | {"mfc": "white"}),
            (True, "Fitted, law rejected", series_style(1)),
        ):
            if kept := [place for place, point in enumerate(points) if point.fit.rejected == rejected]:
                fits = [points[place].fit for place in kept]
                _points(axes, steps[kept], *_with_intervals(fits), label=name, **style)
        axes.set_ylim(bottom=-0.04 * axes.get_ylim()[1])
    return add_legend(figure)


def arrival_plot(sweeps: Sweeps, label: str) -> Figure:
    figure = _panels([name for name, _ in sweeps], label, "Value on arrival")
    for axes, steps, points in _swept(figure, sweeps):
        _arrivals(axes, steps, [point.arrival for point in points])
        axes.set(ylim=(-0.04, 1.06), yticks=(0, 0.5, 1))
    return add_legend(figure)


def shots_plot(noises: Sequence[NoiseEntry]) -> Figure:
    figure, (top, middle, bottom) = new_figure(3, sharex=True)
    for number, entry in enumerate(noises):
        points, style = entry.findings.by_shots, series_style(number) | {"label": plain(entry.name)}
        shots, fits = [point.shots for point in points], [point.fit for point in points]
        top.errorbar(shots, *_with_intervals(fits), elinewidth=0.7, **style)
        middle.plot(shots, [point.rms_miss for point in points], **style)
        bottom.plot(shots, np.array([fit.p_value for fit in fits], float).clip(_SMALLEST_P), **style)
    noise = np.mean([[point.rms_error for point in entry.findings.by_shots] for entry in noises], axis=0)
    middle.plot(shots, noise, "--", color="black", label="Shot noise alone")
    bottom.axhline(SIGNIFICANCE, color="black", ls=":", label=f"The {SIGNIFICANCE:.0%} level")
    top.set(ylabel="Fitted ε\n(95% interval)")
    middle.set(ylabel="Pauli expectations\n− theory (RMS)", yscale="log")
    bottom.set(ylabel="p-value of the law\n(cut off at 10⁻⁶)", yscale="log", ylim=(_SMALLEST_P / 3, 3))
    bottom.set(xlabel="Shots in each basis", xscale="log")
    bottom.set_xticks(shots, [f"{each:,}" for each in shots])
    bottom.minorticks_off()
    middle.minorticks_off()
    middle.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    middle.yaxis.set_major_formatter("{x:g}")
    figure.align_ylabels()
    return add_legend(figure)


def cost_plot(task: TaskFacts, key: str, names: Sequence[str], stages: ByStage) -> Figure:
    """One of the task's scores, in a row for each noise."""
    metric = METRICS[key]
    figure, axes = new_figure(height=min(_TALLEST, 0.6 + (0.06 + 0.06 * len(stages)) * len(names)))
    axes.axvline(metric.scale * task.clean[key].value, color="black", lw=0.7, label="Without this noise")
    for place, (stage, found) in enumerate(stages.items()):
        points = [(row, each[key].value, each[key].error) for row, each in enumerate(found) if each]
        rows, values, errors = (np.array(points, float) * [1, metric.scale, metric.scale]).T
        heights = rows + (place + 1) / (len(stages) + 1) - 0.5
        bars = percent_bars(values, errors) if metric.unit == "%" else errors
        _points(axes, values, heights, xerr=bars, label=stage, **series_style(place))
    if metric.unit == "%":
        axes.set_xlim(percent_limits(axes.get_xlim()))
    axes.set(xlabel=metric.heading, ylim=(len(names) - 0.5, -0.5))
    axes.set_yticks(range(len(names)), [plain(each) for each in names])
    axes.yaxis.grid(visible=False)
    for row in range(1, len(names), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="#f3f5f8", zorder=0)
    return add_legend(figure)


def mitigation_plot(names: Sequence[str], costs: Sequence[NoiseCost]) -> Figure:
    figure = _panels(names, "Value without this noise", "Shift under the noise")
    for axes, shown in zip(figure.axes, (cost.values for cost in costs), strict=True):
        axes.axhline(0, color="black", lw=0.7)
        for label, each, number in (("Raw", shown.raw, 1), ("Mitigated", shown.mitigated, 0)):
            if each:
                shifts, style = each.values - shown.exact, series_style(number)
                _points(
                    axes, shown.exact, shifts, 2 * each.errors, ms=1.5, elinewidth=0.5, label=label, **style
                )
    return add_legend(figure)


def channel_plot(result: ChannelCheck) -> Figure:
    figure, axes = new_figure(height=2.1)
    points = result.by_strength
    _arrivals(axes, [point.epsilon for point in points], [point.arrival for point in points])
    axes.set(xlabel="Channel strength ε", ylabel="Value on arrival")
    return add_legend(figure)


def deviations_plot(deviations: Sequence[float]) -> Figure:
    figure, axes = new_figure(height=2.2)
    reach = max(4.0, float(np.abs(deviations).max()))
    edges = np.linspace(-reach, reach, 25)
    middles, width = (edges[1:] + edges[:-1]) / 2, edges[1] - edges[0]
    found = np.histogram(deviations, edges, density=True)[0]
    axes.bar(middles, found, width, color=COLORS[5], label="From shots")
    axes.plot(middles, np.diff(special.ndtr(edges)) / width, color="black", label="Shot noise alone")
    axes.set(xlabel="Pauli expectation − formula (standard errors)", ylabel="Density")
    return add_legend(figure)


def _with_intervals(fits: Sequence[Fit]) -> tuple[list[float], ArrayLike]:
    return [fit.epsilon for fit in fits], np.abs([np.subtract(fit.interval, fit.epsilon) for fit in fits]).T


def _swept(figure: Figure, sweeps: Sweeps) -> Iterator[tuple[Axes, np.ndarray, list[SweepPoint]]]:
    """Each panel, with its steps along it. Steps in strength lie on a logarithmic axis."""
    for axes, (_, points) in zip(figure.axes, sweeps, strict=True):
        steps = np.array([point.factor or point.depth for point in points])
        if points[0].factor:
            axes.set_xscale("log", base=2)
        axes.set_xticks(steps, [f"{step:g}" for step in steps])
        yield axes, steps, points


def _arrivals(axes: Axes, steps: ArrayLike, arrivals: Sequence[Arrival]) -> None:
    series = zip(*((each.fidelity, each.purity, each.leak) for each in arrivals), strict=True)
    for number, (name, found) in enumerate(zip(("Fidelity", "Purity", "Leak"), series, strict=True)):
        if found[0]:
            values, errors, theory = np.array(
                [(q.measured.value, q.measured.error, q.theory) for q in found]
            ).T
            axes.plot(steps, theory, color=COLORS[number], lw=0.8, label=f"{name} in theory")
            _points(axes, steps, values, 2 * errors, label=f"{name} from shots", **series_style(number))


def _panels(names: Sequence[str], xlabel: str, ylabel: str) -> Figure:
    columns = 1 if len(names) < 3 else 2
    rows = math.ceil(len(names) / columns)
    figure, _ = new_figure(rows, columns, height=min(_TALLEST, 0.8 + 1.1 * rows))
    for axes in figure.axes[len(names) :]:
        axes.remove()
    for axes, name in zip(figure.axes, names, strict=True):
        axes.set_title(plain(name), size=SMALL_POINTS, y=1)  # A given height spares measuring the panel.
    figure.supxlabel(xlabel)
    figure.supylabel(ylabel.replace("\n", " ") if rows > 1 else ylabel, ma="center")
    return figure
