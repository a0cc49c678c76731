"""The noise study's figures. Most have a panel for each noise."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import norm

from rholink.pipelines.report.figures import COLORS, new_figure, percent_bars, percent_limits
from rholink.pipelines.report.labels import plain

from .fit import SIGNIFICANCE
from .verdicts import KINDS, Data, scores_of

STAGES = {
    "theory": "Theory at the fitted ε",
    "raw": "Measured",
    "readout_corrected": "Readout corrected",
    "rescaled": "Rescaled",
    "pilots": "Decoded with the pilots' ε",
}
_COLUMNS = 4
_SMALLEST_P = 1e-6
_POINTS = {"fmt": "o", "ms": 3.5, "elinewidth": 1}


def expectations_plot(noises: Sequence[Data]) -> Figure:
    labels = "Pauli expectation in theory, at the fitted ε", "Measured − theory (standard errors)"
    figure, panels = _panels(noises, *labels)
    for axes, entry in panels:
        values = entry["expectations"]
        axes.axhspan(-2, 2, color="#cccccc", alpha=0.6, lw=0, label="Shot noise")
        axes.plot(values["theory"], values["deviations"], ".", ms=3, label="One probe and Pauli string")
    return _with_legend(figure)


def sweep_plot(noises: Sequence[Data], sweep: str, key: str, label: str) -> Figure:
    figure, panels = _panels(noises, label, "Fidelity, purity or ε" if noises[0]["fidelity"] else "ε")
    for axes, entry in panels:
        points = entry[sweep]
        steps = [point[key] for point in points]
        _states(axes, steps, points)
        predicted = [point["predicted_epsilon"] for point in points]
        axes.plot(steps, predicted, "--", color="black", lw=1, label="ε predicted from error rates")
        for rejected, face, name in ((False, "white", "not ruled out"), (True, "black", "rejected")):
            chosen = [point for point in points if point["fit"]["rejected"] == rejected]
            xs, ys = [point[key] for point in chosen], [point["fit"]["epsilon"] for point in chosen]
            axes.plot(xs, ys, "s", ms=4.5, color="black", mfc=face, label=f"Fitted ε, law {name}")
        if key == "factor":
            axes.set_xscale("log", base=2)
        axes.set_xticks(steps, [f"{step:g}" for step in steps])
        axes.set_ylim(-0.04, 1.04)
    return _with_legend(figure)


def shots_plot(noises: Sequence[Data]) -> Figure:
    figure, (left, middle, right) = new_figure(1, 3, width=9.6, height=4)
    for number, entry in enumerate(noises):
        points = entry["by_shots"]
        shots, fits = np.array([point["shots"] for point in points]), [point["fit"] for point in points]
        style = {"color": COLORS[number % len(COLORS)], "marker": "os^D"[number // len(COLORS) % 4], "ms": 3}
        bars = np.abs([np.subtract(fit["interval"], fit["epsilon"]) for fit in fits]).T
        left.errorbar(shots * 1.04**number, [fit["epsilon"] for fit in fits], bars, lw=1, **style)
        middle.plot(shots, [point["rms_miss"] for point in points], lw=1, label=plain(entry["name"]), **style)
        right.plot(shots, np.array([fit["p_value"] for fit in fits], float).clip(_SMALLEST_P), lw=1, **style)
    noise = np.mean([[point["rms_error"] for point in entry["by_shots"]] for entry in noises], axis=0)
    middle.plot(shots, noise, "--", color="black", lw=1, label="Shot noise alone")
    right.axhline(SIGNIFICANCE, color="black", ls=":", lw=1, label=f"The {SIGNIFICANCE:.0%} level")
    left.set(ylabel="Fitted ε, with its 95% interval")
    middle.set(ylabel="Pauli expectations − theory (RMS)", yscale="log")
    right.set(ylabel="p-value of the law (cut off at 10⁻⁶)", yscale="log", ylim=(_SMALLEST_P / 2, 2))
    for axes in figure.axes:
        axes.set(xlabel="Shots in each basis", xscale="log")
    return _with_legend(figure)


def cost_plot(task: Data, names: Sequence[str], costs: Sequence[Data]) -> Figure:
    scores = scores_of(task)
    stages = [stage for stage in STAGES if any(cost.get(stage) for cost in costs)]
    height = 1.6 + 0.11 * len(stages) * len(names)
    figure, grid = new_figure(1, len(scores), width=9.6, height=height, sharey=True, squeeze=False)
    for axes, score in zip(grid.flat, scores, strict=True):
        axes.axvline(score.read(task["clean"])[0], color="black", lw=1, label="Without this noise")
        for place, stage in enumerate(stages):
            rows = [row for row, cost in enumerate(costs) if cost.get(stage)]
            values, errors = np.transpose([score.read(costs[row][stage]) for row in rows])
            heights = np.array(rows) + 0.14 * (place - (len(stages) - 1) / 2)
            color = COLORS[list(STAGES).index(stage)]
            bars = percent_bars(values, errors) if score.unit == "%" else errors
            axes.errorbar(values, heights, xerr=bars, color=color, label=STAGES[stage], **_POINTS)
        if score.unit == "%":
            axes.set_xlim(percent_limits(axes.get_xlim()))
        axes.set(
            xlabel=f"The {KINDS[task['kind']]}'s {score.name} ({score.unit.strip()})",
            ylim=(len(names) - 0.5, -0.5),
        )
        axes.set_yticks(range(len(names)), [plain(each) for each in names])
        axes.yaxis.grid(visible=False)
        for row in range(1, len(names), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f3f5f8", zorder=0)
    return _with_legend(figure)


def mitigation_plot(names: Sequence[str], costs: Sequence[Data]) -> Figure:
    entries = [{"name": name, **cost["values"]} for name, cost in zip(names, costs, strict=True)]
    figure, panels = _panels(entries, "Outcome without this noise", "Measured − that outcome")
    for axes, entry in panels:
        axes.axhline(0, color="black", lw=1)
        for stage, color in (("raw", COLORS[1]), ("mitigated", COLORS[0])):
            if shown := entry[stage]:
                misses, bars = np.subtract(shown["values"], entry["exact"]), 2 * np.array(shown["errors"])
                axes.errorbar(entry["exact"], misses, bars, color=color, label=stage.capitalize(), **_POINTS)
    return _with_legend(figure)


def check_plot(result: Data) -> Figure:
    figure, (left, right) = new_figure(1, 2, width=9.4, height=3.7, width_ratios=(3, 2))
    _states(left, [point["epsilon"] for point in result["by_strength"]], result["by_strength"])
    left.set(xlabel="Channel strength ε", ylabel="Fidelity or purity on arrival")
    left.legend(frameon=False)
    deviations = result["pauli_deviations"]
    reach = max(4.0, float(np.abs(deviations).max()))
    right.hist(deviations, np.linspace(-reach, reach, 25), density=True, alpha=0.55, label="Aer")
    grid = np.linspace(-reach, reach, 200)
    right.plot(grid, norm.pdf(grid), color="black", linewidth=1, label="Shot noise")
    right.set(xlabel="Measured − formula (standard errors)", ylabel="Density", ylim=(0, 0.52))
    right.legend(frameon=False)
    return figure


def _states(axes: Any, steps: Sequence[float], points: Sequence[Data]) -> None:
    for name, color in zip(("fidelity", "purity", "leak"), COLORS, strict=False):
        if points[0][name]:
            values, errors, theory = (
                np.array([p[name][k] for p in points]) for k in ("value", "error", "theory")
            )
            axes.plot(steps, theory, color=color, lw=1, label=f"{name.capitalize()} in theory")
            axes.errorbar(
                steps, values, 2 * errors, color=color, label=f"{name.capitalize()}, measured", **_POINTS
            )


def _panels(entries: Sequence[Data], xlabel: str, ylabel: str) -> tuple[Figure, Iterator[tuple[Any, Data]]]:
    columns, rows = min(_COLUMNS, len(entries)), math.ceil(len(entries) / _COLUMNS)
    size = {"width": min(9.6, 5 + 1.6 * columns), "height": 1.6 + 2 * rows}
    figure, grid = new_figure(rows, columns, squeeze=False, **size)
    for axes in grid.flat[len(entries) :]:
        axes.remove()
    for axes, entry in zip(figure.axes, entries, strict=True):
        axes.set_title(plain(entry["name"]), size=10)
        axes.tick_params(labelsize=8)
    figure.supxlabel(xlabel, size=10)
    figure.supylabel(ylabel, size=10)
    return figure, zip(figure.axes, entries, strict=True)


def _with_legend(figure: Figure) -> Figure:
    handles: dict[str, Any] = {}
    for axes in figure.axes:
        handles |= dict(zip(*axes.get_legend_handles_labels()[::-1], strict=True))
    columns = 4 if figure.get_figwidth() > 9 else 3
    figure.legend(
        handles.values(), handles.keys(), loc="outside upper center", ncols=columns, frameon=False, fontsize=9
    )
    return figure
