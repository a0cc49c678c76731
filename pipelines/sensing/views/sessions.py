"""The score in each session, and what that says of new ones."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from rholink.pipelines.report.figures import percent_limits
from rholink.pipelines.report.labels import labels_for, shown_as
from rholink.pipelines.report.page import Picture, Table
from rholink.pipelines.report.style import COLORS, add_legend, new_figure, series_style, text_inches
from rholink.pipelines.scores import Score
from rholink.pipelines.sensing.results import RowScores

_MAX_NAMED = 16
_MAX_LISTED = 200
_AXIS_INCHES = 2.6


def interval_text(scores: RowScores) -> str:
    metric = scores.metric
    if scores.interval is None:
        reason = "With one test session" if scores.sessions else "Without sessions"
        return f"{reason}, the {metric.name} on a new session cannot be known."
    low, high = (Score(end).text(metric) for end in scores.interval)
    return (
        f"Averaged over new sessions like these {len(scores.sessions):,}, the QNN's {metric.name} should be "
        f"{low} to {high} (95% interval)."
    )


def session_picture(scores: RowScores, rivals: Mapping[str, Sequence[float]]) -> list[Picture]:
    if scores.interval is None:
        return []
    caption = (
        f"The {scores.metric.name} in each test session. The band is for the average over new sessions; a "
        "single one may lie outside it."
    )
    return [Picture("sensing-sessions", _figure(scores, scores.interval, rivals), caption)]


def session_table(scores: RowScores, rivals: Mapping[str, Sequence[float]]) -> list[Table]:
    if not 1 < len(scores.sessions) <= _MAX_LISTED:
        return []
    rows = [
        [each.session, each.test_rows, *(Score(value).text(scores.metric) for value in (each.value, *others))]
        for each, *others in zip(scores.sessions, *rivals.values(), strict=True)
    ]
    return [Table(["Session", "Test rows", "QNN", *rivals], rows, f"The {scores.metric.name} by session.")]


def _figure(scores: RowScores, interval: Sequence[float], rivals: Mapping[str, Sequence[float]]) -> Figure:
    metric, count = scores.metric, len(scores.sessions)
    names = labels_for([each.session for each in scores.sessions], length=14).texts
    step, widest = -(-count // _MAX_NAMED), max(map(text_inches, names))
    upright = widest < 0.85 * _AXIS_INCHES * step / count
    figure, axes = new_figure(height=2.2 + widest * (not upright))
    ends, (low, high) = [-0.5, count - 0.5], (metric.scale * end for end in interval)
    for number, (name, values) in enumerate(
        {"QNN": [each.value for each in scores.sessions], **rivals}.items()
    ):
        points = [metric.scale * value for value in values]
        axes.plot(
            points, linestyle="", label=name, fillstyle="none" if number else "full", **series_style(number)
        )
    axes.plot(
        ends, 2 * [metric.scale * scores.score.value], color=COLORS[0], label="QNN, mean and 95% interval"
    )
    axes.fill_between(ends, low, high, color=COLORS[0], alpha=0.12, linewidth=0)
    shown = [name if place % step == 0 else shown_as("", name) for place, name in enumerate(names)]
    axes.set_xticks(range(count), shown, rotation=0 if upright else 90)
    axes.xaxis.grid(visible=False)
    axes.set(xlabel="Test session", ylabel=metric.heading, xlim=ends)
    if not metric.distance:
        axes.set_ylim(percent_limits(axes.get_ylim()))
    return add_legend(figure)
