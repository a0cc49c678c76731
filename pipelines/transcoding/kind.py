"""A transcoder, as the commands for any model see it."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from rholink.pipelines.data.images import Images, read_images
from rholink.pipelines.kind import Kind
from rholink.pipelines.runs import Run
from rholink.pipelines.scores import Scores
from rholink.pipelines.settings import DataSource, EvaluationSettings
from rholink.quantum.backend import Backend

from .findings import describe_images, png_bytes, show
from .learned import LEFT_OUT
from .link import Transcoder
from .results import Delivery, Received, SentImages
from .scores import score_images
from .sending import Reception
from .sources import unseen_images
from .study import at_finite_copies, evaluate_transcoder, with_shots_of
from .views import prediction, scored


def _input_images(model: Transcoder, source: DataSource) -> Images:
    assert source.data is not None
    return read_images(source.data, size=model.architecture.size, channels=model.architecture.channels)


def _predict(
    model: Transcoder, images: Images, settings: EvaluationSettings, backend: Backend | None, run: Run
) -> SentImages:
    """Sends every image, and scores those that are new to the model."""
    evaluation = model.evaluation(images, replace(with_shots_of(backend, settings), use="input"))
    images, epsilon, copies = evaluation.cases, evaluation.epsilon, evaluation.copies
    reception = evaluation.transmit(backend)
    _write(images, reception, run)
    new = np.flatnonzero(~model.learned.include(images))
    if left_out := len(images) - len(new):
        images = replace(images, left_out=left_out).noting(
            f"{LEFT_OUT.format(left_out)} They were still sent."
        )
    unseen, squares, labels = images.take(new), reception.squares, reception.labels
    scores = Scores({})
    if len(new):
        scores = score_images(
            unseen, None if squares is None else squares[new], None if labels is None else labels[new]
        )
    received = Received(
        origin=reception.outcomes.origin,
        **scores.means(),
        received=show(images, squares, labels),
        digital=evaluation.code_facts(reception),
    )
    price = evaluation.price if backend else evaluation.closed_form_price
    return SentImages(
        delivery=Delivery(**vars(received), **vars(price), images=len(new)),
        about=describe_images(model, images),
        closed_form=backend is None,
        finite_copies=at_finite_copies(model, unseen, [epsilon] if len(new) and not copies else [], settings),
        labels=None if labels is None else labels.tolist(),
    )


def _write(images: Images, reception: Reception, run: Run) -> None:
    table = pd.DataFrame({"image": images.names})
    if reception.squares is not None:
        table["received"] = files = _file_names(images.names.tolist())
        for folder in {Path(file).parent for file in files}:
            (run.folder / folder).mkdir(parents=True, exist_ok=True)
        for file, picture in zip(files, images.in_original_shapes(reception.squares), strict=True):
            # Waiting for the disk after each would take most of the time.
            (run.folder / file).write_bytes(png_bytes(picture))
    if reception.confidences is not None:
        table = table.assign(prediction=reception.labels, probability=reception.confidences.round(6))
    if reception.trusted is not None:
        table["trusted"] = reception.trusted
    run.write_csv("predictions.csv", table)


def _file_names(names: list[str]) -> list[str]:
    """A PNG keeps its name and any other gains `.png`, unless two pictures would then share a file."""
    short = [f"received/{name.removesuffix('.png')}.png" for name in names]
    return short if len(set(short)) == len(short) else [f"received/{name}.png" for name in names]


TRANSCODER = Kind(
    test_cases=lambda model, source: unseen_images(model, source.data),
    input_cases=_input_images,
    evaluate=evaluate_transcoder,
    predict=_predict,
    evaluation_views=scored,
    prediction_views=prediction,
    device_samples=50,
)
