"""`rholink simulate`: both models trained, run on Aer with noise, and the channel set against theory."""

import json
import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

from rholink.hardware import get_backend

from .arguments import given_options
from .data.source import load_split
from .noise.study import study_depolarizing
from .report.results import to_json
from .report.text import printable
from .runs import RESULTS, Run
from .sensing.model import SensingModel
from .sensing.origin import CHOOSING, READING, SPLITTING, record, with_origin
from .sensing.tour import tour_sensing
from .transcoding.link import Transcoder
from .transcoding.tour import tour_transcoder

AER_SAMPLES = 100
_Training = Callable[[], tuple[SensingModel | Transcoder, dict[str, Any]]]


def simulate(args: Namespace, run: Run) -> dict[str, Any]:
    """The quick parts come first, so that a mistake in the table or the options costs no waiting."""
    options = given_options(args, *READING, *SPLITTING, *CHOOSING)
    split = load_split(args.data, **options)
    # A backend each, so that a resumed tour draws the same shots as an unbroken one.
    backends = [get_backend("aer", noise=args.noise, shots=args.shots, seed=args.seed) for _ in range(2)]

    _announce("1/3 Measuring Aer's depolarizing channel")
    noise = study_depolarizing(shots=args.shots, seed=args.seed)

    def train_sensing() -> tuple[SensingModel, dict[str, Any]]:
        model, result = tour_sensing(split, backends[0], samples=AER_SAMPLES, seed=args.seed, progress=True)
        return with_origin(model, split, record(args.data, options, split)), result

    _announce(f"2/3 Searching for a QNN on {split.train.source}, beside an SVM and the DNN; then on Aer")
    sensing = _once("sensing", train_sensing, run)
    _announce("3/3 Sending digits through the built-in transcoder; then its circuits on Aer")
    send = partial(tour_transcoder, backends[1], samples=AER_SAMPLES, seed=args.seed)
    transcoder = _once("transcoder", send, run)
    return {"sensing": sensing, "transcoder": transcoder, "noise": noise}


def _once(name: str, train: _Training, run: Run) -> dict[str, Any]:
    """Saves a model and its scores under `name`, unless an interrupted tour already has."""
    scores = f"{name}/{RESULTS}"
    if not (run.folder / scores).exists():
        model, result = train()
        model.save(run.folder / name / "model")
        run.write_bytes(scores, to_json(result))
    return json.loads((run.folder / scores).read_bytes())


def _announce(stage: str) -> None:
    print(printable(stage), file=sys.stderr, flush=True)
