"""A model's own view of its predictions, with the device named throughout."""

from dataclasses import replace

from rholink.pipelines.device.run import DevicePrediction
from rholink.pipelines.report.page import Section, Table

from .planned import jobs_section


def summary(result: DevicePrediction) -> Table:
    table = result.views.summary(result.prediction)
    return replace(table, caption=f"{result.device.text}\n\n{table.caption}")


def sections(result: DevicePrediction) -> list[Section]:
    device = result.device
    # A view that names the source in its figures leaves that to the device here.
    first, *others = getattr(result.views, "unlabelled_sections", result.views.sections)(result.prediction)
    found = [replace(first, title=device.heading, text=f"{device.brief} {first.text}"), *others]
    return [*device.labelled(found), jobs_section(result, device)]
