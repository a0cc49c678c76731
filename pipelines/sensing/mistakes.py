"""Figures of where a model goes wrong, in classes or in distance. A device's report shows them too."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from rholink.pipelines.report.figures import confusion_picture, percent_limits
from rholink.pipelines.report.labels import labels_for
from rholink.pipelines.report.page import Picture
from rholink.pipelines.report.style import COLORS, add_legend, new_figure

from .results import Answers, RowScores

_MAX_MAPPED = 500
_SHOWN_PERCENTILE = 98


def mistake_pictures(
    scores: RowScores, prefix: str = "sensing", rivals: Mapping[str, Sequence[float]] = {}
) -> list[Picture]:
    """`rivals` are the percentiles of other models' errors."""
    if scores.confusion and scores.classes:
        caption = (
            f"Per cent of each true class that was given each class ({scores.origin}). The diagonal is "
            "each class's recall."
        )
        return [confusion_picture(f"{prefix}-confusion", scores.confusion, scores.classes, caption)]
    curves = {"QNN": scores.error_percentiles or [], **rivals}
    caption = (
        f"The share of the test rows that lie within each error ({scores.origin}). Further left is better. "
        f"The axis leaves out the largest {100 - _SHOWN_PERCENTILE}% of the errors."
    )
    pictures = [Picture(f"{prefix}-errors", _distribution(curves), caption)]
    if scores.answers and scores.targets and len(scores.targets) <= 2:
        rows = (
            "test rows" if scores.test_rows <= _MAX_MAPPED else f"up to {_MAX_MAPPED} evenly spaced test rows"
        )
        names = labels_for(scores.targets).texts
        if len(names) == 2:
            caption = f"A line joins the true position to the QNN's estimate, for {rows}."
            pictures.append(Picture(f"{prefix}-map", _map(scores.answers, names), caption))
        else:
            caption = f"The QNN's estimate against the true value, for {rows}."
            pictures.append(Picture(f"{prefix}-estimates", _estimates(scores.answers, names[0]), caption))
    return pictures


def _distribution(curves: Mapping[str, Sequence[float]]) -> Figure:
    figure, axes = new_figure()
    for (name, errors), style in zip(curves.items(), ("-", "--"), strict=False):
        axes.plot(errors, range(len(errors)), style, label=name)
    axes.set(xlabel="Error (distance, in the targets' units)", ylabel="Test rows within it (%)")
    axes.set_xlim(0, max(errors[_SHOWN_PERCENTILE] for errors in curves.values()) or 1)
    axes.set_ylim(percent_limits((0, 101)))
    return add_legend(figure)


def _map(answers: Answers, names: Sequence[str]) -> Figure:
    truth, given = _thinned(answers)
    width, height = np.ptp(np.concatenate([truth, given]), axis=0)
    figure, axes = new_figure(height=0.6 + 2.6 * float(np.clip(height / (width or 1), 0.5, 1.5)))
    lines = LineCollection(
        [*np.stack([truth, given], axis=1)], colors="#999999", linewidths=0.4, label="Error"
    )
    axes.scatter(*truth.T, s=4, color="black", linewidths=0, label="True", zorder=3)
    axes.scatter(*given.T, s=4, color=COLORS[1], linewidths=0, label="Estimate", zorder=2)
    axes.add_collection(lines)
    axes.set(xlabel=names[0], ylabel=names[1])
    axes.set_aspect("equal", adjustable="datalim")
    axes.ticklabel_format(style="plain", useOffset=False)
    axes.locator_params(nbins=4)
    return add_legend(figure)


def _estimates(answers: Answers, name: str) -> Figure:
    truth, given = _thinned(answers)
    figure, axes = new_figure(height=2.8)
    ends = [truth.min(), truth.max()]
    axes.plot(ends, ends, color="black", linewidth=0.7, label="No error")
    axes.scatter(truth, given, s=5, linewidths=0, label="One test row")
    axes.set(xlabel=f"True {name}", ylabel=f"Estimated {name}")
    axes.ticklabel_format(style="plain", useOffset=False)
    axes.locator_params(nbins=4)
    return add_legend(figure)


def _thinned(answers: Answers) -> tuple[np.ndarray, np.ndarray]:
    step = -(-len(answers.truth) // _MAX_MAPPED)
    return answers.truth[::step], answers.given[::step]
