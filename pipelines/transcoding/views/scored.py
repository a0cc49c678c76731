"""How one model's results are shown."""

from collections.abc import Sequence
from dataclasses import replace

from rholink.pipelines.report.figures import learning_curves
from rholink.pipelines.report.page import Picture, Section, Table
from rholink.pipelines.transcoding.results import (
    CircuitDelivery,
    Delivery,
    ImageFacts,
    LinkFacts,
    LinkHistory,
    ScoredLink,
)
from rholink.pipelines.transcoding.settings import DEFAULT_EPSILON

from .parts import CAPACITY, HEADINGS, cells, grid_picture, score_plots


def summary(result: ScoredLink) -> Table:
    return with_notes(_score_table(result), result.about)


def sections(result: ScoredLink) -> list[Section]:
    first = link_section(result.about, _score_table(result), result.sweep)
    found = [replace(first, items=[*first.items, _scores_against_epsilon(result)])]
    if result.circuits:
        found.append(_circuits(result.circuits))
    if result.training:
        found.append(_training(result.training))
    return found


def with_notes(table: Table, about: ImageFacts) -> Table:
    return replace(table, caption=" ".join([table.caption, *about.notes]))


def link_section(about: ImageFacts, scores: Table, deliveries: Sequence[Delivery]) -> Section:
    rows = {f"ε = {each.epsilon:g}": each.received for each in deliveries}
    caption = (
        "Sent and received pictures, with their classes; a wrong class is orange. Each row shows what "
        f"survives its ε. From {deliveries[0].origin}."
    )
    items: list[Table | Picture] = [scores, grid_picture("transcoder-received", about.sent, rows, caption)]
    return Section(
        "Images through a noisy quantum channel", "\n\n".join([_describe(about.model), *about.notes]), items
    )


def closed_form_rows(deliveries: Sequence[Delivery]) -> list[list[object]]:
    return [["Closed form", each.images, *cells(each, each)] for each in deliveries]


def finite_remark(finite: Sequence[Delivery]) -> str:
    if not finite:
        return ""
    return (
        f" Exact values hide what the channel costs, so the rows with {finite[0].copies:,} copies "
        "show what a real link would deliver. A model does best with the --copies that it trained for."
    )


def link_table(about: ImageFacts, rows: list[list[object]], remarks: str, *, closed_form: bool) -> Table:
    caption = f"Images: {about.source}. ± is the standard error over images.{remarks}"
    columns = ["Transcoder", "Images", *HEADINGS]
    if closed_form:
        return Table(columns, rows, f"{caption} {CAPACITY}")
    # The formula's capacity is not that of a channel to which a backend adds its noise.
    columns.pop(place := columns.index("Capacity (bits)"))
    return Table(columns, [row[:place] + row[place + 1 :] for row in rows], caption)


def _describe(model: LinkFacts) -> str:
    shape = model.architecture
    states = "one state" if shape.states == 1 else f"B = {shape.states} states"
    if shape.in_one_basis:
        read = "the histogram of each state's outcomes in one basis"
    else:
        kept = "histograms" if shape.histograms else "mean outcomes"
        read = f"the {kept} of K = {shape.observables} learned observables"
    return (
        f"Each {shape.size} × {shape.size} image becomes {states} of n = {model.dimension} levels, "
        f"made of N = {shape.latent_size} numbers. The channel is ρ → (1−ε)ρ + εI/n. The receiver sees ε "
        f"and {read}. The compression ratio is {model.latent_compression:.3g} pixel values for each "
        f"latent number, and {model.outcome_compression:.3g} for each number received. One model of "
        f"{model.parameters:,} parameters serves every ε."
    )


def _score_table(result: ScoredLink) -> Table:
    circuits, swept = result.circuits, result.sweep[0].images
    whole = [result.delivery] if result.delivery.images > swept and not circuits else []
    rows = closed_form_rows([*result.sweep, *whole, *result.finite_copies])
    remarks = finite_remark(result.finite_copies)
    if circuits:
        variants = {
            "Closed form, sample": None if circuits.images == swept else circuits.closed_form,
            "Circuits, before training": circuits.before,
            "Circuits, uncorrected": circuits.raw,
            "Circuits": circuits,
        }
        rows += [[name, circuits.images, *cells(circuits, each)] for name, each in variants.items() if each]
        remarks += f" Circuits: {circuits.origin}."
    return link_table(result.about, rows, remarks + result.delivery.remark(), closed_form=not circuits)


def _scores_against_epsilon(result: ScoredLink) -> Picture:
    curves = {"": result.sweep}
    if finite := result.finite_copies:
        curves = {"Exact values": result.sweep, f"{finite[0].copies:,} copies": finite}
    if copies := result.sweep[0].copies:
        caption = (
            f"Scores against ε, from {copies:,} sampled copies an image. The signal shrinks by 1 − ε while "
            "the shot noise stays, so halving 1 − ε costs as much as losing three quarters of the copies."
        )
    else:
        caption = (
            "Scores against ε, from exact expectation values. With those, a division would undo any ε "
            "below 1. A real link has a finite number of copies, and follows the other curve."
        )
    return Picture("transcoder-scores", score_plots(curves), caption)


def _circuits(circuits: CircuitDelivery) -> Section:
    how = "sampled columns" if circuits.preparation == "columns" else "purification"
    text = (
        f"The states of {circuits.images:,} images were prepared by {how}, depolarized at "
        f"ε = {circuits.epsilon:g} and measured by circuits: {circuits.origin}. Their outcomes differ "
        f"from the exact values by {circuits.outcome_rms_difference:.2g} (root mean square)."
    )
    if circuits.outcome_rms_error is not None:
        text += f" Shot noise alone accounts for {circuits.outcome_rms_error:.2g}."
    rows = {"Closed form": circuits.closed_form.received, "Circuits": circuits.received}
    caption = (
        "The same images with the same number of copies, from the formula and from circuits. Beyond shot "
        f"noise, any difference is the backend's noise. Circuits: {circuits.origin}."
    )
    picture = grid_picture("transcoder-circuits", circuits.sent, rows, caption)
    return Section("The transcoder as circuits", text, [picture])


def _training(training: LinkHistory) -> Section:
    curves = {
        "Loss": ("Training", training.loss),
        "PSNR (dB)": ("Validation", training.validation_psnr),
        "Accuracy (%)": ("Validation", [100 * value for value in training.validation_accuracy or []]),
    }
    figure = learning_curves({axis: {name: values} for axis, (name, values) in curves.items() if values})
    text = (
        f"Trained for {len(training.loss):,} epochs on {training.images:,} images from "
        f"{training.source}, less a few kept aside for these curves. The test images chose nothing."
    )
    caption = (
        f"The loss is MSE plus weighted cross-entropy. Validation is at ε = {DEFAULT_EPSILON}. "
        "If its scores still climb steeply at the end, more epochs will help."
    )
    return Section("Training the transcoder", text, [Picture("transcoder-learning", figure, caption)])
