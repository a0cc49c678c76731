"""The paper's figures of a search, and the front of the score against two-qubit gates."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, SymmetricalLogLocator

from rholink.pipelines.report.figures import mark_simulated_data, percent_limits
from rholink.pipelines.report.page import Picture, Section, Table
from rholink.pipelines.report.style import COLORS, add_legend, new_figure, series_style
from rholink.pipelines.scores import ACCURACY, MEAN_ERROR, Metric, Score
from rholink.pipelines.sensing.search.importance import LOGARITHMIC, varied_choices
from rholink.pipelines.sensing.search.results import SearchedModel, SearchFacts, TouredModel
from rholink.pipelines.sensing.search.table import COMPLETE, PRUNED, REFUSED, trials_frame

from . import scored, training

_STYLES = {PRUNED: ("#9aa1ab", 0.6), COMPLETE: (COLORS[0], 0.8)}
_TOP_TRIALS = 10
_MAX_LINEAR_GATES = 60
_MAX_DRAWN = 300
_UNITS = {"input_noise": " (σ)", "scatter_noise": " (σ)"}
_PAIR_BINS = 6
_MAX_LINEAR_LOSS_RATIO = 10


def summary(result: SearchedModel) -> Table:
    noisy = scored.score_text(result.noisy) if isinstance(result, TouredModel) else ""
    return training.summary(result, [trials_text(result.search), noisy])


def sections(result: SearchedModel, *, has_table: bool = True) -> list[Section]:
    search, metric = result.search, result.scores.metric
    trials, loss = (
        _trained(search, metric),
        "Validation error" if metric.distance else "Validation loss (nats)",
    )
    complete = trials[trials["state"] == COMPLETE].sort_values("validation_loss", kind="stable")
    items: list[Table | Picture] = [
        _table(complete.head(_TOP_TRIALS), search.winners, metric, "The best trials by validation loss."),
        Picture(
            "search-curves",
            _curves(trials, loss),
            f"Up to {_MAX_DRAWN} trials of each kind, at the epochs where they were judged. Grey trials were "
            "stopped there, behind their peers.",
        ),
        Picture(
            "search-parameters",
            _scatter(complete, "circuit_parameters", "Circuit parameters", metric)[0],
            "Complete trials. Where the cloud is level, more circuit parameters buy nothing.",
        ),
    ]
    if len(front := gate_front(complete, metric)):
        caption = "Rings mark the trials that none beats with as few gates: try those on a device."
        items += [
            Picture("search-gates", _gates(complete, front, search.settings.device, metric), caption),
            _table(front, search.winners, metric, "The ringed trials, from the fewest gates up."),
        ]
    if choices := varied_choices(trials):
        caption = "Each trial's last loss. Where the cloud's lower edge dips, that value is a good choice."
        items.append(Picture("search-slices", _slices(trials, choices, loss), caption))
    if len(search.importance) > 1:
        caption = "fANOVA of the log loss at which trials ended. A longer bar is a choice that mattered more."
        items.append(Picture("search-importance", _importance(search.importance), caption))
        caption = (
            "The best trial for each pair of the two weightiest choices. Dark is better; white, untried."
        )
        items.append(Picture("search-pairs", _pairs(trials, list(search.importance)[:2], loss), caption))
    mark_simulated_data(items, simulated=result.split.simulated)
    again = "To train any trial of trials.csv: rholink train sensing --search RUN --trial NUMBER"
    text = _text(search, metric) + f"\n\n{again}" * (has_table and not result.folds)
    return [*training.sections(result), Section("The search", text, items, folded=True)]


def trials_text(search: SearchFacts) -> str:
    states = Counter(trial.state for trial in search.trials)
    skipped = states.pop(REFUSED, 0)
    counts = ", ".join(f"{count:,} {state}" for state, count in states.most_common())
    text = f"The search trained {states.total():,} trials: {counts}."
    if sampled := sum(bool(trial.facts.sampled) for trial in search.trials):
        text += f" Training sampled trajectories in {sampled:,} of them; validation never does."
    if skipped:
        text += f" It skipped {skipped:,} more that it could not afford; trials.csv gives each one's reason."
    return text


def gate_front(complete: pd.DataFrame, metric: Metric = ACCURACY) -> pd.DataFrame:
    """The trials that score better than every trial with no more two-qubit gates."""
    order = ["two_qubit_gates", _column(metric)]
    ranked = complete.dropna(subset=order).sort_values(order, ascending=[True, metric.distance])
    merit = metric.sign * ranked[_column(metric)]
    return ranked[merit > merit.cummax().shift(fill_value=-np.inf)]


def _column(metric: Metric) -> str:
    return "validation_error" if metric == MEAN_ERROR else "validation_accuracy"


def _trained(search: SearchFacts, metric: Metric) -> pd.DataFrame:
    """The trials that have a loss. That of a regression is turned into the targets' own units."""
    trials = trials_frame(search.trials).assign(curve=[trial.curve for trial in search.trials])
    trials = trials.dropna(subset="validation_loss").astype(
        {"two_qubit_gates": float, "circuit_parameters": int}
    )
    if not metric.distance:
        return trials
    unit = trials["validation_error"].max() / (trials["validation_loss"].max() or 1)
    curves = [[[epoch, unit * loss] for epoch, loss in curve] for curve in trials["curve"]]
    return trials.assign(validation_loss=trials["validation_error"], curve=curves)


def _text(search: SearchFacts, metric: Metric) -> str:
    noise = search.settings.noise
    engine = f"the exact engine with {noise.facts.description}" if noise else "the exact engine"
    sessions = search.validation_sessions
    loss, strata = (
        "the cross-entropy" + " at the softmax's best temperature" * search.settings.calibrated,
        "class",
    )
    if metric.distance:
        loss, strata = "the mean error", "region of the targets"
    held = f"session {', '.join(sessions)}" if sessions else f"the end of each {strata}"
    return (
        f"{trials_text(search)} Each trial ran on {engine}. "
        f"It trained on {search.train_rows:,} rows, and was validated on "
        f"{search.validation_rows:,} rows from {held} of the training part. The loss is {loss}."
    )


def _table(trials: pd.DataFrame, winners: Sequence[int], metric: Metric, caption: str) -> Table:
    losses = [] if metric.distance else ["Loss"]
    columns = [
        "Trial",
        "Circuit",
        "Rate",
        *losses,
        metric.name.capitalize(),
        "Two-qubit gates",
        "In the model",
    ]
    rows = [
        [
            str(trial.number),
            f"{trial.embedding} + {trial.ansatz}, {trial.qubits} qubits × {trial.layers}",
            f"{trial.learning_rate:.2g}",
            *[trial.validation_loss] * len(losses),
            Score(getattr(trial, _column(metric))).text(metric),
            None if pd.isna(trial.two_qubit_gates) else int(trial.two_qubit_gates),
            "yes" if trial.number in winners else "",
        ]
        for trial in trials.itertuples()
    ]
    return Table(columns, rows, caption)


def _curves(trials: pd.DataFrame, loss: str) -> Figure:
    figure, axes = new_figure()
    for state, (color, alpha) in _STYLES.items():
        if curves := trials["curve"][trials["state"] == state].tolist():
            drawn, label = curves[_thinned(len(curves))], f"{state} ({len(curves):,})"
            axes.add_collection(LineCollection(drawn, colors=color, alpha=alpha, linewidths=0.5, label=label))
            axes.scatter(*np.array([curve[-1] for curve in drawn]).T, s=3, color=color, label=label, zorder=2)
    axes.set(xscale="log", xlabel="Epoch", ylabel=loss)
    _scale_losses(axes, trials, lowest=np.nanmin([value for curve in trials["curve"] for _, value in curve]))
    *rungs, last = (epoch for epoch, _ in max(trials["curve"], key=len))
    ticks = [*(epoch for epoch in rungs if 1.5 * epoch < last), last]
    axes.set_xticks(ticks, map(str, ticks))
    axes.minorticks_off()
    return add_legend(figure)


def _scatter(complete: pd.DataFrame, column: str, label: str, metric: Metric) -> tuple[Figure, Axes]:
    figure, axes = new_figure()
    for number, (name, group) in enumerate(complete.groupby("ansatz")):
        axes.scatter(
            group[column], metric.scale * group[_column(metric)], 8, label=name, **series_style(number)
        )
    axes.set(xlabel=label, ylabel="Validation error" if metric.distance else "Validation accuracy (%)")
    if not metric.distance:
        axes.set_ylim(percent_limits(axes.get_ylim()))
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True, min_n_ticks=1))
    return add_legend(figure), axes


def _gates(complete: pd.DataFrame, front: pd.DataFrame, device: str, metric: Metric) -> Figure:
    figure, axes = _scatter(complete, "two_qubit_gates", f"Two-qubit gates on {device}", metric)
    gates, scores = front["two_qubit_gates"], metric.scale * front[_column(metric)]
    # A front of one trial draws no line.
    axes.step(gates, scores, "ko-", where="post", fillstyle="none", markersize=6, label="Front")
    if complete["two_qubit_gates"].max() > _MAX_LINEAR_GATES:
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)
        axes.xaxis.set_major_locator(SymmetricalLogLocator(base=10, linthresh=1, subs=[1, 3]))
        axes.xaxis.set_major_formatter("{x:g}")
    return figure


def _slices(trials: pd.DataFrame, choices: Sequence[str], loss: str) -> Figure:
    columns = min(len(choices), 2)
    rows = -(-len(choices) // columns)
    figure, grid = new_figure(rows, columns, height=0.5 + 1.3 * rows, squeeze=False, sharey=True)
    for unused in grid.flat[len(choices) :]:
        unused.remove()
    for axes, choice in zip(grid.flat, choices, strict=False):
        position = _position(trials[choice], axes)
        for state, (color, alpha) in _STYLES.items():
            if (chosen := trials["state"] == state).any():
                losses = trials["validation_loss"][chosen]
                axes.scatter(position[chosen], losses, 4, color, alpha=alpha, linewidths=0, label=state)
        axes.set(xlabel=_title(choice) + _UNITS.get(choice, ""))
        _scale_losses(axes, trials, lowest=trials["validation_loss"].min())
    figure.supylabel(loss)
    return add_legend(figure)


def _position(values: pd.Series, axes: Axes) -> np.ndarray:
    """Where each trial lies along the panel's x axis, which gets the ticks for this choice."""
    if _is_named(values):
        codes, names = pd.factorize(values, sort=True)
        axes.set_xticks(range(len(names)), map(str, names), rotation=90 * (len(names) > 2))
        axes.set_xlim(-0.5, len(names) - 0.5)
        return codes
    if values.name in LOGARITHMIC:
        axes.set_xscale("log")
        ticks = sorted({float(f"{tick:.1g}") for tick in np.geomspace(values.min(), values.max(), 3)})
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(3, integer=values.dtype.kind == "i"))
    return values.to_numpy()


def _pairs(trials: pd.DataFrame, choices: Sequence[str], loss: str) -> Figure:
    """Cells, since nothing lies between two ansätze that a contour could cross."""
    figure, axes = new_figure(height=2.9)
    across, down = _cells(trials[choices[0]], axes.xaxis), _cells(trials[choices[1]], axes.yaxis)
    best = np.full((down.max() + 1, across.max() + 1), np.nan)
    np.fmin.at(best, (down, across), trials["validation_loss"].to_numpy())
    # The palest colour stays apart from the white of an empty cell.
    wide = _is_wide(low := np.nanmin(best), high := np.nanmax(best))
    norm = "log" if wide else "linear"
    image = axes.imshow(best, "viridis", norm, origin="lower", aspect="auto", interpolation="none")
    bar = figure.colorbar(image, label=loss).ax
    if wide:
        _plain_log_ticks(bar.yaxis, high / low)
    else:
        bar.locator_params(nbins=5)
    axes.tick_params("x", rotation=90)
    axes.grid(visible=False)
    return figure


def _cells(values: pd.Series, axis: Axis) -> np.ndarray:
    """Each trial's cell along `axis`. Numbers are grouped, with about as many trials in each group."""
    groups = values
    if not _is_named(values) and values.nunique() > _PAIR_BINS:
        groups = values.rank(method="min").sub(1).mul(_PAIR_BINS).floordiv(len(values))
    codes, _ = pd.factorize(groups, sort=True)
    ends = values.groupby(codes).agg(["min", "max"]).to_numpy()
    text = str if values.dtype.kind != "f" else "{:.2g}".format
    axis.set_ticks(range(len(ends)), ["–".join(dict.fromkeys(map(text, each))) for each in ends])
    axis.set_label_text(_title(str(values.name)) + _UNITS.get(str(values.name), ""))
    return codes


def _is_named(values: pd.Series) -> bool:
    return values.dtype.kind not in "iuf"


def _thinned(count: int) -> slice:
    """Evenly spaced trials, since thousands would paint a figure over."""
    return slice(None, None, -(-count // _MAX_DRAWN))


def _importance(shares: Mapping[str, float]) -> Figure:
    figure, axes = new_figure(height=0.6 + 0.18 * len(shares))
    bars = axes.barh([*map(_title, shares)], [100 * share for share in shares.values()], label="Importance")
    axes.bar_label(bars, fmt="%.0f", padding=2)
    axes.set(xlabel="Share of the explained variance (%)")
    axes.margins(x=0.12)
    axes.yaxis.grid(visible=False)
    axes.invert_yaxis()
    return figure


def _scale_losses(axes: Axes, trials: pd.DataFrame, lowest: float) -> None:
    """Leaves out the few worst losses, which would flatten the rest."""
    high = trials["validation_loss"].quantile(0.98)
    if _is_wide(lowest, high):
        axes.set(yscale="log", ylim=(lowest / 1.2, high * 1.2))
        _plain_log_ticks(axes.yaxis, high / lowest)
    else:
        margin = 0.05 * (high - lowest) + 0.01
        axes.set_ylim(lowest - margin, high + margin)


def _is_wide(low: float, high: float) -> bool:
    """Whether a linear scale would press the good trials, which are the ones to compare, into one line."""
    return bool(0 < _MAX_LINEAR_LOSS_RATIO * low < high)


def _plain_log_ticks(axis: Axis, ratio: float) -> None:
    axis.set_major_locator(LogLocator(subs=[1, 3] if ratio < 1000 else [1], numticks=6))
    axis.set_major_formatter("{x:g}")
    axis.set_minor_locator(NullLocator())


def _title(choice: str) -> str:
    return choice.replace("_", " ").capitalize()
