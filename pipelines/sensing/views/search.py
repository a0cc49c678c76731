"""The paper's figures of a search, and the front of accuracy against two-qubit gates."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import combinations, cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, SymmetricalLogLocator

from rholink.pipelines.report.figures import COLORS, new_figure, percent_limits
from rholink.pipelines.report.page import Picture, Section, Table
from rholink.pipelines.sensing.search.importance import LOGARITHMIC, varied_choices
from rholink.pipelines.sensing.search.results import SearchedModel, SearchFacts, TouredModel
from rholink.pipelines.sensing.search.table import COMPLETE, PRUNED, REFUSED, trials_frame

from . import scored, training

_LOSS = "Validation loss (nats)"
_STYLES = {PRUNED: ("#9aa1ab", 0.6), COMPLETE: (COLORS[0], 0.8)}
_TOP_TRIALS = 10
_MAX_LINEAR_GATES = 60
_MAX_DRAWN = 300
_UNITS = {"input_noise": " (σ)"}
_CONTOUR_CHOICES = 4
_CONTOUR_GRID = 40
_CONTOUR_WIDTH = 0.12


def summary(result: SearchedModel) -> Table:
    noisy = scored.score_text(result.noisy) if isinstance(result, TouredModel) else ""
    return training.summary(result, [trials_text(result.search), noisy])


def sections(result: SearchedModel, *, has_table: bool = True) -> list[Section]:
    search = result.search
    trials = trials_frame(search.trials).assign(curve=[trial.curve for trial in search.trials])
    trials = trials.dropna(subset="validation_loss").astype(
        {"two_qubit_gates": float, "circuit_parameters": int}
    )
    complete = trials[trials["state"] == COMPLETE].sort_values("validation_loss", kind="stable")
    choices, device = varied_choices(trials), search.settings.device
    items: list[Table | Picture] = [
        _table(complete.head(_TOP_TRIALS), search.winners, "The best trials by validation loss."),
        Picture(
            "search-curves",
            _curves(trials),
            f"Validation loss at Hyperband's rungs, for up to {_MAX_DRAWN} trials of each kind. Grey trials "
            "were stopped there, behind their peers.",
        ),
        Picture(
            "search-parameters",
            _scatter(complete, "circuit_parameters", "Circuit parameters")[0],
            "Complete trials. Where the cloud is level, more circuit parameters buy nothing.",
        ),
    ]
    if len(front := gate_front(complete)):
        figure, axes = _scatter(complete, "two_qubit_gates", f"Two-qubit gates on {device}")
        axes.step(
            front["two_qubit_gates"], 100 * front["validation_accuracy"], "k", where="post", linewidth=1
        )
        if complete["two_qubit_gates"].max() > _MAX_LINEAR_GATES:
            axes.set_xscale("symlog", linthresh=1, linscale=0.3)
            axes.xaxis.set_major_locator(SymmetricalLogLocator(base=10, linthresh=1, subs=[1, 2, 5]))
            axes.xaxis.set_major_formatter("{x:g}")
        caption = "The line joins the trials that none beats with as few gates: try those on a device."
        table = _table(front, search.winners, "The trials on that line, from the fewest gates up.")
        items += [Picture("search-gates", figure, caption), table]
    if choices:
        caption = "Each trial's last loss. Where the cloud's lower edge dips, that value is a good choice."
        items.append(Picture("search-slices", _slices(trials, choices), caption))
    if len(search.importance) > 1:
        caption = "Loss over pairs of the weightiest choices, smoothed between trials (dots). Dark is better."
        ranked = list(search.importance)[:_CONTOUR_CHOICES]
        items.append(Picture("search-contours", _contours(trials, ranked), caption))
        caption = "fANOVA of the log loss at which trials ended. A longer bar is a choice that mattered more."
        items.append(Picture("search-importance", _importance(search.importance), caption))
    again = "\n\nTo train any trial of trials.csv: rholink train sensing --search RUN --trial NUMBER"
    found = Section("The search", _text(search) + again * has_table, items)
    return [*training.sections(result, summary(result)), found]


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


def gate_front(complete: pd.DataFrame) -> pd.DataFrame:
    """The trials that are more accurate than every trial with no more two-qubit gates."""
    order = ["two_qubit_gates", "validation_accuracy"]
    ranked = complete.dropna(subset=order).sort_values(order, ascending=[True, False])
    return ranked[ranked["validation_accuracy"] > ranked["validation_accuracy"].cummax().shift(fill_value=-1)]


def _text(search: SearchFacts) -> str:
    noise = search.settings.noise
    engine = f"the exact engine with {noise.facts.description}" if noise else "the exact engine"
    sessions = search.validation_sessions
    held = f"session {', '.join(sessions)}" if sessions else "the end of each class"
    loss = " at the softmax's best temperature" if search.settings.calibrated else ""
    return (
        f"{trials_text(search)} Each trial ran on {engine}. "
        f"It trained on {search.train_rows:,} rows, and was validated on "
        f"{search.validation_rows:,} rows from {held} of the training part. "
        f"The loss is the cross-entropy{loss}. No trial saw the test rows."
    )


def _table(trials: pd.DataFrame, winners: Sequence[int], caption: str) -> Table:
    columns = ["Trial", "Circuit", "Rate", "Loss", "Accuracy", "Two-qubit gates", "In the model"]
    rows = [
        [
            str(trial.number),
            f"{trial.embedding} + {trial.ansatz}, {trial.qubits} qubits × {trial.layers}",
            f"{trial.learning_rate:.2g}",
            trial.validation_loss,
            f"{trial.validation_accuracy:.1%}",
            None if pd.isna(trial.two_qubit_gates) else int(trial.two_qubit_gates),
            "yes" if trial.number in winners else "",
        ]
        for trial in trials.itertuples()
    ]
    return Table(columns, rows, caption)


def _curves(trials: pd.DataFrame) -> Figure:
    figure, axes = new_figure()
    for state, (color, alpha) in _STYLES.items():
        if curves := trials["curve"][trials["state"] == state].tolist():
            drawn = curves[_thinned(len(curves))]
            axes.add_collection(LineCollection(drawn, colors=color, alpha=alpha, linewidths=0.6))
            ends = np.array([curve[-1] for curve in drawn])
            axes.scatter(*ends.T, s=8, color=color, label=f"{state} ({len(curves):,})", zorder=2)
    axes.set(xscale="log", xlabel="Epoch", ylabel=_LOSS)
    axes.set_ylim(top=_loss_limits(trials)[1])
    rungs = [epoch for epoch, _ in max(trials["curve"], key=len)]
    axes.set_xticks(rungs, map(str, rungs))
    axes.minorticks_off()
    figure.legend(frameon=False, loc="outside upper center", ncols=2)
    return figure


def _scatter(complete: pd.DataFrame, column: str, label: str) -> tuple[Figure, Axes]:
    figure, axes = new_figure()
    for (name, group), color, marker in zip(complete.groupby("ansatz"), cycle(COLORS), cycle("os^Dv")):
        axes.scatter(group[column], 100 * group["validation_accuracy"], 22, color, marker=marker, label=name)
    axes.set(xlabel=label, ylabel="Validation accuracy (%)", ylim=percent_limits(axes.get_ylim()))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    figure.legend(title="Ansatz", frameon=False, loc="outside right upper")
    return figure, axes


def _slices(trials: pd.DataFrame, choices: Sequence[str]) -> Figure:
    figure, panels = _panels(len(choices), sharey=True)
    for axes, choice in zip(panels, choices, strict=True):
        position = _position(trials, choice, axes.xaxis)
        for state, (color, alpha) in _STYLES.items():
            chosen = trials["state"] == state
            axes.scatter(
                position[chosen], trials["validation_loss"][chosen], 10, color, alpha=alpha, label=state
            )
        axes.set(ylim=_loss_limits(trials))
    figure.supylabel(_LOSS, size=10)
    figure.legend(*panels[0].get_legend_handles_labels(), frameon=False, loc="outside upper center", ncols=2)
    return figure


def _contours(trials: pd.DataFrame, choices: Sequence[str]) -> Figure:
    pairs = list(combinations(choices, 2))
    figure, panels = _panels(len(pairs))
    loss = trials["validation_loss"].clip(upper=_loss_limits(trials)[1]).to_numpy()
    levels = MaxNLocator(10).tick_values(loss.min(), loss.max())
    for axes, (first, second) in zip(panels, pairs, strict=True):
        x, y = _position(trials, first, axes.xaxis), _position(trials, second, axes.yaxis)
        (columns, across), (rows, down) = _kernel(x), _kernel(y)
        smooth = (down * loss) @ across.T / (down @ across.T)
        filled = axes.contourf(columns, rows, smooth, levels, cmap="Blues_r")
        axes.scatter(x[_thinned(len(x))], y[_thinned(len(y))], 3, COLORS[4], alpha=0.8, linewidths=0)
    figure.colorbar(filled, ax=panels, label=_LOSS, shrink=0.8)
    return figure


def _thinned(count: int) -> slice:
    """Evenly spaced trials, since thousands would paint a figure over."""
    return slice(None, None, -(-count // _MAX_DRAWN))


def _kernel(position: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Grid points, and the Gaussian weight of each trial at each of them."""
    span = np.ptp(position)
    grid = np.linspace(position.min() - 0.05 * span, position.max() + 0.05 * span, _CONTOUR_GRID)
    return grid, np.exp(-0.5 * ((grid[:, None] - position) / (_CONTOUR_WIDTH * span)) ** 2)


def _importance(shares: Mapping[str, float]) -> Figure:
    figure, axes = new_figure(height=2.8)
    bars = axes.barh([_title(name) for name in shares], [100 * share for share in shares.values()])
    axes.bar_label(bars, fmt="%.0f", padding=3)
    axes.set(xlabel="Share of the explained variance (%)")
    axes.invert_yaxis()
    return figure


def _panels(count: int, **options: Any) -> tuple[Figure, list[Axes]]:
    columns = min(count, 4 if count > 6 else 3)
    rows = -(-count // columns)
    figure, grid = new_figure(
        rows, columns, width=1.2 + 2.8 * columns, height=3 * rows, squeeze=False, **options
    )
    for unused in grid.flat[count:]:
        unused.remove()
    return figure, list(grid.flat[:count])


def _position(trials: pd.DataFrame, choice: str, axis: Any) -> np.ndarray:
    """Where each trial lies along `axis`, which is labelled for this choice."""
    axis.set_label_text(_title(choice) + _UNITS.get(choice, ""))
    values = trials[choice]
    if choice in ("ansatz", "embedding"):
        codes, names = pd.factorize(values, sort=True)
        axis.set_ticks(range(len(names)), names, fontsize=8, rotation=45 if axis.axis_name == "x" else 0)
        return codes
    if choice in LOGARITHMIC:
        ticks = [float(f"{tick:.1g}") for tick in np.geomspace(values.min(), values.max(), 3)]
        axis.set_ticks(np.log10(ticks), [f"{tick:g}" for tick in ticks])
        return np.log10(values.to_numpy())
    axis.set_major_locator(MaxNLocator(5, integer=choice in ("qubits", "layers")))
    return values.to_numpy()


def _loss_limits(trials: pd.DataFrame) -> tuple[float, float]:
    """Leaves out the few worst losses, which would flatten the rest."""
    low, high = trials["validation_loss"].min(), trials["validation_loss"].quantile(0.98)
    margin = 0.05 * (high - low) + 0.01
    return low - margin, high + margin


def _title(choice: str) -> str:
    return choice.replace("_", " ").capitalize()
