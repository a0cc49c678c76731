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
    Price,
    ScoredLink,
    shared_pairs,
)
from rholink.pipelines.transcoding.settings import DEFAULT_EPSILON

from .parts import (
    BY_FORMULA,
    CAPACITY,
    CAPACITY_HEADING,
    HEADINGS,
    POOLED,
    cells,
    cost,
    footnoted,
    grid_picture,
    in_words,
    score_plots,
)

_CHANNELS = {"depolarizing": "depolarizing, ρ → (1−ε)ρ + εI/n", "kraus": "your Kraus operators"}


def summary(result: ScoredLink) -> Table:
    remarks = [_answer(result) + code_text(result.delivery), " ".join(result.about.notes)]
    return replace(_score_table(result), remarks="\n".join(filter(None, remarks)))


def sections(result: ScoredLink) -> list[Section]:
    first = link_section(_answer(result), result.about, _score_table(result), result.delivery, result.sweep)
    footnoted(first.pictures[0], BY_FORMULA, cost(result.sweep[0]))
    found = [replace(first, items=[*first.items, _scores_against_epsilon(result)])]
    if result.circuits:
        found.append(_circuits(result.circuits, digital=result.about.model.architecture.digital))
    if result.training:
        found.append(_training(result.training, digital=result.about.model.architecture.digital))
    return found


def link_section(
    answer: str, about: ImageFacts, scores: Table, chosen: Delivery, shown: Sequence[Delivery]
) -> Section:
    rows = {f"Received, {each.strength}": each.received for each in shown}
    caption = "Sent and received pictures, with their classes; a wrong class is orange."
    notes = Table(["Notes"], [[note] for note in about.notes])
    return Section(
        "Images through a noisy quantum channel",
        answer,
        [
            scores,
            *[notes] * bool(about.notes),
            grid_picture("transcoder-received", about.sent, rows, caption),
        ],
        [_describe(about.model, chosen) + code_text(chosen)],
    )


def code_text(delivery: Delivery) -> str:
    return f" {delivery.digital.text}" if delivery.digital else ""


def conditions(delivery: Delivery) -> str:
    """Such as "through a channel of ε = 0.5, in 4,096 copies each"."""
    copies = f"in {delivery.copies:,} copies an image" if delivery.copies else "with exact expectation values"
    code = delivery.digital
    if code and code.pairs:
        copies += f", on {shared_pairs(code.pairs, dephased=code.dephased_pairs)}"
    return f"through the channel with {delivery.strength}, {copies}"


def closed_form_rows(deliveries: Sequence[Delivery]) -> list[list[object]]:
    return [["Formula", each.images, *cells(each, each)] for each in deliveries]


def finite_remark(finite: Sequence[Delivery]) -> str:
    if not finite:
        return ""
    return (
        f" Exact values take infinitely many copies, so the rows with {finite[0].copies:,} "
        "show what a real link would deliver. A model does best with the --copies that it trained for."
    )


def link_table(about: ImageFacts, rows: list[list[object]], remarks: str, *, closed_form: bool) -> Table:
    pooled = f" {POOLED}" * (about.model.architecture.task != "classify")
    caption = f"Images: {about.source}. ± is the standard error over images.{pooled}{remarks}"
    columns = ["Transcoder", "Images", *HEADINGS]
    if closed_form:
        return Table(columns, rows, f"{caption} {CAPACITY}")
    # The formula's capacity is not that of a channel to which a backend adds its noise.
    columns.pop(place := columns.index(CAPACITY_HEADING))
    return Table(columns, [row[:place] + row[place + 1 :] for row in rows], caption)


def _answer(result: ScoredLink) -> str:
    delivery = result.delivery
    text = (
        f"Sent {conditions(delivery)}, {delivery.images:,} unseen image{'s' * (delivery.images > 1)} arrived"
    )
    text += f" with {scores}." if (scores := in_words(delivery)) else "."
    text += f" Source: {delivery.source}."
    if finite := [
        each for each in result.finite_copies if each.epsilon == delivery.epsilon and in_words(each)
    ]:
        text += f" From {finite[0].copies:,} copies, as a real link might have, it is {in_words(finite[0])}."
    return text + (delivery.digital.doubts if delivery.digital else "")


def _describe(model: LinkFacts, price: Price) -> str:
    shape = model.architecture
    image, channel = f"Each {shape.size} × {shape.size} image", _CHANNELS.get(price.channel, price.channel)
    ending = f"The channel is {channel}. One model of {model.parameters:,} parameters serves every ε."
    if shape.digital:
        symbol = (
            "a Pauli operator on the sender's halves of Bell pairs" if price.entangled else "a basis state"
        )
        return (
            f"{image} becomes {shape.bits:,} bits, the most important first. An error-correcting code "
            f"carries as many as ε and the copies allow. Each copy has n = {model.dimension} levels, and its "
            f"symbol is {symbol}. {ending}"
        )
    states = "one state" if shape.states == 1 else f"B = {shape.states} states"
    if shape.in_one_basis:
        read = "the histogram of each state's outcomes in one basis"
    else:
        kept = "histograms" if shape.histograms else "mean outcomes"
        read = f"the {kept} of K = {shape.observables} learned observables"
    return (
        f"{image} becomes {states} of n = {model.dimension} levels, made of N = {shape.latent_size} numbers. "
        f"The receiver sees ε and {read}. The compression ratio is {model.latent_compression:.3g} pixel "
        f"values for each latent number, and {model.outcome_compression:.3g} for each number "
        f"received. {ending}"
    )


def _score_table(result: ScoredLink) -> Table:
    circuits, swept = result.circuits, result.sweep[0].images
    whole = [result.delivery] if result.delivery.images > swept and not circuits else []
    closed = [*result.sweep, *whole, *result.finite_copies]
    rows = closed_form_rows(closed)
    remarks = finite_remark(result.finite_copies)
    if circuits:
        variants = {
            "Formula, sample": None if circuits.images == swept else circuits.closed_form,
            "Circuits, before training": circuits.before,
            "Circuits, uncorrected": circuits.raw,
            "Circuits": circuits,
        }
        rows += [[name, circuits.images, *cells(circuits, each)] for name, each in variants.items() if each]
        remarks += " Circuits ran on the backend, and the formula has none of its noise."
    if (assumed := _assumed(result)) is not None:
        remarks += f" In every row, both ends take ε for {assumed:g}."
    table = link_table(result.about, rows, remarks, closed_form=not circuits)
    if not result.delivery.digital:
        return table
    codes = [
        each.digital for each in [*closed, *(variants.values() if circuits else ())] if each and each.digital
    ]
    return replace(
        table,
        columns=[*table.columns, "Bits sent", "Untrusted"],
        rows=[[*row, code.carried_bits, code.untrusted] for row, code in zip(table.rows, codes, strict=True)],
        caption=f"{table.caption} An untrusted block was not decoded with confidence.",
    )


def _assumed(result: ScoredLink) -> float | None:
    """The row whose ε is the assumed one does not name it, and that row may be the chosen one."""
    return next((each.assumed_epsilon for each in result.sweep if each.assumed_epsilon is not None), None)


def _scores_against_epsilon(result: ScoredLink) -> Picture:
    first = result.sweep[0]
    curves = {f"{first.copies:,} copies" if first.copies else "Exact values": result.sweep}
    if finite := result.finite_copies:
        curves[f"{finite[0].copies:,} copies"] = finite
    caption = f"Scores against the strength of {_CHANNELS.get(first.channel, first.channel)}."
    if finite:
        caption += " A real link has a finite number of copies, and follows the other curve."
    picture = Picture("transcoder-scores", score_plots(curves), f"{caption} Bars are standard errors.")
    belief = "" if (assumed := _assumed(result)) is None else f"assumed ε = {assumed:g}"
    channel = first.channel.replace("kraus", "Kraus operators")
    return footnoted(picture, BY_FORMULA, channel, "" if finite else cost(first), belief)


def _circuits(circuits: CircuitDelivery, *, digital: bool) -> Section:
    how = "sampled columns" if circuits.preparation == "columns" else "purification"
    prepared = "symbols were prepared" if digital else f"states were prepared by {how}"
    text = (
        f"For {circuits.images:,} images, the {prepared}, sent with {circuits.strength} and "
        f"measured by circuits: {circuits.origin}. The {'frequencies' if digital else 'outcomes'} "
        f"differ from the exact values by {circuits.outcome_rms_difference:.2g} (root mean square)."
    )
    if circuits.outcome_rms_error is not None:
        text += f" Shot noise alone accounts for {circuits.outcome_rms_error:.2g}."
    rows = {"Formula": circuits.closed_form.received, "Circuits": circuits.received}
    caption = (
        "The same images with the same number of copies, from the formula and from circuits. Beyond shot "
        "noise, any difference is the backend's own."
    )
    picture = grid_picture("transcoder-circuits", circuits.sent, rows, caption)
    footnoted(picture, f"circuits: {circuits.source}", circuits.strength, cost(circuits))
    return Section("The transcoder as circuits", text, [picture])


def _training(training: LinkHistory, *, digital: bool) -> Section:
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
        f"The loss is {'log ' * digital}MSE plus weighted cross-entropy. The model is validated at "
        f"ε = {DEFAULT_EPSILON}. If its scores still climb steeply at the end, more epochs will help."
    )
    picture = Picture("transcoder-learning", figure, caption)
    return Section("Training the transcoder", text, [picture], folded=True)
