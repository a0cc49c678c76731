"""`rholink simulate`: both models, run on Aer with noise, and the channel set against theory."""

import json
import sys
from collections.abc import Callable
from typing import TypeVar, cast

from rholink.pipelines.backends import BackendSettings
from rholink.pipelines.models import load_model
from rholink.pipelines.noise.study import ChannelCheck, study_depolarizing
from rholink.pipelines.records import Record, from_data, to_data
from rholink.pipelines.report.results import to_json
from rholink.pipelines.report.text import printable
from rholink.pipelines.runs import RESULTS, Run
from rholink.pipelines.sensing.model import SensingModel
from rholink.pipelines.sensing.origin import read_split, search_model, with_origin
from rholink.pipelines.sensing.search.results import TouredModel
from rholink.pipelines.sensing.tour import tour_sensing
from rholink.pipelines.settings import DataSource
from rholink.pipelines.transcoding.link import Transcoder
from rholink.pipelines.transcoding.results import ScoredLink
from rholink.pipelines.transcoding.study import tour_transcoder

AER_SAMPLES = 100
T = TypeVar("T", bound=Record)


class Tour(Record):
    sensing: TouredModel
    transcoder: ScoredLink
    noise: ChannelCheck


def simulate(source: DataSource, where: BackendSettings, run: Run) -> Tour:
    """The quick parts come first, so that a mistake in the table or the options costs no waiting."""
    split, seed = read_split(source), where.seed
    # A backend each, so that a resumed tour draws the same shots as an unbroken one.
    for_rows, for_images = where.open(), where.open()

    def search() -> tuple[SensingModel, TouredModel]:
        return tour_sensing(split, for_rows, samples=AER_SAMPLES, seed=seed, progress=True)

    def send() -> tuple[Transcoder, ScoredLink]:
        model = cast(Transcoder, load_model("digits"))
        return model, tour_transcoder(model, for_images, samples=AER_SAMPLES, seed=seed)

    _announce("1/3 Measuring Aer's depolarizing channel")
    noise = study_depolarizing(shots=for_rows.shots or 0, seed=seed)
    _announce(
        f"2/3 Searching for a QNN on {split.train.source}, beside a tuned rival and the DNN; then on Aer"
    )
    if (scores := run.folder / "sensing" / RESULTS).exists():
        earlier = search_model(scores.parent)
        if earlier.data != with_origin(earlier, split).data:  # A folder of logs may have changed since.
            scores.unlink()
    sensing = _once("sensing", TouredModel, search, run)
    _announce("3/3 Sending digits through the built-in transcoder; then its circuits on Aer")
    return Tour(sensing=sensing, transcoder=_once("transcoder", ScoredLink, send, run), noise=noise)


def _once(name: str, kind: type[T], work: Callable[[], tuple[SensingModel | Transcoder, T]], run: Run) -> T:
    """Saves a model and its scores under `name`, unless an interrupted tour already has."""
    scores = f"{name}/{RESULTS}"
    if not (run.folder / scores).exists():
        model, result = work()
        model.save(run.folder / name / "model")
        run.write_bytes(scores, to_json(to_data(result)))
    return from_data(kind, json.loads((run.folder / scores).read_bytes()))


def _announce(stage: str) -> None:
    print(printable(stage), file=sys.stderr, flush=True)
