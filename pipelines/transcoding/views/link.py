"""How one model's results are shown."""

from dataclasses import replace
from typing import Any

from rholink.pipelines.report.figures import learning_curves
from rholink.pipelines.report.page import Picture, Section, Table
from rholink.pipelines.transcoding.settings import DEFAULT_EPSILON

from .parts import CAPACITY, EPSILON_AXIS, HEADINGS, Data, cells, grid_picture, score_plots


def summary(result: Data) -> Table:
    table = _score_table(result)
    return replace(table, caption=" ".join([table.caption, *result["notes"]]))


def sections(result: Data) -> list[Section]:
    items: list[Table | Picture] = [_score_table(result), _received(result)]
    if "sweep" in result:
        items.append(_scores_against_epsilon(result))
    text = "\n\n".join([_describe(result["model"]), *result["notes"]])
    found = [Section("Images through a noisy quantum channel", text, items)]
    if "circuits" in result:
        found.append(_circuits(result["circuits"]))
    if "training" in result:
        found.append(_training(result["training"]))
    return found


def _describe(model: Data) -> str:
    states = "one state" if model["states"] == 1 else f"B = {model['states']} states"
    if model["histograms"] and model["observables"] == 1:
        read = "the histogram of each state's outcomes in one basis"
    else:
        kept = "histograms" if model["histograms"] else "mean outcomes"
        read = f"the {kept} of K = {model['observables']} learned observables"
    return (
        f"Each {model['size']} × {model['size']} image becomes {states} of n = {model['dimension']} levels, "
        f"made of N = {model['latent_size']} numbers. The channel is ρ → (1−ε)ρ + εI/n. The receiver sees ε "
        f"and {read}. The compression ratio is {model['latent_compression']:.3g} pixel values for each "
        f"latent number, and {model['outcome_compression']:.3g} for each number received. One model of "
        f"{model['parameters']:,} parameters serves every ε."
    )


def _score_table(result: Data) -> Table:
    caption = f"Images: {result['source']}. ± is the standard error over images."
    if "sweep" in result:
        rows = [["Closed form", each["images"], *cells(each)] for each in result["sweep"]]
        if result["images"] > result["sweep"][0]["images"] and "circuits" not in result:
            rows.append(["Closed form", result["images"], *cells(result)])
    else:
        rows = [["Received", result["images"] - result["left_out"], *cells(result)]]
        caption += f" From {result['origin']}."
        if result["labels"] is not None and result["images"] == 1:
            caption += f" Received as class {result['labels'][0]}."
    if finite := result.get("finite_copies"):
        rows += [["Closed form", each["images"], *cells(each)] for each in finite]
        caption += (
            f" Exact values hide what the channel costs, so the rows with {finite[0]['copies']:,} copies "
            "show what a real link would deliver. A model does best with the --copies that it trained for."
        )
    if circuits := result.get("circuits"):
        variants = {
            "Closed form, sample": circuits["images"] != result["sweep"][0]["images"]
            and circuits["closed_form"],
            "Circuits, before training": circuits.get("before"),
            "Circuits, uncorrected": circuits["raw"],
            "Circuits": circuits,
        }
        rows += [
            [name, circuits["images"], *cells(circuits | each)] for name, each in variants.items() if each
        ]
        caption += f" Circuits: {circuits['origin']}."
    columns = ["Transcoder", "Images", *HEADINGS]
    if not circuits and result.get("closed_form", True):
        return Table(columns, rows, f"{caption} {CAPACITY}")
    # The formula's capacity is not that of a channel to which a backend adds its noise.
    place = columns.index("Capacity (bits)")
    columns, *rows = (line[:place] + line[place + 1 :] for line in (columns, *rows))
    return Table(columns, rows, caption)


def _received(result: Data) -> Picture:
    sweep = result.get("sweep", [result])
    rows = {f"ε = {each['epsilon']:g}": each["received"] for each in sweep}
    caption = (
        "Sent and received pictures, with their classes; a wrong class is orange. Each row shows what "
        f"survives its ε. From {sweep[0]['origin']}."
    )
    return grid_picture("transcoder-received", result["sent"], rows, caption)


def _scores_against_epsilon(result: Data) -> Picture:
    curves = {"": result["sweep"]}
    if finite := result["finite_copies"]:
        curves = {"Exact values": result["sweep"], f"{finite[0]['copies']:,} copies": finite}
    figure = score_plots(curves, "epsilon", EPSILON_AXIS)
    if copies := result["sweep"][0]["copies"]:
        caption = (
            f"Scores against ε, from {copies:,} sampled copies an image. The signal shrinks by 1 − ε while "
            "the shot noise stays, so halving 1 − ε costs as much as losing three quarters of the copies."
        )
    else:
        caption = (
            "Scores against ε, from exact expectation values. With those, a division would undo any ε "
            "below 1. A real link has a finite number of copies, and follows the other curve."
        )
    return Picture("transcoder-scores", figure, caption)


def _circuits(circuits: Data) -> Section:
    how = "sampled columns" if circuits["preparation"] == "columns" else "purification"
    text = (
        f"The states of {circuits['images']:,} images were prepared by {how}, depolarized at "
        f"ε = {circuits['epsilon']:g} and measured by circuits: {circuits['origin']}. Their outcomes differ "
        f"from the exact values by {circuits['outcome_rms_difference']:.2g} (root mean square)."
    )
    if circuits["outcome_rms_error"] is not None:
        text += f" Shot noise alone accounts for {circuits['outcome_rms_error']:.2g}."
    rows = {"Closed form": circuits["closed_form"]["received"], "Circuits": circuits["received"]}
    caption = (
        "The same images with the same number of copies, from the formula and from circuits. Beyond shot "
        f"noise, any difference is the backend's noise. Circuits: {circuits['origin']}."
    )
    picture = grid_picture("transcoder-circuits", circuits["sent"], rows, caption)
    return Section("The transcoder as circuits", text, [picture])


def _training(training: Data) -> Section:
    curves: dict[str, tuple[str, Any]] = {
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
        f"The loss is MSE plus weighted cross-entropy. Validation is at ε = {DEFAULT_EPSILON}. "
        "If its scores still climb steeply at the end, more epochs will help."
    )
    return Section("Training the transcoder", text, [Picture("transcoder-learning", figure, caption)])
