"""How the tour is shown: one short table, then each part's own sections."""

from collections.abc import Mapping

from rholink.pipelines.noise.views import check
from rholink.pipelines.report.page import Section, Table
from rholink.pipelines.scores import ACCURACY, PSNR, Score
from rholink.pipelines.sensing.views import search
from rholink.pipelines.sensing.views.training import control_name
from rholink.pipelines.transcoding.views import scored

from . import Tour


def summary(result: Tour) -> Table:
    sensing, link, circuits = result.sensing, result.transcoder.delivery, result.transcoder.circuits
    split, noisy, tested = sensing.split, sensing.noisy, sensing.scores.test_rows
    assert circuits is not None and noisy.exact_accuracy is not None
    name = f"Transcoder, ε = {link.epsilon:g}"
    rows = [
        _row("QNN", "exact", tested, sensing.scores.scores()),
        *(
            _row(control_name(each, split), "classical", tested, {ACCURACY.key: each.test_accuracy})
            for each in sensing.controls
        ),
        _row("QNN, sample", "exact", noisy.test_rows, {ACCURACY.key: Score(noisy.exact_accuracy)}),
        _row("QNN, sample", "Aer", noisy.test_rows, noisy.scores()),
        _row(name, "formula", link.images, link.scores()),
        _row(f"{name}, sample", "formula", circuits.images, circuits.closed_form.scores()),
        _row(f"{name}, sample", "Aer", circuits.images, circuits.scores()),
    ]
    remarks = [
        f"Sensing: {split.source}{' (not measurements)' * split.simulated}. {sensing.verdict.text}",
        f"{search.trials_text(sensing.search)} The QNN averages the best {len(sensing.model.members)}.",
        *split.notes,
        f"Transcoder: {result.transcoder.about.source}, at {link.copies:,} sampled copies each.",
        f"The QNN's sample was {noisy.origin}; the transcoder's was {circuits.origin}.",
        "No real device was used. ± is one standard error.",
        check.check_verdict(result.noise),
    ]
    return Table(["Model", "Run on", "Test cases", ACCURACY.heading, PSNR.heading], rows, "\n".join(remarks))


def sections(result: Tour) -> list[Section]:
    text = (
        "A short search picks quantum neural networks (QNNs) that classify radio measurements beside their "
        "classical controls, and a transcoder sends handwritten digits through a noisy quantum channel. A "
        "sample of each test set then runs as circuits on Qiskit Aer, with noise and sampled shots. The two "
        "models are in the folders sensing and transcoder beside this report, ready for rholink evaluate and "
        "rholink predict."
    )
    return [
        Section("Summary", text, [summary(result)]),
        *search.sections(result.sensing, has_table=False),
        *scored.sections(result.transcoder),
        *check.sections(result.noise),
    ]


def _row(model: str, where: str, cases: int, scores: Mapping[str, Score]) -> list[object]:
    cells = [
        scores[each.key].text(each, unit=False) if each.key in scores else None for each in (ACCURACY, PSNR)
    ]
    return [model, where, cases, *cells]
