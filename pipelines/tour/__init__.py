"""`rholink simulate`: both models, run on Aer with noise, and the channel set against theory."""

import json
import sys

from rholink.pipelines.backends import BackendSettings
from rholink.pipelines.data.splits import Split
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
from rholink.quantum.backend import Backend

from .links import TouredLinks, tour_links

AER_ROWS = 100
IMAGES = 200


class Tour(Record):
    sensing: TouredModel
    transcoder: TouredLinks
    noise: ChannelCheck


def simulate(source: DataSource, where: BackendSettings, run: Run) -> Tour:
    """The quick parts come first, so that a mistake in the table or the options costs no waiting."""
    split, seed = read_split(source), where.seed
    # A backend each, so that a resumed tour draws the same shots as an unbroken one.
    for_rows, for_images = where.open(), where.open()
    _announce("1/3 Measuring Aer's depolarizing channel")
    noise = study_depolarizing(shots=for_rows.shots or 0, seed=seed)
    _announce(f"2/3 Searching for a QNN on {split.train.source}, beside classical rivals; then on Aer")
    sensing = _search_once(split, for_rows, seed, run)
    _announce("3/3 Sending digits by the paper's link, a code, and Bell pairs; then as circuits on Aer")
    model, links = tour_links(for_images, samples=IMAGES, seed=seed)
    _save("transcoder", model, links, run)
    return Tour(sensing=sensing, transcoder=links, noise=noise)


def _search_once(split: Split, backend: Backend, seed: int, run: Run) -> TouredModel:
    """Takes over the search of an interrupted tour, if that had finished."""
    if (scores := run.folder / "sensing" / RESULTS).exists():
        earlier = search_model(scores.parent)
        if earlier.data != with_origin(earlier, split).data:  # A folder of logs may have changed since.
            scores.unlink()
    if not scores.exists():
        _save("sensing", *tour_sensing(split, backend, samples=AER_ROWS, seed=seed, progress=True), run)
    return from_data(TouredModel, json.loads(scores.read_bytes()))


def _save(name: str, model: SensingModel | Transcoder, result: Record, run: Run) -> None:
    model.save(run.folder / name / "model")
    run.write_bytes(f"{name}/{RESULTS}", to_json(to_data(result)))


def _announce(stage: str) -> None:
    print(printable(stage), file=sys.stderr, flush=True)
