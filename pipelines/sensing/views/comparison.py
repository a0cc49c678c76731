"""The score against the number of training rows."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import zip_longest

import numpy as np
from matplotlib.figure import Figure

from rholink.pipelines.report.figures import mark_simulated_data, percent_bars, percent_limits
from rholink.pipelines.report.page import Picture, Section, Table
from rholink.pipelines.report.style import add_legend, new_figure, series_style
from rholink.pipelines.scores import ACCURACY, MEAN_ERROR, Metric, Score
from rholink.pipelines.sensing.compare import BASELINE, RIVAL, SEARCHED, TANH, UNENTANGLED
from rholink.pipelines.sensing.controls import CONTROLS
from rholink.pipelines.sensing.results import AccuracyCurve, ComparedModels

from .scored import COUNT_COLUMNS, data_text, simulated_text
from .training import lead_picture

# Neighbouring sizes on the logarithmic axis need this share of its length for their labels.
_TICK_ROOM = 0.14


def summary(result: ComparedModels) -> Table:
    return replace(_table(result), remarks=f"{_answer(result)}\n{data_text(result.split)}")


def sections(result: ComparedModels) -> list[Section]:
    metric, (picked,) = _metric(result), (each.picked for each in result.comparison.models if each.picked)
    method = (
        f"The searched QNN is the best single trial: {result.searched.architecture}. "
        "Its two controls share its linear layers and its recipe. One keeps only the circuit's one-qubit "
        "gates, and the other has tanh in place of the circuit. The baseline QNN and the DNN follow the "
        "paper's recipe. The rivals are tuned anew within each subset of the rows; at the largest size, "
        f"validation picked: {', '.join(dict.fromkeys(picked[-1]))}."
    )
    band = "A band is one standard deviation over seeds."
    items: list[Table | Picture] = [
        Picture(
            "sensing-comparison",
            _figure(result, (SEARCHED, RIVAL, *CONTROLS)),
            f"The searched QNN against classical models. {band}",
        ),
        Picture(
            "sensing-controls",
            _figure(result, (SEARCHED, BASELINE, UNENTANGLED, TANH)),
            f"What the circuit adds: if a control keeps up, what it lacks is not needed here. {band}",
        ),
        *lead_picture("sensing-leads", result.verdict, metric, {}),
        _table(result),
    ]
    mark_simulated_data(items, simulated=result.split.simulated)
    return [Section("Sensing: models compared", _answer(result), items, [method, data_text(result.split)])]


def _metric(result: ComparedModels) -> Metric:
    return ACCURACY if result.test_error is None else MEAN_ERROR


def _answer(result: ComparedModels) -> str:
    rows = f"This is with {result.comparison.sizes[-1]:,} training rows."
    return f"{result.verdict.text} {rows}{simulated_text(result.split)}"


def _table(result: ComparedModels) -> Table:
    comparison, metric = result.comparison, _metric(result)
    rows = [
        [model.name, *_cells(model, metric), model.circuit_parameters, model.total_parameters]
        for model in comparison.models
    ]
    seeds = f"mean ± standard deviation over {comparison.seeds} seeds" if comparison.seeds > 1 else "one seed"
    columns = ["Model", *(f"{size:,} rows" for size in comparison.sizes), *COUNT_COLUMNS]
    return Table(columns, rows, f"{metric.heading} on the test rows, {seeds}; circuits on the exact engine.")


def _cells(model: AccuracyCurve, metric: Metric) -> list[str]:
    pairs = zip_longest(model.mean, model.deviation or [])
    return [Score(mean, deviation).text(metric, unit=False) for mean, deviation in pairs]


def _figure(result: ComparedModels, names: Sequence[str]) -> Figure:
    metric, sizes = _metric(result), result.comparison.sizes
    models = {model.name: model for model in result.comparison.models}
    figure, axes = new_figure(height=2.6)
    for number, model in enumerate(models[name] for name in names if name in models):
        mean = metric.scale * np.array(model.mean)
        spread = metric.scale * np.array(model.deviation or 0 * mean)
        below, above = (np.minimum(spread, mean), spread) if metric.distance else percent_bars(mean, spread)
        style, leading = series_style(number), model.name in (SEARCHED, RIVAL)
        line = {"linewidth": 1.5, "zorder": 3} if leading else {"linewidth": 0.8, "linestyle": "--"}
        axes.plot(model.train_rows, mean, label=model.name, **style, **line)
        axes.fill_between(
            model.train_rows, mean - below, mean + above, color=style["color"], alpha=0.12, lw=0
        )
    axes.set(xscale="log", xlabel="Training rows", ylabel=metric.heading)
    ticks = [sizes[-1]]
    for size in reversed(sizes[:-1]):
        ticks += [size] * bool(np.log(ticks[-1] / size) > _TICK_ROOM * np.log(sizes[-1] / sizes[0]))
    axes.set_xticks(ticks, [f"{size:,}" for size in ticks])
    axes.minorticks_off()
    if not metric.distance:
        axes.set_ylim(percent_limits(axes.get_ylim()))
    return add_legend(figure)
