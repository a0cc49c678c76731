"""How `rholink predict` is shown for a transcoder."""

from dataclasses import replace

from rholink.pipelines.report.page import Section, Table
from rholink.pipelines.transcoding.results import SentImages

from .parts import cells, cost, footnoted, in_words
from .scored import closed_form_rows, code_text, conditions, finite_remark, link_section, link_table


def summary(result: SentImages) -> Table:
    about, delivery = result.about, result.delivery
    remarks = [_answer(result) + code_text(delivery), " ".join(about.notes)]
    return replace(_score_table(result), remarks="\n".join(filter(None, remarks)))


def sections(result: SentImages) -> list[Section]:
    (section,) = unlabelled_sections(result)
    footnoted(section.pictures[0], result.delivery.source, cost(result.delivery))
    return [section]


def unlabelled_sections(result: SentImages) -> list[Section]:
    return [
        link_section(_answer(result), result.about, _score_table(result), result.delivery, [result.delivery])
    ]


def _answer(result: SentImages) -> str:
    delivery, count, odd = result.delivery, result.about.images, len(result.unfamiliar)
    text = f"{'One image was' if count == 1 else f'{count:,} images were'} sent {conditions(delivery)}."
    if count == odd == 1:
        text += " It is unlike the training images, so the model cannot tell what it shows."
    elif count == 1 and result.labels:
        doubt = ", which may be wrong" * bool(delivery.digital and delivery.digital.untrusted)
        text += f" Received as class {result.labels[0]}{doubt}."
    if scores := in_words(delivery):
        text += f" What arrived has {scores}."
    if odd and count > 1:
        text += f" Marked as unlike the training images: {odd:,}."
    return text + (delivery.digital.doubts if delivery.digital else "")


def _score_table(result: SentImages) -> Table:
    delivery, finite = result.delivery, result.finite_copies
    rows = [["Received", delivery.images, *cells(delivery, delivery)], *closed_form_rows(finite)]
    remarks = f" Source: {delivery.source}.{finite_remark(finite)}"
    return link_table(result.about, rows, remarks, closed_form=result.closed_form)
