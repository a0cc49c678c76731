"""How `rholink predict` is shown for a transcoder."""

from rholink.pipelines.report.page import Section, Table
from rholink.pipelines.transcoding.results import SentImages

from .parts import cells
from .scored import closed_form_rows, finite_remark, link_section, link_table, with_notes


def summary(result: SentImages) -> Table:
    return with_notes(_score_table(result), result.about)


def sections(result: SentImages) -> list[Section]:
    return [link_section(result.about, _score_table(result), [result.delivery])]


def _score_table(result: SentImages) -> Table:
    delivery, finite = result.delivery, result.finite_copies
    rows = [["Received", delivery.images, *cells(delivery, delivery)], *closed_form_rows(finite)]
    remarks = f" From {delivery.origin}.{delivery.remark()}"
    if result.labels is not None and result.about.images == 1:
        remarks += f" Received as class {result.labels[0]}."
    return link_table(result.about, rows, remarks + finite_remark(finite), closed_form=result.closed_form)
