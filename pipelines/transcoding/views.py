"""Tables and figures for the transcoder's results, drawn from the plain data alone."""

import base64
import io
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from PIL import Image

from rholink.pipelines.report.figures import COLORS, learning_curves, new_figure, plain
from rholink.pipelines.report.page import Picture, Section, Table

from .settings import DEFAULT_EPSILON

Data = Mapping[str, Any]
# A score's heading, the factor from its stored value, and the decimals to show.
_SCORES = {"psnr": ("PSNR (dB)", 1, 1), "ssim": ("SSIM", 1, 3), "test_accuracy": ("Accuracy (%)", 100, 1)}


def summary(result: Data) -> Table:
    table = _score_table(result)
    return replace(table, caption=" ".join([table.caption, *result["notes"]]))


def _score_table(result: Data) -> Table:
    def row(how: str, epsilon: float, images: int, scores: Data) -> list[Any]:
        return [how, epsilon, images, *(_with_error(scores, name) for name in _SCORES)]

    caption = f"Images: {result['source']}. ± is the standard error over images."
    if "sweep" in result:
        rows = [row("Closed form", each["epsilon"], result["images"], each) for each in result["sweep"]]
    else:
        rows = [row("Received", result["epsilon"], result["images"], result)]
        caption += f" Outcomes: {result['origin']}."
        if result["labels"] is not None and result["images"] == 1:
            caption += f" Received as class {result['labels'][0]}."
    if circuits := result.get("circuits"):
        sample = (result["epsilon"], circuits["images"])
        if circuits["images"] != result["images"]:
            rows.append(row("Closed form, sample", *sample, circuits["closed_form"]))
        rows.append(row("Circuits", *sample, circuits))
        caption += f" Circuits: {circuits['origin']}."
    return Table(["Transcoder", "ε", "Images", *(heading for heading, *_ in _SCORES.values())], rows, caption)


def sections(result: Data) -> list[Section]:
    model = result["model"]
    text = (
        f"Each {model['size']} × {model['size']} image becomes N = {model['latent_size']} numbers, and "
        f"those a state of n = {model['dimension']} levels. The channel is ρ → (1−ε)ρ + εI/n. The receiver "
        f"sees ε and the expectation values of K = {model['observables']} learned observables. "
        f"One model of {model['parameters']:,} parameters serves every ε."
    )
    items: list[Table | Picture] = [_score_table(result), _received(result)]
    if "sweep" in result:
        items.append(_scores_against_epsilon(result))
    found = [Section("Images through a noisy quantum channel", "\n\n".join([text, *result["notes"]]), items)]
    if "circuits" in result:
        found.append(_circuits(result["circuits"], result["epsilon"]))
    if "training" in result:
        found.append(_training(result["training"]))
    return found


def _received(result: Data) -> Picture:
    rows = {f"ε = {each['epsilon']:g}": each["received"] for each in result.get("sweep", [result])}
    origin = result["sweep"][0]["origin"] if "sweep" in result else result["origin"]
    caption = f"Sent and received pictures, with their classes; a wrong class is orange. Outcomes: {origin}."
    return Picture("transcoder-received", _grid(result["sent"], rows), caption)


def _scores_against_epsilon(result: Data) -> Picture:
    names = [name for name in _SCORES if result[name] is not None]
    figure, grid = new_figure(1, len(names), width=3.2 * len(names), height=3)
    for axes, name in zip(grid, names, strict=True):
        heading, factor, _ = _SCORES[name]
        points = [(each["epsilon"], each[name], each[f"{name}_error"] or 0) for each in result["sweep"]]
        epsilons, values, errors = np.array(points).T
        axes.errorbar(epsilons, factor * values, factor * errors, marker="o", markersize=4, capsize=2)
        axes.set(xlabel="Channel strength ε", ylabel=heading, xlim=(-0.04, 1.04))
    caption = (
        "Scores against ε, from exact expectation values. With those, a division would undo any ε below 1. "
        "PSNR still falls, because the model is trained for noisy outcomes and distrusts faint ones."
    )
    return Picture("transcoder-scores", figure, caption)


def _circuits(circuits: Data, epsilon: float) -> Section:
    text = (
        f"The states of {circuits['images']:,} images were prepared, depolarized at ε = {epsilon:g} and "
        f"measured by circuits on {circuits['qubits']} qubits, ancillas included: {circuits['origin']}. "
        f"Their outcomes differ from the closed form by {circuits['outcome_rms_difference']:.2g} "
        "(root mean square)."
    )
    if circuits["outcome_rms_error"] is not None:
        text += f" Shot noise alone accounts for {circuits['outcome_rms_error']:.2g}."
    rows = {"Closed form": circuits["closed_form"]["received"], "Circuits": circuits["received"]}
    caption = f"Received at ε = {epsilon:g}. Circuits: {circuits['origin']}."
    picture = Picture("transcoder-circuits", _grid(circuits["sent"], rows), caption)
    return Section("The transcoder as circuits", text, [picture])


def _training(training: Data) -> Section:
    curves = {
        "Loss": ("Training", training["loss"]),
        "PSNR (dB)": ("Validation", training.get("validation_psnr")),
        "Accuracy (%)": ("Validation", [100 * value for value in training.get("validation_accuracy", [])]),
    }
    figure = learning_curves({axis: {name: values} for axis, (name, values) in curves.items() if values})
    text = (
        f"Trained for {len(training['loss']):,} epochs on {training['images']:,} images from "
        f"{training['source']}, less a few kept aside for these curves. The test images chose nothing."
    )
    caption = (
        f"The loss is MSE plus weighted cross-entropy. Validation is in closed form at ε = {DEFAULT_EPSILON}."
    )
    return Section("Training the transcoder", text, [Picture("transcoder-learning", figure, caption)])


def _grid(sent: Data, received: Mapping[str, Data]) -> Figure:
    rows = {"Sent": sent, **received}
    strips = [np.asarray(Image.open(io.BytesIO(base64.b64decode(row["png"])))) for row in rows.values()]
    size, count = len(strips[0]), strips[0].shape[1] // len(strips[0])
    figure, grid = new_figure(len(rows), width=1.2 + 0.72 * count, height=0.1 + 0.94 * len(rows))
    for axes, (name, row), strip in zip(grid, rows.items(), strips, strict=True):
        axes.imshow(strip, cmap="gray", vmin=0, vmax=255, interpolation="nearest")
        axes.vlines(size * np.arange(1, count) - 0.5, -0.5, size - 0.5, color="white", linewidth=2)
        axes.set_axis_off()
        axes.text(-size / 8, size / 2, name, ha="right", va="center")
        for place, label in enumerate(row["labels"] or []):
            color = COLORS[1] if sent["labels"] and label != sent["labels"][place] else "black"
            short = label if len(label) <= 10 else label[:9] + "…"
            axes.text(
                size * (place + 0.5), size + 1, plain(short), ha="center", va="top", size=8, color=color
            )
    return figure


def _with_error(scores: Data, name: str) -> str | None:
    _, factor, decimals = _SCORES[name]
    parts = [factor * value for value in (scores[name], scores[f"{name}_error"]) if value is not None]
    return " ± ".join(f"{part:.{decimals}f}" for part in parts) or None
