"""How the tour is shown: one short table, then each part's own sections."""

from collections.abc import Mapping
from typing import Any

from .accuracy import accuracy_error
from .noise.views import check as noise_views
from .report.page import Section, Table
from .sensing import views as sensing_views
from .sensing.views.models import control_name, trials_text
from .transcoding import views as transcoding_views


def summary(result: Mapping[str, Any]) -> Table:
    sensing, link = result["sensing"], result["transcoder"]
    split, noisy, circuits = sensing["split"], sensing["noisy"], link["circuits"]
    name = f"Transcoder, ε = {link['epsilon']:g}"
    rows = [
        _row("QNN", "exact", sensing["test_rows"], sensing),
        *(
            _row(control_name(each, split), "classical", sensing["test_rows"], each)
            for each in sensing["controls"]
        ),
        _row("QNN, sample", "exact", noisy["test_rows"], {"test_accuracy": noisy["exact_accuracy"]}),
        _row("QNN, sample", "Aer", noisy["test_rows"], noisy),
        _row(name, "formula", link["images"], link),
        _row(f"{name}, sample", "formula", circuits["images"], circuits["closed_form"]),
        _row(f"{name}, sample", "Aer", circuits["images"], circuits),
    ]
    caution = " (not measurements)" if split["simulated"] else ""
    remarks = [
        f"Sensing: {split['source']}{caution}. {sensing['verdict']}",
        f"{trials_text(sensing['search'])} The QNN averages the best {len(sensing['members'])}.",
        *split["notes"],
        f"Transcoder: {link['source']}, at {link['copies']:,} sampled copies each.",
        f"The QNN's sample was {noisy['origin']}; the transcoder's was {circuits['origin']}.",
        "No real device was used. ± is one standard error.",
        noise_views.check_verdict(result["noise"]),
    ]
    return Table(["Model", "Run on", "Test cases", "Accuracy", "PSNR (dB)"], rows, "\n".join(remarks))


def sections(result: Mapping[str, Any]) -> list[Section]:
    text = (
        "A short search picks quantum neural networks (QNNs) that classify radio measurements beside their "
        "classical controls, and a transcoder sends handwritten digits through a noisy quantum channel. A "
        "sample of each test set then runs as circuits on Qiskit Aer, with noise and sampled shots. The two "
        "models are in the folders sensing and transcoder beside this report, ready for rholink evaluate and "
        "rholink predict."
    )
    return [
        Section("Summary", text, [summary(result)]),
        *sensing_views.sections(result["sensing"], tour=True),
        *transcoding_views.sections(result["transcoder"]),
        *noise_views.sections(result["noise"]),
    ]


def _row(model: str, where: str, cases: int, scores: Mapping[str, Any]) -> list[Any]:
    accuracy = scores["test_accuracy"]
    error = scores.get("test_accuracy_error") or accuracy_error(accuracy, cases)
    psnr = f"{scores['psnr']:.1f} ± {scores['psnr_error']:.1f}" if "psnr" in scores else None
    return [model, where, cases, f"{accuracy:.1%} ± {error:.1%}", psnr]
