"""Accuracy against the number of training rows."""

from itertools import zip_longest

import numpy as np
from matplotlib.figure import Figure

from rholink.pipelines.report.figures import COLORS, new_figure, percent_bars, percent_limits
from rholink.pipelines.report.page import Picture, Section, Table
from rholink.pipelines.scores import ACCURACY, Score
from rholink.pipelines.sensing.compare import BASELINE, SEARCHED, TANH, UNENTANGLED
from rholink.pipelines.sensing.controls import CONTROLS
from rholink.pipelines.sensing.results import AccuracyCurve, AccuracyCurves, ComparedModels

from .scored import COUNT_COLUMNS, data_text

_PANELS = {
    "Against classical models": (SEARCHED, *CONTROLS),
    "What the circuit adds": (SEARCHED, BASELINE, UNENTANGLED, TANH),
}


def summary(result: ComparedModels) -> Table:
    comparison = result.comparison
    sizes, models = comparison.sizes, comparison.models
    rows = [
        [model.name, *_cells(model), model.circuit_parameters, model.total_parameters] for model in models
    ]
    seeds = f"mean ± standard deviation over {comparison.seeds} seeds" if comparison.seeds > 1 else "one seed"
    lines = [
        f"With {sizes[-1]:,} rows: {result.verdict.text}",
        f"Test accuracy in per cent, {seeds}; circuits on the exact engine.",
        data_text(result.split),
    ]
    columns = ["Model", *(f"{size:,} rows" for size in sizes), *COUNT_COLUMNS]
    return Table(columns, rows, "\n".join(lines))


def sections(result: ComparedModels) -> list[Section]:
    text = (
        f"The searched QNN is the best single trial: {result.searched.architecture}. "
        "Its two controls share its linear layers and its recipe. One keeps only the circuit's one-qubit "
        "gates, and the other has tanh in place of the circuit. The baseline QNN and the DNN follow the "
        "paper's recipe."
    )
    caption = (
        "Test accuracy; a band is one standard deviation over seeds. On the right, a control that keeps up "
        "with the searched QNN shows that what it lacks is not needed for this data."
    )
    picture = Picture("sensing-comparison", _figure(result.comparison), caption)
    return [Section("Sensing: models compared", text, [summary(result), picture])]


def _cells(model: AccuracyCurve) -> list[str]:
    pairs = zip_longest(model.mean, model.deviation or [])
    return [Score(mean, deviation).text(ACCURACY, unit=False) for mean, deviation in pairs]


def _figure(comparison: AccuracyCurves) -> Figure:
    models = {model.name: model for model in comparison.models}
    figure, grid = new_figure(1, 2, width=9.6, height=4.6, sharey=True)
    for axes, (title, names) in zip(grid, _PANELS.items(), strict=True):
        for name, color in zip(names, COLORS, strict=False):
            sizes, mean = models[name].train_rows, 100 * np.array(models[name].mean)
            below, above = percent_bars(mean, 100 * np.array(models[name].deviation or 0))
            # There are more models than colours, so the dashes tell the second panel's own apart.
            style = (
                {"linewidth": 2.5} if name == SEARCHED else {"linestyle": "-" if name in CONTROLS else "--"}
            )
            axes.plot(sizes, mean, marker=".", color=color, label=name, **style)
            axes.fill_between(sizes, mean - below, mean + above, color=color, alpha=0.12, linewidth=0)
        axes.set(title=title, xscale="log", xlabel="Training rows")
        axes.set_xticks(comparison.sizes, [f"{size:,}" for size in comparison.sizes])
        axes.minorticks_off()
        axes.legend(frameon=False, ncols=2, fontsize=8, loc="lower right")
    grid[0].set(ylabel="Test accuracy (%)", ylim=percent_limits(grid[0].get_ylim()))
    return figure
