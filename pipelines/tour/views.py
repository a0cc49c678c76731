"""How the tour is shown: its answer, and then each part's own sections."""

from collections.abc import Mapping
from dataclasses import replace

from rholink.pipelines.noise.views import check
from rholink.pipelines.report.page import Section, Table
from rholink.pipelines.scores import ACCURACY, MEAN_ERROR, PSNR, Metric, Score
from rholink.pipelines.sensing.search.results import TouredModel
from rholink.pipelines.sensing.views import search
from rholink.pipelines.sensing.views.scored import score_text, simulated_text
from rholink.pipelines.sensing.views.training import control_name

from . import Tour, link_views

_ABOUT = (
    "A short search picks quantum neural networks (QNNs) that learn from radio measurements, beside "
    "classical rivals, and three links send handwritten digits through a noisy quantum channel. All then "
    "run as circuits on Qiskit Aer, with noise and sampled shots. The QNN and the coded link's model are in "
    "the folders sensing and transcoder beside this report, ready for rholink evaluate and rholink predict."
)
_NO_DEVICE = "No real device was used."


def summary(result: Tour) -> Table:
    sensing, links = result.sensing, result.transcoder
    split, noisy, tested, metric = (
        sensing.split,
        sensing.noisy,
        sensing.scores.test_rows,
        sensing.scores.metric,
    )
    assert noisy.exact is not None
    rows = [
        ("QNN", "exact", tested, sensing.scores.scores()),
        *(
            (control_name(each, split), "classical", tested, {metric.key: each.score})
            for each in sensing.controls
        ),
        ("QNN, sample", "exact", noisy.test_rows, {metric.key: Score(noisy.exact)}),
        ("QNN, sample", "Aer", noisy.test_rows, noisy.scores()),
        *(
            (name, where, links.images, run.scores())
            for name, link in link_views.named(links).items()
            for where, run in link_views.runs(link).items()
        ),
    ]
    remarks = [
        f"Sensing: {split.source}{' (not measurements)' * split.simulated}. {sensing.verdict.text}",
        *split.notes,
        f"The QNN's sample was {noisy.origin}.",
        f"Images: {link_views.answer(links)} {link_views.conditions(links)}",
        check.check_verdict(result.noise),
    ]
    shown = [MEAN_ERROR] * metric.distance + [ACCURACY, PSNR]
    columns = ["Model", "Run on", "Test cases", *(each.heading for each in shown)]
    cells = [[*row[:3], *_cells(row[3], shown)] for row in rows]
    return Table(columns, cells, f"{_NO_DEVICE} ± is one standard error.", "\n".join(remarks))


def sections(result: Tour) -> list[Section]:
    sensing = result.sensing
    answer = [
        f"Sensing. {sensing.verdict.headline}{simulated_text(sensing.split)}",
        f"Images. {link_views.answer(result.transcoder)}",
        f"Noise. {check.check_verdict(result.noise)} {_NO_DEVICE}",
    ]
    return [
        Section("Summary", "\n\n".join(answer), details=[_ABOUT]),
        *_sensing_sections(sensing),
        link_views.section(result.transcoder),
        *check.sections(result.noise),
    ]


def _sensing_sections(sensing: TouredModel) -> list[Section]:
    """Without what the summary has said, and with the run on Aer."""
    first, *others = search.sections(sensing, has_table=False)
    rest = first.text.removeprefix(sensing.verdict.headline).removesuffix(simulated_text(sensing.split))
    rest = rest.replace("Its lead is", f"Its lead over {sensing.controls[0].name} is", 1)
    picked = f"The QNN averages the search's best {len(sensing.model.members)} circuits."
    return [replace(first, text=f"{picked}{rest}\n\n{score_text(sensing.noisy)}"), *others]


def _cells(scores: Mapping[str, Score], metrics: list[Metric]) -> list[str | None]:
    return [scores[each.key].text(each, unit=False) if each.key in scores else None for each in metrics]
