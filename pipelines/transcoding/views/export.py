"""How `rholink export` is shown."""

from rholink.pipelines.report.page import Section, Table
from rholink.pipelines.transcoding.coded_link import PILOT_SYMBOLS
from rholink.pipelines.transcoding.results import ExportFacts
from rholink.pipelines.transcoding.settings import EXPORTED_CIRCUITS

_NEXT = (
    f"Nothing has run. Run each line's qasm in {EXPORTED_CIRCUITS} for its shots, add the result as "
    '"counts", and give `rholink decode` this folder and that file. Keep the folder as it is.'
)


def summary(result: ExportFacts) -> Table:
    row = [result.export, result.about.images, result.price.copies, result.circuits, result.shots]
    pairs = ", on Bell pairs" * result.price.entangled
    caption = f"Images: {result.about.source}{pairs}, through a channel of {result.price.strength}."
    if result.about.model.architecture.digital:
        caption += f" The shots include {PILOT_SYMBOLS:,} pilot symbols, which measure your device's errors."
    remarks = " ".join([_NEXT, *result.about.notes])
    return Table(["Export", "Images", "Copies", "Circuits", "Shots"], [row], caption, remarks)


def sections(result: ExportFacts) -> list[Section]:
    return [
        Section("Circuits to run elsewhere", "\n\n".join([_NEXT, *result.about.notes]), [summary(result)])
    ]
